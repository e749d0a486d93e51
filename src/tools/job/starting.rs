//! The three ways in which a `shell` call leaves a job, and how long each waits before it gives its result.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::running::{Job, State};
use super::table::{Jobs, NewJob};
use crate::sandbox::{Cut, Finished};
use crate::sync::lock;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::process;

/// Long enough for a job that cannot start to say so in the call that started it.
const FIRST_LOOK: Duration = Duration::from_millis(300);
/// A terminal that never waits for input, as a server's, is looked at after this much quiet, or else after `USUAL_WAIT`.
const LULL: Duration = Duration::from_secs(3);
const USUAL_WAIT: Duration = Duration::from_secs(10);

impl Jobs {
    /// `background: true`
    pub fn start_in_background(&self, new: NewJob, context: &Context) -> Result<Outcome, Failure> {
        let job = self.start(new, false, context)?;
        if lock(&job.state).has_terminal() {
            job.let_settle(None, &context.stop);
        } else {
            job.wait_until(FIRST_LOOK, &CancellationToken::new(), |state| state.ending.is_some());
        }
        Ok(as_job(&job, job.read()))
    }

    /// The user has sent a running command to the background. `output` is what it has written so far.
    pub fn adopt(&self, new: NewJob, output: &str, context: &Context) -> Result<Outcome, Failure> {
        let job = self.start(new, false, context)?;
        let separator = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        let mut outcome = as_job(&job, format!("{output}{separator}{}", job.read()));
        outcome.remarks.push("the user sent this command to the background; go on with other work, and you will hear when it ends".into());
        Ok(outcome)
    }

    /// `tty: true` alone. The call lasts until the command ends, as any call does, unless the command
    /// waits for input or falls silent first. Then it goes on as a job.
    pub fn start_on_terminal(
        &self,
        new: NewJob,
        limit: Duration,
        context: &Context,
    ) -> Result<Outcome, Failure> {
        let release = self.offer_release();
        let job = self.start(new, true, context)?;
        // A program that waits in `select` shows no sign of it but silence.
        let goes_on = |state: &State| {
            state.is_settled() || release.is_cancelled() || state.stirred.elapsed() >= USUAL_WAIT
        };
        job.wait_until(limit, &context.stop, goes_on);
        let mut state = lock(&job.state);
        let cut = match &state.ending {
            Some(ending) => ending.cut.clone(),
            None if context.stop.is_cancelled() => Some(Cut::Stopped),
            None if goes_on(&state) => {
                state.live = None;
                drop(state);
                return Ok(as_job(&job, job.read()));
            }
            None => Some(Cut::Time(limit)),
        };
        drop(state);
        job.end();
        self.forget(job.id);
        let mut state = lock(&job.state);
        let output = state.take_unread();
        let (status, checks) =
            state.ending.take().map(|it| (it.status, it.checks)).unwrap_or_default();
        let finished = Finished { status, cut, ..Finished::default() };
        let outcome = process::outcome(output, Vec::new(), finished, &context.workspace);
        Ok(outcome.with_checks(checks, &job.command))
    }
}

impl Job {
    /// Waits until a terminal has answered its input. With no `patience`, a lull ends the wait too.
    pub(super) fn let_settle(&self, patience: Option<Duration>, stop: &CancellationToken) {
        let is_lull = |state: &State| patience.is_none() && state.stirred.elapsed() >= LULL;
        self.wait_until(patience.unwrap_or(USUAL_WAIT), stop, |state| {
            state.is_settled() || is_lull(state)
        });
    }
}

fn as_job(job: &Job, output: String) -> Outcome {
    Outcome { job: Some(job.id), ..Outcome::ok(output, format!("job {}", job.id)) }
}
