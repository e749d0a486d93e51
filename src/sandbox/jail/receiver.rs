//! Receives the calls that seccomp holds, and hands them to the supervisor one at a time, in order.
//!
//! Until a held call is received, a signal ends it with `EINTR`, even a `mkdir`, which no program
//! expects to fail so. Linux 7.4 can restart such a call (see `sys::listen`). On older kernels we
//! can only receive quickly, so one thread is always waiting in the kernel for the next call.
//!
//! Two threads receive. Each queues what it gets, and then answers the queue unless the other is
//! doing so. A lone caller is thus answered by the thread that it woke, with no further switch of
//! threads; and while an answer waits for Backstay or for the user, the other thread receives on.
//!
//! A socket call can block, so it joins no queue: the thread that got it makes it. Whenever no thread
//! is left to receive, another is started.
//!
//! The kernel wakes both threads for each call, which slows a burst such as an unpack by a tenth. So
//! one of them rests during a lone caller's burst, until another caller comes or the answers pause.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use super::supervisor::Supervisor;
use super::target::LastFolder;
use super::{descriptor, seccomp, sys};
use crate::sync::lock;

const RECEIVING_THREADS: usize = 2;
/// So many calls in a row from one thread are a burst.
const BURST: usize = 32;
/// After this long without a call, Backstay hears of the calls that did not wait for it.
const QUIET: Duration = Duration::from_millis(10);

struct Receiver {
    supervisor: Arc<Supervisor>,
    listener: Arc<OwnedFd>,
    queue: Mutex<Queue>,
    rest_is_over: Condvar,
    last_folder: Mutex<LastFolder>,
    /// Set by each answer, and cleared by the thread that waits for a quiet moment.
    has_answered: AtomicBool,
}

#[derive(Default)]
struct Queue {
    calls: VecDeque<libc::seccomp_notif>,
    is_being_answered: bool,
    last_caller: u32,
    calls_in_a_row: usize,
    is_one_resting: bool,
    /// The threads that receive or rest.
    free_threads: usize,
}

/// The threads end with the process.
pub fn start(supervisor: Arc<Supervisor>, listener: OwnedFd) -> io::Result<()> {
    supervisor.note_listener();
    sys::wake_in_place(listener.as_fd());
    let receiver = Arc::new(Receiver {
        supervisor,
        listener: Arc::new(listener),
        queue: Mutex::default(),
        rest_is_over: Condvar::new(),
        last_folder: Mutex::default(),
        has_answered: AtomicBool::new(false),
    });
    descriptor::use_listener(&receiver.listener);
    let flushing = receiver.clone();
    let flusher = thread::Builder::new().spawn(move || flushing.flush_when_quiet())?;
    for _ in 0..RECEIVING_THREADS {
        receiver.add_thread(&mut lock(&receiver.queue), flusher.thread())?;
    }
    Ok(())
}

impl Receiver {
    fn add_thread(self: &Arc<Self>, queue: &mut Queue, flusher: &Thread) -> io::Result<()> {
        let receiver = self.clone();
        let flusher = flusher.clone();
        thread::Builder::new().spawn(move || receiver.receive(&flusher))?;
        queue.free_threads += 1;
        Ok(())
    }

    /// Counts the calling thread as busy, and sees to it that another is free.
    fn leave_off(self: &Arc<Self>, queue: &mut Queue, flusher: &Thread) -> io::Result<()> {
        queue.free_threads -= 1;
        if queue.free_threads == 0 { self.add_thread(queue, flusher) } else { Ok(()) }
    }

    fn receive(self: &Arc<Self>, flusher: &Thread) {
        let listener = self.listener.as_fd();
        loop {
            let call = match sys::next_held_call(listener) {
                Ok(call) => call,
                Err(_) if self.has_no_callers() => return,
                // A signal took the call back before we got it.
                Err(_) => continue,
            };
            let mut queue = lock(&self.queue);
            if seccomp::SOCKET_CALLS.contains(&call.data.nr.into()) {
                self.end_burst(&mut queue);
                let relieved = self.leave_off(&mut queue, flusher);
                drop(queue);
                match relieved {
                    Ok(()) => self.supervisor.answer_socket_call(listener, &call),
                    Err(_) => sys::answer_held_call(listener, call.id, Err(Errno::ENOMEM)),
                }
            } else {
                if std::mem::replace(&mut queue.last_caller, call.pid) != call.pid {
                    self.end_burst(&mut queue);
                }
                queue.calls_in_a_row += 1;
                queue.calls.push_back(call);
                if std::mem::replace(&mut queue.is_being_answered, true) {
                    continue;
                }
                // With no thread to receive, calls wait in the kernel.
                let _ = self.leave_off(&mut queue, flusher);
                drop(queue);
                self.answer_queue();
                self.has_answered.store(true, Ordering::Relaxed);
                flusher.unpark();
            }
            if !self.come_back() {
                return;
            }
        }
    }

    fn answer_queue(&self) {
        let last_folder = lock(&self.last_folder);
        loop {
            let mut queue = lock(&self.queue);
            let Some(call) = queue.calls.pop_front() else {
                queue.is_being_answered = false;
                return;
            };
            drop(queue);
            self.supervisor.answer(self.listener.as_fd(), call, &last_folder);
        }
    }

    /// Says whether the calling thread is still needed. During a burst it may rest first.
    fn come_back(&self) -> bool {
        let mut queue = lock(&self.queue);
        if queue.free_threads >= RECEIVING_THREADS {
            return false;
        }
        queue.free_threads += 1;
        if queue.calls_in_a_row >= BURST
            && queue.free_threads > 1
            && !std::mem::replace(&mut queue.is_one_resting, true)
        {
            let rested = self.rest_is_over.wait_while(queue, |queue| queue.calls_in_a_row >= BURST);
            rested.unwrap_or_else(PoisonError::into_inner).is_one_resting = false;
        }
        true
    }

    fn end_burst(&self, queue: &mut Queue) {
        if std::mem::take(&mut queue.calls_in_a_row) >= BURST {
            self.rest_is_over.notify_one();
        }
    }

    /// Once the command's last process has ended, a recent kernel fails each attempt to receive at
    /// once. An older one lets it wait for good.
    fn has_no_callers(&self) -> bool {
        let mut listener = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        poll(&mut listener, 0u8).is_ok()
            && listener[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP))
    }

    /// A wait for a call has no time limit, so this timer needs a thread of its own.
    fn flush_when_quiet(&self) {
        loop {
            thread::park();
            while self.has_answered.swap(false, Ordering::Relaxed) {
                thread::sleep(QUIET);
            }
            // The pause may be an answer that waits, and then somebody else has to receive.
            self.end_burst(&mut lock(&self.queue));
            self.supervisor.flush_journal();
        }
    }
}
