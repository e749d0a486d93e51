//! Makes ssh work in the sandbox as it does outside, although `~/.ssh` is hidden there. Commands
//! get a filtered copy of the user's config and the public halves of the keys. A call can borrow
//! signatures by the private halves, which stay on the host.
//!
//! Start at `UserSsh`, which reads the user's files. `copy` writes the sandbox's config, and
//! `key_agent` lends the keys.

mod copy;
mod key_agent;
mod keys;
mod known_hosts;
mod named_keys;

use std::fs;
use std::path::{Path, PathBuf};

pub use copy::show_config;
pub use key_agent::lend_keys;
pub use known_hosts::identify;
pub use named_keys::show_named_keys;

use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::fs::folders;
use crate::policy::ssh_config::{SshConfig, matches_wildcards};
use crate::workspace::Workspace;

/// The files that ssh tries when its config names none.
const DEFAULT_KEYS: [&str; 5] = [
    "~/.ssh/id_rsa",
    "~/.ssh/id_ecdsa",
    "~/.ssh/id_ecdsa_sk",
    "~/.ssh/id_ed25519",
    "~/.ssh/id_ed25519_sk",
];
/// Bounds the work that each call does for a config with many or circular `Include`s.
const MOST_INCLUDES: usize = 256;

/// The user's ssh config and key files, as they are now.
#[derive(Default)]
pub struct UserSsh {
    pub config: SshConfig,
    /// The default ones first, since ssh offers an agent's keys in their order.
    key_files: Vec<KeyFile>,
}

struct KeyFile {
    /// As the config or `DEFAULT_KEYS` spells it.
    written: String,
    path: PathBuf,
}

impl UserSsh {
    pub fn of(workspace: &Workspace) -> Self {
        if !applies(workspace) {
            return Self::default();
        }
        let reader = Reader::new(workspace);
        let config = reader.config();
        let key_files = (DEFAULT_KEYS.into_iter().chain(config.identity_files()))
            .filter_map(|written| {
                Some(KeyFile { written: written.to_owned(), path: reader.key_file(written)? })
            })
            .collect();
        Self { config, key_files }
    }

    pub fn has_key_files(&self) -> bool {
        !self.key_files.is_empty()
    }
}

/// The other back ends lack the mounts, and a policy file names all that its commands get.
fn applies(workspace: &Workspace) -> bool {
    workspace.capabilities.overlays_host
        && workspace.policy.is_none()
        && workspace.dirs.home.join(".ssh").is_dir()
}

/// Whether a call could borrow some key file, also one that only its own words would name.
pub fn has_any_key_file(workspace: &Workspace) -> bool {
    let in_folder =
        folders::list(&workspace.dirs.home.join(".ssh")).into_iter().flatten().flatten();
    let is_private = |path: PathBuf| keys::Key::read(&path).private != keys::Private::Absent;
    UserSsh::of(workspace).has_key_files()
        || (applies(workspace) && in_folder.map(|entry| entry.path()).any(is_private))
}

/// Finds the files that the config names, except any that a command could have written.
struct Reader<'a> {
    workspace: &'a Workspace,
    /// `~/.ssh`
    folder: PathBuf,
    roots: Vec<PathBuf>,
}

impl<'a> Reader<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        let mut roots = workspace.configured_roots().or_log().unwrap_or_default();
        roots.extend(workspace.project_folders());
        Self { workspace, folder: workspace.dirs.home.join(".ssh"), roots }
    }

    fn config(&self) -> SshConfig {
        let mut room = MOST_INCLUDES;
        let mut include = |pattern: &str| {
            let found = expand_wildcards(&self.folder.join(self.workspace.dirs.expand(pattern)));
            let texts: Vec<String> =
                found.iter().take(room).filter_map(|it| self.text(it)).collect();
            room -= texts.len();
            texts
        };
        SshConfig::parse(&self.text(&self.folder.join("config")).unwrap_or_default(), &mut include)
    }

    fn text(&self, path: &Path) -> Option<String> {
        let bytes = files::read_small(path).filter(|_| self.is_users(path))?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn key_file(&self, written: &str) -> Option<PathBuf> {
        let in_home = ["%d/", "${HOME}/"].iter().find_map(|start| written.strip_prefix(start));
        let path = match in_home {
            Some(rest) => self.workspace.dirs.home.join(rest),
            None => self.workspace.dirs.expand(written),
        };
        (path.is_absolute() && path.is_file() && self.is_users(&path)).then_some(path)
    }

    /// `~/.ssh` itself is masked even within a write root.
    fn is_users(&self, path: &Path) -> bool {
        let is_writable = |step: &PathBuf| {
            !step.starts_with(&self.folder) && self.roots.iter().any(|root| step.starts_with(root))
        };
        files::locate(path)
            .is_some_and(|(real, links)| !links.iter().chain([&real]).any(is_writable))
    }
}

/// The paths that fit a pattern with `*` and `?`, in the order in which ssh reads them.
fn expand_wildcards(pattern: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in pattern {
        let Some(wanted) = part.to_str().filter(|part| part.contains(['*', '?'])) else {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let fits = |name: &str| {
            matches_wildcards(wanted, name) && (wanted.starts_with('.') || !name.starts_with('.'))
        };
        let entries = found.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten();
        found = (entries.flatten())
            .filter(|entry| entry.file_name().to_str().is_some_and(fits))
            .map(|entry| entry.path())
            .collect();
    }
    found.sort();
    found
}
