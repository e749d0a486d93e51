//! Mounts the tree that a call sees. Every mount goes from descriptor to descriptor, and no link is
//! followed, so a swapped path cannot redirect one and a missing path is never created.
//!
//! That is why we mount the tree, and not bubblewrap. Its binds go by path, follow links and create a
//! missing target, which would leave files in the project. The same code mends a running job's tree,
//! and overlays need no recent bubblewrap.
//!
//! The folder above a floor is pinned on the read-only tree that lies hidden below the write root. The
//! kernel refuses to rename a mount point wherever in the namespace it is one, while a visible bind
//! would make `git mv` across it fail with `EXDEV`.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::fcntl::{OFlag, openat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::Mode;
use nix::unistd::symlinkat;
use xattr::FileExt;

use super::sys;
use super::wire::{Failure, FailureKind, Mount, Source, Step, Target};
use crate::fs::files::{self, Handle};

/// Where `Builder::read_only_root` puts the tree, within the work folder.
pub const ROOT: &str = "root";

pub struct Builder {
    host: OwnedFd,
    /// A memory file system that only this launch sees. It holds the stand-ins.
    work: PathBuf,
    made: usize,
    /// Our own folders, which become read-only once the mounts in them are made.
    unsealed: Vec<OwnedFd>,
}

impl Builder {
    pub fn new(work: &Path) -> Result<Self, Failure> {
        mount_memory(work, "mode=0755").step("mount the work folder")?;
        let host = files::open_root().step("open the root")?;
        Ok(Self { host, work: work.to_owned(), made: 0, unsealed: Vec::new() })
    }

    pub fn read_only_root(&mut self) -> Result<OwnedFd, Failure> {
        let at = self.work.join(ROOT);
        let mounted = || -> io::Result<OwnedFd> {
            fs::create_dir(&at)?;
            let tree = sys::clone_tree(&self.host)?;
            sys::restrict_mount(
                &tree,
                MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                true,
            )?;
            sys::attach(&tree, File::open(&at)?)?;
            Ok(tree)
        };
        mounted().step("mount the root read-only")
    }

    /// Makes a path a mount point in the read-only tree, which its write root then covers. The kernel
    /// refuses to rename or remove it, yet files move in and out with no boundary in their way.
    pub fn pin(&mut self, root: &OwnedFd, path: &Path) -> Result<(), Failure> {
        let mut pinned = || -> io::Result<()> {
            let target = Handle::open(root, path)?;
            let stand_in = match target.metadata.is_dir() {
                true => self.stand_in_folder()?,
                false => self.stand_in_file(b"", 0o644)?,
            };
            let tree = sys::clone_tree(stand_in)?;
            sys::restrict_mount(
                &tree,
                MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                false,
            )?;
            Ok(sys::attach(tree, target)?)
        };
        pinned().map_err(|error| failure("pin", path, &error))
    }

    /// A detached mount of what `mount` shows; `None` if there is nothing to mount.
    pub fn source(&mut self, mount: &Mount, root: &OwnedFd) -> Result<Option<OwnedFd>, Failure> {
        let at = Path::new(&mount.at);
        let mut opened = || -> io::Result<Option<OwnedFd>> {
            let source = match &mount.source {
                Source::Path(path) | Source::Data(path) | Source::Device(path) => {
                    Handle::open(&self.host, path.as_ref())?.without_link()?
                }
                Source::Empty => {
                    let target = (mount.target != Target::Create)
                        .then(|| Handle::open(root, at))
                        .transpose()?;
                    match target.filter(|target| !target.metadata.is_dir()) {
                        // Git compares the execute bit. Tar does not open an empty file that all can read,
                        // and so would archive the mask unseen.
                        Some(file) => self.stand_in_file(
                            b"",
                            0o600 | file.metadata.permissions().mode() & 0o100,
                        )?,
                        None => self.stand_in_folder()?,
                    }
                }
                Source::Content { bytes, executable } => {
                    self.stand_in_file(bytes, if *executable { 0o755 } else { 0o644 })?
                }
                Source::Overlay { lower, layer } => {
                    self.mounted(|at| mount_overlay(at, lower.as_ref(), layer.as_ref()))?
                }
                Source::OverlayIfPossible { lower, layer } => {
                    match self.mounted(|at| mount_overlay(at, lower.as_ref(), layer.as_ref())) {
                        Ok(overlay) => overlay,
                        Err(_) => {
                            let tree = sys::clone_tree(
                                Handle::open(&self.host, lower.as_ref())?.without_link()?,
                            )?;
                            sys::restrict_mount(&tree, MOUNT_ATTR_RDONLY, true)?;
                            return Ok(Some(tree));
                        }
                    }
                }
                Source::Terminals => self.mounted(|at| {
                    mount_new(
                        "devpts",
                        at,
                        MsFlags::MS_NOSUID,
                        "newinstance,ptmxmode=0666,mode=620",
                    )
                })?,
                Source::Link(to) => {
                    let (folder, name) = files::make_parent(root, at)?;
                    // The private layer keeps it from an earlier call.
                    return match symlinkat(to.as_os_str(), folder, name) {
                        Ok(()) | Err(nix::errno::Errno::EEXIST) => Ok(None),
                        Err(errno) => Err(errno.into()),
                    };
                }
                &Source::Stub { is_dir, mode, is_mounted: false } => {
                    let (folder, name) = files::make_parent(root, at)?;
                    let mode = Mode::from_bits_retain(mode);
                    match is_dir {
                        true => nix::sys::stat::mkdirat(folder, name, mode)?,
                        false => drop(openat(
                            folder,
                            name,
                            OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC,
                            mode,
                        )?),
                    }
                    return Ok(None);
                }
                &Source::Stub { is_dir: true, mode, .. } => {
                    self.mounted(|at| fs::set_permissions(at, fs::Permissions::from_mode(mode)))?
                }
                &Source::Stub { mode, .. } => self.stand_in_file(b"", mode)?,
            };
            Ok(Some(sys::clone_tree(source)?))
        };
        excuse(mount, opened()).map(Option::flatten)
    }

    pub fn attach(&mut self, root: &OwnedFd, mount: &Mount, tree: OwnedFd) -> Result<(), Failure> {
        let at = Path::new(&mount.at);
        let attached = || -> io::Result<()> {
            let tree = Handle::from_descriptor(tree)?;
            if mount.target == Target::Create {
                create_target(root, at, tree.metadata.is_dir())?;
            }
            let target = Handle::open(root, at)?.without_link()?;
            if matches!(mount.target, Target::Same(identity) if identity != target.identity()) {
                return Err(io::Error::new(io::ErrorKind::NotFound, "it was replaced"));
            }
            let is_ours = matches!(mount.source, Source::Empty | Source::Stub { .. })
                && tree.metadata.is_dir();
            let devices = matches!(mount.source, Source::Device(_) | Source::Terminals);
            let read_only = if mount.writable || is_ours { 0 } else { MOUNT_ATTR_RDONLY };
            let inert = if matches!(mount.source, Source::Data(_)) { MOUNT_ATTR_NOEXEC } else { 0 };
            sys::restrict_mount(
                &tree,
                MOUNT_ATTR_NOSUID | read_only | inert | if devices { 0 } else { MOUNT_ATTR_NODEV },
                true,
            )?;
            sys::attach(&tree, target)?;
            self.unsealed.extend(is_ours.then(|| tree.into()));
            Ok(())
        };
        excuse(mount, attached()).map(drop)
    }

    pub fn seal(self) -> Result<(), Failure> {
        self.unsealed
            .iter()
            .try_for_each(|tree| sys::restrict_mount(tree, MOUNT_ATTR_RDONLY, false))
            .step("make a mask read-only")
    }

    fn next_path(&mut self) -> PathBuf {
        self.made += 1;
        self.work.join(self.made.to_string())
    }

    fn stand_in_file(&mut self, bytes: &[u8], mode: u32) -> io::Result<Handle> {
        let path = self.next_path();
        fs::write(&path, bytes)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        Handle::open(&self.host, &path)
    }

    fn stand_in_folder(&mut self) -> io::Result<Handle> {
        self.mounted(|at| fs::set_permissions(at, fs::Permissions::from_mode(0o755)))
    }

    fn mounted(&mut self, mount: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<Handle> {
        let path = self.next_path();
        fs::create_dir(&path)?;
        mount(&path)?;
        Handle::open(&self.host, &path)
    }
}

fn create_target(root: &OwnedFd, at: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir {
        return files::make_folders(root, at).map(drop);
    }
    if Handle::open(root, at).is_err() {
        let (folder, name) = files::make_parent(root, at)?;
        let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        openat(folder, name, flags, Mode::S_IRUSR)?;
    }
    Ok(())
}

/// Passes over a path that need not exist, and names the path in any other error.
fn excuse<T>(mount: &Mount, result: io::Result<T>) -> Result<Option<T>, Failure> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if mount.target == Target::IfExists && files::is_unreachable(&error) => Ok(None),
        Err(error) => Err(failure("mount", mount.at.as_ref(), &error)),
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Failure {
    Failure {
        message: format!("cannot {verb} {}: {error}", path.display()),
        kind: if files::is_unreachable(error) { FailureKind::Stale } else { FailureKind::Other },
    }
}

fn mount_new(kind: &str, at: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    Ok(mount(Some(kind), at, Some(kind), flags, Some(options))?)
}

pub fn mount_memory(at: &Path, options: &str) -> io::Result<()> {
    mount_new("tmpfs", at, MsFlags::MS_NOSUID | MsFlags::MS_NODEV, options)
}

pub fn mount_overlay(at: &Path, lower: &Path, layer: &Path) -> io::Result<()> {
    let open = |path: &Path| fs::create_dir_all(path).and_then(|()| File::open(path));
    let folders = [File::open(lower)?, open(&layer.join("upper"))?, open(&layer.join("work"))?];
    keeps_attributes(&folders[2])?;
    // Descriptors stand in for paths, whose commas and colons would need escapes.
    let [lower, upper, work] =
        folders.each_ref().map(|folder| files::proc_path(folder.as_fd()).display().to_string());
    // Without `volatile`, each unmount would wait for the whole disk to be flushed.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    mount_new("overlay", at, MsFlags::MS_NOSUID | MsFlags::MS_NODEV, &options)
}

/// The kernel mounts an overlay without them too, and then cannot replace a folder in it.
fn keeps_attributes(folder: &File) -> io::Result<()> {
    const NAME: &str = "user.backstay";
    folder.set_xattr(NAME, b"").and_then(|()| folder.remove_xattr(NAME)).map_err(|error| {
        io::Error::other(format!("Backstay's data folder keeps no user attributes: {error}"))
    })
}
