//! Checks that the back end and the tools can start, before a conversation or a command does.

use std::io::{IsTerminal, Write};

use tokio_util::sync::CancellationToken;

use crate::problem::Problem;
use crate::sandbox::backend;
use crate::workspace::Workspace;

/// Fails if a tool that the settings name cannot run.
pub fn check_tools(workspace: &Workspace) -> Result<(), Problem> {
    if !workspace.settings.tools.requires("run_python") {
        return Ok(());
    }
    crate::tools::python::check(workspace).map_err(|problem| Problem {
        message: format!(
            "the profile {} needs run_python, which cannot run: {}",
            workspace.settings.permissions.profile, problem.message
        ),
        ..problem
    })
}

/// Refuses a back end that there is not, and pulls a missing image.
pub fn make_ready(workspace: &Workspace) -> Result<(), Problem> {
    check_tools(workspace)?;
    let is_terminal = std::io::stderr().is_terminal();
    let mut shown = None;
    let pulled = backend::choose(&workspace.settings).fetch(
        workspace,
        &CancellationToken::new(),
        &mut |progress| {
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
        },
    );
    if is_terminal && shown.is_some() {
        super::print::err("");
    }
    pulled
}
