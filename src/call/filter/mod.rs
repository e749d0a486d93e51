//! The last step of a call: makes its outcome fit for a model, and records that as the result. Every outcome
//! passes here, whatever its tool and however it ended.

pub mod path_aliases;
pub mod screening;
mod scrubbing;

use std::time::Duration;

use super::client::Client;
use super::pending::{Ended, Pending};
use crate::diagnostics::Stopwatch;
use crate::protocol::{CallResult, CallStatus, Event, HitAction, Level};
use crate::secrets::scrub;
use crate::tools::Outcome;

/// `duration` leaves out the decision before the call, though not one that came up as it ran.
pub async fn deliver(
    outcome: Outcome,
    pending: &Pending,
    duration: Duration,
    client: &impl Client,
) -> Ended {
    let mut watch = Stopwatch::start();
    let conditions = client.conditions();
    let workspace = &conditions.workspace;
    let mut outcome = scrubbing::outcome(outcome);
    let changed =
        outcome.diffs.iter().map(|diff| workspace.folder.join(workspace.dirs.expand(&diff.path)));
    outcome.reach.changed.extend(changed);
    // A refusal is all in our own words.
    let is_foreign = outcome.status != CallStatus::Refused && pending.traits().is_screened;
    let finding = is_foreign
        .then(|| screening::screen(&mut outcome.output, &pending.call, &conditions))
        .flatten();
    let has_failed = outcome.status != CallStatus::Ok
        || outcome.checks.iter().any(|it| !it.passed)
        || !outcome.diagnostics.is_empty();
    outcome.remarks.extend(pending.if_it_fails.clone().filter(|_| has_failed));
    // One can hold the user's note, and a task's model gets this very result, not the stored one.
    let remarks = outcome.remarks.iter().map(|remark| scrub::values(remark));
    outcome.output.extend(remarks.map(|remark| format!("\n[{remark}]")));
    let (hit, warning) = finding.map(|found| (found.hit, found.warning)).unzip();
    let is_shown = hit.as_ref().is_none_or(|hit| hit.action == HitAction::Mark);
    let result = CallResult {
        id: pending.call.id.clone(),
        status: outcome.status,
        output: conditions.path_aliases.cover(&outcome.output),
        summary: outcome.summary,
        exit_code: outcome.exit_code,
        duration_ms: duration.as_millis() as u64,
        blocked: outcome.blocked,
        diffs: outcome.diffs,
        // Text that was kept from the model could be in them too.
        images: if is_shown { outcome.images } else { Vec::new() },
        hit,
        seen: outcome.seen,
        job: outcome.job,
        diagnostics: if is_shown { outcome.diagnostics } else { Vec::new() },
    };
    watch.lap("filter_ms");
    tracing::Span::current().record("status", tracing::field::debug(result.status));
    client.record(Event::Result(result.clone())).await;
    if let Some(warning) = warning {
        client.notice(Level::Warning, warning).await;
    }
    Ended {
        has_failed,
        result,
        reach: outcome.reach,
        folder: outcome.folder,
        edited: outcome.edited,
        problem: outcome.problem,
        checks: outcome.checks,
        passage: outcome.passage,
    }
}
