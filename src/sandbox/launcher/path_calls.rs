//! The system calls that change a path, and the files that their arguments name.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use nix::fcntl::{AtFlags, OFlag, open, readlinkat};
use nix::sys::stat::{Mode, fstat, fstatat};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::touch::coarse_now;
use crate::fs::files;

const MAX_LINKS: usize = 40;
const PAGE: usize = 4096;
/// It has this number on every architecture, and the libc crate lacks it on some.
const FCHMODAT2: c_long = 452;
/// An `open` with none of these changes nothing.
pub const CHANGING: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// Which arguments hold a path and the folder that it starts from. With no path, the folder is the file.
#[derive(Clone, Copy)]
pub struct Name(Option<usize>, Option<usize>);

#[derive(Clone, Copy)]
pub enum Shape {
    /// With the argument that holds its flags.
    Open(Name, usize),
    /// Its flags lie in memory.
    OpenHow,
    Truncate {
        creates: bool,
    },
    Make(Name),
    /// What it leads to is the first argument.
    Symlink(Name),
    MakeFolder(Name),
    Remove(Name),
    Mode(Name),
    Rename(Name, Name, Option<usize>),
    Link(Name, Name, Option<usize>),
}

const fn at(folder: usize) -> Name {
    Name(Some(folder), Some(folder + 1))
}

#[cfg(target_arch = "x86_64")]
const fn plain(path: usize) -> Name {
    Name(None, Some(path))
}

/// Times, owners and attributes are left out: undo restores none of them. A write, a `mmap` or an
/// `ftruncate` needs a descriptor, and so follows an `open`.
pub const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open(at(0), 2)),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_truncate, Shape::Truncate { creates: false }),
    (libc::SYS_mkdirat, Shape::MakeFolder(at(0))),
    (libc::SYS_mknodat, Shape::Make(at(0))),
    (libc::SYS_symlinkat, Shape::Symlink(at(1))),
    (libc::SYS_unlinkat, Shape::Remove(at(0))),
    (libc::SYS_fchmod, Shape::Mode(Name(Some(0), None))),
    (libc::SYS_fchmodat, Shape::Mode(at(0))),
    (FCHMODAT2, Shape::Mode(at(0))),
    (libc::SYS_renameat, Shape::Rename(at(0), at(2), None)),
    (libc::SYS_renameat2, Shape::Rename(at(0), at(2), Some(4))),
    (libc::SYS_linkat, Shape::Link(at(0), at(2), Some(4))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Shape::Open(plain(0), 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Shape::Truncate { creates: true }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Shape::MakeFolder(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Shape::Make(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Shape::Symlink(plain(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Shape::Remove(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Shape::Remove(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Shape::Mode(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Shape::Rename(plain(0), plain(1), None)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Shape::Link(plain(0), plain(1), None)),
];

/// A name in a folder that exists.
pub struct Target {
    pub path: PathBuf,
    /// The type bits of its mode, if something is there.
    pub kind: Option<u32>,
}

/// The path of the folder that the last call named. Asking the kernel costs more than all the rest,
/// so its answer is trusted for one tick of the clock.
#[derive(Default)]
pub struct LastFolder(RefCell<Option<(Sighting, PathBuf)>>);

/// A folder's device and inode, and the time.
type Sighting = (u64, u64, i64);

impl LastFolder {
    fn path_of(&self, folder: &OwnedFd) -> Option<PathBuf> {
        let found = fstat(folder).ok()?;
        let (now, mut last) = ((found.st_dev, found.st_ino, coarse_now()), self.0.borrow_mut());
        if last.as_ref().is_none_or(|(then, _)| *then != now) {
            *last = Some((now, fs::read_link(files::proc_path(folder.as_fd())).ok()?));
        }
        last.as_ref().map(|(_, path)| path.clone())
    }
}

/// What a call makes, other than by opening it.
pub enum New {
    Folder,
    Link(PathBuf),
    Special,
}

/// What a call is about to try.
pub enum Attempt {
    Open {
        file: Target,
        creates: bool,
        is_exclusive: bool,
        /// To read and write, with the file's content left as it is.
        is_update: bool,
    },
    Make(Target, New),
    Remove(Target),
    Mode {
        file: Target,
        is_open: bool,
    },
    Rename {
        from: Target,
        to: Target,
        flags: u32,
    },
    /// The source has no name if it was made with `O_TMPFILE`.
    Link {
        from: Option<Target>,
        to: Target,
    },
}

/// `None` if it changes no path, or is bound to fail.
pub fn attempt(call: &libc::seccomp_notif, shape: Shape, last: &LastFolder) -> Option<Attempt> {
    let flags = |index: Option<usize>| index.map_or(0, |index| call.data.args[index] as i32);
    let find = |name, follows| target(call, name, follows, last);
    let open = |name, flags: i32| {
        let creates = flags & libc::O_CREAT != 0;
        let is_exclusive = creates && flags & libc::O_EXCL != 0;
        let changes = CHANGING.iter().any(|flag| flags & flag != 0)
            && flags & (libc::O_PATH | libc::O_DIRECTORY) == 0;
        let file = find(changes.then_some(name)?, !is_exclusive && flags & libc::O_NOFOLLOW == 0)?;
        let is_update = flags & (libc::O_ACCMODE | libc::O_TRUNC | libc::O_APPEND) == libc::O_RDWR;
        Some(Attempt::Open { file, creates, is_exclusive, is_update })
    };
    let attempt = match shape {
        Shape::Open(name, index) => open(name, flags(Some(index)))?,
        Shape::OpenHow => {
            let mut flags = [0; 8];
            read(call, call.data.args[2] as usize, &mut flags)?;
            open(at(0), u64::from_ne_bytes(flags) as i32)?
        }
        Shape::Truncate { creates } => {
            open(Name(None, Some(0)), libc::O_WRONLY | if creates { libc::O_CREAT } else { 0 })?
        }
        Shape::Make(name) => Attempt::Make(find(name, false)?, New::Special),
        Shape::MakeFolder(name) => Attempt::Make(find(name, false)?, New::Folder),
        Shape::Symlink(name) => Attempt::Make(
            find(name, false)?,
            New::Link(read_path(call, call.data.args[0] as usize)?),
        ),
        Shape::Remove(name) => Attempt::Remove(find(name, false)?),
        Shape::Mode(name) => Attempt::Mode { file: find(name, true)?, is_open: name.1.is_none() },
        Shape::Rename(from, to, index) => Attempt::Rename {
            from: find(from, false)?,
            to: find(to, false)?,
            flags: flags(index) as u32,
        },
        Shape::Link(from, to, index) => Attempt::Link {
            from: find(from, flags(index) & libc::AT_SYMLINK_FOLLOW != 0),
            to: find(to, false)?,
        },
    };
    if matches!(
        &attempt,
        Attempt::Rename { .. } | Attempt::Remove(Target { kind: Some(libc::S_IFDIR), .. })
    ) {
        last.0.take();
    }
    Some(attempt)
}

fn read(call: &libc::seccomp_notif, base: usize, into: &mut [u8]) -> Option<usize> {
    let remote = [RemoteIoVec { base, len: into.len() }];
    process_vm_readv(Pid::from_raw(call.pid as i32), &mut [std::io::IoSliceMut::new(into)], &remote)
        .ok()
}

fn read_path(call: &libc::seccomp_notif, base: usize) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let mut filled = 0;
    while filled < bytes.len() {
        // Most paths are short, and the page after one need not be mapped.
        let next = base.checked_add(filled)?;
        let end = bytes
            .len()
            .min(filled + (PAGE - next % PAGE).min(if filled == 0 { 256 } else { PAGE }));
        filled += read(call, next, &mut bytes[filled..end]).filter(|count| *count > 0)?;
        if let Some(length) = bytes[..filled].iter().position(|byte| *byte == 0) {
            return Some(OsStr::from_bytes(&bytes[..length]).into());
        }
    }
    None
}

fn target(
    call: &libc::seccomp_notif,
    Name(folder, path): Name,
    follows: bool,
    last: &LastFolder,
) -> Option<Target> {
    let own = PathBuf::from(format!("/proc/{}", call.pid));
    let start = match folder.map_or(libc::AT_FDCWD, |index| call.data.args[index] as i32) {
        libc::AT_FDCWD => own.join("cwd"),
        descriptor => own.join(format!("fd/{descriptor}")),
    };
    let written =
        path.map_or(Some(PathBuf::new()), |index| read_path(call, call.data.args[index] as usize))?;
    if written.as_os_str().is_empty() {
        let path = fs::read_link(start).ok()?;
        let is_named = path.is_absolute() && !path.as_os_str().as_bytes().ends_with(b" (deleted)");
        // Only that it is there matters to the calls that take a descriptor.
        return is_named.then_some(Target { path, kind: Some(0) });
    }
    let mut path = start.join(written);
    for _ in 0..MAX_LINKS {
        // These mean the caller, and for us would mean us.
        for (itself, meant) in [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd")]
        {
            if let Some(rest) = path.as_os_str().as_bytes().strip_prefix(itself.as_bytes()) {
                path = own.join(meant).join(OsStr::from_bytes(rest));
            }
        }
        let Some(name) = path.file_name() else {
            return Some(Target { path: path.canonicalize().ok()?, kind: Some(libc::S_IFDIR) });
        };
        let folder = open(
            path.parent()?,
            OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .ok()?;
        let place = last.path_of(&folder)?;
        let kind = fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)
            .ok()
            .map(|found| found.st_mode & libc::S_IFMT);
        if !follows || kind != Some(libc::S_IFLNK) {
            return Some(Target { path: place.join(name), kind });
        }
        path = place.join(Path::new(&readlinkat(&folder, name).ok()?));
    }
    None
}
