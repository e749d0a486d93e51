//! Goes through the folders below a top, the nearest first. One whose stamp is as its listing has it is not read.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::thread;

use super::listing::{Content, Entry, Listing, Listings};
use super::place::{Kind, Place, reaching};
use super::{Found, Index, Search, Watching};
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::fs::folders::is_locked;
use crate::planner::settled::{Settled, has_trusted_stamps};
use crate::workspace::worktree;

/// The entries that are read in and below each folder of a cache, so that one tool cannot use up the search.
const ENTRIES_PER_TOOL: usize = 100;
/// Fewer folders than this are not worth a thread of their own.
const STAMPS_PER_THREAD: usize = 400;
const MAX_THREADS: usize = 8;

struct Step<'a> {
    folder: PathBuf,
    listing: &'a mut Listing,
    /// That of the folder above, until its own is known.
    watching: Watching,
}

struct Walk<'a> {
    index: &'a mut Index,
    limit: usize,
    read: usize,
    meets_cache: bool,
    left_by_tool: HashMap<PathBuf, usize>,
    /// Whether any listing has changed.
    has_news: bool,
}

impl Index {
    /// Reads up to `limit` entries, and gives how many it has.
    pub(super) fn walk(&mut self, top: &Path, limit: usize) -> usize {
        self.looks += 1;
        self.contents.take_consulted();
        let roots = self.roots_that_meet(top);
        let meets_cache = roots.iter().any(|(_, search)| search.is_cache());
        let rules = self.cache.as_ref().map(|cache| &cache.rules);
        let context = *blake3::hash(format!("{rules:?} {roots:?}").as_bytes()).as_bytes();
        let file = self.cache.as_ref().zip(self.roots.get(top)).map(|(cache, search)| {
            let name = blake3::hash(format!("{top:?} {search:?}").as_bytes());
            cache.folder.join(&name.to_hex()[..32])
        });
        let fits = |listings: &Listings| listings.context == context;
        let stored = || Listings::load(file.as_ref()?).filter(fits);
        let mut listings =
            self.listings.remove(top).filter(fits).or_else(stored).unwrap_or_default();
        let has_news = listings.doubt_tracked_if_stale();

        let left_by_tool = HashMap::new();
        let mut walk = Walk { index: self, limit, read: 0, meets_cache, left_by_tool, has_news };
        walk.run(top, &mut listings.top);
        let Walk { read, has_news, .. } = walk;

        listings.context = context;
        for consulted in self.contents.take_consulted() {
            if !listings.git_indexes.contains(&consulted) {
                listings.git_indexes.push(consulted);
            }
        }
        let may_save = has_news && self.cache.as_ref().is_some_and(|cache| cache.is_writable);
        if let Some(file) = file.filter(|_| may_save) {
            listings.save(&file, read).or_log();
        }
        if self.unwatched.contains(top) {
            self.listings.insert(top.to_owned(), listings);
        }
        read
    }

    /// Those that decide how anything at or below `top` is searched.
    fn roots_that_meet<'a>(&'a self, top: &'a Path) -> Vec<(&'a Path, Search)> {
        let after = self.roots.range::<Path, _>((Bound::Excluded(top), Bound::Unbounded));
        let below = after.map(|(root, search)| (root.as_path(), *search));
        reaching(&self.roots, top)
            .chain(below.take_while(|(root, _)| root.starts_with(top)))
            .collect()
    }
}

impl Walk<'_> {
    fn run(&mut self, top: &Path, listing: &mut Listing) {
        let mut pending =
            VecDeque::from([Step { folder: top.to_owned(), listing, watching: Watching::Yes }]);
        while !pending.is_empty() && self.read < self.limit {
            // Under a limit, most of the folders that wait may never be reached.
            let count = if self.limit == usize::MAX { pending.len() } else { 1 };
            let mut steps = Vec::from_iter(pending.drain(..count));
            // The watch comes first, so that nothing slips in between it and the look.
            steps.retain_mut(|step| {
                let is_wanted = *self.left_for(&step.folder, &mut 1) > 0;
                if is_wanted && step.watching == Watching::Yes {
                    step.watching = self.index.watch(&step.folder);
                }
                is_wanted && step.watching != Watching::Gone
            });
            let stamps = stamps(&Vec::from_iter(steps.iter().map(|step| step.folder.as_path())));
            for (Step { folder, listing, watching }, stamp) in steps.into_iter().zip(stamps) {
                self.visit(&folder, listing, stamp);
                pending.extend(listing.entries.iter_mut().filter_map(|entry| {
                    let listing = entry.inside.as_mut()?;
                    Some(Step { folder: folder.join(&entry.name), listing, watching })
                }));
            }
        }
    }

    /// How many entries may still be read in this folder: its tool's share in a cache, or else `otherwise`.
    fn left_for<'a>(&'a mut self, folder: &Path, otherwise: &'a mut usize) -> &'a mut usize {
        let tool = self.meets_cache.then(|| self.index.place(folder).tool_in_cache(folder));
        match tool.flatten() {
            Some(tool) => self.left_by_tool.entry(tool).or_insert(ENTRIES_PER_TOOL),
            None => otherwise,
        }
    }

    fn visit(&mut self, folder: &Path, listing: &mut Listing, stamp: Option<Settled>) {
        let mut in_all = self.limit - self.read;
        let left = *self.left_for(folder, &mut in_all);
        if stamp.is_some() && stamp == listing.stamp && listing.count < left {
            self.check_entries(folder, listing);
        } else {
            let stamp = stamp.filter(|stamp| {
                let trusted = self.index.trusted_devices.entry(stamp.device);
                *trusted.or_insert_with(|| has_trusted_stamps(folder))
            });
            let before = listing.stamp;
            self.read_again(folder, listing, stamp, left);
            self.has_news |= listing.stamp != before;
        }
        self.read += listing.count;
        *self.left_for(folder, &mut in_all) -= listing.count;
    }

    /// For a folder that has the entries that it had.
    fn check_entries(&mut self, folder: &Path, listing: &mut Listing) {
        let mut place = None;
        let had_masks = self.index.contents.had_masks_below(folder);
        let is_settled = |entry: &&mut Entry| match entry.content {
            Content::Irrelevant => !entry.is_notable,
            Content::Tracked => !entry.is_notable && !had_masks,
            Content::Clean(_) | Content::Unsettled => false,
        };
        for entry in listing.entries.iter_mut().filter(|entry| !is_settled(entry)) {
            let path = folder.join(&entry.name);
            let known = self.what_holds(&path, entry.content);
            if !entry.is_notable && known != Content::Unsettled {
                continue;
            }
            let Ok(found) = path.symlink_metadata() else { continue };
            let place = place.get_or_insert_with(|| self.index.place(folder));
            let examined = self.index.examine(&path, found.file_type(), place, known);
            self.has_news |= examined.content != entry.content;
            entry.content = examined.content;
            entry.is_notable = examined.is_notable;
            entry.inside = examined.enters.then(|| entry.inside.take().unwrap_or_default());
        }
    }

    fn what_holds(&self, file: &Path, content: Content) -> Content {
        let holds = match content {
            Content::Tracked => !self.index.contents.once_masked.contains(file),
            Content::Clean(stamp) => Settled::at(file) == Some(stamp),
            Content::Irrelevant | Content::Unsettled => false,
        };
        if holds { content } else { Content::Unsettled }
    }

    /// Examines up to `left` of the folder's entries, and makes its listing anew.
    fn read_again(
        &mut self,
        folder: &Path,
        listing: &mut Listing,
        stamp: Option<Settled>,
        left: usize,
    ) {
        self.index.new_names += 1;
        let before = std::mem::take(listing).entries.into_iter();
        let mut before: HashMap<OsString, Entry> = before.map(|it| (it.name.clone(), it)).collect();
        let mut place = self.index.place(folder);
        let Some(entries) = self.open(folder, &mut place) else { return };
        let entries = entries.flatten().filter_map(|it| Some((it.path(), it.file_type().ok()?)));
        let wanted = entries.filter(|(path, kind)| place.kind.looks_at(path, kind.is_dir()));
        for (path, kind) in wanted.take(left) {
            listing.count += 1;
            let name = path.file_name().unwrap_or_default();
            let mut old = before.remove(name);
            if old.take_if(|old| old.inside.is_some() && !kind.is_dir()).is_some() {
                self.index.forget(&path);
            }
            // Where a folder's stamp cannot be trusted, nor can a file's.
            let content = old.as_ref().map(|it| it.content);
            let content = content.filter(|it| stamp.is_some() || *it == Content::Tracked);
            let known = content.map_or(Content::Unsettled, |it| self.what_holds(&path, it));
            let examined = self.index.examine(&path, kind, &place, known);
            if examined.enters || examined.is_notable || examined.content != Content::Irrelevant {
                listing.entries.push(Entry {
                    name: name.to_owned(),
                    is_notable: examined.is_notable,
                    content: examined.content,
                    inside: examined
                        .enters
                        .then(|| old.and_then(|it| it.inside).unwrap_or_default()),
                });
            }
        }
        if listing.count < left {
            before.keys().for_each(|gone| self.index.forget(&folder.join(gone)));
            // What a foreign folder is depends on more than its own entries.
            listing.stamp = stamp.filter(|_| !place.kind.is_foreign());
        }
    }

    /// Lists a folder, and notes what only that tells of it.
    fn open(&mut self, folder: &Path, place: &mut Place) -> Option<std::fs::ReadDir> {
        let found = &mut self.index.found;
        let Ok(entries) = folders::list(folder) else {
            if place.roots.iter().any(|(_, search)| search.is_writable()) && is_locked(folder) {
                found.insert(folder.to_owned(), Found::Locked);
            }
            return None;
        };
        if found.get(folder) == Some(&Found::Locked) {
            found.remove(folder);
        }
        let is_elsewhere = place
            .roots
            .first()
            .is_some_and(|(_, search)| matches!(search, Search::Opened | Search::Granted));
        if is_elsewhere && worktree::is_git_dir(folder) {
            // A `.git` that was found from its worktree stays that worktree's.
            found.entry(folder.to_owned()).or_insert(Found::BareRepository);
            place.kind = Kind::Git;
        }
        Some(entries)
    }
}

/// In a large project this is most of a walk, so the cores share it.
fn stamps(folders: &[&Path]) -> Vec<Option<Settled>> {
    let of = |share: &[&Path]| Vec::from_iter(share.iter().map(|folder| Settled::at(folder)));
    if folders.len() < 2 * STAMPS_PER_THREAD {
        return of(folders);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut shares = folders.chunks(folders.len().div_ceil(threads).max(STAMPS_PER_THREAD));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| (share, thread::Builder::new().spawn_scoped(scope, move || of(share)));
        let others = Vec::from_iter(shares.map(start));
        let mut all = of(own);
        for (share, thread) in others {
            all.extend(thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| of(share)));
        }
        all
    })
}
