//! Finds the folders that a scan must read again: by inotify within a turn, and by `stat` at its start.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::inotify::{AddWatchFlags as Watch, WatchDescriptor};
use nix::sys::stat::fstatat;

use crate::fs::Stamp;
use crate::fs::files::{self, Handle};
use crate::fs::watcher::Watcher;
use crate::problem::Problem;
use crate::sync::lock;
use crate::undo::entry::{Entry, Kind, Tree};
use crate::undo::store::BlobStore;

const MAX_THREADS: usize = 8;

pub struct ChangedFolders {
    inotify: Watcher,
    folders: HashMap<WatchDescriptor, PathBuf>,
    /// Some folder has no watch, so silence proves nothing.
    is_blind: bool,
}

impl ChangedFolders {
    pub fn new() -> Self {
        Self { inotify: Watcher::new(), folders: HashMap::new(), is_blind: false }
    }

    pub fn add(&mut self, folder: &Path) {
        let events = Watch::IN_CREATE
            | Watch::IN_DELETE
            | Watch::IN_MOVE
            | Watch::IN_MODIFY
            | Watch::IN_CLOSE_WRITE
            | Watch::IN_ATTRIB;
        match self.inotify.as_ref().map(|inotify| {
            inotify.add_watch(folder, events | Watch::IN_ONLYDIR | Watch::IN_DONT_FOLLOW)
        }) {
            Some(Ok(watch)) => drop(self.folders.insert(watch, folder.to_owned())),
            Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES)) => {}
            _ => self.is_blind = true,
        }
    }

    /// The folders in which something happened; `None` if that is not known.
    pub fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
        let inotify = self.inotify.as_ref()?;
        let mut touched = BTreeSet::new();
        let mut overflowed = false;
        // Bounded, so that a job that never stops writing cannot hold us here.
        for _ in 0..2000 {
            let events = match inotify.read_events() {
                Err(Errno::EAGAIN) => return (!overflowed && !self.is_blind).then_some(touched),
                other => other.unwrap_or_default(),
            };
            for event in events {
                overflowed |= event.mask.contains(Watch::IN_Q_OVERFLOW);
                if let Some(folder) = self.folders.get(&event.wd) {
                    touched.extend(
                        event
                            .name
                            .filter(|_| event.mask.contains(Watch::IN_ISDIR))
                            .map(|name| folder.join(name)),
                    );
                    if !touched.contains(folder) {
                        touched.insert(folder.clone());
                    }
                }
                if event.mask.contains(Watch::IN_IGNORED) {
                    self.folders.remove(&event.wd);
                }
            }
        }
        None
    }

    /// The folders of a snapshot whose stamps no longer hold. No folder is listed, since a new name
    /// changes its folder's stamp.
    pub fn stale(
        &mut self,
        blobs: &BlobStore,
        root: &Path,
        snapshot: Option<&Entry>,
    ) -> Result<BTreeSet<PathBuf>, Problem> {
        let host = files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?;
        let (sender, queue) = mpsc::sync_channel::<(PathBuf, Entry, Tree)>(64);
        let queue = Mutex::new(queue);
        let stale = Mutex::new(BTreeSet::new());
        let check = || {
            while let Ok((path, entry, tree)) = { lock(&queue).recv() } {
                if !holds(&host, &path, &entry, &tree) {
                    lock(&stale).insert(path);
                }
            }
        };
        let wanted = snapshot.map_or(0, |entry| entry.totals.entries as usize / 1000) + 1;
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism()
                .map_or(1, usize::from)
                .min(MAX_THREADS)
                .min(wanted)
            {
                thread::Builder::new()
                    .spawn_scoped(scope, check)
                    .map_err(|error| Problem::caused("cannot start a thread", &error))?;
            }
            let mut pending: Vec<_> = snapshot
                .filter(|entry| entry.kind == Kind::Folder)
                .map(|entry| (root.to_owned(), *entry))
                .into_iter()
                .collect();
            while let Some((path, entry)) = pending.pop() {
                let tree = blobs.tree(Some(&entry))?;
                pending.extend(
                    tree.iter()
                        .filter(|(_, child)| child.kind == Kind::Folder)
                        .map(|(name, child)| (path.join(name), *child)),
                );
                // The watch comes first, so that nothing slips in between it and the look.
                self.add(&path);
                let left_out =
                    tree.iter().filter(|(_, child)| child.is_dir() && child.kind == Kind::TooLarge);
                left_out.for_each(|(name, _)| self.add(&path.join(name)));
                let _ = sender.send((path, entry, tree));
            }
            drop(sender);
            Ok::<_, Problem>(())
        })?;
        Ok(stale.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

fn holds(host: &impl AsFd, path: &Path, entry: &Entry, tree: &Tree) -> bool {
    let Ok(folder) = Handle::open(host, path) else { return false };
    let is_current = |(name, child): &(std::ffi::OsString, Entry)| match child.kind {
        Kind::Folder => true,
        // The settings, or git, may have lifted its mask.
        Kind::Masked => false,
        _ => {
            let found = fstatat(&folder, name.as_os_str(), AtFlags::AT_SYMLINK_NOFOLLOW);
            !child.racy && found.is_ok_and(|stat| child.stamp == Stamp::of_stat(&stat))
        }
    };
    !entry.racy && Stamp::of(&folder.metadata) == entry.stamp && tree.iter().all(is_current)
}
