//! Keeps a file masked wherever its folder is moved, in this conversation and in later ones.
//!
//! After `mv .aws old`, no name says that `old/config` is a secret. So each mask is held open,
//! which tells where it is now, and its inode is stored for the next start.
//!
//! Masks are followed and not pinned, so that `git mv` works on a folder with a `.env` in it.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::index::holds_credential;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle, Identity};
use crate::fs::folders;
use crate::fs::folders::is_locked;
use crate::policy::credential_file::Scrutiny;
use crate::policy::names::Names;
use crate::policy::reason::Reason;
use crate::problem::Problem;
use crate::store::{MaskRecord, Store};

/// A masked file, wherever it is now.
#[derive(Debug, Clone, PartialEq)]
pub struct Masked {
    pub root: PathBuf,
    /// The name that made it a mask.
    pub origin: PathBuf,
    pub identity: Identity,
    pub reason: Reason,
}

pub struct MovedMasks {
    pub store: Store,
    /// An open handle says where a file is now, however fast a job moves it.
    held: BTreeMap<PathBuf, (Masked, Handle)>,
    /// Folders that may hide a recorded file.
    pub locked: Vec<PathBuf>,
}

impl MovedMasks {
    pub fn new(store: Store) -> Self {
        Self { store, held: BTreeMap::new(), locked: Vec::new() }
    }

    /// Drops what was recalled, for when the settings have changed.
    pub fn reset(&mut self) {
        self.held.clear();
    }

    /// Finds the files that earlier conversations masked in `covered`.
    pub fn recall(&mut self, covered: &Path, names: &Names) -> Result<(), Problem> {
        for (root, record) in self.store.masks(covered)? {
            let is_it = |path: &Path| {
                files::identity(path)
                    .filter(|found| (found.inode, found.born) == (record.inode, record.born))
            };
            let mut locked = Vec::new();
            let path =
                Some(record.path.clone()).filter(|path| is_it(path).is_some()).or_else(|| {
                    folders::walk(&root).find_map(|entry| match entry {
                        Ok(entry) => (entry.ino() == record.inode)
                            .then(|| entry.path())
                            .filter(|path| is_it(path).is_some()),
                        Err(folder) => {
                            locked.extend(is_locked(&folder).then_some(folder));
                            None
                        }
                    })
                });
            // `sandbox.unmask` can name a copy, though its origin stays masked.
            let is_let_go = |path: &PathBuf| {
                is_copy(path, &record.origin) && names.is_unmasked(&root, path, false)
            };
            let found = path.filter(|path| !is_let_go(path)).and_then(|path| {
                let by_content = || {
                    let is_masked = holds_credential(&path, Scrutiny::Project)
                        && !names.is_unmasked(&root, &record.origin, false);
                    is_masked.then_some(Reason::Content)
                };
                let reason =
                    names.mask(&root, &record.origin, path.is_dir()).or_else(by_content)?;
                Some((is_it(&path)?, reason, path))
            });
            match found {
                Some((identity, reason, path)) => {
                    let reason =
                        if is_copy(&path, &record.origin) { Reason::SecretCopy } else { reason };
                    let masked = Masked { root, origin: record.origin.clone(), identity, reason };
                    if path != record.path {
                        self.store.remember_mask(&masked.root, &record_of(&path, &masked))?;
                    }
                    self.hold(path, masked)?;
                }
                None if locked.is_empty() => self.store.forget_mask(&root, &record)?,
                None => self.locked.extend(locked),
            }
        }
        Ok(())
    }

    /// Where each held file is now.
    pub fn current(&self) -> BTreeMap<PathBuf, Masked> {
        let is_gone = |path: &Path| {
            path.symlink_metadata().is_err_and(|error| files::is_unreachable(&error))
                && path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
        };
        let alive = self.held.iter().filter(|(_, (_, handle))| !handle.is_deleted());
        let places = alive.map(|(known, (masked, handle))| {
            (handle.path().unwrap_or_else(|_| known.clone()), masked.clone())
        });
        places.filter(|(path, _)| !is_gone(path)).collect()
    }

    /// Makes these the files that are held and recorded.
    pub fn keep(&mut self, masks: BTreeMap<PathBuf, Masked>) -> Result<(), Problem> {
        let stale = self.held.extract_if(.., |path, (held, _)| masks.get(path) != Some(held));
        let mut stale: Vec<(PathBuf, (Masked, Handle))> = stale.collect();
        for (path, masked) in masks {
            if self.held.contains_key(&path) {
                continue;
            }
            self.store.remember_mask(&masked.root, &record_of(&path, &masked))?;
            match stale.iter().position(|(_, (old, _))| old.identity == masked.identity) {
                Some(index) => drop(self.held.insert(path, (masked, stale.swap_remove(index).1.1))),
                None => self.hold(path, masked)?,
            }
        }
        stale.iter().try_for_each(|(path, (masked, _))| {
            self.store.forget_mask(&masked.root, &record_of(path, masked))
        })
    }

    fn hold(&mut self, path: PathBuf, masked: Masked) -> Result<(), Problem> {
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
            && soft < self.held.len() as u64 + 512
        {
            setrlimit(Resource::RLIMIT_NOFILE, (soft * 2).min(hard), hard).or_warn();
        }
        match Handle::at(&path) {
            Ok(handle) if handle.identity() == masked.identity => {
                drop(self.held.insert(path, (masked, handle)))
            }
            // It has just moved. The launch finds the plan stale, and the next one finds the file.
            Ok(_) => {}
            Err(error)
                if files::is_unreachable(&error)
                    || error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => {
                return Err(Problem::caused(
                    format!("cannot keep track of the masked file {}", path.display()),
                    &error,
                )
                .fix("raise `ulimit -n`, or exempt folders of test keys with sandbox.unmask"));
            }
        }
        Ok(())
    }
}

/// A mask that was moved has left its origin. A copy has not.
fn is_copy(path: &Path, origin: &Path) -> bool {
    path != origin && !origin.is_symlink() && origin.is_file()
}

fn record_of(path: &Path, masked: &Masked) -> MaskRecord {
    MaskRecord {
        origin: masked.origin.clone(),
        path: path.to_owned(),
        inode: masked.identity.inode,
        born: masked.identity.born,
    }
}
