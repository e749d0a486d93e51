//! `backstay sandbox`.

mod allow;
mod check;
mod explain;
mod explain_commands;
mod judges;
mod program;
pub mod run;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::app::App;
use crate::problem::Problem;
use crate::sandbox::backend;
use crate::workspace::Site;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Test each of the sandbox's guarantees on this machine
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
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

/// Fails if a tool that the settings name cannot run.
pub fn check_tools(site: &Site) -> Result<(), Problem> {
    if !site.settings.tools.requires("run_python") {
        return Ok(());
    }
    crate::tools::python::check(site).map_err(|problem| Problem {
        message: format!(
            "the profile {} needs run_python, which cannot run: {}",
            site.settings.permissions.profile, problem.message
        ),
        ..problem
    })
}

/// Refuses a back end that there is not, and pulls a missing image.
pub fn make_ready(site: &Site) -> Result<(), Problem> {
    check_tools(site)?;
    let (is_terminal, mut shown) = (std::io::stderr().is_terminal(), None);
    let pulled =
        backend::choose(&site.settings).fetch(site, &CancellationToken::new(), &mut |progress| {
            // A log gets a line for each tenth.
            let step = Some(progress.percent / if is_terminal { 1 } else { 10 });
            if std::mem::replace(&mut shown, step) != step {
                let line = crate::text::inert(&progress.line).into_owned();
                let _ = if is_terminal {
                    write!(std::io::stderr(), "\r{line}\x1b[K")
                } else {
                    writeln!(std::io::stderr(), "{line}")
                };
            }
        });
    if is_terminal && shown.is_some() {
        super::print::err("");
    }
    pulled
}

pub fn run(app: &App, action: Action) -> Result<u8, Problem> {
    match action {
        Action::Check { json } => check::run(app, json),
        Action::Explain { commands: Some(file), json, .. } => {
            explain_commands::run(app, &file, json).map(|()| 0)
        }
        Action::Explain { path, .. } => explain::run(app, &path.unwrap_or_default()).map(|()| 0),
        Action::Validate { file } => super::policy::validate(app, &file).map(|()| 0),
        Action::Allow { action } => allow::run(app, action),
        Action::Run(args) => super::block_on(run::run(app, args)),
    }
}
