//! A sandbox that is started while the model thinks. It serves only a call whose plan is the one that it was made from.

use std::path::PathBuf;

use super::files;
use super::folder::Leftovers;
use super::launch::Launcher;
use super::launcher::wire::{Entry, Source};
use crate::policy::plan::{Identity, Plan, Region};

pub struct Spare {
    pub launcher: Launcher,
    pub layout: Layout,
    pub call: Leftovers,
}

/// All that a sandbox's tree follows from.
#[derive(PartialEq)]
pub struct Layout {
    pub entry: Entry,
    /// They also tell a file that has appeared from one that was absent, where the mount's order is the same.
    regions: Vec<(PathBuf, Region)>,
    /// What lies at each path that is mounted from.
    sources: Vec<Option<Identity>>,
}

impl Layout {
    pub fn new(plan: &Plan, entry: Entry) -> Self {
        let sources = entry.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Path(path) | Source::Data(path) | Source::Overlay { lower: path, .. } => {
                Some(files::identity(path.as_ref()))
            }
            _ => None,
        });
        Self {
            regions: plan.regions().map(|(path, it)| (path.to_owned(), it.clone())).collect(),
            sources: sources.collect(),
            entry,
        }
    }
}
