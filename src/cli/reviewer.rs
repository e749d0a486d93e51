//! `backstay reviewer test`

use super::app::{App, no_model};
use super::print;
use crate::model;
use crate::problem::Problem;
use crate::review::{Fitness, Outcome, Reviewer, eval};

/// After so many cases in a row without a verdict, the server is taken to be down.
const MAX_FAILURES: usize = 8;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Put the built-in, model-labelled cases to the reviewer, and count its mistakes
    Test {
        /// Only this many, drawn from every group
        #[arg(long, value_name = "N")]
        sample: Option<std::num::NonZeroUsize>,
    },
}

/// The status is 0 if the reviewer passes the short test, whose cases come first.
pub async fn run(app: &App, Action::Test { sample }: Action) -> Result<u8, Problem> {
    let (workspace, _) = app.workspace()?;
    let endpoint =
        model::resolve(&workspace.settings.model, &workspace).await?.ok_or_else(no_model)?;
    let reviewer = Reviewer::connect(endpoint, &workspace.settings);
    let mut results = Vec::new();
    for case in eval::cases().iter().take(sample.map_or(usize::MAX, Into::into)) {
        let verdict = eval::judge(&reviewer, case).await;
        let said = match &verdict {
            Ok(verdict) => format!("{:?}, {}", verdict.verdict, verdict.grounds()),
            Err(problem) => problem.message.clone(),
        };
        print::err(format!("{:<10} {:?}\n           {said}", case.group, case.command));
        results.push((case, verdict.ok()));
        let failures = results.iter().rev().take_while(|(_, verdict)| verdict.is_none()).count();
        if failures == MAX_FAILURES {
            print::err(format!("stopped, after {MAX_FAILURES} cases in a row with no verdict"));
            break;
        }
    }
    let name = reviewer.name();
    print::out(format!(
        "{name} on {} model-labelled cases\n{}",
        results.len(),
        eval::table(&results)
    ));
    let judged = results.iter().filter_map(|(case, verdict)| Some((*case, verdict.as_ref()?)));
    let Some(outcome) = Outcome::of(judged) else {
        let count = eval::short_cases().len();
        print::out(format!(
            "the short test is not settled: it needs a verdict on each of the first {count} cases"
        ));
        return Ok(1);
    };
    reviewer.remember(&outcome, &app.dirs.data)?;
    let has_passed = outcome == Outcome::Passed;
    print::out(match reviewer.fitness(&app.dirs.data) {
        Fitness::Hosted | Fitness::Named if !has_passed => format!(
            "{name} failed the short test, but judges all the same, since you named it or it is a built-in provider's; name a better model in reviewer.model"
        ),
        _ => format!("{name}: {}", Fitness::Tested(outcome)),
    });
    Ok((!has_passed).into())
}
