//! `backstay sandbox`.
//!
//! `run` makes one call of the user's own program, and `explain_commands` assesses and routes lines
//! without running them. Both are clients of `call`.

mod allow;
mod check;
mod explain;
mod explain_commands;
mod judges;
pub mod program;
pub mod relay;
mod run;
pub mod setup;

use std::path::PathBuf;

use super::app::App;
use crate::problem::Problem;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Test each of the sandbox's guarantees on this machine
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what this machine lacks for the sandbox, and mend it after a yes
    Setup,
    /// Say whether a command can read and write a path, or which exits command lines have
    Explain {
        /// The file or folder to ask about
        #[arg(required_unless_present = "commands", conflicts_with_all = ["commands", "json"])]
        path: Option<PathBuf>,
        /// Read a command from each line of FILE (- is the standard input), and run none
        #[arg(long, value_name = "FILE")]
        commands: Option<PathBuf>,
        /// Print a JSON object for each line
        #[arg(long, requires = "commands")]
        json: bool,
    },
    /// Run one command in the sandbox, with the current folder as its project
    Run(run::Args),
    /// Check a policy file, and run nothing
    Validate {
        /// The policy file
        file: PathBuf,
    },
    /// List the saved rules, or remove one
    Allow {
        #[command(subcommand)]
        action: Option<allow::Action>,
    },
}

pub fn run(app: &App, action: Action) -> Result<u8, Problem> {
    match action {
        Action::Check { json } => check::run(app, json),
        Action::Setup => setup::run(app),
        Action::Explain { commands: Some(file), json, .. } => {
            explain_commands::run(app, &file, json).map(|()| 0)
        }
        Action::Explain { path, .. } => explain::run(app, &path.unwrap_or_default()).map(|()| 0),
        Action::Validate { file } => super::policy::validate(app, &file).map(|()| 0),
        Action::Allow { action } => allow::run(app, action),
        Action::Run(args) => super::runtime::block_on(run::run(app, args)),
    }
}
