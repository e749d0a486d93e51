//! The third step of a call: runs its tool between a snapshot and the guard, so that undo can take it back.

pub mod recorder;

use recorder::{Recorder, Shortcuts};

use super::assess::assessed::Assessed;
use super::assess::losses;
use super::client::Client;
use super::runner::{Runner, blocking};
use crate::diagnostics::Stopwatch;
use crate::policy::exit::Exit;
use crate::policy::reason::Reason;
use crate::sandbox::guard::Quarantined;
use crate::sync::lock;
use crate::tools::files::seen;
use crate::tools::lsp::Surroundings;
use crate::tools::{Changes, Context, Failure, Outcome, Tool, Toolbox};

pub struct Recorded {
    pub outcome: Outcome,
    /// What the guard took out of the project afterwards.
    pub quarantined: Vec<Quarantined>,
}

impl From<Outcome> for Recorded {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, quarantined: Vec::new() }
    }
}

pub async fn run(
    runner: &Runner,
    assessed: &Assessed,
    context: Context,
    client: &impl Client,
) -> Result<Recorded, Failure> {
    let mut watch = Stopwatch::start();
    if let Some(work) = assessed.request.delegated()
        && let Some(outcome) = client.delegate(&assessed.call, work).await
    {
        watch.lap("run_ms");
        return Ok(outcome.into());
    }
    let assessor = runner.assessor.clone();
    let recorder = runner.recorder.clone();
    let request = assessed.request.clone();
    let install = assessed.install.clone().filter(|_| !context.is_rehearsal);
    blocking(move || {
        if !request.traits().is_read_only && !context.is_rehearsal {
            assessor.before_change();
        }
        let mut recorded = run_recorded(&recorder, &*request, &context, || {
            install.iter().for_each(|install| assessor.installs.note_made(install));
        });
        let tools = &recorder.tools;
        let line = request.shell_line().map(|shell| &shell.line);
        if install.is_some() || line.is_some_and(crate::policy::install::is_likely_in) {
            // They would not notice the new packages, which lie in ignored folders.
            tools.lsp.stop_all();
        }
        if let Some(passage) = &recorded.outcome.passage
            && context.contained
            && !request.traits().is_users_own
        {
            let around = Surroundings {
                sandbox: &tools.sandbox,
                undo: &tools.undo,
                workspace: &context.workspace,
            };
            let findings = tools.lsp.after_call(passage, around, &context.stop);
            recorded.outcome.add_findings(findings);
        }
        recorded.outcome.reach.ran_outside |= context.is_outside();
        recorded
    })
    .await
    .map_err(Failure::from)
}

/// `on_exit` is called as soon as a command has ended by itself.
fn run_recorded(
    recorder: &Recorder,
    request: &dyn Tool,
    context: &Context,
    on_exit: impl FnOnce(),
) -> Recorded {
    let tools = &*recorder.tools;
    // A call on overlays changes no real file.
    let is_real = !context.is_rehearsal && tools.sandbox.copy.is_none();
    let Some(scope) = request.scope(tools, context).filter(|_| is_real) else {
        let mut watch = Stopwatch::start();
        let outcome = request.run(tools, context).unwrap_or_else(Outcome::from);
        watch.lap("run_ms");
        return outcome.into();
    };
    let folder = lock(&tools.shell).folder(&context.workspace);
    let work = || {
        let ran =
            settle_shortfall(tools, request, context).and_then(|()| request.run(tools, context));
        if ran.as_ref().is_ok_and(|outcome| outcome.exit_code.is_some()) {
            on_exit();
        }
        ran
    };
    let shortcuts = Shortcuts {
        planned_since: Some(context.began),
        may_put_off_snapshot: request.traits().is_whole_turn && context.granted.is_empty(),
    };
    let covered =
        match recorder.around_call(scope, shortcuts, &context.granted, &context.stop, work) {
            Ok(covered) => covered,
            Err(problem) => return Outcome::from(Failure::from(problem)).into(),
        };
    let mut outcome =
        covered.value.unwrap_or(Err(Failure::Interrupted)).unwrap_or_else(Outcome::from);
    if let Some(shell) = request.shell_line() {
        outcome.seen =
            seen::named(&context.seen, &tools.undo, &shell.line.words, &folder, &outcome.output);
    }
    outcome.seen.extend(seen::rewritten(&context.seen, &covered.changes));
    // A file tool knows its own change, also in the private /tmp.
    if outcome.diffs.is_empty() {
        outcome.diffs = covered.changes.diffs;
    }
    outcome.passage = covered.changes.passage;
    Recorded { outcome, quarantined: covered.quarantined }
}

/// Comes between a call's snapshot and its start. A journal holds each change that has no way back.
/// Without one, the whole call waits for the decision.
fn settle_shortfall(tools: &Toolbox, request: &dyn Tool, context: &Context) -> Result<(), Failure> {
    let is_for_all =
        |exit: &Exit| matches!(exit.reason, Some(Reason::Loss(cause)) if cause.is_general());
    let mut is_allowed = context.granted.iter().any(is_for_all);
    let traits = request.traits();
    if let Some(why) = tools.undo.shortfall().filter(|_| !traits.is_read_only && !is_allowed) {
        let is_held = match traits.changes {
            Changes::Announced => true,
            Changes::Journaled => !context.is_outside() && tools.sandbox.has_journal(),
            Changes::Unseen => false,
        };
        if !is_held {
            let refused =
                |why| Failure::Refused(format!("refused: undo could not take it back: {why}"));
            context.request_exit(losses::unsaved(why)).map_err(refused)?;
            is_allowed = true;
        }
    }
    tools.undo.journal.state().may_go_unsaved = is_allowed;
    Ok(())
}
