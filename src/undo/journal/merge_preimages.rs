//! Fills in the gaps of two snapshots as far as commands touched them: the earlier from what was
//! kept, and the later from the disk. The results serve one comparison, and are never a base.
//!
//! Say that `node_modules` is a gap, and a command rewrites `node_modules/a/x.js`. The journal has
//! then kept the names in both folders, and the old bytes. The earlier snapshot gains those, and
//! the later one the same folders as they are now. Comparing the two gives that one file, and
//! `node_modules/b` stays a gap in both.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::allowance::Allowance;
use super::preimages::{Listing, PreImages};
use crate::diagnostics::OrLog;
use crate::fs::files::Handle;
use crate::fs::folders;
use crate::fs::{Attributes, Stamp};
use crate::problem::Problem;
use crate::undo::entry::{Class, Entry, Kind, Totals, Tree};
use crate::undo::restore::merge::MAX_MERGED;
use crate::undo::snapshot::compare::{self, Snapshot};
use crate::undo::snapshot::scan::MAX_PATH;
use crate::undo::store::encoding::Stored;
use crate::undo::store::{BlobStore, megabytes};

/// A move of no more than this is followed file by file even with no room for copies. Undo then takes
/// each file's bytes from its new place.
const ALWAYS_READ: u64 = 64 << 20;

/// The two snapshots, with the touched gaps filled in.
pub struct Filled {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Regenerable folders that were built in, and are left as gaps.
    pub skipped: Vec<PathBuf>,
}

struct Merger<'a> {
    blobs: &'a BlobStore,
    preimages: &'a mut PreImages,
    allowance: &'a mut Allowance,
    /// What was only moved, and is held under its new name. By inode.
    now_held: HashMap<u64, Entry>,
    /// Left as they are on both sides. By inode.
    untouched: HashSet<(u64, bool)>,
    skipped: Vec<PathBuf>,
    /// How many more bytes of new files are read.
    room: u64,
}

pub fn both(
    before: Snapshot,
    after: Snapshot,
    preimages: &mut PreImages,
    allowance: &mut Allowance,
) -> Result<Filled, Problem> {
    let arrived = compare::placed(before, after)?.into_iter().filter(Entry::is_held);
    preimages.forget_regenerable();
    let mut merger = Merger {
        blobs: before.blobs,
        room: megabytes(preimages.settings.max_mb),
        preimages,
        allowance,
        now_held: arrived.map(|entry| (entry.stamp.inode, entry)).collect(),
        untouched: HashSet::new(),
        skipped: Vec::new(),
    };
    let after = after.entry.map(|entry| merger.after(after.root, entry, false)).transpose()?;
    let before = before.entry.map(|entry| merger.before(entry)).transpose()?;
    // The rest was build output, or was opened and never written.
    let kept = merger.preimages.kept.keys().copied();
    merger.preimages.unused =
        kept.filter(|inode| merger.untouched.contains(&(*inode, false))).collect();
    merger.preimages.unused.iter().for_each(|inode| merger.allowance.refund(*inode));
    Ok(Filled { before, after, skipped: merger.skipped })
}

impl Merger<'_> {
    /// An entry of the later snapshot, with its gaps read from the disk. With `saves`, it has been
    /// moved, and undo needs its bytes to put it back.
    fn after(&mut self, path: &Path, entry: Entry, saves: bool) -> Result<Entry, Problem> {
        let inode = entry.stamp.inode;
        if entry.totals.gaps == 0 || path.as_os_str().len() > MAX_PATH {
            return Ok(entry);
        }
        let Ok(handle) = Handle::open(&self.preimages.host, path) else { return Ok(entry) };
        let is_new = entry.kind == Kind::TooLarge && !self.preimages.knows(&entry);
        if entry.is_dir()
            && !saves
            && (is_new || self.preimages.rebuilt.contains(&inode))
            && self.preimages.is_regenerable(path, &handle)
        {
            self.skip(path, entry)?;
            return Ok(entry);
        }
        let saves =
            saves || (self.preimages.moved.contains(&inode) && self.can_afford(path, &handle));
        let merged = match entry.kind {
            Kind::Folder => {
                self.fold(entry, self.blobs.tree(Some(&entry))?, |merger, name, child| {
                    merger.after(&path.join(name), child, saves)
                })?
            }
            // Undo leaves new objects to git.
            Kind::TooLarge if is_new && entry.class == Class::Objects && !saves => entry,
            // A scan also leaves a folder unread for its depth, and the journal follows a command there.
            Kind::TooLarge | Kind::Unreadable
                if entry.is_dir()
                    && (is_new
                        || (saves && entry.kind == Kind::TooLarge)
                        || self.preimages.opened.contains(&inode)) =>
            {
                let Some(listing) = self.preimages.list(path, &handle, entry.class).or_log() else {
                    return Ok(entry);
                };
                self.fold(entry, self.stored(listing)?, |merger, name, child| {
                    merger.after(&path.join(name), child, saves)
                })?
            }
            Kind::TooLarge if !entry.is_dir() => match self.preimages.kept.get(&inode) {
                Some(kept) if !saves && kept.stamp == Some(Stamp::of(&handle.metadata)) => {
                    self.untouched.insert((inode, false));
                    entry
                }
                None if !is_new && !saves => entry,
                _ => self.read(&handle, entry, saves)?,
            },
            _ => entry,
        };
        if saves && merged.is_held() {
            self.now_held.insert(inode, merged);
        }
        Ok(merged)
    }

    fn skip(&mut self, path: &Path, entry: Entry) -> Result<(), Problem> {
        self.untouched.insert((entry.stamp.inode, true));
        self.skipped.push(path.to_owned());
        let mut pending = vec![entry];
        while let Some(next) = pending.pop() {
            let listed = self
                .preimages
                .listing(next.stamp.inode)
                .into_iter()
                .flatten()
                .map(|(_, (entry, _))| entry);
            let held = self
                .blobs
                .tree(Some(&next))?
                .into_iter()
                .map(|(_, entry)| entry)
                .filter(|entry| entry.totals.gaps > 0);
            for child in listed.chain(held) {
                if !child.is_dir() {
                    self.allowance.refund(child.stamp.inode);
                } else if child.is_held() || self.preimages.opened.contains(&child.stamp.inode) {
                    pending.push(child);
                }
            }
        }
        Ok(())
    }

    /// What is too large for that is moved back by a rename, if nothing has changed it.
    fn can_afford(&mut self, path: &Path, handle: &Handle) -> bool {
        let limit = megabytes(self.preimages.settings.journal_mb);
        let mut size = if handle.metadata.is_file() { handle.metadata.len() } else { 0 };
        let below = handle.metadata.is_dir().then(|| folders::walk(path).flatten());
        let fits = below.into_iter().flatten().all(|entry| {
            size = size.saturating_add(
                entry.metadata().map_or(0, |found| if found.is_file() { found.len() } else { 0 }),
            );
            size <= limit
        });
        fits && size <= self.blobs.room().max(ALWAYS_READ)
            && self.allowance.spend(handle.identity().inode, size, &self.preimages.settings)
    }

    /// Mostly a hash will do, to tell later whether the user has changed it. Undo saves it before it goes.
    fn read(&mut self, handle: &Handle, entry: Entry, saves: bool) -> Result<Entry, Problem> {
        let size = handle.metadata.len();
        let Some(file) = handle.reader().ok().filter(|_| size <= self.room) else {
            return Ok(entry);
        };
        self.room -= size;
        let can_merge = entry.class == Class::Work && size <= MAX_MERGED;
        let has_room = size <= self.blobs.room();
        let read = if (saves || can_merge) && has_room {
            self.blobs.put_file(file, size)
        } else {
            self.blobs.fingerprint(file, size)
        };
        Ok(read?.map_or(entry, |content| entry.holding(content)))
    }

    fn before(&mut self, entry: Entry) -> Result<Entry, Problem> {
        let inode = entry.stamp.inode;
        if entry.totals.gaps == 0 || self.untouched.contains(&(inode, entry.is_dir())) {
            return Ok(entry);
        }
        if let Some(left) = self.preimages.followed.get(&inode).filter(|_| !entry.is_dir()) {
            return Ok(*left);
        }
        let listing = (entry.is_dir() && self.preimages.opened.contains(&inode))
            .then(|| self.preimages.listing(inode))
            .flatten();
        let tree = match listing {
            _ if entry.kind == Kind::Folder => self.blobs.tree(Some(&entry))?,
            Some(listing) => self.stored(listing)?,
            None if !entry.is_dir() && self.preimages.kept.contains_key(&inode) => {
                let Some(file) = self.preimages.open_kept(&entry) else { return Ok(entry) };
                return Ok(self.blobs.take_in(file)?.map_or(entry, |it| entry.holding(it)));
            }
            None => {
                let is_same = |now: &&Entry| {
                    now.is_dir() == entry.is_dir()
                        && now.stamp.of_content() == entry.stamp.of_content()
                };
                return Ok(self.now_held.get(&inode).filter(is_same).map_or(entry, |now| Entry {
                    mode: entry.mode,
                    attributes: entry.attributes,
                    has_links: entry.has_links,
                    ..*now
                }));
            }
        };
        self.fold(entry, tree, |merger, _, child| merger.before(child))
    }

    fn stored(&self, listing: Listing) -> Result<Tree, Problem> {
        let stored = listing.into_iter().map(|(name, (mut entry, detail))| {
            if entry.kind == Kind::Link {
                entry.hash = self.blobs.put(detail.as_bytes())?;
                entry.stamp.size = detail.len() as u64;
            } else if entry.kind == Kind::TooLarge {
                entry.attributes =
                    self.blobs.put_attributes(Attributes::decode(detail.as_bytes()))?;
            }
            Ok((name, entry))
        });
        stored.collect()
    }

    /// The folder with each of its entries merged.
    fn fold(
        &mut self,
        folder: Entry,
        mut tree: Tree,
        merge: impl Fn(&mut Self, &Path, Entry) -> Result<Entry, Problem>,
    ) -> Result<Entry, Problem> {
        let mut totals = Totals { entries: 1, ..Totals::default() };
        for (name, child) in &mut tree {
            *child = merge(self, name.as_ref(), *child)?;
            totals.entries += child.totals.entries;
            totals.gaps += child.totals.gaps;
        }
        totals.gaps = totals.gaps.max(folder.is_closed().into());
        Ok(Entry { kind: Kind::Folder, hash: self.blobs.put(&tree.encode())?, totals, ..folder })
    }
}
