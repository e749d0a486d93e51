//! The paths that changed in the write roots while a turn ran.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use nix::time::{ClockId, clock_gettime};

use super::git;

/// Past this many, a turn's further paths go unrecorded.
const LIMIT: usize = 200_000;

#[derive(Default)]
pub struct Changes {
    since: Option<(i64, i64)>,
    /// Each path, and whether it was new when first seen.
    paths: BTreeMap<PathBuf, bool>,
}

impl Changes {
    pub fn begin(&mut self) {
        // File times come from the coarse clock.
        self.since = clock_gettime(ClockId::CLOCK_REALTIME_COARSE)
            .ok()
            .map(|now| (now.tv_sec(), now.tv_nsec()));
        self.paths.clear();
    }

    pub fn note(&mut self, path: &Path, is_new: bool) {
        if self.since.is_some() && self.paths.len() < LIMIT && !self.paths.contains_key(path) {
            self.paths.insert(path.to_owned(), is_new);
        }
    }

    /// For a file that a scan came across, in a folder that is new or was not watched.
    pub fn note_found(&mut self, path: &Path, in_new_folder: bool) {
        let is_fresh = |since| {
            path.symlink_metadata()
                .is_ok_and(|metadata| (metadata.ctime(), metadata.ctime_nsec()) > since)
        };
        if in_new_folder || self.since.is_some_and(is_fresh) {
            self.note(path, true);
        }
    }

    /// What changed within `roots`, less what git ignores and what came and went.
    pub fn finish(&mut self, roots: &[&Path]) -> Vec<PathBuf> {
        let Some(since) = self.since.take() else { return Vec::new() };
        let mut rules = HashMap::new();
        let mut changed: Vec<PathBuf> = Vec::new();
        for (path, was_new) in std::mem::take(&mut self.paths) {
            let counts = match path.symlink_metadata() {
                // Opening a file for writing is reported even if nothing was written.
                Ok(metadata) => {
                    !metadata.is_dir()
                        && (was_new || (metadata.ctime(), metadata.ctime_nsec()) >= since)
                }
                Err(_) => !was_new,
            };
            let Some(root) = roots.iter().find(|root| counts && path.starts_with(root)) else {
                continue;
            };
            if !path.ends_with(".git") && !is_ignored(root, &path, &mut rules) {
                // A removed folder is told by its files.
                changed.pop_if(|last| path.starts_with(last));
                changed.push(path);
            }
        }
        changed
    }
}

fn is_ignored(root: &Path, path: &Path, rules: &mut HashMap<PathBuf, Gitignore>) -> bool {
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
    let verdict = folders.find_map(|folder| {
        let rules = rules.entry(folder.to_owned()).or_insert_with(|| {
            git::ignore_rules(
                folder,
                &super::files::read_small(&folder.join(".gitignore")).unwrap_or_default(),
            )
        });
        let found = rules.matched_path_or_any_parents(path, !path.exists());
        (!found.is_none()).then(|| found.is_ignore())
    });
    verdict.unwrap_or(false)
}
