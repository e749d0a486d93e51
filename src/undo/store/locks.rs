//! The file locks by which several Backstays share the store: one keeps collection from blobs that
//! are in use, one lets a single undo write in a project, and one shows that a turn's owner still
//! runs.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::BlobStore;
use super::waits::STORE_IS_BUSY;
use crate::problem::Problem;
use crate::store::project_key;
use crate::suspend::{self, Hold};

pub struct ExclusiveLock {
    // The file must close before the hold ends.
    _file: File,
    _hold: Hold,
}

impl BlobStore {
    pub fn lock_file(&self, name: &str) -> Result<File, Problem> {
        File::create(self.folder.join(name)).map_err(|error| {
            let what = format!("cannot make a lock in {}", self.folder.display());
            Problem::unwritable(what, &error, "check that you can write that folder")
        })
    }

    /// Keeps collection away from blobs that nothing refers to yet.
    pub fn in_use(&self) -> Result<File, Problem> {
        let file = self.lock_file("use.lock")?;
        let mut wait = self.waits.begin(STORE_IS_BUSY);
        while !is_taken(file.try_lock_shared())? {
            wait()?;
        }
        Ok(file)
    }

    /// `None` while anybody is using the store.
    pub(super) fn try_alone(&self) -> Result<Option<ExclusiveLock>, Problem> {
        self.try_exclusive("use.lock")
    }

    /// `None` while another undo writes in this project.
    pub fn try_restore_lock(&self, project: &Path) -> Result<Option<ExclusiveLock>, Problem> {
        self.try_exclusive(&format!("restore-{}.lock", project_key(project)))
    }

    pub fn restore_lock(&self, project: &Path) -> Result<ExclusiveLock, Problem> {
        let mut wait = self.waits.begin("another Backstay's undo in this project");
        loop {
            match self.try_restore_lock(project)? {
                Some(lock) => return Ok(lock),
                None => wait()?,
            }
        }
    }

    fn try_exclusive(&self, name: &str) -> Result<Option<ExclusiveLock>, Problem> {
        let hold = suspend::hold();
        let file = self.lock_file(name)?;
        Ok(is_taken(file.try_lock())?.then_some(ExclusiveLock { _file: file, _hold: hold }))
    }

    /// Whether the process that a turn names as its owner still runs.
    pub fn is_alive(&self, owner: &str) -> bool {
        File::open(self.folder.join(owner)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }
}

fn is_taken(tried: Result<(), TryLockError>) -> Result<bool, Problem> {
    match tried {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => {
            Err(Problem::caused("cannot lock the undo store", &error))
        }
    }
}
