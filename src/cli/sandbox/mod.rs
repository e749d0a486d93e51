//! `backstay sandbox`.

mod allow;
mod check;
mod explain;
mod run;

use std::path::PathBuf;

use super::App;
use crate::problem::Problem;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Test each of the sandbox's guarantees on this machine
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say whether a command can read and write a path, and why
    Explain { path: PathBuf },
    /// Run one command in the sandbox, with the current folder as its project
    Run(run::Args),
    /// List the saved rules, or remove one
    Allow {
        #[command(subcommand)]
        action: Option<allow::Action>,
    },
}

pub fn run(app: &App, action: Action) -> Result<u8, Problem> {
    match action {
        Action::Check { json } => check::run(app, json),
        Action::Explain { path } => explain::run(app, &path).map(|()| 0),
        Action::Allow { action } => allow::run(app, action),
        Action::Run(args) => super::block_on(run::run(app, args)),
    }
}
