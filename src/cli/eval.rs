//! For `make eval-reviewer`.

use std::path::PathBuf;

use super::{App, no_model, print};
use crate::model;
use crate::problem::Problem;
use crate::review::{Reviewer, eval};

#[derive(clap::Args)]
pub struct Args {
    cases: PathBuf,
    /// Only this many, drawn from every group
    #[arg(long)]
    sample: Option<usize>,
}

pub async fn reviewer(app: &App, args: Args) -> Result<(), Problem> {
    let text = std::fs::read_to_string(&args.cases).map_err(|error| {
        Problem::caused(format!("cannot read {}", args.cases.display()), &error)
    })?;
    let mut cases = eval::interleave(eval::read(&text)?);
    cases.truncate(args.sample.unwrap_or(usize::MAX));
    let settings = crate::config::load(&app.dirs, &app.flags)?;
    let endpoint = model::resolve(&settings, &app.dirs).await?.ok_or_else(no_model)?;
    let reviewer = Reviewer::connect(endpoint, &settings);
    let mut results = Vec::new();
    for case in &cases {
        let verdict = eval::judge(&reviewer, case).await;
        let said = match &verdict {
            Ok(verdict) => format!("{:?}, {}", verdict.verdict, verdict.grounds()),
            Err(problem) => problem.message.clone(),
        };
        print::err(format!("{:<10} {:?}\n           {said}", case.group, case.command));
        results.push((case, verdict.ok()));
    }
    print::out(format!(
        "{} on {} model-labelled cases\n{}",
        reviewer.name(),
        cases.len(),
        eval::table(&results)
    ));
    Ok(())
}
