//! Takes a snapshot of a root, reading only the folders that may have changed since the last.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, Read};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use tokio_util::sync::CancellationToken;

use super::compare::Snapshot;
use super::watch::ChangedFolders;
use crate::diagnostics::OrLog;
use crate::fs::ctime::coarse_now;
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::fs::{Attributes, Stamp, links};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::undo::entry::{self, Class, Entry, Kind, Totals, Tree};
use crate::undo::store::encoding::Stored;
use crate::undo::store::{BlobStore, megabytes};
use crate::workspace::worktree::ignore_rules;

/// An ignored folder with more entries is left out whole, or every scan would pay for it.
const MAX_IGNORED_ENTRIES: u64 = 20_000;
pub const MAX_PATH: usize = 3900;
const MAX_DEPTH: usize = 200;
/// Others may be filling the disk too.
const MAX_SURE_ROOM: u64 = 1 << 20;

/// What a snapshot is taken of, and with.
pub struct Scan<'a> {
    pub blobs: &'a BlobStore,
    pub plan: &'a Plan,
    pub watcher: &'a mut ChangedFolders,
    pub root: &'a Path,
    pub stale: &'a BTreeSet<PathBuf>,
    /// Only between turns may a folder be taken in or left out, or that would look like a change.
    pub reconsiders: bool,
    pub stop: &'a CancellationToken,
}

struct Walk<'a> {
    scan: Scan<'a>,
    rules: Vec<Gitignore>,
    ignored_room: u64,
    /// What one snapshot may add to the store.
    room: u64,
    /// What the disk can take without being asked again.
    sure_room: u64,
    started: i64,
    met_hard_link: bool,
    lacked_room: bool,
    /// The inode and ctime of each folder that is left out, and must stay so under a new name.
    left_out: Vec<(u64, i64)>,
}

/// A new snapshot, and what its scan ran into.
pub struct Taken {
    pub entry: Option<Entry>,
    /// A changed file has other names, whose folders saw no event.
    pub met_hard_link: bool,
    /// Something was left out because the disk is nearly full.
    pub lacked_room: bool,
}

pub fn take(scan: Scan, old: Option<&Entry>) -> Result<Taken, Problem> {
    let settings = &scan.blobs.settings;
    let root = scan.root;
    let used = old.map_or(0, |entry| entry.totals.ignored_bytes);
    let ignored_room = megabytes(settings.ignored_mb).saturating_sub(used);
    let gaps = if scan.reconsiders {
        Vec::new()
    } else {
        Snapshot { blobs: scan.blobs, root, entry: old.copied() }.gaps()?
    };
    let folders = gaps.iter().filter(|gap| gap.entry.is_dir() && gap.entry.kind == Kind::TooLarge);
    let left_out = folders.map(|gap| (gap.entry.stamp.inode, gap.entry.stamp.changed)).collect();
    let mut walk = Walk {
        left_out,
        scan,
        rules: Vec::new(),
        ignored_room,
        room: megabytes(settings.max_mb),
        sure_room: 0,
        started: coarse_now(),
        met_hard_link: false,
        lacked_room: false,
    };
    let entry = match Handle::at(root) {
        Ok(handle) => {
            let class = if is_repository(&handle) { Class::Git } else { Class::Work };
            Some(walk.examine(&handle, root, old, class, false, false)?)
        }
        Err(error) if files::is_unreachable(&error) => None,
        Err(error) => {
            return Err(Problem::caused(format!("cannot read {}", root.display()), &error));
        }
    };
    Ok(Taken { entry, met_hard_link: walk.met_hard_link, lacked_room: walk.lacked_room })
}

fn is_repository(folder: &Handle) -> bool {
    ["HEAD", "objects", "refs"].iter().all(|name| Handle::open(folder, name.as_ref()).is_ok())
}

pub fn bare(kind: Kind, class: Class, metadata: &Metadata) -> Entry {
    let entry = Entry::new(kind, class, metadata.mode(), [0; 32], Stamp::of(metadata));
    Entry { has_links: links::has_other_names(metadata), ..entry }
}

pub fn with_attributes(blobs: &BlobStore, handle: &Handle, entry: Entry) -> Result<Entry, Problem> {
    if !matches!(entry.kind, Kind::File | Kind::Folder | Kind::TooLarge) {
        return Ok(entry);
    }
    Ok(Entry { attributes: blobs.put_attributes(Attributes::of(handle).or_log())?, ..entry })
}

/// How large a file may be.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Past this, only its stamp is known.
    pub read: u64,
    /// Past this, only its hash is.
    pub stored: u64,
}

/// Saves anything but a folder. `old` stands in for a file that has only been made unreadable.
pub fn save(
    blobs: &BlobStore,
    handle: &Handle,
    class: Class,
    old: Option<&Entry>,
    limits: Limits,
) -> Result<Entry, Problem> {
    let entry = |kind| bare(kind, class, &handle.metadata);
    let held = |kind, saved: Option<_>| match saved {
        Some(content) => Entry { kind, ..entry(kind).holding(content) },
        None => entry(Kind::Unreadable),
    };
    if let Ok(Some(target)) = handle.link_target() {
        return Ok(held(
            Kind::Link,
            blobs.put_file(target.as_os_str().as_encoded_bytes(), u64::MAX)?,
        ));
    }
    if !handle.metadata.is_file() || handle.metadata.len() > limits.read {
        return Ok(entry(if handle.metadata.is_file() { Kind::TooLarge } else { Kind::Special }));
    }
    let unchanged = old.filter(|old| {
        old.kind == Kind::File && old.stamp.of_content() == Stamp::of(&handle.metadata).of_content()
    });
    let saved = match handle.reader() {
        Ok(file) if handle.metadata.len() > limits.stored => {
            blobs.fingerprint(file, limits.read)?
        }
        Ok(file) => blobs.put_file(file, limits.read)?,
        Err(_) => unchanged.map(Entry::content),
    };
    Ok(held(Kind::File, saved))
}

impl Walk<'_> {
    /// `opens_class` marks the top of an ignored folder or an object store; `all` reads every folder below.
    fn examine(
        &mut self,
        handle: &Handle,
        path: &Path,
        old: Option<&Entry>,
        class: Class,
        opens_class: bool,
        all: bool,
    ) -> Result<Entry, Problem> {
        if self.scan.stop.is_cancelled() {
            return Err(Problem::failed("interrupted by the user"));
        }
        let metadata = &handle.metadata;
        let stamp = Stamp::of(&handle.metadata);
        let same_inode =
            old.filter(|old| old.stamp.inode == stamp.inode && old.is_dir() == metadata.is_dir());
        if let Some(old) = same_inode.filter(|old| old.class == class && old.kind != Kind::Masked) {
            let is_touched = || {
                all || self
                    .scan
                    .stale
                    .range::<Path, _>((Bound::Included(path), Bound::Unbounded))
                    .next()
                    .is_some_and(|stale| stale.starts_with(path))
            };
            let is_current =
                old.stamp == stamp && !old.racy && !(old.kind == Kind::Folder && is_touched());
            if is_current
                && !(self.scan.reconsiders
                    && opens_class
                    && old.totals.gaps > 0
                    && old.kind == Kind::Folder)
            {
                return Ok(*old);
            }
        }
        let mut entry = if self.scan.plan.keeps_from_snapshots(
            self.scan.root,
            path,
            metadata.is_dir(),
            handle.identity(),
        ) {
            bare(Kind::Masked, class, metadata)
        } else if path.as_os_str().len() > MAX_PATH || self.rules.len() > MAX_DEPTH {
            bare(Kind::Unreadable, class, metadata)
        } else if !metadata.is_dir() {
            self.file(handle, class, old)?
        } else if self.was_left_out(handle)
            || (opens_class && !self.has_room_for(path, class, same_inode))
        {
            // A change at its top is seen, at least.
            self.scan.watcher.add(path);
            bare(Kind::TooLarge, class, metadata)
        } else {
            // A folder that was made anew in the same place may still hold the same files.
            self.folder(
                handle,
                path,
                old,
                class,
                all || same_inode.is_none_or(|old| old.class != class),
            )?
        };
        entry.racy |= entry.is_held() && !crate::fs::ctime::is_settled(stamp.changed, self.started);
        with_attributes(self.scan.blobs, handle, entry)
    }

    fn file(
        &mut self,
        handle: &Handle,
        class: Class,
        old: Option<&Entry>,
    ) -> Result<Entry, Problem> {
        let mut limit = megabytes(self.scan.blobs.settings.file_mb).min(self.room);
        if class == Class::Ignored {
            self.ignored_room += old.map_or(0, |old| old.totals.ignored_bytes);
            limit = limit.min(self.ignored_room);
        }
        let blobs = self.scan.blobs;
        // Git's state cannot be understood in part, and is small.
        let stored = if class == Class::Git { limit } else { self.room_on_disk(handle) };
        let mut entry = save(blobs, handle, class, old, Limits { read: limit, stored })?;
        if entry.kind == Kind::File && handle.metadata.len() > stored && !blobs.has_blobs(&entry)? {
            self.lacked_room = true;
            // As a racy one, it is looked at again in the next turn.
            entry = Entry { racy: true, ..bare(Kind::TooLarge, class, &handle.metadata) };
        }
        if entry.kind == Kind::File {
            self.room = self.room.saturating_sub(entry.stamp.size);
            self.ignored_room = self.ignored_room.saturating_sub(entry.totals.ignored_bytes);
        }
        self.met_hard_link |=
            handle.metadata.nlink() > 1 && old.is_some_and(|old| old.stamp != entry.stamp);
        Ok(entry)
    }

    /// The disk is asked again only once the files since the last time could have taken half of the room.
    fn room_on_disk(&mut self, file: &Handle) -> u64 {
        const ROW: u64 = 4096;
        let size = file.metadata.len().saturating_add(ROW);
        if let Some(left) = self.sure_room.checked_sub(size) {
            self.sure_room = left;
            return left + size;
        }
        let room = self.scan.blobs.room();
        self.sure_room = (room / 2).min(MAX_SURE_ROOM).saturating_sub(size);
        room
    }

    /// A folder that was born later has only been given the same inode number.
    fn was_left_out(&self, folder: &Handle) -> bool {
        let identity = folder.identity();
        self.left_out.iter().any(|(inode, changed)| {
            *inode == identity.inode && identity.born.cast_signed() <= *changed
        })
    }

    fn has_room_for(&self, path: &Path, class: Class, known: Option<&Entry>) -> bool {
        let budget = megabytes(self.scan.blobs.settings.ignored_mb);
        match known {
            Some(known) if !self.scan.reconsiders => return known.kind != Kind::TooLarge,
            Some(known)
                if known.kind == Kind::Folder
                    && known.totals.gaps == 0
                    && known.totals.entries < MAX_IGNORED_ENTRIES =>
            {
                return true;
            }
            _ => {}
        }
        // A quarter of the budget is kept for loose files, which are likelier to be the only copy.
        let own = known.map_or(0, |known| known.totals.ignored_bytes);
        let room = if class == Class::Objects {
            budget
        } else {
            (self.ignored_room + own).saturating_sub(budget / 4)
        };
        let room = room.min(self.scan.blobs.room());
        let mut size = 0u64;
        (1..).zip(folders::walk(path).flatten()).all(|(count, entry)| {
            size = size.saturating_add(
                entry.metadata().map_or(0, |found| if found.is_file() { found.len() } else { 0 }),
            );
            count < MAX_IGNORED_ENTRIES && size <= room
        })
    }

    fn folder(
        &mut self,
        handle: &Handle,
        path: &Path,
        old: Option<&Entry>,
        class: Class,
        all: bool,
    ) -> Result<Entry, Problem> {
        self.scan.watcher.add(path);
        let mut entry = bare(Kind::Folder, class, &handle.metadata);
        let Ok(mut names) = Handle::open(handle, ".".as_ref()).and_then(|_| handle.entries())
        else {
            // What a closed folder held is kept, and it counts as a gap until it opens.
            let closed =
                old.filter(|old| old.kind == Kind::Folder && old.stamp.inode == entry.stamp.inode);
            return Ok(closed.map_or_else(
                || bare(Kind::Unreadable, class, &handle.metadata),
                |old| Entry {
                    mode: entry.mode,
                    stamp: entry.stamp,
                    racy: false,
                    totals: Totals { gaps: old.totals.gaps.max(1), ..old.totals },
                    ..*old
                },
            ));
        };
        names.sort_by(|a, b| a.0.cmp(&b.0));
        let before = self.scan.blobs.tree(old)?;
        let has = |name: &str| {
            names.binary_search_by(|(known, _)| known.as_os_str().cmp(name.as_ref())).is_ok()
        };
        let (rules, stamp) = if class == Class::Work && (has(".gitignore") || has(".git")) {
            read_rules(handle, path)
        } else {
            (Gitignore::empty(), None)
        };
        let all = all
            || (class == Class::Work
                && stamp != entry::find(&before, ".gitignore".as_ref()).map(|old| old.stamp));
        let is_git_dir = class == Class::Git && has("HEAD");
        self.rules.push(rules);

        let mut tree = Tree::with_capacity(names.len());
        for (name, _) in names {
            let child = match Handle::open(handle, name.as_ref()) {
                Ok(child) => child,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => {
                    return Err(Problem::caused(
                        format!("cannot read {}", path.join(name).display()),
                        &error,
                    ));
                }
            };
            let child_path = path.join(&name);
            let child_class = self.class_of(class, is_git_dir, &child_path, &name, &child);
            let opens_class = child_class != class && child_class != Class::Git;
            let found = self.examine(
                &child,
                &child_path,
                entry::find(&before, &name),
                child_class,
                opens_class,
                all,
            )?;
            entry.totals.entries += found.totals.entries;
            entry.totals.ignored_bytes += found.totals.ignored_bytes;
            entry.totals.gaps += found.totals.gaps;
            tree.push((name, found));
        }
        self.rules.pop();
        entry.hash = self.scan.blobs.put(&tree.encode())?;
        Ok(entry)
    }

    fn class_of(
        &self,
        around: Class,
        is_git_dir: bool,
        path: &Path,
        name: &OsStr,
        handle: &Handle,
    ) -> Class {
        let is_dir = handle.metadata.is_dir();
        let is_bare = || name.as_encoded_bytes().ends_with(b".git") && is_repository(handle);
        match around {
            Class::Work if is_dir && (name == ".git" || is_bare()) => Class::Git,
            Class::Work => {
                let verdict = self
                    .rules
                    .iter()
                    .rev()
                    .map(|rules| rules.matched(path, is_dir))
                    .find(|found| !found.is_none());
                // `vendor` is often committed, and then it is somebody's work.
                let is_installed = is_dir
                    && ["node_modules", ".venv", "__pycache__"].iter().any(|known| name == *known);
                if verdict.map_or(is_installed, |found| found.is_ignore()) {
                    Class::Ignored
                } else {
                    Class::Work
                }
            }
            Class::Git if is_git_dir && is_dir && (name == "objects" || name == "lfs") => {
                Class::Objects
            }
            other => other,
        }
    }
}

/// A folder's ignore rules, and the stamp of its `.gitignore`.
fn read_rules(folder: &Handle, path: &Path) -> (Gitignore, Option<Stamp>) {
    let files =
        [".git/info/exclude", ".gitignore"].map(|name| Handle::open(folder, name.as_ref()).ok());
    let mut text = Vec::new();
    for file in files.iter().flatten().filter_map(|file| file.reader().ok()) {
        file.take(1 << 20).read_to_end(&mut text).or_warn();
        text.push(b'\n');
    }
    (ignore_rules(path, &text), files[1].as_ref().map(|file| Stamp::of(&file.metadata)))
}
