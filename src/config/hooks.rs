//! `[hooks]`: the user's own commands, after an edit and at the end of a turn.

use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookSettings {
    pub after_edit: Vec<Hook>,
    pub turn_end: Vec<Hook>,
}

/// One entry of `hooks.after_edit` or `hooks.turn_end`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub command: String,
    /// Globs. If there are any, the hook runs only when a matching file has changed.
    #[serde(default)]
    pub paths: Vec<String>,
    pub timeout_s: Option<u32>,
    /// Whether the hook runs with no sandbox.
    #[serde(default)]
    pub outside: bool,
}

impl Hook {
    pub const SHAPE: &str = "a hook has a command, and may have paths, timeout_s and outside";

    pub fn check(&self) -> Result<(), Flaw> {
        check::value("hooks.command", &self.command.as_str().into())?;
        check::value("hooks.timeout_s", &self.timeout_s.into())?;
        // Hooks get no handles, and bash would expand `$SECRET:NAME` to `:NAME`.
        if ["$SECRET:", "${SECRET:"].iter().any(|handle| self.command.contains(handle)) {
            return Err(Flaw::new(
                "a hook gets no stored secret",
                "take the $SECRET:NAME out of it",
            ));
        }
        let mut paths = self.paths.iter();
        paths.try_for_each(|path| check::value("files.denied_patterns", &path.as_str().into()))
    }
}
