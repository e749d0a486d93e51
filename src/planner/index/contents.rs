//! Reads the small files of settings that git does not track, to find those that hold a credential.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::listing::Content;
use super::search::Search;
use crate::fs::Stamp;
use crate::fs::files::{self, Handle};
use crate::git::index as git_index;
use crate::planner::settled::Settled;
use crate::policy::credential_file::{self, Candidate, MAX_SIZE, MAX_SIZE_IN_CACHE, Scrutiny};
use crate::policy::git_config;
use crate::workspace::worktree;

/// Judges files by what they hold, and remembers what git tracks.
pub struct Contents {
    home: PathBuf,
    /// For each git index that was read, its stamp then and the paths in it.
    tracked: HashMap<PathBuf, (Stamp, HashSet<Vec<u8>>)>,
    consulted: BTreeSet<(PathBuf, Stamp)>,
    /// What `read_index_around` gave for the last folder of this walk.
    last_folder: Option<(PathBuf, Option<(PathBuf, PathBuf)>)>,
    /// A command can put any path into git's index. That must not free a file that it could not read.
    pub once_masked: BTreeSet<PathBuf>,
}

impl Contents {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            tracked: HashMap::new(),
            consulted: BTreeSet::new(),
            last_folder: None,
            once_masked: BTreeSet::new(),
        }
    }

    /// `path` is free of links.
    pub fn is_credential(&mut self, path: &Path, search: Search) -> bool {
        self.last_folder = None;
        self.why_harmless(path, search).is_none()
    }

    /// `None` if it holds a credential.
    pub(super) fn why_harmless(&mut self, path: &Path, search: Search) -> Option<Content> {
        if search.masks_history(path, &self.home) && worktree::is_git_dir(path) {
            return None;
        }
        match search.scrutiny(path, &self.home) {
            Some(scrutiny) => self.why_harmless_under(path, scrutiny),
            None => Some(Content::Irrelevant),
        }
    }

    pub(super) fn why_harmless_under(
        &mut self,
        path: &Path,
        scrutiny: Scrutiny,
    ) -> Option<Content> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_candidate =
            match name.starts_with("config") && path.parent().is_some_and(worktree::is_git_dir) {
                // Git's own config is shown less its logins. Any other such name is a copy of it.
                true => !(git_config::has_config_name(path) || name.ends_with(".lock")),
                false => credential_file::is_candidate(path, scrutiny),
            };
        // To ask about a folder such as `.git` would have a large index read for nothing.
        if !is_candidate || (name.ends_with(".git") && path.is_dir()) {
            return Some(Content::Irrelevant);
        } else if !self.once_masked.contains(path) && self.is_tracked(path) {
            return Some(Content::Tracked);
        }
        let stamp = Settled::at(path);
        let verdict = read_for_credential(path, scrutiny);
        if verdict == Some(true) {
            self.once_masked.insert(path.to_owned());
            return None;
        }
        Some(stamp.filter(|_| verdict.is_some()).map_or(Content::Unsettled, Content::Clean))
    }

    /// The git indexes that have been asked since the last time, as they were.
    pub(super) fn take_consulted(&mut self) -> BTreeSet<(PathBuf, Stamp)> {
        self.last_folder = None;
        std::mem::take(&mut self.consulted)
    }

    pub(super) fn had_masks_below(&self, folder: &Path) -> bool {
        let mut from =
            self.once_masked.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
        from.next().is_some_and(|mask| mask.starts_with(folder))
    }

    fn is_tracked(&mut self, path: &Path) -> bool {
        let Some(folder) = path.parent() else { return false };
        if self.last_folder.as_ref().is_none_or(|(last, _)| last != folder) {
            self.last_folder = Some((folder.to_owned(), self.read_index_around(folder)));
        }
        let Some((_, Some((top, index)))) = &self.last_folder else { return false };
        let inside = path.strip_prefix(top).map(|it| it.as_os_str().as_encoded_bytes());
        inside.is_ok_and(|inside| self.tracked[index].1.contains(inside))
    }

    /// Gives the top of the worktree, and its git index.
    fn read_index_around(&mut self, folder: &Path) -> Option<(PathBuf, PathBuf)> {
        // What a repository of dot files tracks is as closed as its history is.
        let top = worktree::worktree_of(folder).filter(|top| !self.home.starts_with(top))?;
        let index = worktree::git_dir(top)?.join("index");
        let stamp = Stamp::of(&index.metadata().ok()?);
        if self.tracked.get(&index).is_none_or(|(known, _)| *known != stamp) {
            let bytes = files::read_up_to(&index, 1 << 30)?;
            let paths = git_index::entries(&bytes)?.into_iter().map(|entry| entry.path);
            self.tracked.insert(index.clone(), (stamp, paths.collect()));
        }
        self.consulted.insert((index.clone(), stamp));
        Some((top.to_owned(), index))
    }

    /// A large repository's paths take megabytes, and are needed only during a walk.
    pub fn forget_tracked(&mut self) {
        self.tracked.retain(|_, (_, paths)| paths.len() < 5000);
        self.take_consulted();
    }
}

/// Whether git tracks it or not.
pub fn holds_credential(path: &Path, scrutiny: Scrutiny) -> bool {
    read_for_credential(path, scrutiny) == Some(true)
}

/// `None` if it cannot be read.
fn read_for_credential(path: &Path, scrutiny: Scrutiny) -> Option<bool> {
    let held = Handle::at(path).ok()?;
    let size = held.metadata.len();
    if scrutiny == Scrutiny::Cache && size > MAX_SIZE_IN_CACHE {
        return Some(false);
    }
    // Of a large file, only the first bytes can tell anything.
    let wanted = if size > MAX_SIZE { 64 } else { MAX_SIZE };
    let mut start = Vec::new();
    held.reader().ok()?.take(wanted).read_to_end(&mut start).ok()?;
    let file = Candidate { path, mode: held.metadata.mode(), size, start: &start };
    Some(credential_file::holds_credential(&file, scrutiny))
}
