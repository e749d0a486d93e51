//! The system calls that change a path, and the files that their arguments name.

use std::path::PathBuf;

use libc::c_long;

use super::descriptor;
use super::target::{LastFolder, Name, Target, Unread, read, read_path, target};

/// These have the same number on every architecture, and the libc crate lacks them on some.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// The requests of `ioctl` that change a file through a descriptor that only reads:
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY`.
pub const FLAG_REQUESTS: [u64; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];
/// An `open` with none of these changes nothing.
pub const CHANGING: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// Whether a call follows a link at the end of its path.
#[derive(Clone, Copy)]
pub enum Follows {
    Always,
    Never,
    /// Unless this argument holds `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

/// What a system call does, and which of its arguments name the files.
#[derive(Clone, Copy)]
pub enum Shape {
    /// An `open`, with the argument that holds its flags.
    Open(Name, usize),
    /// An `openat2`, whose flags lie in memory.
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
    /// The owner or extended attributes.
    Attributes(Name, Follows),
    /// Times or flags.
    Times(Name, Follows),
    Rename(Name, Name, Option<usize>),
    Link(Name, Name, Option<usize>),
}

const fn at(folder: usize) -> Name {
    Name(Some(folder), Some(folder + 1))
}

const BY_DESCRIPTOR: Name = Name(Some(0), None);

const fn plain(path: usize) -> Name {
    Name(None, Some(path))
}

/// A write, a `mmap` or an `ftruncate` needs a descriptor that writes, and so follows an `open`.
pub const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open(at(0), 2)),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_truncate, Shape::Truncate { creates: false }),
    (libc::SYS_mkdirat, Shape::MakeFolder(at(0))),
    (libc::SYS_mknodat, Shape::Make(at(0))),
    (libc::SYS_symlinkat, Shape::Symlink(at(1))),
    (libc::SYS_unlinkat, Shape::Remove(at(0))),
    (libc::SYS_fchmod, Shape::Mode(BY_DESCRIPTOR)),
    (libc::SYS_fchmodat, Shape::Mode(at(0))),
    (FCHMODAT2, Shape::Mode(at(0))),
    (libc::SYS_renameat, Shape::Rename(at(0), at(2), None)),
    (libc::SYS_renameat2, Shape::Rename(at(0), at(2), Some(4))),
    (libc::SYS_linkat, Shape::Link(at(0), at(2), Some(4))),
    (libc::SYS_utimensat, Shape::Times(at(0), Follows::ByFlags(3))),
    (libc::SYS_fchownat, Shape::Attributes(at(0), Follows::ByFlags(4))),
    (libc::SYS_fchown, Shape::Attributes(BY_DESCRIPTOR, Follows::Always)),
    (libc::SYS_setxattr, Shape::Attributes(plain(0), Follows::Always)),
    (libc::SYS_lsetxattr, Shape::Attributes(plain(0), Follows::Never)),
    (libc::SYS_fsetxattr, Shape::Attributes(BY_DESCRIPTOR, Follows::Always)),
    (SETXATTRAT, Shape::Attributes(at(0), Follows::ByFlags(2))),
    (libc::SYS_removexattr, Shape::Attributes(plain(0), Follows::Always)),
    (libc::SYS_lremovexattr, Shape::Attributes(plain(0), Follows::Never)),
    (libc::SYS_fremovexattr, Shape::Attributes(BY_DESCRIPTOR, Follows::Always)),
    (REMOVEXATTRAT, Shape::Attributes(at(0), Follows::ByFlags(2))),
    (FILE_SETATTR, Shape::Times(at(0), Follows::ByFlags(4))),
    (libc::SYS_ioctl, Shape::Times(BY_DESCRIPTOR, Follows::Always)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Shape::Attributes(plain(0), Follows::Always)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Shape::Attributes(plain(0), Follows::Never)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Shape::Times(plain(0), Follows::Always)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Shape::Times(plain(0), Follows::Always)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Shape::Times(at(0), Follows::Always)),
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
        mode: u32,
        is_open: bool,
    },
    Attributes {
        file: Target,
        is_open: bool,
    },
    /// Undo takes back no time or flag, so these matter only for a file with hard links.
    Times(Target),
    /// Its arguments cannot be read, so it may change any file.
    Hidden,
    /// An `openat2` whose path and links start from another root, so that its file is not known.
    Rerooted,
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
    match read_attempt(call, shape, last) {
        Ok(attempt) => Some(attempt),
        Err(Unread::Harmless) => None,
        // A process that is dying cannot be read either.
        Err(Unread::Hidden) => descriptor::is_held(call.id).then_some(Attempt::Hidden),
    }
}

fn read_attempt(
    call: &libc::seccomp_notif,
    shape: Shape,
    last: &LastFolder,
) -> Result<Attempt, Unread> {
    let flags = |index: Option<usize>| index.map_or(0, |index| call.data.args[index] as i32);
    let find = |name, follows| target(call, name, follows, last);
    let open = |name, flags: i32| {
        let creates = flags & libc::O_CREAT != 0;
        let is_exclusive = creates && flags & libc::O_EXCL != 0;
        let changes = CHANGING.iter().any(|flag| flags & flag != 0)
            && flags & (libc::O_PATH | libc::O_DIRECTORY) == 0;
        let name = changes.then_some(name).ok_or(Unread::Harmless)?;
        let file = find(name, !is_exclusive && flags & libc::O_NOFOLLOW == 0)?;
        let is_update = flags & (libc::O_ACCMODE | libc::O_TRUNC | libc::O_APPEND) == libc::O_RDWR;
        Ok::<_, Unread>(Attempt::Open { file, creates, is_exclusive, is_update })
    };
    let attempt = match shape {
        Shape::Open(name, index) => open(name, flags(Some(index)))?,
        Shape::OpenHow => {
            let mut how = [[0; 8]; 3];
            if read(call, call.data.args[2] as usize, how.as_flattened_mut())? < size_of_val(&how) {
                return Err(Unread::Hidden);
            }
            let [flags, _mode, resolve] = how.map(u64::from_ne_bytes);
            let changes = CHANGING.iter().any(|flag| flags as i32 & flag != 0);
            match changes && resolve & libc::RESOLVE_IN_ROOT != 0 {
                true => Attempt::Rerooted,
                false => open(at(0), flags as i32)?,
            }
        }
        Shape::Truncate { creates } => {
            open(plain(0), libc::O_WRONLY | if creates { libc::O_CREAT } else { 0 })?
        }
        Shape::Make(name) => Attempt::Make(find(name, false)?, New::Special),
        Shape::MakeFolder(name) => Attempt::Make(find(name, false)?, New::Folder),
        Shape::Symlink(name) => Attempt::Make(
            find(name, false)?,
            New::Link(read_path(call, call.data.args[0] as usize)?),
        ),
        Shape::Remove(name) => Attempt::Remove(find(name, false)?),
        Shape::Mode(name) => Attempt::Mode {
            file: find(name, true)?,
            // The mode is the argument after the path, or after the descriptor if there is no path.
            mode: flags(name.1.or(name.0).map(|last| last + 1)) as u32,
            is_open: name.1.is_none(),
        },
        Shape::Attributes(name, follows) | Shape::Times(name, follows) => {
            let follows = match follows {
                Follows::Always => true,
                Follows::Never => false,
                Follows::ByFlags(index) => flags(Some(index)) & libc::AT_SYMLINK_NOFOLLOW == 0,
            };
            let file = find(name, follows)?;
            match shape {
                Shape::Times(..) => Attempt::Times(file),
                _ => Attempt::Attributes { file, is_open: name.1.is_none() },
            }
        }
        Shape::Rename(from, to, index) => Attempt::Rename {
            from: find(from, false)?,
            to: find(to, false)?,
            flags: flags(index) as u32,
        },
        Shape::Link(from, to, index) => Attempt::Link {
            from: find(from, flags(index) & libc::AT_SYMLINK_FOLLOW != 0).ok(),
            to: find(to, false)?,
        },
    };
    if matches!(
        &attempt,
        Attempt::Rename { .. } | Attempt::Remove(Target { kind: Some(libc::S_IFDIR), .. })
    ) {
        last.forget();
    }
    Ok(attempt)
}
