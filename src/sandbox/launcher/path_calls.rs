//! The system calls that change a path, and the files that their arguments name.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use nix::fcntl::{AtFlags, OFlag, open, readlinkat};
use nix::sys::stat::{Mode, fstatat};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::sandbox::files;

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
    (libc::SYS_mkdirat, Shape::Make(at(0))),
    (libc::SYS_mknodat, Shape::Make(at(0))),
    (libc::SYS_symlinkat, Shape::Make(at(1))),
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
    (libc::SYS_mkdir, Shape::Make(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Shape::Make(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Shape::Make(plain(1))),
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

/// What a call is about to try.
pub enum Attempt {
    Open {
        file: Target,
        creates: bool,
        is_exclusive: bool,
    },
    Make(Target),
    Remove(Target),
    Mode(Target),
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
pub fn attempt(call: &libc::seccomp_notif, shape: Shape) -> Option<Attempt> {
    let flags = |index: Option<usize>| index.map_or(0, |index| call.data.args[index] as i32);
    let find = |name, follows| target(call, name, follows);
    let open = |name, flags: i32| {
        let creates = flags & libc::O_CREAT != 0;
        let is_exclusive = creates && flags & libc::O_EXCL != 0;
        let changes = CHANGING.iter().any(|flag| flags & flag != 0)
            && flags & (libc::O_PATH | libc::O_DIRECTORY) == 0;
        let file = find(changes.then_some(name)?, !is_exclusive && flags & libc::O_NOFOLLOW == 0)?;
        Some(Attempt::Open { file, creates, is_exclusive })
    };
    Some(match shape {
        Shape::Open(name, index) => open(name, flags(Some(index)))?,
        Shape::OpenHow => {
            let mut flags = [0; 8];
            read(call, call.data.args[2] as usize, &mut flags)?;
            open(at(0), u64::from_ne_bytes(flags) as i32)?
        }
        Shape::Truncate { creates } => {
            open(Name(None, Some(0)), libc::O_WRONLY | if creates { libc::O_CREAT } else { 0 })?
        }
        Shape::Make(name) => Attempt::Make(find(name, false)?),
        Shape::Remove(name) => Attempt::Remove(find(name, false)?),
        Shape::Mode(name) => Attempt::Mode(find(name, true)?),
        Shape::Rename(from, to, index) => Attempt::Rename {
            from: find(from, false)?,
            to: find(to, false)?,
            flags: flags(index) as u32,
        },
        Shape::Link(from, to, index) => Attempt::Link {
            from: find(from, flags(index) & libc::AT_SYMLINK_FOLLOW != 0),
            to: find(to, false)?,
        },
    })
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

fn target(call: &libc::seccomp_notif, Name(folder, path): Name, follows: bool) -> Option<Target> {
    let own = PathBuf::from(format!("/proc/{}", call.pid));
    let start = match folder.map_or(libc::AT_FDCWD, |index| call.data.args[index] as i32) {
        libc::AT_FDCWD => own.join("cwd"),
        descriptor => own.join(format!("fd/{descriptor}")),
    };
    let written =
        path.map_or(Some(PathBuf::new()), |index| read_path(call, call.data.args[index] as usize))?;
    let mut path = if written.as_os_str().is_empty() {
        fs::read_link(start).ok()?
    } else {
        start.join(written)
    };
    for _ in 0..MAX_LINKS {
        // These mean the caller, and for us would mean us.
        for (itself, meant) in [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")] {
            if let Ok(rest) = path.strip_prefix(itself) {
                path = own.join(meant).join(rest);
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
        let place = fs::read_link(files::proc_path(folder.as_fd())).ok()?;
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
