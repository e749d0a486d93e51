//! Gives a call namespaces of its own, within the conversation's, and makes its tree their root.
//!
//! The kernel locks the mounts that a new user namespace inherits, so not even the sandbox's first
//! process can take a mask away. Bubblewrap could make these namespaces too, but it would read the whole
//! mount table again for each bind, and this binary would have to start a second time.
//!
//! Ubuntu's AppArmor restricts new user namespaces, but not for a process that has `CAP_SYS_ADMIN` where it
//! is. This one has that in the conversation's namespace, which bubblewrap made.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, chdir, fchdir, getegid, geteuid, pivot_root, setsid};

use super::sys;
use super::wire::{Failure, Step};
use crate::fs::files::{self, Handle};

const CAP_SETPCAP: u32 = 8;
const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;

/// Returns in the first process of the new namespaces. The calling process only waits for that one.
pub fn become_first_process(tree: &Path, machine_settings: &[OsString]) -> Result<(), Failure> {
    make_namespaces().step("make the command's namespaces")?;
    // Should a parent die before one of these takes effect, the channel's end has the same result.
    let die_with_parent = || prctl::set_pdeathsig(Signal::SIGKILL).step("tie the sandbox to us");
    die_with_parent()?;
    if let Some(first) = sys::fork().step("start the sandbox's first process")? {
        // Backstay must see the channel close as soon as the sandbox has ended.
        sys::close_all_and_exit(|| wait_for(first));
    }
    die_with_parent()?;
    switch_root(tree, machine_settings)?;
    setsid().step("leave the terminal's session")?;
    prctl::set_no_new_privs().step("give up new rights")?;
    // They count only within the sandbox's own namespaces: to read a held call's arguments, to name the
    // caller as the sender of a message, and to drop all three for the command.
    sys::keep_capabilities(&[CAP_SYS_PTRACE, CAP_SYS_ADMIN, CAP_SETPCAP]).step("drop capabilities")
}

/// The network namespace stays the conversation's. The user and the group keep their numbers.
fn make_namespaces() -> io::Result<()> {
    let user = geteuid();
    let group = getegid();
    let mut kinds = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    kinds.set(CloneFlags::CLONE_NEWCGROUP, Path::new("/proc/self/ns/cgroup").exists());
    unshare(kinds)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Gives its status, as a shell would.
fn wait_for(first: Pid) -> i32 {
    loop {
        match waitpid(first, None) {
            Ok(WaitStatus::Exited(_, status)) => return status,
            Ok(WaitStatus::Signaled(_, signal, _)) => return 128 + signal as i32,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return 1,
        }
    }
}

fn switch_root(tree: &Path, machine_settings: &[OsString]) -> Result<(), Failure> {
    // A locked mount cannot become the root, but a copy of it can.
    let copy = || -> io::Result<_> {
        let original = File::open(tree)?;
        let copy = sys::clone_tree(&original)?;
        sys::attach(&copy, original)?;
        fchdir(&copy)?;
        Ok(copy)
    };
    let root = copy().step("copy the tree")?;
    // The kernel mounts a `/proc` only while the host's is still there.
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "proc", Some("proc"), flags, None::<&str>).step("mount /proc")?;
    for path in machine_settings {
        let read_only = || -> io::Result<()> {
            let part = Handle::open(&root, path.as_ref())?;
            let copy = sys::clone_tree(&part)?;
            sys::restrict_mount(&copy, libc::MOUNT_ATTR_RDONLY, true)?;
            Ok(sys::attach(copy, part)?)
        };
        match read_only() {
            // Its module has been unloaded.
            Err(error) if files::is_unreachable(&error) => {}
            done => done.step(format_args!("make {} read-only", path.display()))?,
        }
    }
    // This stacks the old root on the new one, from where it can be taken off.
    pivot_root(".", ".")
        .and_then(|()| umount2(".", MntFlags::MNT_DETACH))
        .and_then(|()| chdir("/"))
        .step("switch to the tree")
}
