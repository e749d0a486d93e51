//! Makes the names that one file had into hard links again. That includes a name that stayed in the
//! project, if it still leads to the very file.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files::{Handle, Identity};
use crate::fs::folders;
use crate::fs::links;
use crate::undo::disk::Disk;
use crate::undo::entry::{self, Change, Entry, Hash};

pub struct Links<'a> {
    disk: &'a Disk<'a>,
    steps: &'a [Change],
    /// The files that had several names. A name's own entry may be from after the others were gone.
    linked: HashSet<(u64, Hash)>,
    /// The first name that each file has got back. An inode's number can have been used again, and so the hash counts too.
    restored: HashMap<(u64, Hash), &'a Path>,
    /// By inode: a name in the project that has no step, and still leads to the file.
    remaining: OnceCell<HashMap<u64, PathBuf>>,
    /// For a file with hard links: what each name that keeps its content is to become, if they agree.
    staying: HashMap<Identity, Vec<Entry>>,
}

/// Whether a step changes only the mode or the attributes, of a file that has other names.
pub fn stays_linked(step: &Change) -> bool {
    step.before
        .zip(step.after)
        .is_some_and(|(now, wanted)| now.has_links && now.same_content(&wanted))
}

impl<'a> Links<'a> {
    pub fn new(disk: &'a Disk<'a>, steps: &'a [Change]) -> Self {
        let mut staying: HashMap<Identity, Vec<Entry>> = HashMap::new();
        for step in steps.iter().filter(|step| stays_linked(step)) {
            if let Ok(file) = Handle::open(&disk.host, &step.path) {
                staying.entry(file.identity()).or_default().extend(step.after);
            }
        }
        staying.retain(|_, wanted| wanted.iter().all(|it| entry::same(Some(it), wanted.first())));
        let wanted = steps.iter().filter_map(|step| step.after.filter(|it| it.has_links));
        let linked = wanted.map(|it| (it.stamp.inode, it.hash)).collect();
        Self { disk, steps, linked, restored: HashMap::new(), remaining: OnceCell::new(), staying }
    }

    /// Only if each of its names is to change alike. Another may lie outside the write roots.
    pub fn may_change_in_place(&self, file: &Handle) -> bool {
        let named = self.staying.get(&file.identity()).map_or(0, Vec::len);
        !links::has_other_names(&file.metadata) || file.metadata.nlink() <= named as u64
    }

    pub fn had_other_names(&self, wanted: &Entry) -> bool {
        self.linked.contains(&(wanted.stamp.inode, wanted.hash))
    }

    pub fn note_restored(&mut self, path: &'a Path, wanted: &Entry) {
        if self.had_other_names(wanted) {
            self.restored.entry((wanted.stamp.inode, wanted.hash)).or_insert(path);
        }
    }

    /// The file of which `wanted` was another name, if that has been restored.
    pub fn restored(&self, wanted: &Entry) -> Option<Handle> {
        let path = self.restored.get(&(wanted.stamp.inode, wanted.hash))?;
        let is_alike =
            |file: &Handle| file.metadata.is_file() && file.metadata.mode() == wanted.mode;
        Handle::open(&self.disk.host, path).ok().filter(is_alike)
    }

    /// The very file of which `wanted` was a name, if the project still has it unchanged.
    pub fn remaining(&self, wanted: &Entry) -> Option<Handle> {
        let inode = Some(wanted.stamp.inode).filter(|_| wanted.has_links)?;
        let path = self.remaining.get_or_init(|| self.search()).get(&inode)?;
        let file = Handle::open(&self.disk.host, path).ok()?;
        let is_same = Stamp::of(&file.metadata).of_content() == wanted.stamp.of_content()
            && file.metadata.mode() == wanted.mode
            && self.disk.blobs.fingerprint(file.reader().ok()?, u64::MAX).or_warn()??.hash
                == wanted.hash;
        is_same.then_some(file)
    }

    fn search(&self) -> HashMap<u64, PathBuf> {
        let inodes: HashSet<u64> = self.linked.iter().map(|(inode, _)| *inode).collect();
        let changing: HashSet<&Path> = self.steps.iter().map(|step| step.path.as_path()).collect();
        let found =
            folders::walk(self.disk.project).flatten().filter(|it| inodes.contains(&it.ino()));
        let found = found.map(|entry| (entry.ino(), entry.path()));
        found.filter(|(_, path)| !changing.contains(path.as_path())).collect()
    }
}
