//! The floors that are missing from a program's state. The kernel can keep only what exists read-only, so each is
//! made, empty. An empty file can hide another from the program, so the last `wrap` to end removes them.
//!
//! A list in the data folder names them, and each running `wrap` holds a shared lock on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::diagnostics::OrLog;
use crate::fs::files;

/// Where a barred path leads: it is missing, and cannot be made.
const NOWHERE: &str = "/proc/self/placeholder-of-backstay-wrap";

pub struct Placeholders(File);

impl Placeholders {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let list = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join("placeholders"))?;
        list.lock_shared()?;
        Ok(Self(list))
    }

    pub fn make(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        self.add(path, || {
            if is_folder { files::create_private_folder(path) } else { make_empty(path) }
        })
    }

    /// Holds the place with a link that leads nowhere, so that programs find the path missing.
    pub fn bar(&mut self, path: &Path) -> io::Result<()> {
        self.add(path, || std::os::unix::fs::symlink(NOWHERE, path))
    }

    fn add(&mut self, path: &Path, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        self.0.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
        // Another `wrap` may be making it too.
        make().or_else(|error| path.symlink_metadata().map(drop).or(Err(error)))
    }

    fn remove_unused(&mut self) -> io::Result<()> {
        let mut list = Vec::new();
        self.0.rewind()?;
        self.0.read_to_end(&mut list)?;
        for path in list.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it))) {
            let is_short = || path.metadata().is_ok_and(|it| it.len() == empty(path).len() as u64);
            let is_unused = match path.read_link() {
                Ok(target) => target == Path::new(NOWHERE),
                Err(_) => is_short() && fs::read_to_string(path).is_ok_and(|it| it == empty(path)),
            };
            // A folder that has got files stays.
            if is_unused { fs::remove_file(path) } else { fs::remove_dir(path) }.ok();
        }
        self.0.set_len(0)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        if self.0.try_lock().is_ok() {
            self.remove_unused().or_log();
        }
    }
}

fn empty(file: &Path) -> &'static str {
    if file.extension().is_some_and(|ending| ending == "json") { "{}\n" } else { "" }
}

/// Makes a file that says nothing, unless one is there.
pub fn make_empty(file: &Path) -> io::Result<()> {
    file.parent().into_iter().try_for_each(files::create_private_folder)?;
    make_file(file, empty(file))
}

/// Leaves a file that is there as it is.
pub fn make_file(path: &Path, text: &str) -> io::Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(text.as_bytes()),
    }
}
