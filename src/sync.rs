//! Locks that outlast a panic, so that one thread's failure does not spread to the others.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// A token cannot wake a condition variable, so a wait looks at it this often.
const TICK: Duration = Duration::from_millis(25);

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns once the state is `done`, `patience` has run out, or the user stops the wait.
pub fn wait_until<T>(
    shared: &Mutex<T>,
    changed: &Condvar,
    patience: Duration,
    stop: &CancellationToken,
    done: impl Fn(&T) -> bool,
) {
    let started = Instant::now();
    let mut state = lock(shared);
    while let Some(left) = patience.checked_sub(started.elapsed())
        && !done(&state)
        && !stop.is_cancelled()
    {
        state =
            changed.wait_timeout(state, left.min(TICK)).unwrap_or_else(PoisonError::into_inner).0;
    }
}
