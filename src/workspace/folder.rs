//! A conversation's folder on disk: its scratch space, cache layers and mount points.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::fs::folders;
use crate::problem::Problem;

/// Starts the name of a folder that lasts for one process only.
const PASSING: &str = "run-";
/// A child shares the lock from its fork until it runs its program, so the lock can outlast a killed Backstay briefly.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A conversation's folder, locked for as long as this value lives.
pub struct Folder {
    path: PathBuf,
    /// Held for as long as the conversation is open. Its time says when that last was.
    lock: File,
    passing: bool,
    /// False where the data folder must be left as it was.
    pub may_leave_traces: bool,
    /// The folders above it that were made for it, and go with it if they are empty.
    made: Vec<PathBuf>,
}

/// A call's folder, which is made when it is needed and goes with the call.
pub struct Leftovers {
    pub path: PathBuf,
    agent: OnceLock<UnixListener>,
    password: OnceLock<String>,
}

impl Leftovers {
    pub fn within(parent: &Path) -> Self {
        let path = parent.join(format!("call-{:016x}", fastrand::u64(..)));
        Self { path, agent: OnceLock::new(), password: OnceLock::new() }
    }

    /// The proxy's. It is made once, since a spare sandbox has it already.
    pub fn password(&self) -> io::Result<String> {
        if let Some(password) = self.password.get() {
            return Ok(password.clone());
        }
        crate::secrets::random::password().map(|made| self.password.get_or_init(|| made).clone())
    }

    /// The socket that stands in for the SSH agent's. It is bound once, since a spare sandbox has it mounted.
    pub fn agent(&self) -> io::Result<(PathBuf, UnixListener)> {
        let listener = match self.agent.get() {
            Some(listener) => listener,
            None => {
                fs::create_dir_all(&self.path)?;
                // A socket's path has room for only about a hundred bytes.
                let folder = File::open(&self.path)?;
                let bound = UnixListener::bind(files::proc_path(folder.as_fd()).join("agent"))?;
                self.agent.get_or_init(|| bound)
            }
        };
        Ok((self.path.join("agent"), listener.try_clone()?))
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        if self.path.exists() {
            folders::remove_tree(&self.path);
        }
    }
}

impl Folder {
    pub fn of_conversation(data: &Path, id: &str) -> Result<Self, Problem> {
        Self::open(&data.join("conversations").join(id), false).map_err(|error| {
            match error.kind() {
                io::ErrorKind::WouldBlock => {
                    Problem::failed(format!("conversation {id} is open in another Backstay"))
                        .fix("close it there, or start a new conversation")
                }
                _ => unusable(data, &error),
            }
        })
    }

    /// A folder that goes when it is dropped.
    pub fn passing(data: &Path) -> Result<Self, Problem> {
        Self::passing_in(&data.join("conversations"), PASSING)
    }

    /// Like `passing`, and it leaves no folder above it behind either.
    pub fn traceless(data: &Path) -> Result<Self, Problem> {
        let parent = data.join("conversations");
        let made =
            parent.ancestors().take_while(|above| !above.exists()).map(Path::to_owned).collect();
        let mut folder = Self::passing(data)?;
        folder.made = made;
        folder.may_leave_traces = false;
        Ok(folder)
    }

    /// Like `passing`, for commands that leave the data folder alone.
    pub fn temporary() -> Result<Self, Problem> {
        let mut folder = Self::passing_in(&std::env::temp_dir(), "backstay-")?;
        folder.may_leave_traces = false;
        Ok(folder)
    }

    fn passing_in(parent: &Path, prefix: &str) -> Result<Self, Problem> {
        let path = parent.join(format!("{prefix}{:016x}", fastrand::u64(..)));
        Self::open(&path, true).map_err(|error| unusable(parent, &error))
    }

    fn open(path: &Path, passing: bool) -> io::Result<Self> {
        files::create_private_folder(path)?;
        let lock = File::create(path.join("lock"))?;
        take_lock(&lock)?;
        let folder = Self {
            path: path.canonicalize()?,
            lock,
            passing,
            may_leave_traces: true,
            made: Vec::new(),
        };
        folders::remove_tree(&folder.live());
        for made in [
            folder.scratch(),
            folder.work(),
            folder.shell(),
            folder.temporary_files(),
            folder.given(),
        ] {
            files::create_private_folder(&made)?;
        }
        // A container's user may be another. The folders above keep everyone else out.
        fs::set_permissions(folder.given(), fs::Permissions::from_mode(0o755))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    pub fn layers(&self) -> PathBuf {
        self.path.join("layers")
    }

    /// Holds what means nothing once the process has ended.
    pub fn live(&self) -> PathBuf {
        self.path.join("live")
    }

    pub fn work(&self) -> PathBuf {
        self.live().join("work")
    }

    /// Where the shell leaves its folder and variables for the next call.
    pub fn shell(&self) -> PathBuf {
        self.live().join("shell")
    }

    /// Stands in for `/tmp` where no holder has one in memory.
    pub fn temporary_files(&self) -> PathBuf {
        self.live().join("tmp")
    }

    /// Holds files for commands that cannot have them mounted one by one.
    pub fn given(&self) -> PathBuf {
        self.live().join("given")
    }

    /// A new folder for one call.
    pub fn for_call(&self) -> Leftovers {
        Leftovers::within(&self.live())
    }

    /// Removes the folders beside this one that nobody has opened for `days`, or whose process was killed.
    pub fn expire_others(&self, days: u64) {
        let Some(parent) = self.path.parent().filter(|parent| parent.ends_with("conversations"))
        else {
            return;
        };
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let Ok(lock) = File::open(entry.path().join("lock")) else { continue };
            let idle = lock
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            // The minute covers a folder whose maker has yet to lock it.
            let passing = entry.file_name().to_string_lossy().starts_with(PASSING);
            let allowed =
                Duration::from_secs(if passing { 60 } else { days.saturating_mul(86_400).max(60) });
            if idle.is_some_and(|idle| idle > allowed) && lock.try_lock().is_ok() {
                folders::remove_tree(&entry.path());
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.lock.set_modified(SystemTime::now()).or_warn();
        // On some disks each removal of a folder waits for the device, so the parts go side by side.
        std::thread::scope(|scope| {
            let layers = self.passing.then(|| fs::read_dir(self.layers()).or_log()).flatten();
            for layer in layers.into_iter().flatten().flatten() {
                let remove = move || folders::remove_tree(&layer.path());
                std::thread::Builder::new().spawn_scoped(scope, remove).or_log();
            }
            folders::remove_tree(&self.live());
        });
        if self.passing {
            folders::remove_tree(&self.path);
        }
        self.made.iter().try_for_each(fs::remove_dir).or_log();
    }
}

fn take_lock(lock: &File) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(10))
            }
            taken => return Ok(taken?),
        }
    }
}

fn unusable(parent: &Path, error: &io::Error) -> Problem {
    let what = format!("cannot make a working folder in {}", parent.display());
    Problem::unwritable(what, error, "make that folder writable")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conversation_opens_once_a_lock_that_lingers_is_gone_and_not_while_it_is_held() {
        let data = tempfile::tempdir().unwrap();
        let open = || Folder::of_conversation(data.path(), "a");
        let first = open().unwrap();
        assert!(open().is_err_and(|problem| problem.message.contains("open in another Backstay")));

        let childs_copy = first.lock.try_clone().unwrap();
        drop(first);
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            drop(childs_copy);
        });
        assert!(open().is_ok());
    }
}
