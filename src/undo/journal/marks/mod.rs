//! Which paths the commands touched, what they found there and what they left. The user may edit
//! the same files meanwhile, and a scan alone cannot tell the two apart.
//!
//! Start at `Marks::note`. `settle` copies a file once a command has finished with it, and
//! `attribute` gives the verdict.

mod attribute;
mod settle;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::allowance::Allowance;
use super::preimages::PreImages;
use crate::diagnostics::OrLog;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::Handle;
use crate::fs::lease::has_writer;
use crate::fs::{Attributes, Stamp};
use crate::store::bytes;

/// A file that a command has left alone for this long, and closed, is as the command meant it.
const SETTLES_AFTER_NS: i64 = 30_000_000;
const MAX_SETTLED_NEW: usize = 256;
/// A call that was let through this recently may not have been made yet.
const IN_FLIGHT_NS: i64 = 1_000_000_000;
const MAX_IN_FLIGHT: usize = 8;

pub struct Marks {
    /// Whatever has changed since may differ from the snapshot.
    pub taken_at: i64,
    paths: BTreeMap<PathBuf, Mark>,
    /// Inodes, since a file changes under all its names.
    written: HashSet<u64>,
    /// Both ends of each folder's rename.
    moves: HashSet<PathBuf>,
    /// What Backstay writes itself, with all below it and the folders on the way.
    claimed: Vec<PathBuf>,
    /// What the earlier journals had in `paths` and `moves`. A file's time of birth is too coarse to tell
    /// whether it came just before this journal or just after.
    earlier_paths: HashSet<blake3::Hash>,
    earlier_moves: HashSet<PathBuf>,
    unsettled: VecDeque<(PathBuf, i64)>,
    /// Touched, and so far unchanged.
    idle: VecDeque<(PathBuf, i64)>,
    /// The latest files that were opened or replaced, with their stamps then.
    fresh: VecDeque<(PathBuf, Option<Stamp>)>,
    early_looks: usize,
    settled_bytes: u64,
    new_queued: usize,
    latest: VecDeque<FsEvent>,
}

#[derive(Default)]
struct Mark {
    /// What the first touch found, since the user may have been there after the snapshot.
    found: Option<Found>,
    /// What the last touch left.
    left: Option<Option<Version>>,
    /// What the user saved between two touches.
    saves: Vec<Save>,
    at: i64,
    is_new: bool,
    was_opened: bool,
    /// Whether a writer has been seen to hold it since the last touch. `at` is then the time of that look.
    was_seen_open: bool,
}

enum Found {
    Nothing,
    Copy(PathBuf, u32, Option<Attributes>),
    /// Nothing newer than the snapshot, which has it by another name if the user has renamed it.
    Known(Stamp),
}

impl Marks {
    pub fn new(taken_at: i64) -> Self {
        Self {
            taken_at,
            paths: BTreeMap::new(),
            written: HashSet::new(),
            moves: HashSet::new(),
            claimed: Vec::new(),
            earlier_paths: HashSet::new(),
            earlier_moves: HashSet::new(),
            unsettled: VecDeque::new(),
            idle: VecDeque::new(),
            fresh: VecDeque::new(),
            early_looks: 0,
            settled_bytes: 0,
            new_queued: 0,
            latest: VecDeque::new(),
        }
    }

    pub fn claim(&mut self, path: &Path) {
        self.claimed.push(path.to_owned());
    }

    pub fn inherit(&mut self, earlier: &mut Self) {
        self.earlier_paths = std::mem::take(&mut earlier.earlier_paths);
        self.earlier_paths.extend(earlier.paths.keys().map(|path| blake3::hash(bytes(path))));
        self.earlier_moves = std::mem::take(&mut earlier.earlier_moves);
        self.earlier_moves.extend(earlier.moves.drain().chain(earlier.claimed.drain(..)));
    }

    /// Whatever is new at this path is a job's doing, and not the user's.
    pub fn expect(&mut self, touch: &FsEvent) {
        self.paths.entry(touch.path.clone()).or_default().is_new |= touch.act == FsAction::Create;
    }

    /// `target` is what a held touch found at its path.
    pub fn note(
        &mut self,
        touch: &FsEvent,
        target: Option<&Handle>,
        preimages: &mut PreImages,
        allowance: &mut Allowance,
    ) {
        let path = &touch.path;
        let inode = target.map(|target| target.metadata.ino());
        if touch.act == FsAction::Link {
            // Its ctime moves, and not by the user.
            self.written.extend(inode);
            self.paths.get_mut(path).into_iter().for_each(|mark| mark.left = None);
            return;
        }
        self.look_for_save(touch, target);
        self.note_fresh(touch, target);
        if !self.paths.contains_key(path) {
            let is_new = touch.act == FsAction::Create;
            let found = match target {
                _ if self.is_below_move(path) => None,
                _ if is_new => Some(Found::Nothing),
                Some(file) if file.metadata.is_dir() => None,
                Some(file) => self
                    .copy_if_newer(path, file, preimages, allowance)
                    .or(Some(Found::Known(Stamp::of(&file.metadata)))),
                None => touch.found.filter(|_| !touch.is_held).map(Found::Known),
            };
            self.paths.insert(path.clone(), Mark { found, is_new, ..Mark::default() });
        }
        if matches!(touch.act, FsAction::Write | FsAction::Mode)
            || target.is_some_and(|target| target.metadata.nlink() > 1)
        {
            self.written.extend(inode);
        }
        if let (FsAction::Move(to), true) =
            (&touch.act, target.is_some_and(|target| target.metadata.is_dir()))
        {
            self.follow(path, to);
        }
        let Some(mark) = self.paths.get_mut(path) else { return };
        (mark.left, mark.at, mark.was_seen_open) = (None, touch.at, false);
        mark.was_opened |=
            matches!(touch.act, FsAction::Write | FsAction::Create | FsAction::Remove);
        // A build makes thousands of files, and nobody edits those.
        if !mark.is_new || self.new_queued < MAX_SETTLED_NEW {
            self.new_queued += usize::from(mark.is_new);
            self.unsettled.push_back((path.clone(), touch.at));
        }
        if touch.is_held {
            self.latest.truncate(MAX_IN_FLIGHT - 1);
            self.latest.push_front(touch.clone());
        }
    }

    fn copy_if_newer(
        &self,
        path: &Path,
        file: &Handle,
        preimages: &PreImages,
        allowance: &mut Allowance,
    ) -> Option<Found> {
        let metadata = &file.metadata;
        let inode = file.metadata.ino();
        let is_newer = Stamp::of(metadata).changed >= self.taken_at && metadata.is_file();
        if !is_newer
            || self.written.contains(&inode)
            || preimages.kept.contains_key(&inode)
            || preimages.is_masked(path, file)
            || super::preimages::holds_secret(file)
        {
            return None;
        }
        let place = preimages.place("found", self.paths.len() as u64);
        allowance.spend(inode, metadata.len(), &preimages.settings).then_some(())?;
        preimages.copy(file.reader().ok()?, metadata.len(), allowance, &place).or_log()?;
        Some(Found::Copy(place, metadata.mode(), Attributes::of(file).or_log()))
    }

    /// The marks go along with a folder. They also stay, since the rename may fail.
    fn follow(&mut self, from: &Path, to: &Path) {
        let below = self.paths.range::<Path, _>((Bound::Excluded(from), Bound::Unbounded));
        let below = below.map_while(|(path, mark)| {
            Some((to.join(path.strip_prefix(from).ok()?), mark.was_opened))
        });
        for (path, was_opened) in below.collect::<Vec<_>>() {
            let mark = self.paths.entry(path).or_default();
            (mark.left, mark.was_opened) = (None, mark.was_opened || was_opened);
        }
        self.moves.extend([from.to_owned(), to.to_owned()]);
    }

    fn is_below_move(&self, path: &Path) -> bool {
        !self.moves.is_empty() && path.ancestors().skip(1).any(|folder| self.moves.contains(folder))
    }

    /// Whether no command has been at this path, or has moved a folder above it.
    pub fn is_untouched(&self, path: &Path) -> bool {
        !self.paths.contains_key(path)
            && !self.earlier_paths.contains(&blake3::hash(bytes(path)))
            && !self.is_below_move(path)
            && !path.ancestors().any(|folder| self.earlier_moves.contains(folder))
            && !self.claimed.iter().any(|claim| path.starts_with(claim) || claim.starts_with(path))
    }

    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let parents = self.paths.keys().chain(&self.claimed).filter_map(|path| path.parent());
        let mut folders = BTreeSet::new();
        for folder in parents {
            if !folders.contains(folder) {
                folders.insert(folder.to_owned());
            }
        }
        folders
    }

    /// The touches whose effect may be still to come.
    pub fn unfinished(&self, preimages: &PreImages) -> Vec<FsEvent> {
        let is_open = |path: &Path| {
            Handle::open(&preimages.host, path)
                .and_then(|file| file.reader())
                .is_ok_and(|file| has_writer(&file))
        };
        let open = self
            .paths
            .iter()
            .filter(|(path, mark)| mark.was_opened && mark.left.is_none() && is_open(path));
        let in_flight = self.recent().filter(|touch| {
            let now = Handle::open(&preimages.host, &touch.path).ok().map(|found| found.metadata);
            match touch.act {
                // A new file has its name a moment before it counts as open.
                FsAction::Create => now.is_none_or(|new| new.is_file() && new.len() == 0),
                _ => now.is_some_and(|now| Stamp::of(&now).changed <= touch.at),
            }
        });
        // A call that ends between the two looks is then found by the second.
        let in_flight: Vec<FsEvent> = in_flight.cloned().collect();
        open.map(|(path, _)| FsEvent::held(path.clone(), FsAction::Write))
            .chain(in_flight)
            .collect()
    }

    pub fn latest_folders(&self) -> BTreeSet<PathBuf> {
        self.recent().filter_map(|touch| touch.path.parent()).map(Path::to_owned).collect()
    }

    fn recent(&self) -> impl Iterator<Item = &FsEvent> {
        self.latest.iter().filter(|touch| coarse_now() - touch.at < IN_FLIGHT_NS)
    }
}

/// A small file's content at one moment.
pub struct Version {
    bytes: Vec<u8>,
    mode: u32,
}

/// The user's save of a file, between two touches by commands.
pub struct Save {
    /// What the command had left.
    over: Option<Version>,
    saved: Version,
}
