//! A granted folder that may itself be removed or renamed. A mount point cannot be, so the command
//! gets a twin of it in the stage, and what it does to the twin is then done to the folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{UnlinkatFlags, unlinkat};

use super::copy::copy_tree;
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::fs::links;
use crate::policy::plan::Plan;

const MAX_ENTRIES: usize = 500_000;
/// Files are linked where they can be. Those on another disk, or with a name elsewhere, are copied.
const MAX_COPIED: u64 = 2 << 30;

pub struct Mirror {
    real: PathBuf,
    twin: PathBuf,
    /// Each entry after its folder, as the twin had it.
    entries: Vec<(PathBuf, Metadata)>,
    /// What stays protected in there.
    kept: BTreeSet<PathBuf>,
}

impl Mirror {
    pub fn new(plan: &Plan, real: &Path, twin: &Path) -> io::Result<Self> {
        let mut mirror = Self {
            real: real.into(),
            twin: twin.into(),
            entries: Vec::new(),
            kept: BTreeSet::new(),
        };
        let mut pending = vec![PathBuf::new()];
        let mut copied = 0;
        let shared = shared_files(real, plan);
        let is_shared = |found: &Metadata| shared.contains(&found.ino());
        while let Some(name) = pending.pop() {
            let (from, to) = mirror.both(&name);
            let found = from.symlink_metadata()?;
            let is_region = plan.enforced_at(&from).0 == from;
            if found.is_symlink() {
                symlink(fs::read_link(&from)?, &to)?;
            } else if found.is_dir() {
                fs::create_dir(&to)?;
                if !is_region {
                    pending.extend(
                        fs::read_dir(&from)?.flatten().map(|entry| name.join(entry.file_name())),
                    );
                    fs::set_permissions(
                        &to,
                        std::os::unix::fs::PermissionsExt::from_mode(found.mode() | 0o700),
                    )?;
                }
            } else if is_region {
                fs::write(&to, "")?;
            } else if is_shared(&found) || fs::hard_link(&from, &to).is_err() {
                copied += found.len();
                if copied > MAX_COPIED || !found.is_file() {
                    return Err(io::Error::other(
                        "it lies on another disk or shares files by hard links, and is too large to copy or holds special files",
                    ));
                }
                fs::copy(&from, &to)?;
                fs::File::open(&to)?.set_modified(found.modified()?)?;
            }
            if is_region || plan.links().contains(&from) {
                mirror.kept.insert(name);
            } else {
                mirror.entries.push((name, to.symlink_metadata()?));
            }
            if mirror.entries.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
            }
        }
        Ok(mirror)
    }

    pub fn path(&self) -> &Path {
        &self.real
    }

    fn both(&self, name: &Path) -> (PathBuf, PathBuf) {
        (self.real.join(name).components().collect(), self.twin.join(name).components().collect())
    }

    /// Removes what the command removed or replaced, and then adds what it made.
    pub fn finish(&self) -> io::Result<()> {
        let root = files::open_root()?;
        let held = |path: &Path| match Handle::open(&root, path) {
            Err(error) if files::is_unreachable(&error) => Ok(None),
            opened => opened.map(Some),
        };
        let mut failure = None;
        for (name, was) in self.entries.iter().rev() {
            let (real, twin) = self.both(name);
            let Some(original) = held(&real)? else { continue };
            let stands = held(&twin)?.is_some_and(|Handle { metadata: now, .. }| {
                let stamp = |it: &Metadata| (it.ino(), it.len(), it.mode(), it.modified().ok());
                let is_linked =
                    (now.dev(), now.ino()) == (original.metadata.dev(), original.metadata.ino());
                (now.is_dir() && was.is_dir()) || is_linked || stamp(&now) == stamp(was)
            });
            if !stands {
                let (folder, name) = files::make_parent(&root, &real)?;
                let how = if was.is_dir() {
                    UnlinkatFlags::RemoveDir
                } else {
                    UnlinkatFlags::NoRemoveDir
                };
                failure = failure.or(unlinkat(folder, name, how).err());
            }
        }
        let mut pending = vec![PathBuf::new()];
        while let Some(name) = pending.pop() {
            let (real, twin) = self.both(&name);
            match (held(&twin)?.filter(|_| !self.kept.contains(&name)), held(&real)?) {
                (Some(made), None) => {
                    let (folder, name) = files::make_parent(&root, &real)?;
                    copy_tree(&made, &folder, name.as_ref(), 0)?;
                }
                (Some(twin), Some(real)) if twin.metadata.is_dir() && real.metadata.is_dir() => {
                    pending.extend(twin.entries()?.into_iter().map(|(entry, _)| name.join(entry)));
                }
                _ => {}
            }
        }
        failure.map_or(Ok(()), |errno| Err(errno.into()))
    }
}

/// The inodes that have a name outside `folder`, or a protected one, which a write to the twin would reach.
fn shared_files(folder: &Path, plan: &Plan) -> HashSet<u64> {
    let mut unseen_names = HashMap::new();
    for entry in folders::walk(folder).flatten() {
        let Some(found) = entry.metadata().ok().filter(links::has_other_names) else { continue };
        let unseen = unseen_names.entry(found.ino()).or_insert(found.nlink());
        let is_protected = plan.enforced_at(&entry.path()).1.access.is_protected();
        *unseen = unseen.saturating_sub((!is_protected).into());
    }
    unseen_names.into_iter().filter(|(_, unseen)| *unseen > 0).map(|(inode, _)| inode).collect()
}
