//! Host-side file access that a command cannot redirect: by descriptor, and through no link.
//!
//! `openat2` with `RESOLVE_NO_SYMLINKS` does that in one call. A crate such as cap-std would not help,
//! since a link can lead into the private `/tmp`, and so must be resolved against the plan in any case.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat2, readlinkat};
use nix::sys::stat::{Mode, mkdirat};
use serde::{Deserialize, Serialize};

const MAX_LINKS: usize = 40;

/// Tells a file from one that replaced it. The time of birth exposes a reused inode number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
    pub born: u64,
}

/// A file that is held but not opened, so holding a FIFO or a device does nothing.
pub struct Handle {
    file: File,
    pub metadata: Metadata,
}

impl Handle {
    /// Holds `path` within `base`. A link at its end is held itself; one on the way is an error.
    pub fn open(base: impl AsFd, path: &Path) -> io::Result<Self> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        let relative = if relative.as_os_str().is_empty() { Path::new(".") } else { relative };
        Self::resolve(base, relative, ResolveFlag::RESOLVE_BENEATH)
    }

    /// Like `open`, within this process's root.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::resolve(AT_FDCWD, &Path::new("/").join(path), ResolveFlag::empty())
    }

    fn resolve(base: impl AsFd, path: &Path, limits: ResolveFlag) -> io::Result<Self> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS | limits);
        Self::from_descriptor(openat2(base, path, how)?)
    }

    pub fn from_descriptor(descriptor: OwnedFd) -> io::Result<Self> {
        let file = File::from(descriptor);
        Ok(Self { metadata: file.metadata()?, file })
    }

    pub fn without_link(self) -> io::Result<Self> {
        if self.metadata.is_symlink() { Err(Errno::ELOOP.into()) } else { Ok(self) }
    }

    pub fn link_target(&self) -> io::Result<Option<PathBuf>> {
        Ok(self.metadata.is_symlink().then(|| readlinkat(self, "")).transpose()?.map(PathBuf::from))
    }

    pub fn identity(&self) -> Identity {
        identity_of(&self.metadata)
    }

    /// Where the file is now.
    pub fn path(&self) -> io::Result<PathBuf> {
        fs::read_link(proc_path(self.as_fd()))
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().map_or(true, |metadata| metadata.nlink() == 0)
    }

    /// Opens this very file, if it is a regular one.
    pub fn reopen(&self, options: &OpenOptions) -> io::Result<File> {
        if !self.metadata.is_file() {
            return Err(io::Error::other(if self.metadata.is_dir() {
                "it is a folder"
            } else {
                "it is not a regular file"
            }));
        }
        options.open(proc_path(self.as_fd()))
    }

    pub fn reader(&self) -> io::Result<File> {
        self.reopen(File::options().read(true))
    }

    pub fn entries(&self) -> io::Result<Vec<(OsString, fs::FileType)>> {
        let entries = fs::read_dir(proc_path(self.as_fd()))?.flatten();
        Ok(entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect())
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl From<Handle> for OwnedFd {
    fn from(handle: Handle) -> Self {
        handle.file.into()
    }
}

pub fn open_root() -> io::Result<OwnedFd> {
    Ok(File::options().read(true).custom_flags(libc::O_PATH).open("/")?.into())
}

pub fn proc_path(descriptor: BorrowedFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

/// Makes a folder of Backstay's own, and any above it, closed to other users.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Gives the very file that a descriptor holds another name.
pub fn link(file: BorrowedFd, folder: impl AsFd, name: &Path) -> io::Result<()> {
    Ok(nix::unistd::linkat(AT_FDCWD, &proc_path(file), folder, name, AtFlags::AT_SYMLINK_FOLLOW)?)
}

/// The bytes that can still be written on the disk of `path`. A disk with no inode left has none.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|above| nix::sys::statvfs::statvfs(above).ok())?;
    // Some file systems make inodes as they go, and count none.
    let lacks_inodes = disk.files() > 0 && disk.files_available() == 0;
    Some(if lacks_inodes {
        0
    } else {
        disk.blocks_available().saturating_mul(disk.fragment_size())
    })
}

/// The number after `key` in a file of `/proc`.
pub fn proc_number(file: &str, key: &str) -> Option<u64> {
    let bytes = fs::read(file).ok()?;
    String::from_utf8_lossy(&bytes)
        .lines()
        .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

pub fn identity(path: &Path) -> Option<Identity> {
    path.symlink_metadata().ok().map(|metadata| identity_of(&metadata))
}

pub fn identity_of(metadata: &Metadata) -> Identity {
    let born =
        metadata.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Identity {
        device: metadata.dev(),
        inode: metadata.ino(),
        born: born.map_or(0, |since| since.as_nanos() as u64),
    }
}

/// The ctime, in nanoseconds.
pub fn changed_at(metadata: &Metadata) -> i64 {
    metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()
}

pub fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == nix::unistd::geteuid().as_raw()
}

/// Whether the error says that the path no longer leads to what it did.
pub fn is_unreachable(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
        || matches!(error.raw_os_error(), Some(libc::ENOTDIR | libc::ELOOP))
}

/// The outermost folder on the way to `path` that is not there, or else `path` itself.
pub fn first_missing(path: &Path) -> &Path {
    let above = path.ancestors().skip(1);
    above.take_while(|folder| folder.symlink_metadata().is_err()).last().unwrap_or(path)
}

/// Makes the missing folders of `path` within `base`, and holds the last.
pub fn make_folders(base: impl AsFd, path: &Path) -> io::Result<Handle> {
    let mut folder = Handle::open(base, Path::new(""))?;
    for name in path.strip_prefix("/").unwrap_or(path) {
        let next = match Handle::open(&folder, name.as_ref()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                match mkdirat(&folder, name, Mode::from_bits_retain(0o777)) {
                    Ok(()) | Err(Errno::EEXIST) => Handle::open(&folder, name.as_ref()),
                    Err(error) => Err(error.into()),
                }
            }
            other => other,
        };
        folder = next?.without_link()?;
    }
    Ok(folder)
}

pub fn make_parent(base: impl AsFd, path: &Path) -> io::Result<(Handle, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EISDIR)?;
    Ok((make_folders(base, parent)?, name))
}

/// Follows `..` and links from the folder `start`, which holds no link. What does not exist is taken as written.
pub fn resolve(
    start: &Path,
    path: &Path,
    mut link_at: impl FnMut(&Path) -> Option<PathBuf>,
) -> io::Result<PathBuf> {
    let parts = |path: &Path| {
        path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<_>>()
    };
    let mut resolved = start.to_owned();
    let mut pending = parts(path);
    let mut links = 0;
    while let Some(part) = pending.pop() {
        match Path::new(&part).components().next() {
            Some(Component::RootDir) => resolved = "/".into(),
            Some(Component::ParentDir) => drop(resolved.pop()),
            Some(Component::Normal(name)) => {
                resolved.push(name);
                if let Some(target) = link_at(&resolved) {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::ELOOP.into());
                    }
                    resolved.pop();
                    pending.extend(parts(&target));
                }
            }
            _ => {}
        }
    }
    Ok(resolved)
}

/// Where a path leads on the host, and the links on the way.
pub fn locate(path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    let mut links = Vec::new();
    let resolved = resolve(Path::new("/"), path, |step| {
        fs::read_link(step).ok().inspect(|_| links.push(step.to_owned()))
    });
    Some((resolved.ok()?, links))
}

/// A regular file of at most 4 MB, such as a config. A FIFO in its place blocks nothing.
pub fn read_small(path: &Path) -> Option<Vec<u8>> {
    read_up_to(path, 4 << 20)
}

pub fn read_up_to(path: &Path, limit: u64) -> Option<Vec<u8>> {
    read_start(path, limit + 1).ok().filter(|bytes| bytes.len() as u64 <= limit)
}

/// The first `count` bytes of a regular file.
pub fn read_start(path: &Path, count: u64) -> io::Result<Vec<u8>> {
    let held = hold(path)?;
    let mut bytes = Vec::with_capacity(held.metadata.len().min(count) as usize + 1);
    held.reader()?.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a regular file. A FIFO in its place blocks nothing.
pub fn reader(path: &Path) -> io::Result<File> {
    hold(path)?.reader()
}

fn hold(path: &Path) -> io::Result<Handle> {
    Handle::from_descriptor(
        File::options().read(true).custom_flags(libc::O_PATH).open(path)?.into(),
    )
}
