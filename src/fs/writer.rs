//! The one writer, for edits, undo, rehearsals and staging. It makes the new version under a
//! temporary name and renames that into place, so a reader or a kill finds the old or the new, whole.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::{error, fmt};

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags, openat, renameat, renameat2};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, mkfifoat, symlinkat, unlinkat};

use super::content::{Body, Content, Source};
use super::files::{self, Handle};
use super::{Stamp, attributes};
use crate::diagnostics::OrLog;

const PRIVATE: Mode = Mode::from_bits_retain(0o600);
const USUAL: Mode = Mode::from_bits_retain(0o666);

#[derive(Debug)]
pub enum FsError {
    /// The name no longer holds what the caller expected, and was left as it is.
    Changed,
    Io(io::Error),
}

/// Puts `new` at `name` in `dir`. A file that replaces a file keeps its owner, ACL and extended
/// attributes, as far as our rights go. With `expect`, the old file must still have that stamp at the
/// last moment.
pub fn replace(
    dir: &Handle,
    name: &OsStr,
    new: Content<'_>,
    expect: Option<Stamp>,
) -> Result<(), FsError> {
    let old = find(dir, name)?;
    // Opening it for writing honours a read-only mode, which a rename would not.
    let edited = old.as_ref().filter(|_| new.is_edit);
    let edited = edited.map(|old| old.reopen(File::options().write(true))).transpose()?;
    let expect = match (expect, &old, &edited) {
        (Some(stamp), Some(old), Some(file)) => Some(once_opened(stamp, &old.metadata, file)?),
        _ => expect,
    };
    let old = old.filter(|old| old.metadata.is_file());
    let is_shared =
        |old: &Handle| old.metadata.nlink() > 1 && new.all_names_of != Some(old.identity());
    let edited = edited.filter(|_| !old.as_ref().is_some_and(is_shared));
    let replacement = Replacement { dir, name, new, expect, old, may_stay: edited.is_some() };
    match (replacement.by_rename(), edited) {
        (Ok(Renamed::Yes), _) => Ok(()),
        (Ok(Renamed::CannotStandIn), Some(file)) => replacement.in_place(file),
        (Err(FsError::Io(error)), Some(file)) if forbids_rename(&error) => {
            replacement.in_place(file)
        }
        (Ok(Renamed::CannotStandIn), None) => Err(FsError::Changed),
        (Err(error), _) => Err(error),
    }
}

/// An overlay, as in a rehearsal or a container, copies a file up when it is opened for writing. That
/// changes its stamp, and leaves its size and its time of modification.
fn once_opened(expected: Stamp, before: &Metadata, opened: &File) -> io::Result<Stamp> {
    let now = opened.metadata()?;
    let is_same = Stamp::of(before) == expected
        && now.len() == before.len()
        && now.modified()? == before.modified()?;
    Ok(if is_same { Stamp::of(&now) } else { expected })
}

fn find(dir: &Handle, name: &OsStr) -> io::Result<Option<Handle>> {
    match Handle::open(dir, name.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The folder is read-only, or the file is a mount point.
fn forbids_rename(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy)
}

struct Replacement<'a> {
    dir: &'a Handle,
    name: &'a OsStr,
    new: Content<'a>,
    expect: Option<Stamp>,
    /// What has the name now, if that is a regular file.
    old: Option<Handle>,
    /// Whether that file may be written in place.
    may_stay: bool,
}

enum Renamed {
    Yes,
    /// An edit would lose the file's other names, its owner or an attribute.
    CannotStandIn,
}

impl Replacement<'_> {
    fn by_rename(&self) -> Result<Renamed, FsError> {
        let random = format!(".backstay-{:016x}", fastrand::u64(..));
        let temporary = self.new.temporary.unwrap_or(&random);
        let remove_temporary = || match unlinkat(self.dir, temporary, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::ENOENT) => None,
            removed => removed.or_warn(),
        };
        if self.new.temporary.is_some() {
            remove_temporary();
        }
        let renamed = self.make_and_rename(temporary);
        if !matches!(renamed, Ok(Renamed::Yes)) {
            remove_temporary();
        }
        renamed
    }

    fn make_and_rename(&self, temporary: &str) -> Result<Renamed, FsError> {
        match &self.new.body {
            Body::Link(target) => symlinkat(*target, self.dir, temporary)?,
            Body::Fifo => mkfifoat(self.dir, temporary, PRIVATE)?,
            Body::NameOf(file) => files::link(file.as_fd(), self.dir, temporary.as_ref())?,
            Body::File(source) => {
                // The temporary file is written in any case, so that a full disk shows before an
                // edit in place begins.
                let file = self.write_temporary(temporary, source)?;
                let keeps_all = match (self.new.attributes, &self.old) {
                    (Some(given), _) => given.restore(file.as_fd()).map(|()| true)?,
                    (None, Some(old)) => attributes::copy(old, &file) && old.metadata.nlink() == 1,
                    (None, None) => true,
                };
                if self.may_stay && !keeps_all {
                    return Ok(Renamed::CannotStandIn);
                }
                self.finish(&file)?;
            }
        }
        self.check()?;
        self.rename(temporary).map(|()| Renamed::Yes)
    }

    fn write_temporary(&self, temporary: &str, source: &Source) -> io::Result<File> {
        let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // Nobody else may read the bytes before the file has its final mode.
        let mode = if self.final_mode().is_some() { PRIVATE } else { USUAL };
        let mut file = File::from(openat(self.dir, temporary, flags, mode)?);
        source.write_to(&mut file)?;
        Ok(file)
    }

    fn final_mode(&self) -> Option<u32> {
        self.new.mode.or(self.old.as_ref().map(|old| old.metadata.mode())).map(|mode| mode & 0o7777)
    }

    fn finish(&self, file: &File) -> io::Result<()> {
        // Only the owner may set a mode, and an edit in place need not be the owner's.
        let now = file.metadata()?.mode() & 0o7777;
        if let Some(mode) = self.final_mode().filter(|mode| *mode != now) {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        if let Some(time) = self.new.modified {
            file.set_modified(time)?;
        }
        if self.new.is_durable && self.old.is_some() {
            file.sync_data()?;
        }
        Ok(())
    }

    /// Checks, just before the name changes, that it still holds what the caller expects.
    fn check(&self) -> Result<(), FsError> {
        if self.expect.is_none() && !self.new.must_be_new {
            return Ok(());
        }
        let now = find(self.dir, self.name)?.map(|found| Stamp::of(&found.metadata));
        if now == self.expect { Ok(()) } else { Err(FsError::Changed) }
    }

    fn rename(&self, temporary: &str) -> Result<(), FsError> {
        if self.new.must_be_new {
            let flags = RenameFlags::RENAME_NOREPLACE;
            match renameat2(self.dir, temporary, self.dir, self.name, flags) {
                Err(Errno::EEXIST) => return Err(FsError::Changed),
                // Some network file systems lack the flag. There `check` has to do.
                Err(Errno::EINVAL) => {}
                renamed => return Ok(renamed?),
            }
        }
        Ok(renameat(self.dir, temporary, self.dir, self.name)?)
    }

    fn in_place(&self, mut file: File) -> Result<(), FsError> {
        let Body::File(source) = &self.new.body else { return Err(Errno::EINVAL.into()) };
        self.check()?;
        // A mode that we may not set fails before a byte has changed.
        let old_mode = file.metadata()?.mode();
        if let Some(mode) = self.new.mode.filter(|mode| (mode ^ old_mode) & 0o7777 != 0) {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        source.write_to(&mut file)?;
        let length = file.stream_position()?;
        file.set_len(length)?;
        self.new.modified.map(|time| file.set_modified(time)).transpose()?;
        Ok(())
    }
}

impl fmt::Display for FsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changed => f.write_str("it changed meanwhile"),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl error::Error for FsError {}

impl From<io::Error> for FsError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Errno> for FsError {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl From<FsError> for io::Error {
    fn from(error: FsError) -> Self {
        match error {
            FsError::Io(error) => error,
            changed => Self::other(changed),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::MetadataExt;
    use std::path::PathBuf;

    use tempfile::TempDir;

    use super::{FsError, replace};
    use crate::fs::content::Content;
    use crate::fs::files::{self, Handle};

    /// A folder in which `file` and `twin` are two names of one file.
    fn with_twins() -> (TempDir, Handle, [PathBuf; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let [file, twin] = ["file", "twin"].map(|name| folder.path().join(name));
        fs::write(&file, "old and long").unwrap();
        fs::hard_link(&file, &twin).unwrap();
        let handle = Handle::from_descriptor(File::open(&folder).unwrap().into()).unwrap();
        (folder, handle, [file, twin])
    }

    #[test]
    fn an_edit_can_reach_every_name_and_takes_the_new_mode() {
        let (_folder, dir, [_, twin]) = with_twins();
        let new = Content::bytes(b"new").mode(0o751).edit();
        replace(&dir, "file".as_ref(), new.under_all_names_of(files::identity(&twin)), None)
            .unwrap();
        assert_eq!(fs::read_to_string(&twin).unwrap(), "new");
        assert_eq!(twin.metadata().unwrap().mode() & 0o7777, 0o751);
    }

    #[test]
    fn anything_else_changes_one_name_and_clears_what_a_kill_left() {
        let (folder, dir, [file, twin]) = with_twins();
        fs::write(folder.path().join("left"), "half").unwrap();
        replace(&dir, "file".as_ref(), Content::bytes(b"new").by_way_of("left"), None).unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), "new");
        assert_eq!(fs::read_to_string(twin).unwrap(), "old and long");
        assert_eq!(dir.entries().unwrap().len(), 2);
    }

    #[test]
    fn a_save_during_the_write_is_kept() {
        let (folder, dir, [file, _]) = with_twins();
        let stamp = crate::fs::Stamp::of(&file.metadata().unwrap());
        for (name, expect) in [("file", Some(stamp)), ("fresh", None)] {
            let path = folder.path().join(name);
            let save = |_: &mut File| fs::write(&path, "the user's");
            let new = Content::filled_by(&save);
            let new = if expect.is_none() { new.only_if_absent() } else { new };
            assert!(matches!(replace(&dir, name.as_ref(), new, expect), Err(FsError::Changed)));
            assert_eq!(fs::read_to_string(&path).unwrap(), "the user's");
        }
        assert_eq!(dir.entries().unwrap().len(), 3);
    }
}
