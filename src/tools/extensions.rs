//! The skills, commands, hooks and imported rules that apply in a workspace, read at one moment. A hook
//! that the user has trusted is then the very hook that runs.

use super::finding::Finding;
use super::hooks::catalog::{self, HookFile};
use super::knowledge::{Library, Shelf};
use super::peers::limits::{self, Limit};
use crate::config::PeerSettings;
use crate::workspace::Workspace;

#[derive(Default)]
pub struct Extensions {
    pub shelf: Shelf,
    pub hook_files: Vec<HookFile>,
    pub limits: Vec<Limit>,
    pub rule_findings: Vec<Finding>,
}

impl Extensions {
    pub fn read(library: &Library, workspace: &Workspace) -> Self {
        let peers =
            PeerSettings::read(&workspace.dirs.home, &workspace.project.path, &workspace.folder);
        let shelf = library.shelf(&peers);
        let hook_files = catalog::list(workspace, &peers, &shelf);
        let (limits, rule_findings) = limits::of_settings(&peers, workspace);
        Self { shelf, hook_files, limits, rule_findings }
    }
}
