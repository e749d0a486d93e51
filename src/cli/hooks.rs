//! `backstay hooks`: the hooks, and the user's trust in a project's.

use super::app::App;
use super::{findings, print};
use crate::problem::Problem;
use crate::tools::extensions::Extensions;
use crate::tools::hooks::catalog::HookFile;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List each hook, where it came from, and why it does not run if it does not; runs none
    List,
    /// Let the project's hooks run, for as long as their config stays the same
    Trust {
        /// Only those of this file, as `list` names it
        file: Option<String>,
    },
    /// Take back your trust in the project's hooks
    Untrust {
        /// Only those of this file, as `list` names it
        file: Option<String>,
    },
}

pub fn run(app: &App, action: Action) -> Result<(), Problem> {
    let (workspace, _) = app.workspace_under_policy()?;
    let files = findings::with_library(&workspace, Extensions::read)?.hook_files;
    match action {
        Action::List => {
            let all: Vec<_> = files.iter().flat_map(HookFile::findings).collect();
            if all.is_empty() {
                print::err("no hook is set up");
            }
            for finding in &all {
                print::out(findings::line(finding));
            }
            Ok(())
        }
        Action::Trust { file } => set_trust(&workspace, &files, file.as_deref(), true),
        Action::Untrust { file } => set_trust(&workspace, &files, file.as_deref(), false),
    }
}

fn set_trust(
    workspace: &Workspace,
    files: &[HookFile],
    only: Option<&str>,
    is_trusted: bool,
) -> Result<(), Problem> {
    let is_meant = |file: &&HookFile| {
        file.trust.is_some() && only.is_none_or(|it| it.trim_start_matches("./") == file.source)
    };
    let meant: Vec<&HookFile> = files.iter().filter(is_meant).collect();
    if meant.is_empty() {
        let place = only.map(|file| format!(" in {file}")).unwrap_or_default();
        return Err(Problem::failed(format!("this project has no hooks{place}"))
            .fix("`backstay hooks list` shows the hooks"));
    }
    for file in meant {
        file.set_trust(workspace, is_trusted)?;
        print::out(format!(
            "{}: {}",
            file.source,
            if is_trusted { "trusted" } else { "no longer trusted" }
        ));
        for hook in &file.hooks {
            print::out(print::indented(&hook.to_string(), "  "));
        }
    }
    Ok(())
}
