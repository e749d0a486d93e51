//! Finds the file that a held call's arguments name, as the caller sees the tree.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, open, openat2, readlinkat};
use nix::sys::stat::{Mode, fstatat, stat};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::descriptor::Descriptor;
use crate::fs::ctime::coarse_now;
use crate::fs::{Stamp, files};

const MAX_LINKS: usize = 40;
const PAGE: usize = 4096;
const FOLDER: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

/// A name in a folder that exists.
pub struct Target {
    pub path: PathBuf,
    /// The type bits of its mode, if something is there.
    pub kind: Option<u32>,
    /// Set for a regular file that has a name besides this one.
    pub linked: Option<Route>,
    /// Set for a regular file that has no other name.
    pub stamp: Option<Stamp>,
}

/// How a call reaches its file.
#[derive(Clone, Copy)]
pub enum Route {
    Name,
    Descriptor(Descriptor),
    /// By what cannot be pointed at a copy: another process's descriptor, or one whose name is gone.
    Fixed,
}

/// Why there is no target.
#[derive(Clone, Copy, PartialEq)]
pub enum Unread {
    /// The call changes no file, or is bound to fail.
    Harmless,
    /// The caller has closed its memory to us, or works deeper than a path can name.
    Hidden,
}

impl From<Errno> for Unread {
    fn from(errno: Errno) -> Self {
        if errno == Errno::EPERM { Self::Hidden } else { Self::Harmless }
    }
}

impl From<io::Error> for Unread {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::ENAMETOOLONG) => Self::Hidden,
            _ => Self::Harmless,
        }
    }
}

/// The folder that the last call named. To find it costs more than all the rest, so it is trusted for
/// one tick of the clock.
#[derive(Default)]
pub struct LastFolder(RefCell<Option<(Way, Arc<Folder>)>>);

/// How a call named its folder, through no link, and when.
#[derive(PartialEq)]
struct Way {
    /// The device and inode of the folder that a relative path starts from.
    start: Option<(u64, u64)>,
    path: OsString,
    at: i64,
}

struct Folder {
    held: OwnedFd,
    path: PathBuf,
}

impl LastFolder {
    fn find(&self, thread: u32, start: &Path, path: &Path) -> Result<Arc<Folder>, Unread> {
        let from = path.is_relative().then(|| stat(start)).transpose()?;
        let from = from.map(|found| (found.st_dev, found.st_ino));
        let way = Way { start: from, path: path.into(), at: coarse_now() };
        let mut last = self.0.borrow_mut();
        if let Some((_, folder)) = last.as_ref().filter(|(known, _)| *known == way) {
            return Ok(folder.clone());
        }
        let direct = open_directly(start, path);
        let has_link = matches!(direct, Err(Errno::ELOOP));
        let held = if has_link { open_through_links(thread, start, path)? } else { direct? };
        let folder =
            Arc::new(Folder { path: fs::read_link(files::proc_path(held.as_fd()))?, held });
        *last = (!has_link).then(|| (way, folder.clone()));
        Ok(folder)
    }

    pub fn forget(&self) {
        self.0.take();
    }
}

pub fn read(call: &libc::seccomp_notif, base: usize, into: &mut [u8]) -> Result<usize, Unread> {
    let remote = [RemoteIoVec { base, len: into.len() }];
    let caller = Pid::from_raw(call.pid as i32);
    match process_vm_readv(caller, &mut [io::IoSliceMut::new(into)], &remote) {
        // The caller's own call can still read a page that is mapped for writing only.
        Err(Errno::EFAULT) => Err(Unread::Hidden),
        count => Ok(count?),
    }
}

pub fn read_path(call: &libc::seccomp_notif, base: usize) -> Result<PathBuf, Unread> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let mut filled = 0;
    while filled < bytes.len() {
        // Most paths are short, and the page after one need not be mapped.
        let next = base.checked_add(filled).ok_or(Unread::Harmless)?;
        let end = bytes
            .len()
            .min(filled + (PAGE - next % PAGE).min(if filled == 0 { 256 } else { PAGE }));
        match read(call, next, &mut bytes[filled..end])? {
            0 => break,
            count => filled += count,
        }
        if let Some(length) = bytes[..filled].iter().position(|byte| *byte == 0) {
            return Ok(OsStr::from_bytes(&bytes[..length]).into());
        }
    }
    Err(Unread::Harmless)
}

pub fn target(
    call: &libc::seccomp_notif,
    Name(folder, path): Name,
    follows: bool,
    last: &LastFolder,
) -> Result<Target, Unread> {
    let start =
        PathBuf::from(match folder.map_or(libc::AT_FDCWD, |index| call.data.args[index] as i32) {
            libc::AT_FDCWD => format!("/proc/{}/cwd", call.pid),
            descriptor => format!("/proc/{}/fd/{descriptor}", call.pid),
        });
    // `futimens` passes a null pointer for the path.
    let address = path.map(|index| call.data.args[index] as usize).filter(|address| *address != 0);
    let mut path = address.map_or(Ok(PathBuf::new()), |address| read_path(call, address))?;
    if path.as_os_str().is_empty() {
        return behind_proc_link(call, &start);
    }
    for _ in 0..MAX_LINKS {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            let path = last.find(call.pid, &start, &path)?.path.clone();
            return Ok(Target { path, kind: Some(libc::S_IFDIR), linked: None, stamp: None });
        };
        let Folder { held: folder, path: place } = &*last.find(call.pid, &start, parent)?;
        let found = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok();
        let kind = found.map(|found| found.st_mode & libc::S_IFMT);
        if !follows || kind != Some(libc::S_IFLNK) {
            let file = found.filter(|_| kind == Some(libc::S_IFREG));
            let linked = file.filter(|file| file.st_nlink > 1).map(|_| Route::Name);
            let stamp = file.filter(|_| linked.is_none()).as_ref().map(Stamp::of_stat);
            return Ok(Target { path: place.join(name), kind, linked, stamp });
        }
        if place.starts_with("/proc") && place != Path::new("/proc") {
            return behind_proc_link(call, &place.join(name));
        }
        path = place.join(Path::new(&readlinkat(folder, name)?));
    }
    Err(Unread::Harmless)
}

fn without_links() -> OpenHow {
    OpenHow::new().flags(FOLDER).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)
}

/// Fails with `ELOOP` at a link.
fn open_directly(start: &Path, path: &Path) -> Result<OwnedFd, Errno> {
    match path.is_absolute() {
        true => openat2(AT_FDCWD, path, without_links()),
        false if path.as_os_str().is_empty() => open(start, FOLDER, Mode::empty()),
        false => openat2(open(start, FOLDER, Mode::empty())?, path, without_links()),
    }
}

/// A link on the way may lead through `/proc/self`, which for us would mean us. So the kernel
/// follows none.
fn open_through_links(thread: u32, start: &Path, path: &Path) -> Result<OwnedFd, Unread> {
    let own = PathBuf::from(format!("/proc/{thread}"));
    let mut passes_proc = false;
    let link_at = |step: &Path| {
        passes_proc |= step.starts_with("/proc");
        let is_itself = ["/proc/self", "/proc/thread-self"].map(Path::new).contains(&step);
        if is_itself { Some(own.clone()) } else { fs::read_link(step).ok() }
    };
    let start = if path.is_absolute() { "/".into() } else { fs::read_link(start)? };
    let real = files::resolve(&start, path, link_at)?;
    // From its own folder or a descriptor, the caller can get where no path from the root leads.
    let has_other_way = || {
        passes_proc
            || start.symlink_metadata().is_err()
            || real.as_os_str().len() >= libc::PATH_MAX as usize
    };
    openat2(AT_FDCWD, &real, without_links()).map_err(|errno| match has_other_way() {
        true => io::Error::from(errno).into(),
        false => Unread::Harmless,
    })
}

/// The file of a link such as `/proc/7/fd/3`, which leads to the very file and not to its name.
fn behind_proc_link(call: &libc::seccomp_notif, link: &Path) -> Result<Target, Unread> {
    let path = fs::read_link(link)?;
    if !path.is_absolute() {
        return Err(Unread::Harmless);
    }
    let file = link.metadata()?;
    let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    let other_names = file.nlink().saturating_sub(former.is_none().into());
    // A descriptor that writes has passed the check as it was opened. Its link has the owner's write bit.
    let writes = || {
        let is_descriptor = link.parent().is_some_and(|folder| folder.ends_with("fd"));
        is_descriptor && link.symlink_metadata().is_ok_and(|it| it.mode() & 0o200 != 0)
    };
    let linked = (file.is_file() && other_names > 0 && !writes()).then(|| {
        let number = link.strip_prefix(format!("/proc/{}/fd", call.pid)).ok();
        match number.and_then(|number| number.to_str()?.parse().ok()) {
            Some(number) if former.is_none() => {
                Route::Descriptor(Descriptor { call: call.id, thread: call.pid, number })
            }
            _ => Route::Fixed,
        }
    });
    match (former, linked) {
        (None, _) => {
            Ok(Target { kind: Some(file.mode() & libc::S_IFMT), path, linked, stamp: None })
        }
        (Some(former), Some(_)) => {
            Ok(Target { path: OsStr::from_bytes(former).into(), kind: None, linked, stamp: None })
        }
        (Some(_), None) => Err(Unread::Harmless),
    }
}

/// Which arguments hold a path and the folder that it starts from. With no path, the folder is the file.
#[derive(Clone, Copy)]
pub struct Name(pub Option<usize>, pub Option<usize>);
