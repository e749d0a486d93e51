//! Replaces a file's bytes and nothing else about it.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};
use xattr::FileExt;

use super::files::Handle;

/// Writes `name` in `folder`. The old bytes stay whole until the new ones are, unless the file has
/// other names or an owner that a copy could not keep; then it is written in place.
pub fn replace(
    folder: &Handle,
    name: &OsStr,
    content: &mut (impl Read + Seek),
    mode: Option<u32>,
) -> io::Result<()> {
    let old = match Handle::open(folder, name.as_ref()) {
        // Opening it for writing honours a read-only mode, which a rename would not.
        Ok(handle) => Some((handle.reopen(File::options().write(true))?, handle.metadata)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let temporary = format!(".backstay-{:016x}", fastrand::u64(..));
    let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
    let mut by_rename = || -> io::Result<bool> {
        let mut new = File::from(openat(
            folder,
            temporary.as_str(),
            flags,
            Mode::from_bits_retain(if old.is_some() { 0o600 } else { 0o666 }),
        )?);
        // Written in any case, so that a full disk shows before the old file is touched.
        io::copy(content, &mut new)?;
        if let Some((file, metadata)) = &old {
            if metadata.nlink() > 1 || copy_metadata(file, metadata, &new).is_err() {
                return Ok(false);
            }
            new.sync_data()?;
        }
        mode.map(|mode| new.set_permissions(Permissions::from_mode(mode))).transpose()?;
        renameat(folder, temporary.as_str(), folder, name)?;
        Ok(true)
    };
    let renamed = by_rename();
    if !matches!(renamed, Ok(true)) {
        let _ = unlinkat(folder, temporary.as_str(), UnlinkatFlags::NoRemoveDir);
    }
    let in_place = match &renamed {
        Ok(renamed) => !renamed,
        // The folder is read-only, or the file is a mount point.
        Err(error) => {
            matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy)
        }
    };
    match old {
        Some((mut file, metadata)) if in_place => {
            if let Some(mode) = mode.filter(|mode| (mode ^ metadata.mode()) & 0o7777 != 0) {
                file.set_permissions(Permissions::from_mode(mode))?;
            }
            content.rewind()?;
            let length = io::copy(content, &mut file)?;
            file.set_len(length)
        }
        _ => renamed.map(drop),
    }
}

fn copy_metadata(old: &File, metadata: &std::fs::Metadata, new: &File) -> io::Result<()> {
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    new.set_permissions(metadata.permissions())?;
    // These hold access control lists and security labels, too.
    for name in old.list_xattr().into_iter().flatten() {
        old.get_xattr(&name)?.map(|value| new.set_xattr(&name, &value)).transpose()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Cursor;
    use std::os::unix::fs::MetadataExt;

    use super::{Handle, replace};

    #[test]
    fn a_file_written_in_place_takes_the_new_mode() {
        let folder = tempfile::tempdir().unwrap();
        let [script, twin] = ["script", "twin"].map(|name| folder.path().join(name));
        fs::write(&script, "old and long").unwrap();
        fs::hard_link(&script, &twin).unwrap();
        let handle = Handle::from_descriptor(File::open(&folder).unwrap().into()).unwrap();
        replace(&handle, "script".as_ref(), &mut Cursor::new("new"), Some(0o751)).unwrap();
        assert_eq!(fs::read_to_string(&twin).unwrap(), "new");
        assert_eq!(twin.metadata().unwrap().mode() & 0o7777, 0o751);
    }
}
