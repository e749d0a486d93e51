//! Makes a command's socket calls for it, and refuses those that name a Unix socket of the host.
//!
//! The calls come from `receiver`. Those that change a path go on to the recorder.
//!
//! A held socket call is never let through, since the caller could change its address after our check.
//! We copy the arguments, open the path ourselves, and connect to the very file that we checked.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::caller::{Caller, WORD, words};
use super::forward::Forwards;
use super::install_watch::InstallWatch;
use super::path_calls::{self, Attempt};
use super::recorder::Recorder;
use super::target::LastFolder;
use super::wire::{Confinement, Ending};
use super::{host_network, own_sockets, seccomp, sys};
use crate::fs::event::Answer;
use crate::fs::files::{self, Handle, Identity};
use crate::sync::lock;

const MAX_ADDRESS: usize = 128;
const MAX_CONTROL: usize = 64 << 10;
const MAX_PARTS: usize = 1024;
const MAX_BLOCKED: usize = 8;
/// The sizes of `struct msghdr` and `struct mmsghdr` on 64-bit Linux.
const HEADER: usize = 7 * WORD;
const BATCH_HEADER: usize = 8 * WORD;

pub struct Supervisor {
    granted: Vec<Identity>,
    /// The conversation's memory file systems, in which the host makes no socket.
    private_devices: Vec<u64>,
    blocked: Mutex<BTreeSet<String>>,
    recorder: Option<Mutex<Recorder>>,
    /// The id of the held call that the recorder is at, or 0.
    answering: AtomicU64,
    is_listening: AtomicBool,
    wanted_namespace: AtomicBool,
    install: Option<Mutex<InstallWatch>>,
    forwards: Option<Forwards>,
    /// Without namespaces, the folders in which a socket is taken for the conversation's own.
    unshared: Option<Vec<PathBuf>>,
}

/// An address that is safe to use, with the socket file that it stands for kept open.
type Address = (Vec<u8>, Option<Handle>);

impl Supervisor {
    pub fn new(
        confinement: &Confinement,
        forwards: Option<Forwards>,
        recorder: Option<Recorder>,
    ) -> Self {
        let in_memory = |path: &&std::ffi::OsString| {
            nix::sys::statfs::statfs(path.as_os_str())
                .is_ok_and(|found| found.filesystem_type() == nix::sys::statfs::TMPFS_MAGIC)
        };
        let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
        let temporary = confinement.private.iter().filter(|path| {
            crate::workspace::locations::TEMPORARY.iter().any(|known| path == known)
        });
        Self {
            granted: confinement
                .sockets
                .iter()
                .filter_map(|path| files::identity(path.as_ref()))
                .collect(),
            private_devices: temporary
                .filter(in_memory)
                .filter_map(|path| device(path.as_ref()))
                .collect(),
            blocked: Mutex::default(),
            recorder: recorder.map(Mutex::new),
            answering: AtomicU64::new(0),
            is_listening: AtomicBool::new(false),
            wanted_namespace: AtomicBool::new(false),
            install: (confinement.proxy.as_ref())
                .and_then(|proxy| proxy.install.clone())
                .map(|install| Mutex::new(InstallWatch::new(install))),
            forwards: forwards.map(|mut forwards| {
                forwards.has_own_loopback = confinement.unshared.is_none();
                forwards
            }),
            unshared: confinement
                .unshared
                .as_ref()
                .map(|_| confinement.private.iter().map(Into::into).collect()),
        }
    }

    pub fn proxy_port(&self) -> Option<u16> {
        self.forwards.as_ref().map(Forwards::port)
    }

    pub fn watches_install(&self) -> bool {
        self.install.is_some()
    }

    /// Fails if the proxy could not be told of a change, and then the held call must not go on.
    fn show_install(&self, see: impl FnOnce(&mut InstallWatch)) -> Result<()> {
        let Some((install, forwards)) = self.install.as_ref().zip(self.forwards.as_ref()) else {
            return Ok(());
        };
        let mut install = lock(install);
        see(&mut install);
        install.report(forwards).map_err(|_| Errno::EIO)
    }

    pub fn is_recording(&self) -> bool {
        self.recorder.is_some() && self.is_listening.load(Ordering::SeqCst)
    }

    /// Nothing may run on unrecorded, and the end of this process ends the whole sandbox.
    fn with_recorder<T>(
        &self,
        work: impl FnOnce(&mut Recorder) -> std::io::Result<T>,
    ) -> Option<T> {
        let done =
            self.recorder.as_ref()?.lock().ok().and_then(|mut recorder| work(&mut recorder).ok());
        done.or_else(|| {
            if self.unshared.is_some() {
                super::process_table::kill_descendants();
            }
            std::process::exit(1)
        })
    }

    /// For a command that has become a job.
    pub fn hold_all(&self) {
        self.with_recorder(|recorder| {
            recorder.holds_all = true;
            recorder.flush()
        });
    }

    /// Sends the journal's last entries, and adds what was seen of the command to its ending.
    pub fn finish(&self, ending: &mut Ending) {
        ending.blocked_sockets = lock(&self.blocked).iter().cloned().collect();
        ending.wanted_namespace = self.wanted_namespace.load(Ordering::SeqCst);
        self.with_recorder(|recorder| {
            ending.blocked_writes = std::mem::take(&mut recorder.blocked);
            ending.new_links = std::mem::take(&mut recorder.new_links);
            recorder.flush()
        });
    }

    /// The id of the change to a path that is waiting for its answer.
    pub fn call_in_hand(&self) -> Option<u64> {
        Some(self.answering.load(Ordering::Relaxed)).filter(|id| *id != 0)
    }

    pub fn note_listener(&self) {
        self.is_listening.store(true, Ordering::SeqCst);
    }

    /// Tells Backstay of the calls that did not wait for it.
    pub fn flush_journal(&self) {
        self.with_recorder(
            |recorder| if recorder.has_unsent() { recorder.flush() } else { Ok(()) },
        );
    }

    /// Answers a held call that is no socket call.
    pub fn answer(
        &self,
        listener: BorrowedFd,
        call: libc::seccomp_notif,
        last_folder: &LastFolder,
    ) {
        self.with_recorder(Recorder::flush_if_old);
        let number = libc::c_long::from(call.data.nr);
        if let Some((_, shape)) = path_calls::CALLS.iter().find(|(known, _)| *known == number) {
            let attempt = path_calls::attempt(&call, *shape, last_folder);
            if let Some(Attempt::Open { file, .. }) = &attempt
                && let Err(error) = self.show_install(|install| install.see_write(&file.path))
            {
                return sys::answer_held_call(listener, call.id, Err(error));
            }
            return self.answer_path_call(listener, &call, attempt);
        }
        if seccomp::EXEC_CALLS.contains(&number) {
            return match self.show_install(|install| install.see_exec(&call)) {
                Ok(()) => sys::release_held_call(listener, call.id),
                Err(error) => sys::answer_held_call(listener, call.id, Err(error)),
            };
        }
        // All that is left would make a user namespace.
        self.wanted_namespace.store(true, Ordering::SeqCst);
        sys::answer_held_call(listener, call.id, Err(Errno::EPERM));
    }

    /// Makes a socket call, which can block until another held call is made.
    pub fn answer_socket_call(&self, listener: BorrowedFd, call: &libc::seccomp_notif) {
        sys::answer_held_call(listener, call.id, self.make(listener, call));
    }

    fn answer_path_call(
        &self,
        listener: BorrowedFd,
        call: &libc::seccomp_notif,
        attempt: Option<Attempt>,
    ) {
        let opened = match &attempt {
            Some(Attempt::Open { file, .. }) => Some(file.path.clone()),
            _ => None,
        };
        self.answering.store(call.id, Ordering::Relaxed);
        let answer = attempt
            .and_then(|attempt| self.with_recorder(|recorder| recorder.see(attempt, call.pid)));
        self.answering.store(0, Ordering::Relaxed);
        match (answer, opened) {
            (Some(Answer::Fails(error)), _) => sys::answer_held_call(listener, call.id, Err(error)),
            (Some(Answer::ReadOnly), Some(path)) => {
                let file = Handle::at(&path).and_then(|held| held.reader());
                sys::answer_with_file(listener, call.id, file)
            }
            (Some(Answer::Done), Some(_)) => {
                sys::answer_with_file(listener, call.id, std::fs::File::create("/dev/null"))
            }
            (Some(Answer::Done), None) => sys::answer_held_call(listener, call.id, Ok(0)),
            _ => sys::release_held_call(listener, call.id),
        }
    }

    fn make(&self, listener: BorrowedFd, call: &libc::seccomp_notif) -> Result<usize> {
        let caller = Caller::new(call.pid as i32)?;
        let [descriptor, second, third, fourth, fifth, sixth] =
            call.data.args.map(|argument| argument as usize);
        let socket = sys::borrow_descriptor(caller.process, descriptor as i32)?;
        sys::still_held(listener, call.id)?;
        let socket = socket.as_fd();
        match libc::c_long::from(call.data.nr) {
            libc::SYS_connect => {
                let (address, file) = self.address(&caller, socket, second, third)?;
                let forwarded =
                    self.forwards.as_ref().and_then(|all| all.connect(socket, &address));
                let direct = || {
                    self.check_route(&address, &file).and_then(|()| sys::connect(socket, &address))
                };
                forwarded.unwrap_or_else(direct).map(|()| 0)
            }
            libc::SYS_sendto => {
                let address = self.address(&caller, socket, fifth, sixth)?;
                self.check_route(&address.0, &address.1)?;
                caller.send(socket, &address.0, &[(second, third)], &[], fourth as i32)
            }
            libc::SYS_sendmsg => self.send_message(&caller, socket, second, third as i32),
            libc::SYS_sendmmsg => {
                let count = (third as u32 as usize).min(MAX_PARTS);
                for index in 0..count {
                    let header = second.wrapping_add(index * BATCH_HEADER);
                    match self.send_message(&caller, socket, header, fourth as i32) {
                        Ok(sent) => caller
                            .write(header.wrapping_add(HEADER), &(sent as u32).to_ne_bytes())?,
                        Err(error) if index == 0 => return Err(error),
                        Err(_) => return Ok(index),
                    }
                }
                Ok(count)
            }
            _ => Err(Errno::ENOSYS),
        }
    }

    /// A socket file has been checked already, and a network namespace ends every other route.
    fn check_route(&self, address: &[u8], file: &Option<Handle>) -> Result<()> {
        let is_proxy = self.forwards.as_ref().is_some_and(|forwards| forwards.is_proxy(address));
        if self.unshared.is_none() || file.is_some() || is_proxy {
            Ok(())
        } else {
            host_network::check(address)
        }
    }

    fn send_message(
        &self,
        caller: &Caller,
        socket: BorrowedFd,
        header: usize,
        flags: i32,
    ) -> Result<usize> {
        let fields = words(&caller.read(header, HEADER)?);
        let &[name, name_length, parts, part_count, control, control_length, _] = fields.as_slice()
        else {
            return Err(Errno::EFAULT);
        };
        if part_count > MAX_PARTS || control_length > MAX_CONTROL {
            return Err(Errno::EMSGSIZE);
        }
        let address =
            self.address(caller, socket, name, if name == 0 { 0 } else { name_length })?;
        self.check_route(&address.0, &address.1)?;
        let parts = words(&caller.read(parts, part_count * 2 * WORD)?);
        let parts: Vec<_> = parts.chunks_exact(2).map(|part| (part[0], part[1])).collect();
        let mut control = caller.read(control, control_length)?;
        let _passed = caller.translate(&mut control)?;
        caller.send(socket, &address.0, &parts, &control, flags)
    }

    fn address(
        &self,
        caller: &Caller,
        socket: BorrowedFd,
        at: usize,
        length: usize,
    ) -> Result<Address> {
        let length = length as u32 as usize;
        if length > MAX_ADDRESS {
            return Err(Errno::EINVAL);
        }
        let address = caller.read(at, length)?;
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let name =
            address.strip_prefix(&family).and_then(|name| name.split(|byte| *byte == 0).next());
        // Abstract names and other families end at the conversation's network namespace.
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok((address, None)) };
        if sys::socket_kind(socket)?.0 != libc::AF_UNIX {
            return Ok((address, None));
        }
        let path = Path::new(OsStr::from_bytes(name));
        let file = Handle::from_descriptor(open(
            &caller.locate(path),
            OFlag::O_PATH | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?)
        .map_err(|_| Errno::EIO)?;
        if !file.metadata.file_type().is_socket() {
            return Err(Errno::ECONNREFUSED);
        }
        let allowed = self.granted.contains(&file.identity())
            || match &self.unshared {
                Some(private) => file
                    .path()
                    .is_ok_and(|path| private.iter().any(|folder| path.starts_with(folder))),
                None => {
                    self.private_devices.contains(&file.metadata.dev())
                        || own_sockets::includes(&file)
                }
            };
        if !allowed {
            let mut blocked = lock(&self.blocked);
            if blocked.len() < MAX_BLOCKED {
                blocked
                    .insert(file.path().unwrap_or_else(|_| path.to_owned()).display().to_string());
            }
            // Also what a program expects from a socket that an earlier call left behind.
            return Err(Errno::ECONNREFUSED);
        }
        Ok((
            [&family, files::proc_path(file.as_fd()).as_os_str().as_bytes(), &[0]].concat(),
            Some(file),
        ))
    }
}
