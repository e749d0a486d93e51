//! The folder and exported variables that one call leaves for the next. They live only in memory,
//! and only contained commands get them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::policy::environment::{Variables, is_withheld};
use crate::workspace::Workspace;

/// Bash or the launcher sets these anew for each call.
const PER_CALL: [&str; 6] =
    ["PWD", "SHLVL", "_", "SCRATCH", "NODE_USE_ENV_PROXY", crate::sandbox::COMMAND_VARIABLE];
/// The host's values never get in, so these can only lead to something that a job serves, like Xvfb.
const OWN_CHANNELS: [&str; 4] =
    ["DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
/// The kernel starts no program with a larger variable, and limits their sum too.
pub const MAX_VALUE: usize = 100_000;
const MAX_TOTAL: usize = 500_000;

#[derive(Clone, Default)]
pub struct ShellState {
    folder: Option<PathBuf>,
    /// `None` for a variable that was unset.
    changes: BTreeMap<OsString, Option<OsString>>,
}

impl ShellState {
    pub fn folder(&self, workspace: &Workspace) -> PathBuf {
        self.folder
            .as_ref()
            .map_or_else(|| workspace.folder.clone(), |folder| workspace.on_host(folder))
    }

    pub fn forget_folder(&mut self) {
        self.folder = None;
    }

    pub fn forget_variables(&mut self) {
        self.changes.clear();
    }

    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.changes.get(OsStr::new(name)).cloned().flatten()
    }

    /// The names that calls have set or unset.
    pub fn changed(&self) -> impl Iterator<Item = &OsStr> {
        self.changes.keys().map(OsString::as_os_str)
    }

    pub fn apply(&self, environment: &mut Variables) {
        for (name, value) in &self.changes {
            match value {
                Some(value) => environment.set(name, value),
                None => drop(environment.0.remove(name)),
            }
        }
    }

    /// Takes in what a shell that began with `before` wrote on its way out: a note of its own, its
    /// folder, its variables and an empty field, each ended by a NUL. Returns the names that were held back.
    pub fn take_in(&mut self, dump: &[u8], before: &Variables) -> Vec<String> {
        let Some(dump) = dump.strip_suffix(b"\0\0") else { return Vec::new() };
        let mut fields = dump.split(|byte| *byte == 0).skip(1);
        self.folder = fields
            .next()
            .map(|folder| PathBuf::from(OsStr::from_bytes(folder)))
            .filter(|folder| folder.is_absolute());
        let pair = |field: &[u8]| {
            let at = field.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
            Some((
                OsStr::from_bytes(&field[..at]).to_owned(),
                OsStr::from_bytes(&field[at + 1..]).to_owned(),
            ))
        };
        let after: BTreeMap<OsString, OsString> = fields.filter_map(pair).collect();
        let mut withheld = Vec::new();
        let mut room = MAX_TOTAL
            .saturating_sub(self.changes.values().flatten().map(|value| value.len()).sum());
        for name in before.0.keys().chain(after.keys().filter(|name| !before.0.contains_key(*name)))
        {
            let value = after.get(name);
            let text = name.to_string_lossy();
            if value == before.0.get(name)
                || (value.is_none() && !is_known_to_bash(&text))
                || PER_CALL.contains(&&*text)
                || text.starts_with("GIT_CONFIG_")
                || text.to_lowercase().ends_with("_proxy")
            {
                continue;
            }
            if value.is_some_and(|value| {
                (is_withheld(name, value) && !OWN_CHANNELS.contains(&&*text))
                    || crate::secrets::scrub::known().are_in(value.as_encoded_bytes())
                    || name.len() + value.len() > MAX_VALUE.min(room)
            }) {
                withheld.push(text.into_owned());
                continue;
            }
            room -= value.map_or(0, |value| value.len());
            self.changes.insert(name.clone(), value.cloned());
        }
        withheld
    }
}

/// Bash passes a name such as `app.mode` on to programs, and can neither list nor unset it.
fn is_known_to_bash(name: &str) -> bool {
    let is_identifier = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with(|first: char| first.is_ascii_digit());
    is_identifier || name.starts_with("BASH_FUNC_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_display_in_the_sandbox_carries_over_and_a_token_does_not() {
        let mut state = ShellState::default();
        let dump = b"\0/app\0DISPLAY=:99\0CI_TOKEN=made-up\0\0";
        assert_eq!(state.take_in(dump, &Variables::default()), ["CI_TOKEN"]);
        assert_eq!(state.variable("DISPLAY"), Some(":99".into()));
    }
}
