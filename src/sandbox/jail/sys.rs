//! System calls that no safe crate offers.
#![allow(unsafe_code)]

use std::ffi::c_long;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use nix::Result;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{ForkResult, Pid, setpgid};

/// Takes over a descriptor that was just received, and that nothing else owns.
pub fn adopt(descriptor: RawFd) -> Option<OwnedFd> {
    // SAFETY: F_GETFD only asks whether the descriptor is open, and callers name one that has no owner.
    unsafe {
        (descriptor > 2 && libc::fcntl(descriptor, libc::F_GETFD) >= 0)
            .then(|| OwnedFd::from_raw_fd(descriptor))
    }
}

fn new_descriptor(result: c_long) -> Result<OwnedFd> {
    // SAFETY: the kernel has just made this descriptor for us.
    Errno::result(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}

/// Gives the child's id to the parent, and `None` to the child. The process must have one thread.
pub fn fork() -> Result<Option<Pid>> {
    // SAFETY: with one thread, no lock is held that the child would inherit.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Gives the child a session of its own, with no terminal, and applies its limits.
pub fn detach(command: &mut Command, processes: Option<u64>) {
    start_apart(command, processes, || nix::unistd::setsid().map(drop));
}

/// Like `detach`, with only a process group of its own, for a parent whose session has no terminal.
pub fn detach_within_session(command: &mut Command, processes: Option<u64>) {
    start_apart(command, processes, || setpgid(Pid::from_raw(0), Pid::from_raw(0)));
}

/// Makes this the controlling terminal of a child that `detach` has given a session. It must stay
/// open until the child has started.
pub fn control_by(command: &mut Command, terminal: BorrowedFd) {
    let terminal = terminal.as_raw_fd();
    // SAFETY: between fork and exec the closure makes one system call, which takes only numbers.
    unsafe {
        command.pre_exec(move || {
            Ok(Errno::result(libc::ioctl(terminal, libc::TIOCSCTTY, 0)).map(drop)?)
        });
    }
}

pub fn resize_terminal(master: BorrowedFd, rows: u16, columns: u16) -> Result<()> {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request reads one `winsize`.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) }).map(drop)
}

/// The command's end of a pty, to read with no blocking. It needs no path, so it works across sandboxes.
pub fn open_terminal_peer(master: BorrowedFd) -> Result<OwnedFd> {
    let flags = libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: the request takes only flags, and gives a new descriptor that nothing else owns.
    unsafe {
        let opened = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags);
        Errno::result(opened).map(|descriptor| OwnedFd::from_raw_fd(descriptor))
    }
}

fn start_apart(command: &mut Command, processes: Option<u64>, part: fn() -> Result<()>) {
    // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            part()?;
            // A script starts `backstay &` with SIGINT ignored, and no shell below could trap it.
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            if let Some(processes) = processes {
                let limit = processes.min(getrlimit(Resource::RLIMIT_NPROC)?.1);
                setrlimit(Resource::RLIMIT_NPROC, limit, limit)?;
            }
            Ok(())
        });
    }
}

pub fn close_others_on_exec() -> Result<()> {
    // SAFETY: with this flag no descriptor is closed now, so no owner is surprised.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
    .map(drop)
}

/// Closes all but the standard streams, and ends the process with the status that `last` then gives.
pub fn close_all_and_exit(last: impl FnOnce() -> i32) -> ! {
    // SAFETY: this never returns, so no owner of a descriptor runs again, and `last` borrows none.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::_exit(last())
    }
}

pub fn niceness() -> i32 {
    // SAFETY: the call takes only numbers, and cannot fail for the caller itself.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

/// Sets the calling thread's niceness.
pub fn set_niceness(niceness: i32) -> Result<()> {
    // SAFETY: the call takes only numbers.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, niceness) }).map(drop)
}

/// 0 when the kernel has no Landlock, or has it switched off.
pub fn landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attributes.
    unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0, VERSION).max(0)
            as i32
    }
}

/// Leaves the calling thread only these capabilities, by their numbers, which are below 32.
pub fn keep_capabilities(kept: &[u32]) -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let header = [VERSION_3, 0];
    let set = kept.iter().fold(0, |set, number| set | 1 << number);
    let sets: [u32; 6] = [set, set, 0, 0, 0, 0];
    // SAFETY: capset reads a header, and the low and high halves of the effective, permitted and
    // inheritable sets, which are laid out as it expects.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), sets.as_ptr()) })
        .map(drop)
}

/// Drops every capability of the calling thread, for good.
pub fn drop_capabilities() -> Result<()> {
    for capability in 0..64 {
        // SAFETY: the call takes only numbers.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
    }
    keep_capabilities(&[])
}

/// A detached copy of the mounts at and below `source`.
pub fn clone_tree(source: impl AsFd) -> Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE
        | libc::OPEN_TREE_CLOEXEC
        | (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32;
    // SAFETY: the path is an empty C string.
    new_descriptor(unsafe {
        libc::syscall(libc::SYS_open_tree, source.as_fd().as_raw_fd(), c"".as_ptr(), flags)
    })
}

pub fn restrict_mount(tree: impl AsFd, attributes: u64, recursive: bool) -> Result<()> {
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let change = [attributes, 0, 0, 0];
    let tree = tree.as_fd().as_raw_fd();
    // SAFETY: `change` has the layout and the size of `struct mount_attr`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree,
            c"".as_ptr(),
            flags,
            change.as_ptr(),
            size_of_val(&change),
        )
    };
    Errno::result(result).map(drop)
}

pub fn attach(tree: impl AsFd, target: impl AsFd) -> Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let tree = tree.as_fd().as_raw_fd();
    let target = target.as_fd().as_raw_fd();
    // SAFETY: both paths are empty C strings.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), target, c"".as_ptr(), flags)
    })
    .map(drop)
}

/// From Linux 7.4 on: a call that a signal interrupts before we have received it is made again
/// after the handler, and does not fail with `EINTR`. An older kernel rejects the flag.
const RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;

/// Installs a filter on the calling thread, and returns the listener for the calls that it holds.
pub fn listen(filter: &[seccompiler::sock_filter]) -> Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // Once we have a call, only a fatal signal may end its wait. Otherwise it would be made twice.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel copies the program, whose instructions have the layout of `struct sock_filter`.
    let install = |flags: libc::c_ulong| unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    };
    match new_descriptor(install(flags | RESTART_BEFORE_RECV)) {
        Err(Errno::EINVAL) => new_descriptor(install(flags)),
        listener => listener,
    }
}

/// Waits for one. From then on, a signal no longer interrupts it.
pub fn next_held_call(listener: BorrowedFd) -> Result<libc::seccomp_notif> {
    // SAFETY: the struct is plain numbers, which the kernel wants zeroed and then fills.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        Errno::result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))
            .map(|_| call)
    }
}

/// Fails if the caller has gone, in which case its process id may be somebody else's.
pub fn still_held(listener: BorrowedFd, id: u64) -> Result<()> {
    // SAFETY: the kernel reads one number.
    Errno::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id)
    })
    .map(drop)
}

pub fn answer_held_call(listener: BorrowedFd, id: u64, result: Result<usize>) {
    let error = result.err().map_or(0, |errno| -(errno as i32));
    let answer = libc::seccomp_notif_resp { id, val: result.unwrap_or(0) as i64, error, flags: 0 };
    // SAFETY: the kernel reads the answer. It fails only if the caller has died, which needs no answer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// Answers a held `open` with a descriptor of this file.
pub fn answer_with_file(listener: BorrowedFd, id: u64, file: std::io::Result<std::fs::File>) {
    let sent = file.is_ok_and(|file| {
        let answer = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        // SAFETY: the kernel reads the answer, and copies the descriptor, which is open.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &answer) >= 0 }
    });
    if !sent {
        answer_held_call(listener, id, Err(Errno::EIO));
    }
}

/// Puts `file` in the place of the descriptor `number` of the thread whose call is held.
pub fn replace_descriptor(
    listener: BorrowedFd,
    id: u64,
    number: u32,
    file: BorrowedFd,
    flags: u32,
) -> nix::Result<()> {
    let order = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
        srcfd: file.as_raw_fd() as u32,
        newfd: number,
        newfd_flags: flags,
    };
    // SAFETY: the kernel reads the order, and copies the descriptor, which is open.
    let done =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &order) };
    Errno::result(done).map(drop)
}

/// Lets the kernel carry out a held call as if nothing had looked.
pub fn release_held_call(listener: BorrowedFd, id: u64) {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let answer = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    // SAFETY: the kernel reads the answer. It fails only if the caller has died, which needs no answer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// Has a held call and its answer switch threads on one CPU, which is several times quicker. Before
/// Linux 6.6 it does nothing.
pub fn wake_in_place(listener: BorrowedFd) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: the request takes only a number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// A copy of another process's descriptor.
pub fn borrow_descriptor(process: i32, descriptor: RawFd) -> Result<OwnedFd> {
    // SAFETY: both calls take only numbers.
    unsafe {
        let handle = new_descriptor(libc::syscall(libc::SYS_pidfd_open, process, 0))?;
        new_descriptor(libc::syscall(libc::SYS_pidfd_getfd, handle.as_raw_fd(), descriptor, 0))
    }
}

pub fn signal_thread(process: i32, thread: i32, signal: i32) -> Result<()> {
    // SAFETY: the call takes only numbers.
    Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal) }).map(drop)
}

/// A socket's family and type.
pub fn socket_kind(socket: BorrowedFd) -> Result<(i32, i32)> {
    let option = |name| {
        let mut value = 0i32;
        let mut size = size_of::<i32>() as libc::socklen_t;
        // SAFETY: the kernel writes at most `size` bytes to `value`.
        let result = unsafe {
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                name,
                (&raw mut value).cast(),
                &mut size,
            )
        };
        Errno::result(result).map(|_| value)
    };
    Ok((option(libc::SO_DOMAIN)?, option(libc::SO_TYPE)?))
}

pub fn connect(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads `address` within its length, and checks it as it would the caller's.
    Errno::result(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _)
    })
    .map(drop)
}

pub fn send(
    socket: BorrowedFd,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> Result<usize> {
    let pointer = |bytes: &[u8]| {
        if bytes.is_empty() { ptr::null_mut() } else { bytes.as_ptr().cast_mut().cast() }
    };
    let mut buffer = libc::iovec { iov_base: pointer(data), iov_len: data.len() };
    // SAFETY: the header points at three slices with their own lengths, which the kernel only reads.
    unsafe {
        let mut header: libc::msghdr = std::mem::zeroed();
        (header.msg_name, header.msg_namelen) = (pointer(address), address.len() as _);
        (header.msg_iov, header.msg_iovlen) = (&raw mut buffer, 1);
        (header.msg_control, header.msg_controllen) = (pointer(control), control.len() as _);
        Errno::result(libc::sendmsg(socket.as_raw_fd(), &header, flags)).map(isize::cast_unsigned)
    }
}

/// Gives freed memory back to the system, which glibc otherwise keeps for later.
pub fn trim_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only a number, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}
