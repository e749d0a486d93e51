//! Reads and replaces the small files that hold settings and keys.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::diagnostics::OrLog;

const MAX_BYTES: u64 = 1 << 20;
const MAX_LINKS: usize = 40;

/// `None` if there is no such file. A UTF-16 file with its mark is read too; a UTF-8 mark stays.
pub fn read(path: &Path) -> io::Result<Option<String>> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    let file = match OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            // A dangling link is an error: to go on with the defaults would silently drop the
            // user's masks.
            return match fs::read_link(path) {
                Ok(target) => {
                    Err(io::Error::other(format!("it links to the missing {}", target.display())))
                }
                Err(_) => Ok(None),
            };
        }
        other => other?,
    };
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MB"));
    }
    if let Some((encoding, mark @ 2)) = encoding_rs::Encoding::for_bom(&bytes) {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
        return text.map(|text| Some(text.into())).ok_or(io::Error::other("it is broken UTF-16"));
    }
    String::from_utf8(bytes).map(Some).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8"))
    })
}

/// Makes the folder, and keeps other instances from editing in it until the result is dropped.
pub fn lock(folder: &Path) -> io::Result<File> {
    crate::fs::files::create_private_folder(folder)?;
    let handle = File::open(folder)?;
    // Some network file systems cannot lock a folder. The rename is still atomic there.
    handle.lock().or_warn();
    Ok(handle)
}

/// Replaces the file in one step, behind any links. Without a `mode`, it keeps its own.
pub fn replace(path: &Path, text: &str, mode: Option<u32>) -> io::Result<()> {
    let path = behind_links(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut new = tempfile::Builder::new().prefix(".backstay-").tempfile_in(folder)?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        // Only root can give a file away, and only root would otherwise take one.
        fchown(new.as_file(), Some(old.uid()), Some(old.gid())).or_log();
        let mode = mode.unwrap_or(old.mode());
        new.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    new.as_file().sync_all()?;
    new.persist(&path)?;
    Ok(())
}

fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}
