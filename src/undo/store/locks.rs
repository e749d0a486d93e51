//! The store's locks, and the waits for them.
//!
//! | Lock | Held | Keeps waiting |
//! |---|---|---|
//! | SQLite's | for one transaction | other writers |
//! | `use.lock`, shared | while blobs are relied on that no row refers to yet | nobody: collection gives way |
//! | `use.lock`, alone | for one batch of a collection | other users of the store |
//! | `restore-*.lock` | while an undo writes | another undo in the same project |
//!
//! Those that keep others waiting come with a `suspend::Hold`.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Vault;
use crate::problem::Problem;
use crate::store::bytes;
use crate::suspend::{self, Hold};
use crate::sync::lock;

/// A shorter wait is an ordinary one: it is not shown, and an earlier interrupt does not end it.
const NOTICEABLE: Duration = Duration::from_millis(400);
const PAUSE: Duration = Duration::from_millis(3);
pub const STORE_IS_BUSY: &str = "another program that is writing undo's store";

/// Who is told of a wait, and can end it.
#[derive(Default)]
pub struct Waits(Mutex<Option<Attendant>>);

struct Attendant {
    stop: CancellationToken,
    tell: Box<dyn Fn(String) + Send>,
}

pub struct ExclusiveLock {
    // The file must close before the hold ends.
    _file: File,
    _hold: Hold,
}

impl Waits {
    pub fn attend(&self, stop: CancellationToken, tell: impl Fn(String) + Send + 'static) {
        *lock(&self.0) = Some(Attendant { stop, tell: Box::new(tell) });
    }

    /// Gives what to call between tries. It fails once the user has ended the wait.
    pub fn begin<'a>(&'a self, what: &'a str) -> impl FnMut() -> Result<(), Problem> + 'a {
        let started = Instant::now();
        let mut is_told = false;
        move || {
            std::thread::sleep(PAUSE);
            let attendant = lock(&self.0);
            let Some(attendant) = attendant.as_ref().filter(|_| started.elapsed() > NOTICEABLE)
            else {
                return Ok(());
            };
            // Ctrl-Z is being put off only if this wait is one with a lock held.
            if attendant.stop.is_cancelled() || suspend::is_wanted() {
                return Err(Problem::failed(format!("you ended the wait for {what}")));
            }
            if !std::mem::replace(&mut is_told, true) {
                (attendant.tell)(format!("waiting for {what}"));
            }
            Ok(())
        }
    }
}

impl Vault {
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
        self.try_exclusive(&format!(
            "restore-{}.lock",
            &blake3::hash(bytes(project)).to_hex()[..16]
        ))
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
