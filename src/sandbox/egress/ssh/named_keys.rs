//! The keys in `~/.ssh` that a command picks itself, as with `ssh -i ~/.ssh/work`.
//!
//! Ssh passes over such a key if its file is missing. So the command finds an empty file there, and
//! the public half beside it, by which ssh then picks the key from the agent.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::keys::{Key, Private};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::workspace::{Workspace, repository};

/// Each costs two mounts.
const MOST_KEYS: usize = 8;

/// Looks in `command_text`, and in the ssh command that git is set up to use from `folder`.
pub fn show_named_keys(plan: &mut Plan, workspace: &Workspace, command_text: &str, folder: &Path) {
    let Ok(ssh_folder) = workspace.dirs.home.join(".ssh").canonicalize() else { return };
    if !super::applies(workspace) || plan.at(&ssh_folder).1.backing != Backing::Empty {
        return;
    }
    let variable = plan.environment.get("GIT_SSH_COMMAND").unwrap_or_default().to_string_lossy();
    let mut texts = vec![command_text.to_owned(), variable.into_owned()];
    let settings = repository::repository(folder, workspace).settings.into_iter();
    texts.extend(settings.filter(|(key, _)| key == "core.sshcommand").map(|(_, value)| value));

    for name in texts.iter().flat_map(|text| names_in(text)).take(MOST_KEYS) {
        let path = ssh_folder.join(name);
        let key = Key::read(&path);
        if key.private == Private::Absent || plan.named_ssh_keys.contains(&path) {
            continue;
        }
        if let Some(public) = key.public_line() {
            let region = Region::new(Access::Read, "ssh picks a lent key by its public half");
            plan.set(&path, region.clone().showing(Vec::new()));
            plan.set(path.with_added_extension("pub"), region.showing(public.into_bytes()));
        }
        plan.named_ssh_keys.push(path);
    }
}

/// The paths within `.ssh` that follow `-i` or `IdentityFile`, however the home folder is spelled.
fn names_in(text: &str) -> impl Iterator<Item = PathBuf> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(?:-i|(?i:IdentityFile))[\s=]*[[:graph:]]*?/\.ssh/([\w.@+/-]+)"#)
            .expect("the pattern is valid")
    });
    let found = text.contains(".ssh/").then(|| NAMED.captures_iter(text)).into_iter().flatten();
    let stays_inside =
        |name: &PathBuf| name.components().all(|part| matches!(part, Component::Normal(_)));
    found.map(|found| PathBuf::from(&found[1])).filter(stays_inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_that_ssh_is_told_to_use_is_named() {
        for (text, name) in [
            ("ssh -i ~/.ssh/work box", Some("work")),
            ("scp -i\"$HOME/.ssh/aws.pem\" a box:", Some("aws.pem")),
            ("rsync -e 'ssh -o identityfile=/home/me/.ssh/keys/a' . box:", Some("keys/a")),
            ("cat ~/.ssh/work", None),
            ("grep -i host ~/.ssh/config", None),
            ("ssh -i ~/.ssh/../.aws/key box", None),
            ("ssh -i ~/.ssh//etc/key box", None),
        ] {
            assert_eq!(names_in(text).next(), name.map(PathBuf::from), "{text}");
        }
    }
}
