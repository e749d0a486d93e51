//! `--dry-run` for `exec` and `sandbox run`: its flags, its report and its exit status.

use serde_json::{Value, json};

use crate::problem::Problem;
use crate::protocol::{ExitRecord, Rehearsed};
use crate::tui;

#[derive(clap::Args, Clone)]
pub struct Flags {
    /// Rehearse on a throw-away copy, and print the diff and the exits that it would need
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, exit with status 1 if there are any of these
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    fail_on: Vec<FailOn>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum FailOn {
    Exits,
    Changes,
}

#[derive(Default)]
pub struct Report {
    pub result: Rehearsed,
    pub exits: Vec<ExitRecord>,
}

impl Flags {
    pub fn check(&self) -> Result<(), Problem> {
        if self.dry_run || self.fail_on.is_empty() {
            return Ok(());
        }
        Err(Problem::usage("--fail-on judges a rehearsal").fix("add --dry-run"))
    }

    pub fn status(&self, report: &Report, otherwise: u8) -> u8 {
        let fails = self.fail_on.iter().any(|what| match what {
            FailOn::Exits => !report.exits.is_empty(),
            FailOn::Changes => report.result.phrase().is_some(),
        });
        if fails { 1 } else { otherwise }
    }
}

impl Report {
    /// Returns whether `write` took all of it.
    pub fn print(&self, write: fn(String) -> bool) -> bool {
        let result = &self.result;
        let diff = tui::diff_text(&result.diffs, false);
        let verdict =
            format!("rehearsal: would change {}", result.phrase().as_deref().unwrap_or("nothing"));
        (diff.lines().map(str::to_owned).chain([verdict]))
            .chain(result.tally.remarks().into_iter().map(|(remark, _)| remark))
            .chain(
                self.exits
                    .iter()
                    .map(|exit| format!("exit {}: {}", exit.kind.name(), exit.summary)),
            )
            .chain(self.exits.is_empty().then(|| "no exit would be needed".to_owned()))
            .all(write)
    }

    pub fn json(&self) -> Value {
        let exit = |exit: &ExitRecord| json!({"kind": exit.kind, "resource": exit.resource, "judge": exit.judge, "allowed": false, "summary": exit.summary});
        let result = &self.result;
        json!({
            "changed": result.changed, "others": result.tally.others, "diffs": result.diffs,
            "diff": tui::diff_text(&result.diffs, false), "exits": Vec::from_iter(self.exits.iter().map(exit)),
            "quarantined": result.quarantined, "limits": result.limits,
        })
    }
}
