//! The package mirrors that the user's own config files and variables name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::current::Workspace;
use crate::fs::files;
use crate::policy::install::{self, Installer};
use crate::policy::tables;
use crate::protocol::Host;

/// A file counts only if `is_users` holds for it, and for each link on the way.
pub fn configured(
    installer: &Installer,
    workspace: &Workspace,
    is_users: impl Fn(&Path) -> bool,
) -> BTreeSet<Host> {
    let mut mirrors = BTreeSet::new();
    let expand = |config| tables::expand(config, &workspace.dirs, &workspace.variables);
    for config in installer.configs.iter().flat_map(expand).filter(|config| config.exists()) {
        let counts = |(real, links): &(PathBuf, Vec<PathBuf>)| {
            links.iter().chain([real]).all(|it| is_users(it))
        };
        let text =
            files::locate(&config).filter(counts).and_then(|(real, _)| files::read_small(&real));
        mirrors.extend(
            installer.mirrors_in_config(&String::from_utf8_lossy(&text.unwrap_or_default())),
        );
    }
    for (name, value) in &workspace.variables.0 {
        mirrors.extend(
            installer.mirrors_in_variable(&name.to_string_lossy(), &value.to_string_lossy()),
        );
    }
    mirrors
}

/// The mirrors of any installer that are on the host's loopback, where no client would ask the
/// proxy for them.
pub fn on_loopback(workspace: &Workspace, is_users: impl Fn(&Path) -> bool) -> Vec<Host> {
    let all = install::installers().iter().flat_map(|it| configured(it, workspace, &is_users));
    all.filter(Host::is_loopback).collect()
}
