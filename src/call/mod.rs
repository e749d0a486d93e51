//! The one path of a call. The agent, its tasks and hooks, `sandbox run` and rehearsals all go through
//! `Runner::run`, and `sandbox explain --commands` through its first two steps (`decide/foresight.rs`).
//! No tool has a way round it.

pub mod assess;
mod client;
mod context;
mod decide;
pub mod filter;
mod overlays;
mod pending;
pub mod quarantine;
mod record;
mod runner;
mod unattended;

use tracing::Instrument;

pub use client::{Answers, Client, Conditions};
pub use decide::foresight::Foreseen;
use decide::judging::Decider;
pub use overlays::TaskCopy;
pub use pending::{Ended, Pending};
pub use record::recorder::Recorder;
pub use runner::Runner;
pub use unattended::Unattended;

use crate::diagnostics::{Stopwatch, call_span};
use crate::protocol::Event;
use crate::tools::{Failure, Outcome};

impl Runner {
    /// Takes one call from its arguments to its result. `None` if it never began.
    pub async fn run(&self, pending: &Pending, client: &impl Client) -> Option<Ended> {
        if client.conditions().stop.is_cancelled() || client.check_stored().is_err() {
            return None;
        }
        let span = call_span(&pending.call.id, &pending.call.tool);
        Some(self.steps(pending, client).instrument(span).await)
    }

    async fn steps(&self, pending: &Pending, client: &impl Client) -> Ended {
        client.record(Event::Call(pending.call.clone())).await;
        let mut watch = Stopwatch::start();
        let outcome: Result<Outcome, Failure> = async {
            let request = pending.request.clone()?;
            // An injection hit in the last result already tightens this call.
            client.heed_hits().await?;
            let (context, requests) = context::for_call(&pending.call, &*request, client);

            // 1. Find the exits that it needs. This changes nothing.
            let assessed = self.assess(pending, request, &context, client).await?;
            watch.lap("assess_ms");

            // 2. Have them decided, and turn those that are allowed into the call's grants.
            let decider = Decider::new(self, client, assessed);
            let consent = decider.before_call().await;
            watch.lap("decide_ms");
            let consent = consent?;
            let context = decider.grant(&consent, context).await?;

            // 3. Snapshot, run and guard. Exits that come up meanwhile go to the same decider.
            let running = record::run(self, &decider.assessed, context, client);
            let mut recorded = decider.attend(requests, running).await?;

            // 4. Ask about what the guard has taken out of the project.
            let taken = quarantine::settle(self, recorded.quarantined, client).await;
            recorded.outcome.remarks.extend(taken.into_iter().chain(consent.remark()));
            Ok(recorded.outcome)
        }
        .await;

        // 5. However it ended: scrub the outcome, screen it for an injection, and store it.
        let outcome = outcome.unwrap_or_else(Outcome::from);
        let ended = filter::deliver(outcome, pending, watch.elapsed(), client).await;
        self.pass_on_notices(client).await;
        ended
    }
}
