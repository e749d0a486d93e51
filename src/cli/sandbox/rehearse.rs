//! `backstay sandbox run --dry-run`.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::agent::foresee_exit;
use crate::cli::print;
use crate::cli::rehearsal::Report;
use crate::problem::Problem;
use crate::protocol::Rehearsed;
use crate::sandbox::{Cut, Finished, Invocation, Launch, Role, Sandbox, Scope, rehearsal, report};
use crate::tools::Explainer;

/// `line` is the command as a shell would take it.
pub fn run(
    sandbox: &Sandbox,
    scope: Scope,
    invocation: Invocation,
    line: &str,
    attended: bool,
    stop: &CancellationToken,
) -> Result<(Finished, Report), Problem> {
    let layers = sandbox.begin_rehearsal()?;
    let foreseen = Explainer::new(&sandbox.view(scope.clone())?).explain(line)?.0.exits;
    let (process, view) =
        sandbox.launch(Launch::new(scope, invocation, Role::Alone).adjusting(move |plan| {
            if !attended {
                plan.environment.set_unattended();
            }
        }))?;
    let site = view.site.clone();
    let limit = (!attended).then(|| Duration::from_secs(site.settings.sandbox.limits.timeout_s));
    let process = process.recorded(layers.clone(), None, site.clone());
    let finished = process.wait(None, limit, stop, &mut |_| {});
    print::notes(
        finished.cut.iter().filter(|cut| **cut != Cut::Stopped).map(|cut| report::cut(cut, &site)),
    );
    let mut report = Report { result: Rehearsed::of(sandbox, &layers)?, exits: Vec::new() };
    for exit in foreseen.into_iter().chain(rehearsal::wanted(&view, &finished)) {
        let record = foresee_exit(&exit, line, &site);
        if !report
            .exits
            .iter()
            .any(|known| (known.kind, &known.resource) == (record.kind, &record.resource))
        {
            report.exits.push(record);
        }
    }
    Ok((finished, report))
}
