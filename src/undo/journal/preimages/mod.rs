//! Keeps what the snapshot left out, the first time that a command touches it: a folder's list of
//! names, and a file's bytes. Both go by inode, so no rename matters, and lie on disk, so no kill does.
//!
//! Start at `PreImages::before`, which runs while the command's system call is held.
//! `merge_preimages` later fills the snapshot's gaps with what was kept.

mod copies;
mod listing;
mod regenerable;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;

pub use listing::Listing;

use super::allowance::Allowance;
use crate::config::UndoSettings;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::links::LinkIndex;
use crate::fs::observer::{Loss, LossCause};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::undo::entry::{Class, Entry};
use crate::undo::snapshot::compare::Snapshot;

pub fn holds_secret(file: &Handle) -> bool {
    crate::secrets::stored::loaded().values.are_in_file(|| file.reader())
}

pub struct PreImages {
    plan: Arc<Plan>,
    pub root: PathBuf,
    pub host: OwnedFd,
    pub settings: UndoSettings,
    folder: PathBuf,
    /// What is known by its stamp alone: the snapshot's gaps, and the entries of opened folders.
    left_out: HashMap<(u64, bool), Class>,
    pub opened: HashSet<u64>,
    pub kept: HashMap<u64, Kept>,
    /// The copies whose files turned out not to have changed.
    pub unused: Vec<u64>,
    /// The files that need no copy, since an earlier call of the turn left them so: as it left them.
    pub followed: HashMap<u64, Entry>,
    /// Whether the touches are those of writers that have gone on since the journal before.
    pub is_taking_over: bool,
    /// Renamed, or given another mode or name. Their bytes can still be read once the call has ended.
    pub moved: HashSet<u64>,
    /// From where to where something went that may be, or hold, a gap.
    carried: Vec<(PathBuf, PathBuf)>,
    is_regenerable: HashMap<u64, bool>,
    /// The folders that `lacks_nothing_in` has read, with its answer.
    is_whole: HashMap<u64, bool>,
    /// The regenerable folders in which something was written.
    pub rebuilt: HashSet<u64>,
    pub links: LinkIndex,
}

/// A file whose bytes lie in the journal's folder.
#[derive(Clone, Copy)]
pub struct Kept {
    /// The file's stamp then, if this is a second name for the very file, and not a copy.
    linked: Option<Stamp>,
    /// The file's stamp then, unless it was so fresh that a change could leave it the same.
    pub stamp: Option<Stamp>,
}

impl PreImages {
    pub fn new(snapshot: Snapshot, plan: Arc<Plan>, folder: PathBuf) -> Result<Self, Problem> {
        LazyLock::force(&STARTED);
        let gaps = snapshot.gaps()?.into_iter().filter(|gap| !gap.entry.is_held());
        Ok(Self {
            plan,
            root: snapshot.root.to_owned(),
            host: files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?,
            settings: snapshot.blobs.settings.clone(),
            folder,
            left_out: gaps
                .map(|gap| ((gap.entry.stamp.inode, gap.entry.is_dir()), gap.entry.class))
                .collect(),
            opened: HashSet::new(),
            kept: HashMap::new(),
            unused: Vec::new(),
            followed: HashMap::new(),
            is_taking_over: false,
            moved: HashSet::new(),
            carried: Vec::new(),
            is_regenerable: HashMap::new(),
            is_whole: HashMap::new(),
            rebuilt: HashSet::new(),
            links: LinkIndex::new([snapshot.root]),
        })
    }

    pub fn reload(&mut self) {
        let moved = fs::read_to_string(self.folder.join("moved")).unwrap_or_default();
        self.moved.extend(moved.lines().filter_map(|inode| inode.parse::<u64>().ok()));
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match name.split_once('-').and_then(|(kind, inode)| Some((kind, inode.parse().ok()?))) {
                Some(("file", inode)) => {
                    self.kept.insert(inode, Kept { linked: None, stamp: None });
                }
                Some(("list", inode)) => {
                    self.listing(inode).into_iter().for_each(|listing| self.learn(inode, &listing))
                }
                _ => {}
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.opened.is_empty()
            && self.kept.is_empty()
            && self.moved.is_empty()
            && self.followed.is_empty()
            && (self.rebuilt.is_empty() || self.left_out.is_empty())
    }

    pub fn has_gaps(&self) -> bool {
        !self.left_out.is_empty()
    }

    pub fn knows(&self, entry: &Entry) -> bool {
        self.left_out.contains_key(&(entry.stamp.inode, entry.is_dir()))
    }

    fn class_of(&self, handle: &Handle) -> Option<Class> {
        self.left_out.get(&(handle.metadata.ino(), handle.metadata.is_dir())).copied()
    }

    pub fn place(&self, kind: &str, inode: u64) -> PathBuf {
        self.folder.join(format!("{kind}-{inode}"))
    }

    /// Keeps what the touch can destroy, and gives what is at its path.
    pub fn before(
        &mut self,
        touch: &FsEvent,
        allowance: &mut Allowance,
    ) -> Result<Option<Handle>, Loss> {
        if self.left_out.is_empty() {
            return Ok(Handle::open(&self.host, &touch.path).ok());
        }
        let mut way = self.way_to(&touch.path);
        let target = way.pop_if(|(path, _)| *path == touch.path).map(|(_, handle)| handle);
        let output = way
            .iter()
            .find(|(path, folder)| self.is_regenerable(path, folder))
            .map(|(_, folder)| folder.metadata.ino());
        let inode = target.as_ref().map_or(0, |target| target.metadata.ino());
        let is_known = self.kept.contains_key(&inode) || self.moved.contains(&inode);
        if let (Some(output), FsAction::Create | FsAction::Write, false) =
            (output, &touch.act, is_known)
        {
            self.rebuilt.insert(output);
            return Ok(target);
        }
        let top = way.iter().find(|(_, folder)| self.class_of(folder).is_some());
        let top = top.map(|(path, _)| path);
        let mut kept = way.iter().try_for_each(|(path, folder)| self.open(path, folder));
        if let (Some(file), FsAction::Write | FsAction::Mode) = (&target, &touch.act) {
            kept = kept.and_then(|()| self.open_other_names(&touch.path, file));
        }
        let lacks_listing = kept == Err(LossCause::DiskFull)
            || target.as_ref().is_some_and(|it| it.metadata.is_dir());
        if let Some(target) = &target {
            kept = kept.and_then(|()| self.keep(touch, target, output.is_some(), allowance));
        }
        let can_lose = target.as_ref().is_some_and(|target| target.metadata.is_file())
            && matches!(touch.act, FsAction::Write | FsAction::Remove)
            && !output.is_some_and(|output| self.rebuilt.contains(&output))
            && !allowance.has_made(inode);
        match kept {
            // Any number of files can lack room, and one decision covers them.
            Err(LossCause::DiskFull) if can_lose || lacks_listing => {
                Err(Loss { path: top.unwrap_or(&self.root).clone(), why: LossCause::DiskFull })
            }
            Err(why) if can_lose => Err(Loss { path: top.unwrap_or(&touch.path).clone(), why }),
            _ => Ok(target),
        }
    }

    /// Whether `before` would keep nothing for the removal of any file that lies in this folder now.
    pub fn lacks_nothing_in(&mut self, folder: &Path) -> bool {
        if self.left_out.is_empty() {
            return true;
        }
        let way = self.way_to(folder);
        let is_plain =
            self.carried.is_empty() && way.iter().all(|(_, above)| self.class_of(above).is_none());
        let Some((_, folder)) = way.last().filter(|(path, _)| is_plain && path == folder) else {
            return false;
        };
        let is_held = |(name, _): &(OsString, _)| {
            fstatat(folder, name.as_os_str(), AtFlags::AT_SYMLINK_NOFOLLOW)
                .is_ok_and(|found| !self.left_out.contains_key(&(found.st_ino, false)))
        };
        let read = || folder.entries().is_ok_and(|entries| entries.iter().all(is_held));
        *self.is_whole.entry(folder.metadata.ino()).or_insert_with(read)
    }

    /// Holds the root and each name below it, as far as they exist.
    fn way_to(&self, path: &Path) -> Vec<(PathBuf, Handle)> {
        let mut way = Vec::from_iter(
            Handle::open(&self.host, &self.root).ok().map(|root| (self.root.clone(), root)),
        );
        for name in path.strip_prefix(&self.root).into_iter().flatten() {
            let Some((folder, Ok(next))) =
                way.last().map(|(path, folder)| (path, Handle::open(folder, name.as_ref())))
            else {
                break;
            };
            way.push((folder.join(name), next));
        }
        way
    }

    fn keep(
        &mut self,
        touch: &FsEvent,
        target: &Handle,
        is_output: bool,
        allowance: &mut Allowance,
    ) -> Result<(), LossCause> {
        let metadata = &target.metadata;
        let inode = target.metadata.ino();
        let gets_name = touch.act == FsAction::Link && !is_output;
        if matches!(touch.act, FsAction::Move(_))
            || (!metadata.is_dir()
                && (gets_name || (touch.act == FsAction::Mode && self.class_of(target).is_some())))
        {
            self.note_moved(target);
        }
        if let (FsAction::Move(to), false) = (&touch.act, is_output)
            && (metadata.is_dir() || self.class_of(target).is_some())
        {
            self.carried.push((touch.path.clone(), to.clone()));
            self.forget_regenerable();
        }
        let is_safe = self
            .kept
            .get(&inode)
            .is_some_and(|kept| kept.linked.is_none() || touch.act != FsAction::Write);
        match touch.act {
            FsAction::Remove | FsAction::Mode if metadata.is_dir() => {
                return self.open(&touch.path, target);
            }
            FsAction::Write | FsAction::Remove
                if metadata.is_file() && !is_safe && !self.is_masked(&touch.path, target) => {}
            _ => return Ok(()),
        }
        if self.class_of(target).is_none() {
            return Ok(());
        }
        self.keep_bytes(touch, target, is_output, allowance)
    }

    /// On disk too, or after a kill a gap under its new name would pass for something that the turn made.
    fn note_moved(&mut self, target: &Handle) {
        let inode = target.metadata.ino();
        if self.moved.insert(inode) && (target.metadata.is_dir() || self.class_of(target).is_some())
        {
            let log = || File::options().create(true).append(true).open(self.folder.join("moved"));
            self.make_folder()
                .and_then(|()| log()?.write_all(format!("{inode}\n").as_bytes()))
                .or_warn();
        }
    }

    /// A write or a new mode changes the file under each of its names.
    fn open_other_names(&mut self, path: &Path, file: &Handle) -> Result<(), LossCause> {
        let kept = self.kept.get(&file.metadata.ino());
        let own_names = 1 + u64::from(kept.is_some_and(|kept| kept.linked.is_some()));
        if !file.metadata.is_file() || file.metadata.nlink() <= own_names {
            return Ok(());
        }
        for name in self.links.names_of(path, &file.metadata) {
            let way = self.way_to(&name);
            for (path, folder) in way.iter().filter(|(_, found)| found.metadata.is_dir()) {
                if self.open(path, folder) == Err(LossCause::DiskFull) {
                    return Err(LossCause::DiskFull);
                }
            }
        }
        Ok(())
    }

    pub fn is_masked(&self, path: &Path, handle: &Handle) -> bool {
        self.plan.keeps_from_snapshots(
            &self.root,
            path,
            handle.metadata.is_dir(),
            handle.identity(),
        )
    }
}

static STARTED: LazyLock<i64> = LazyLock::new(coarse_now);
