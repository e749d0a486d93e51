//! The masks, floors and repositories in the write roots and in all that is opened. One walk finds them and
//! inotify keeps them current, so a call costs what changed and not the size of the project.
//!
//! Start at `Index::cover`, which adds a root. `walk` goes through its folders, `examine` judges one entry,
//! and `listing` keeps what spares the next walk most of that.
//! `search` says how deep a root is searched, `place` what kind of folder an entry lies in, and
//! `contents` reads the files whose names tell nothing.

mod contents;
mod examine;
mod listing;
mod place;
mod search;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Watch, Inotify, WatchDescriptor};

pub use contents::{Contents, holds_credential};
use listing::{Content, Listings};
use place::{Place, reaching};
pub use search::Search;

use crate::diagnostics::OrLog;
use crate::fs::folders::is_locked;
use crate::fs::watcher::Watcher;
use crate::policy::names::Names;
use crate::policy::reason::Reason;

/// What the index notes of a path, other than a mask.
#[derive(Debug, Clone, PartialEq)]
pub enum Found {
    Floor(&'static str),
    /// A `.git` file or folder.
    Repository,
    /// A git folder with no worktree, in what is opened.
    BareRepository,
    /// A folder that we cannot look into, though a command could unlock it.
    Locked,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FoundMask {
    pub root: PathBuf,
    pub reason: Reason,
}

/// A folder had more entries than its caller would wait for, and so is not covered.
#[derive(Debug, thiserror::Error)]
#[error("{} has too many entries to search", .0.display())]
pub struct TooLarge(PathBuf);

#[derive(Clone, Copy, PartialEq)]
enum Watching {
    Yes,
    /// Each refresh walks it again, with all below it.
    No,
    Gone,
}

pub struct Index {
    pub names: Arc<Names>,
    inotify: Watcher,
    watched: HashMap<WatchDescriptor, PathBuf>,
    /// The last watch of each root, so that a refresh need not search them all.
    root_watches: HashMap<PathBuf, WatchDescriptor>,
    /// False while the process is expected to end so soon that watches would cost more than they save.
    pub wants_watches: bool,
    /// The tops of what has no watches, as past the kernel's limit on them. Each refresh walks these again.
    unwatched: BTreeSet<PathBuf>,
    /// What the last walks from those found.
    listings: HashMap<PathBuf, Listings>,
    cache: Option<Cache>,
    /// Whether the stamps of each device's folders can be trusted.
    trusted_devices: HashMap<u64, bool>,
    roots: BTreeMap<PathBuf, Search>,
    /// The folders that could not be searched, each with the limit that it passed, so that it is
    /// not walked again for that one.
    too_large: HashMap<PathBuf, usize>,
    found: BTreeMap<PathBuf, Found>,
    masks: BTreeMap<PathBuf, FoundMask>,
    pub contents: Contents,
    /// The links and manifests in the write roots that are new or changed since these were last taken.
    pub new_leads: BTreeSet<PathBuf>,
    /// Counts the changes to masks.
    pub generation: u64,
    /// Counts the events that may have brought a second name of a file into view.
    pub new_names: u64,
    /// Counts the walks and the batches of events.
    pub looks: u64,
}

/// Where the listings of large roots are kept between runs.
pub struct Cache {
    pub folder: PathBuf,
    /// Differs whenever the same files could be judged differently.
    pub rules: String,
    pub is_writable: bool,
}

impl Index {
    pub fn new(names: Arc<Names>, home: &Path, cache: Option<Cache>) -> Self {
        Self {
            names,
            inotify: Watcher::new(),
            watched: HashMap::new(),
            root_watches: HashMap::new(),
            wants_watches: true,
            unwatched: BTreeSet::new(),
            listings: HashMap::new(),
            cache,
            trusted_devices: HashMap::new(),
            roots: BTreeMap::new(),
            too_large: HashMap::new(),
            found: BTreeMap::new(),
            masks: BTreeMap::new(),
            contents: Contents::new(home),
            new_leads: BTreeSet::new(),
            generation: 0,
            new_names: 0,
            looks: 0,
        }
    }

    /// Adds a folder, and says whether that was news.
    pub fn cover(&mut self, root: &Path, search: Search) -> bool {
        self.cover_up_to(root, search, usize::MAX).is_ok_and(|read| read.is_some())
    }

    /// Like `cover`, unless it has more than `limit` entries. If it was news, gives how many it
    /// has.
    pub fn cover_up_to(
        &mut self,
        root: &Path,
        search: Search,
        limit: usize,
    ) -> Result<Option<usize>, TooLarge> {
        if self.roots.get(root).is_some_and(|known| *known >= search) {
            return Ok(None);
        } else if self.too_large.get(root).is_some_and(|passed| *passed >= limit) {
            return Err(TooLarge(root.to_owned()));
        }
        let before = self.roots.insert(root.to_owned(), search);
        self.new_names += 1;
        let read = self.walk(root, limit.min(search.most_entries()));
        if read < limit {
            return Ok(Some(read));
        }
        self.roots.remove(root);
        self.roots.extend(before.map(|search| (root.to_owned(), search)));
        self.too_large.insert(root.to_owned(), limit);
        self.drop_unreached();
        Err(TooLarge(root.to_owned()))
    }

    /// Frees the watches and masks that no root accounts for.
    fn drop_unreached(&mut self) {
        let roots = &self.roots;
        let is_reached = |folder: &Path| reaching(roots, folder).next().is_some();
        for (watch, _) in self.watched.extract_if(|_, folder| !is_reached(folder)) {
            if let Some(inotify) = self.inotify.as_ref() {
                inotify.rm_watch(watch).or_log();
            }
        }
        self.unwatched.retain(|folder| is_reached(folder));
        self.listings.retain(|folder, _| is_reached(folder));
        self.masks.retain(|path, _| path.parent().is_some_and(is_reached));
        self.found.retain(|path, _| path.parent().is_some_and(is_reached));
    }

    pub fn roots(&self) -> impl Iterator<Item = (&Path, Search)> {
        self.roots.iter().map(|(root, search)| (root.as_path(), *search))
    }

    pub fn writable_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots().filter(|(_, search)| search.is_writable()).map(|(root, _)| root)
    }

    pub fn found(&self) -> impl Iterator<Item = (&Path, &Found)> {
        self.found.iter().map(|(path, found)| (path.as_path(), found))
    }

    pub fn masks(&self) -> &BTreeMap<PathBuf, FoundMask> {
        &self.masks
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
            if !last.as_ref().is_some_and(|above| folder.starts_with(above))
                || self.roots.contains_key(&folder)
            {
                self.walk_again(&folder);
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
                    let moved =
                        event.mask.intersects(Watch::IN_CREATE | Watch::IN_DELETE | Watch::IN_MOVE);
                    *touched.entry(folder.join(name)).or_insert(false) |= moved;
                }
            }
        }
        self.looks += u64::from(!touched.is_empty());
        if overflowed {
            self.generation += 1;
            self.new_names += 1;
            self.found.clear();
            self.masks.clear();
            return self
                .roots
                .keys()
                .cloned()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|root| self.walk_again(&root));
        }
        let mut last: Option<(PathBuf, Place)> = None;
        for (path, moved) in touched {
            let metadata = path.symlink_metadata().ok();
            let is_dir = metadata.as_ref().is_some_and(fs::Metadata::is_dir);
            let was_locked = self.found.get(&path) == Some(&Found::Locked);
            let rescan = moved || was_locked || (is_dir && is_locked(&path));
            if rescan {
                self.forget(&path);
            }
            let Some((metadata, folder)) = metadata.zip(path.parent()) else { continue };
            self.new_names += u64::from(moved && (is_dir || metadata.nlink() > 1));
            last.take_if(|(known, _)| known != folder);
            let (_, place) = last.get_or_insert_with(|| (folder.to_owned(), self.place(folder)));
            if place.kind.looks_at(&path, is_dir)
                && self.examine(&path, metadata.file_type(), place, Content::Unsettled).enters
                && rescan
            {
                self.walk_again(&path);
            }
        }
        self.contents.forget_tracked();
    }

    fn walk_again(&mut self, top: &Path) {
        let limit = reaching(&self.roots, top).map(|(_, search)| search.most_entries()).max();
        self.walk(top, limit.unwrap_or(0));
    }

    fn watch(&mut self, folder: &Path) -> Watching {
        let events = Watch::IN_CREATE
            | Watch::IN_DELETE
            | Watch::IN_MOVE
            | Watch::IN_CLOSE_WRITE
            | Watch::IN_ATTRIB;
        let flags = events | Watch::IN_MOVE_SELF | Watch::IN_ONLYDIR | Watch::IN_DONT_FOLLOW;
        let inotify = self.inotify.as_ref().filter(|_| self.wants_watches);
        match inotify.map(|inotify| inotify.add_watch(folder, flags)) {
            Some(Ok(watch)) => {
                if self.roots.contains_key(folder) {
                    self.root_watches.insert(folder.to_owned(), watch);
                }
                self.watched.insert(watch, folder.to_owned());
            }
            Some(Err(Errno::ENOENT | Errno::ENOTDIR)) => return Watching::Gone,
            Some(Err(Errno::EACCES)) => {}
            _ => {
                self.unwatched.insert(folder.to_owned());
                return Watching::No;
            }
        }
        Watching::Yes
    }

    fn forget(&mut self, path: &Path) {
        forget_below(&mut self.found, path);
        forget_below(&mut self.masks, path);
    }

    fn place(&self, folder: &Path) -> Place {
        Place::of(folder, &self.roots, self.found.get(folder) == Some(&Found::BareRepository))
    }
}

/// Drops what is known at and below `path`.
fn forget_below<T>(known: &mut BTreeMap<PathBuf, T>, path: &Path) {
    let from =
        known.range::<Path, _>((Bound::Included(path), Bound::Unbounded)).map(|(below, _)| below);
    for below in from.take_while(|below| below.starts_with(path)).cloned().collect::<Vec<_>>() {
        known.remove(&below);
    }
}
