//! Waiting for another Backstay: the user is told, and can end the wait.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::problem::Problem;
use crate::suspend;
use crate::sync::lock;

/// A shorter wait is an ordinary one: it is not shown, and an earlier interrupt does not end it.
const NOTICEABLE: Duration = Duration::from_millis(400);

const PAUSE: Duration = Duration::from_millis(3);

pub const STORE_IS_BUSY: &str = "another program that is writing undo's store";

/// Who is told of a wait, and can end it.
#[derive(Default)]
pub struct Waits(Mutex<Option<Attendant>>);

impl Waits {
    pub fn attend(&self, stop: CancellationToken, tell: impl Fn(String) + Send + 'static) {
        *lock(&self.0) = Some(Attendant { stop, tell: Box::new(tell) });
    }

    /// Gives what to call between tries. It fails once the user has ended the wait.
    pub fn begin<'a>(&'a self, what: &'a str) -> impl FnMut() -> Result<(), Problem> + 'a {
        let started = Instant::now();
        let mut is_told = false;
        move || {
            std::thread::sleep(PAUSE);
            let attendant = lock(&self.0);
            let Some(attendant) = attendant.as_ref().filter(|_| started.elapsed() > NOTICEABLE)
            else {
                return Ok(());
            };
            // Ctrl-Z is being put off only if this wait is one with a lock held.
            if attendant.stop.is_cancelled() || suspend::is_wanted() {
                return Err(Problem::failed(format!("you ended the wait for {what}")));
            }
            if !std::mem::replace(&mut is_told, true) {
                (attendant.tell)(format!("waiting for {what}"));
            }
            Ok(())
        }
    }
}

struct Attendant {
    stop: CancellationToken,
    tell: Box<dyn Fn(String) + Send>,
}
