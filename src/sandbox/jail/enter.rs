//! The steps that need the holder's rights: its own mounts, a call's tree, and repairs to a running one.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};

use super::channel::Channel;
use super::sys;
use super::tree::{self, Builder};
use super::wire::{EntryOrder, Failure, Mount, Report, Step, Volume};
use crate::fs::files;

pub fn join(namespaces: &[OwnedFd]) -> Result<(), Failure> {
    let kinds = [CloneFlags::CLONE_NEWUSER, CloneFlags::CLONE_NEWNET, CloneFlags::CLONE_NEWNS];
    if namespaces.len() < kinds.len() {
        return Err("its namespaces are missing").step("join the holder");
    }
    namespaces
        .iter()
        .zip(kinds)
        .try_for_each(|(namespace, kind)| setns(namespace, kind))
        .step("join the holder")
}

pub fn prepare(
    channel: &Channel,
    namespaces: &[OwnedFd],
    volumes: &[Volume],
) -> Result<(), Failure> {
    join(namespaces)?;
    let failures = volumes.iter().map(|volume| {
        let mounted = match volume {
            Volume::Memory { at, megabytes, holds_programs } => {
                tree::mount_memory(at.as_ref(), &format!("mode=1777,size={megabytes}m")).and_then(
                    |()| match holds_programs {
                        true => Ok(()),
                        false => Ok(super::sys::restrict_mount(
                            std::fs::File::open(at)?,
                            libc::MOUNT_ATTR_NOEXEC,
                            false,
                        )?),
                    },
                )
            }
            Volume::Overlay { at, lower, layer } => {
                let _ = umount2(at.as_os_str(), MntFlags::MNT_DETACH);
                tree::mount_overlay(at.as_ref(), lower.as_ref(), layer.as_ref())
            }
            Volume::Refreshed { at } => refresh_overlay(at),
        };
        mounted.err().map(|error| error.to_string())
    });
    channel.send(&Report::Prepared(failures.collect()), &[]).step("report")
}

/// An overlay remembers each name that it has looked up, and would go on showing a file that the
/// user has since replaced. A remount makes it forget those that nothing holds.
fn refresh_overlay(at: &std::ffi::OsStr) -> std::io::Result<()> {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(mount(None::<&str>, at, None::<&str>, flags, None::<&str>)?)
}

/// Builds the call's tree, and gives its place.
pub fn call(namespaces: Vec<OwnedFd>, entry: &EntryOrder) -> Result<PathBuf, Failure> {
    // No limit on processes binds root, so there the watchdog must outrun a fork loop.
    let _ = sys::set_niceness(if nix::unistd::geteuid().is_root() { -20 } else { sys::niceness() });
    join(&namespaces)?;
    entry
        .refreshed
        .as_deref()
        .map(refresh_overlay)
        .transpose()
        .step("refresh the home folder's layer")?;
    unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")?;
    for (layer, root) in &entry.swaps {
        let swapped = || -> std::io::Result<()> {
            let host = files::open_root()?;
            let open = |path: &Path| files::Handle::open(&host, path)?.without_link();
            Ok(sys::attach(sys::clone_tree(open(layer.as_ref())?)?, open(root.as_ref())?)?)
        };
        swapped().step("put an overlay in place")?;
    }
    let mut builder = Builder::new(Path::new(&entry.work))?;
    let root = builder.read_only_root()?;
    // Deepest first, since each pin hides what lies below it.
    for pin in entry.pins.iter().rev() {
        builder.pin(&root, pin.as_ref())?;
    }
    for mount in &entry.mounts {
        if let Some(source) = builder.source(mount, &root)? {
            builder.attach(&root, mount, source)?;
        }
    }
    builder.seal()?;
    Ok(Path::new(&entry.work).join(tree::ROOT))
}

/// Mounts masks and floors again in a running sandbox, after the host replaced their files.
pub fn protect(
    channel: &Channel,
    namespaces: &[OwnedFd],
    work: &std::ffi::OsStr,
    mounts: &[Mount],
    refreshed: Option<&std::ffi::OsStr>,
) -> Result<(), Failure> {
    join(namespaces)?;
    refreshed.map(refresh_overlay).transpose().step("refresh the home folder's layer")?;
    unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")?;
    let mut builder = Builder::new(Path::new(work))?;
    let host = files::open_root().step("open the root")?;
    let sources =
        mounts.iter().map(|mount| builder.source(mount, &host)).collect::<Result<Vec<_>, _>>()?;
    let sandbox = namespaces.get(3).ok_or("its namespace is missing").step("join the sandbox")?;
    setns(sandbox, CloneFlags::CLONE_NEWNS).step("join the sandbox")?;
    let root = files::open_root().step("open the sandbox's root")?;
    for (mount, source) in mounts.iter().zip(sources) {
        if let Some(source) = source {
            builder.attach(&root, mount, source)?;
        }
    }
    builder.seal()?;
    channel.send(&Report::Ready, &[]).step("report")
}
