//! Puts off Ctrl-Z while this process holds a lock that another Backstay may need.
//!
//! A stopped process keeps its locks. So while any `Hold` exists, `SIGTSTP` only sets a flag, and
//! the last one to go raises the signal again. Long work asks `is_wanted`, and lets go of its lock.
//!
//! Ctrl-Z thus takes effect once the locks are released. `kill -STOP` cannot be put off, so it can
//! still catch a Backstay in the moment of a write.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::unistd::Pid;

use crate::diagnostics::OrLog;
use crate::sync::lock;

static STATE: Mutex<State> = Mutex::new(State { holds: 0, usual: None, is_asked: false });
static STATE_CHANGED: Condvar = Condvar::new();
static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);

struct State {
    holds: usize,
    /// What the signal did before the first hold.
    usual: Option<SigAction>,
    /// Whether `stop_group` waits for the holds to end.
    is_asked: bool,
}

/// Puts off Ctrl-Z until it is dropped.
pub struct Hold(());

extern "C" fn note_signal(_: i32) {
    WAS_SIGNALLED.store(true, Ordering::SeqCst);
}

fn set_action(action: &SigAction) -> Option<SigAction> {
    // SAFETY: the handler only stores to an atomic, and the other action is one that the kernel gave us.
    unsafe { sigaction(Signal::SIGTSTP, action) }.or_warn()
}

pub fn hold() -> Hold {
    let is_about_to_stop = |state: &mut State| state.holds == 0 && state.is_asked;
    let mut state = STATE_CHANGED
        .wait_while(lock(&STATE), is_about_to_stop)
        .unwrap_or_else(PoisonError::into_inner);
    if state.holds == 0 {
        let handler = SigHandler::Handler(note_signal);
        state.usual = set_action(&SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty()));
    }
    state.holds += 1;
    Hold(())
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = lock(&STATE);
        state.holds -= 1;
        if state.holds > 0 {
            return;
        }
        state.usual.take().and_then(|usual| set_action(&usual));
        if WAS_SIGNALLED.swap(false, Ordering::SeqCst) {
            raise(Signal::SIGTSTP).or_warn();
        }
        STATE_CHANGED.notify_all();
    }
}

/// Whether the process stops as soon as its holds have ended.
pub fn is_wanted() -> bool {
    WAS_SIGNALLED.load(Ordering::SeqCst) || lock(&STATE).is_asked
}

/// Stops the process group as Ctrl-Z would, once nothing is held. Returns when it is continued.
pub fn stop_group() {
    let mut state = lock(&STATE);
    state.is_asked = true;
    let mut state = STATE_CHANGED
        .wait_while(state, |state| state.holds > 0)
        .unwrap_or_else(PoisonError::into_inner);
    // The group's signal may go to another thread, while this one runs on. So it gets one of its own, which
    // waits until that is sent. If the process is stopped and continued before then, the kernel drops it.
    let stop = SigSet::from(Signal::SIGTSTP);
    stop.thread_block().and_then(|()| raise(Signal::SIGTSTP)).or_warn();
    // If the signal cannot be sent, there is nothing to do but carry on.
    kill(Pid::from_raw(0), Signal::SIGTSTP).or_warn();
    stop.thread_unblock().or_warn();
    state.is_asked = false;
    STATE_CHANGED.notify_all();
}
