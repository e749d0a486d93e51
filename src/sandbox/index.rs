//! The masks, floors and repositories that are found by name. One walk finds them and inotify keeps
//! them current, so a call costs what changed and not the size of the project.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Watch, Inotify, WatchDescriptor};

use super::Notifier;
use crate::fs::files;
use crate::policy::names::Names;
use crate::policy::reason::Reason;

#[derive(Debug, Clone, PartialEq)]
pub enum Found {
    Mask {
        root: PathBuf,
        reason: Reason,
    },
    Floor(&'static str),
    /// A `.git` file or folder.
    Repository,
    /// A folder that we cannot look into, though a command could unlock it.
    Locked,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// Only the folder's own entries.
    Top,
    Whole,
}

pub struct Index {
    pub names: Arc<Names>,
    inotify: Notifier,
    watched: HashMap<WatchDescriptor, PathBuf>,
    /// The last watch of each root, so that a refresh need not search them all.
    root_watches: HashMap<PathBuf, WatchDescriptor>,
    /// Folders past the kernel's limit on watches, which each refresh reads again.
    unwatched: BTreeSet<PathBuf>,
    roots: BTreeMap<PathBuf, Depth>,
    found: BTreeMap<PathBuf, Found>,
    /// Counts the changes to masks.
    pub generation: u64,
}

impl Index {
    pub fn new(names: Arc<Names>) -> Self {
        Self {
            names,
            inotify: Notifier::new(),
            watched: HashMap::new(),
            root_watches: HashMap::new(),
            unwatched: BTreeSet::new(),
            roots: BTreeMap::new(),
            found: BTreeMap::new(),
            generation: 0,
        }
    }

    /// Adds a folder, and says whether that was news.
    pub fn cover(&mut self, root: &Path, depth: Depth) -> bool {
        let is_new = self.roots.get(root).is_none_or(|known| *known < depth);
        if is_new {
            self.roots.insert(root.to_owned(), depth);
            self.scan(root.to_owned());
        }
        is_new
    }

    pub fn whole_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots
            .iter()
            .filter(|(_, depth)| **depth == Depth::Whole)
            .map(|(root, _)| root.as_path())
    }

    pub fn found(&self) -> impl Iterator<Item = (&Path, &Found)> {
        self.found.iter().map(|(path, found)| (path.as_path(), found))
    }

    pub fn is_partly_unwatched(&self) -> bool {
        !self.unwatched.is_empty()
    }

    /// Takes in all that has happened.
    pub fn refresh(&mut self) {
        self.drain();
        // A root that was missing, or was replaced, has no watch that could tell of its return.
        let lost = self.roots.keys().filter(|root| {
            self.root_watches.get(*root).and_then(|watch| self.watched.get(watch)) != Some(root)
        });
        let lost: Vec<PathBuf> = lost.cloned().collect();
        let mut last: Option<PathBuf> = None;
        for folder in
            std::mem::take(&mut self.unwatched).into_iter().chain(lost).collect::<BTreeSet<_>>()
        {
            if !last.as_ref().is_some_and(|above| folder.starts_with(above) && self.descends(above))
                || self.roots.contains_key(&folder)
            {
                self.scan(folder.clone());
                last = Some(folder);
            }
        }
    }

    /// Takes in what inotify has queued.
    pub fn drain(&mut self) {
        let mut touched = BTreeMap::new();
        let mut overflowed = false;
        // Bounded, so that a command that never stops writing cannot hold us here.
        for _ in 0..2000 {
            let events = match self.inotify.as_ref().map(Inotify::read_events) {
                Some(Ok(events)) => events,
                Some(Err(Errno::EINTR)) => continue,
                _ => break,
            };
            for event in events {
                overflowed |= event.mask.contains(Watch::IN_Q_OVERFLOW);
                if event.mask.intersects(Watch::IN_IGNORED | Watch::IN_MOVE_SELF) {
                    // A folder that moved within a root is watched again when it is found there.
                    self.watched.remove(&event.wd);
                }
                if let Some((folder, name)) = self.watched.get(&event.wd).zip(event.name) {
                    let path = folder.join(name);

                    let moved =
                        event.mask.intersects(Watch::IN_CREATE | Watch::IN_DELETE | Watch::IN_MOVE);
                    *touched.entry(path).or_insert(false) |= moved;
                }
            }
        }
        if overflowed {
            self.generation += 1;
            self.found.clear();
            for root in self.roots.keys().cloned().collect::<Vec<_>>() {
                self.scan(root);
            }
            return;
        }
        for (path, moved) in touched {
            let kind = path.symlink_metadata().map(|metadata| metadata.file_type());
            let was_locked = self.found.get(&path) == Some(&Found::Locked);
            let rescan = moved
                || was_locked
                || (kind.as_ref().is_ok_and(|kind| kind.is_dir()) && is_locked(&path));
            if rescan {
                self.forget(&path);
            }
            if kind.is_ok_and(|kind| self.examine(&path, kind)) && rescan {
                self.scan(path);
            }
        }
    }

    fn forget(&mut self, path: &Path) {
        let from = self.found.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        for below in from
            .map(|(below, _)| below)
            .take_while(|below| below.starts_with(path))
            .cloned()
            .collect::<Vec<_>>()
        {
            self.found.remove(&below);
        }
    }

    fn scan(&mut self, top: PathBuf) {
        let mut pending = vec![top];
        while let Some(folder) = pending.pop() {
            // The watch comes first, so that nothing slips in between it and the listing.
            let events = Watch::IN_CREATE
                | Watch::IN_DELETE
                | Watch::IN_MOVE
                | Watch::IN_CLOSE_WRITE
                | Watch::IN_ATTRIB;
            let flags = events | Watch::IN_MOVE_SELF | Watch::IN_ONLYDIR | Watch::IN_DONT_FOLLOW;
            match self.inotify.as_ref().map(|inotify| inotify.add_watch(&folder, flags)) {
                Some(Ok(watch)) => {
                    if self.roots.contains_key(&folder) {
                        self.root_watches.insert(folder.clone(), watch);
                    }
                    self.watched.insert(watch, folder.clone());
                }
                Some(Err(Errno::ENOENT | Errno::ENOTDIR)) => continue,
                Some(Err(Errno::EACCES)) => {}
                _ => drop(self.unwatched.insert(folder.clone())),
            }
            let entries = match files::list(&folder) {
                Ok(entries) => entries,
                Err(_) => {
                    if self.descends(&folder) && is_locked(&folder) {
                        self.found.insert(folder, Found::Locked);
                    }
                    continue;
                }
            };
            if self.found.get(&folder) == Some(&Found::Locked) {
                self.found.remove(&folder);
            }
            for entry in entries.flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };

                if self.examine(&path, kind) {
                    pending.push(path);
                }
            }
        }
    }

    fn descends(&self, folder: &Path) -> bool {
        self.whole_roots().any(|root| folder.starts_with(root))
    }

    /// Records what `path` is, and says whether to look inside it.
    fn examine(&mut self, path: &Path, kind: fs::FileType) -> bool {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name().map(Path::new)) else {
            return false;
        };
        let is_dir = kind.is_dir() || (kind.is_symlink() && path.is_dir());
        let mut roots = self.roots.iter().filter(|(root, depth)| {
            folder == *root || (**depth == Depth::Whole && folder.starts_with(root))
        });
        let mask = roots.find_map(|(root, _)| {
            Some(Found::Mask { reason: self.names.mask(root, path, is_dir)?, root: root.clone() })
        });
        let repository = (name == Path::new(".git")).then_some(Found::Repository);
        let found =
            mask.or(repository).or_else(|| self.names.floor(name, is_dir).map(Found::Floor));
        let enter = kind.is_dir()
            && matches!(found, None | Some(Found::Floor(_)))
            && !self.names.is_vendored(name)
            && self.descends(folder);
        if let Some(found) = found {
            self.generation += u64::from(matches!(found, Found::Mask { .. }));
            self.found.insert(path.to_owned(), found);
        }
        enter
    }
}

/// Whether the folder is closed to us, yet ours, so that `chmod` would open it.
pub fn is_locked(folder: &Path) -> bool {
    files::list(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        && folder.symlink_metadata().is_ok_and(|metadata| files::is_ours(&metadata))
}
