//! The thread whose socket call is held: its memory, its descriptors, and sending in its place.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::Result;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::sys;
use crate::fs::files;

/// A longer write to a stream is cut short, as the kernel may do too.
const MAX_DATA: usize = 16 << 20;
pub const WORD: usize = size_of::<u64>();
/// The size of `struct cmsghdr` on 64-bit Linux.
const CONTROL_HEADER: usize = 2 * WORD;

pub fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks::<WORD>().0.iter().map(|word| u64::from_ne_bytes(*word) as usize).collect()
}

pub struct Caller {
    pub process: i32,
    thread: i32,
}

impl Caller {
    pub fn new(thread: i32) -> Result<Self> {
        // To read its status takes as long as a whole connection, and to check a guess does not.
        static LAST_PROCESS: AtomicI32 = AtomicI32::new(0);
        let guesses = [LAST_PROCESS.load(Ordering::Relaxed), thread];
        let read = || files::proc_number(&format!("/proc/{thread}/status"), "Tgid:");
        let process = (guesses.into_iter().find(|it| sys::signal_thread(*it, thread, 0).is_ok()))
            .or_else(|| Some(read()? as i32))
            .ok_or(Errno::ESRCH)?;
        LAST_PROCESS.store(process, Ordering::Relaxed);
        Ok(Self { process, thread })
    }

    /// A path as we must name it to find what the caller would.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let own = PathBuf::from(format!("/proc/{}", self.thread));
        match path.strip_prefix("/proc/self") {
            Ok(rest) => own.join(rest),
            Err(_) => own.join("cwd").join(path),
        }
    }

    pub fn read(&self, base: usize, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base, len }];
        if len > 0
            && process_vm_readv(
                Pid::from_raw(self.thread),
                &mut [IoSliceMut::new(&mut bytes)],
                &remote,
            )? < len
        {
            return Err(Errno::EFAULT);
        }
        Ok(bytes)
    }

    pub fn write(&self, base: usize, bytes: &[u8]) -> Result<()> {
        process_vm_writev(
            Pid::from_raw(self.thread),
            &[IoSlice::new(bytes)],
            &[RemoteIoVec { base, len: bytes.len() }],
        )
        .map(drop)
    }

    /// Replaces the descriptors that a message passes by our own copies, and its sender by us, which `send` mends.
    pub fn translate(&self, mut control: &mut [u8]) -> Result<Vec<OwnedFd>> {
        let mut copies = Vec::new();
        while control.len() >= CONTROL_HEADER {
            let length = words(&control[..WORD])[0];
            if length < CONTROL_HEADER || length > control.len() {
                return Err(Errno::EINVAL);
            }
            let (message, rest) =
                control.split_at_mut(length.next_multiple_of(WORD).min(control.len()));
            if let [level, kind, numbers @ ..] = message[WORD..length].as_chunks_mut::<4>().0 {
                match (i32::from_ne_bytes(*level), i32::from_ne_bytes(*kind), numbers) {
                    (libc::SOL_SOCKET, libc::SCM_RIGHTS, descriptors) => {
                        for descriptor in descriptors {
                            let copy = sys::borrow_descriptor(
                                self.process,
                                i32::from_ne_bytes(*descriptor),
                            )?;
                            *descriptor = copy.as_raw_fd().to_ne_bytes();
                            copies.push(copy);
                        }
                    }
                    (libc::SOL_SOCKET, libc::SCM_CREDENTIALS, [sender, ..]) => {
                        *sender = std::process::id().to_ne_bytes()
                    }
                    _ => {}
                }
            }
            control = rest;
        }
        Ok(copies)
    }

    /// Adds the caller as the sender. Chromium learns the ids of its child processes so, and hangs on ours.
    fn with_sender(&self, control: &[u8]) -> Vec<u8> {
        let user = nix::unistd::getuid().as_raw();
        let group = nix::unistd::getgid().as_raw();
        let fields = [
            libc::SOL_SOCKET,
            libc::SCM_CREDENTIALS,
            self.process,
            user.cast_signed(),
            group.cast_signed(),
        ];
        let mut all = control.to_vec();
        all.resize(all.len().next_multiple_of(WORD), 0);
        all.extend(((WORD + size_of_val(&fields)) as u64).to_ne_bytes());
        all.extend(fields.iter().flat_map(|field| field.to_ne_bytes()));
        all
    }

    pub fn send(
        &self,
        socket: BorrowedFd,
        address: &[u8],
        parts: &[(usize, usize)],
        control: &[u8],
        flags: i32,
    ) -> Result<usize> {
        let mut data = Vec::new();
        for (base, length) in parts {
            let room = MAX_DATA - data.len();
            if *length > room && sys::socket_kind(socket)?.1 != libc::SOCK_STREAM {
                return Err(Errno::EMSGSIZE);
            }
            data.extend(self.read(*base, room.min(*length))?);
        }
        // Our copy of the data is gone after the call, so the kernel must not keep pointing at it.
        let flags_sent = (flags | libc::MSG_NOSIGNAL) & !libc::MSG_ZEROCOPY;
        let send = |control: &[u8]| sys::send(socket, address, &data, control, flags_sent);
        let is_local = sys::socket_kind(socket)?.0 == libc::AF_UNIX;
        let sent = match is_local.then(|| send(&self.with_sender(control))) {
            // Without a user namespace of our own, we cannot send in another's name.
            None | Some(Err(Errno::EPERM)) => send(control),
            Some(sent) => sent,
        };
        if sent == Err(Errno::EPIPE) && flags & libc::MSG_NOSIGNAL == 0 {
            let _ = sys::signal_thread(self.process, self.thread, libc::SIGPIPE);
        }
        sent
    }
}
