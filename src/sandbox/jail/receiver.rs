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
//! The kernel wakes both threads for each call, which slows a burst such as an unpack by a tenth. So
//! one of them rests during a lone caller's burst, until another caller comes or the answers pause.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};

use super::supervisor::Supervisor;
use super::target::LastFolder;
use super::{descriptor, sys};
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
        let receiver = receiver.clone();
        let flusher = flusher.thread().clone();
        thread::Builder::new().spawn(move || receiver.receive(&flusher))?;
    }
    Ok(())
}

impl Receiver {
    fn receive(&self, flusher: &Thread) {
        loop {
            let call = match sys::next_held_call(self.listener.as_fd()) {
                Ok(call) => call,
                Err(_) if self.has_no_callers() => return,
                // A signal took the call back before we got it.
                Err(_) => continue,
            };
            let mut queue = lock(&self.queue);
            if std::mem::replace(&mut queue.last_caller, call.pid) != call.pid {
                self.end_burst(&mut queue);
            }
            queue.calls_in_a_row += 1;
            queue.calls.push_back(call);
            if !std::mem::replace(&mut queue.is_being_answered, true) {
                drop(queue);
                self.answer_queue();
                self.has_answered.store(true, Ordering::Relaxed);
                flusher.unpark();
                self.rest_during_burst();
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
            self.supervisor.answer(&self.listener, call, &last_folder);
        }
    }

    fn rest_during_burst(&self) {
        let mut queue = lock(&self.queue);
        if queue.calls_in_a_row >= BURST && !std::mem::replace(&mut queue.is_one_resting, true) {
            let rested = self.rest_is_over.wait_while(queue, |queue| queue.calls_in_a_row >= BURST);
            rested.unwrap_or_else(PoisonError::into_inner).is_one_resting = false;
        }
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
