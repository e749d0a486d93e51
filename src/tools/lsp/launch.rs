//! How a language server is started in the sandbox, and what the user is told when it has gone.

use std::path::Path;

use super::catalog;
use super::wire::Gone;
use crate::config::LanguageServer;
use crate::planner::Scope;
use crate::policy::plan::Plan;
use crate::sandbox::{Cut, Finished, Invocation, Launch, Role};
use crate::text::clipped;
use crate::tools::outcome::Failure;
use crate::tools::output::Tail;
use crate::tools::process;
use crate::workspace::Workspace;

pub fn launch(
    spec: &LanguageServer,
    root: &Path,
    build_folder: &Path,
    streams: [std::os::fd::OwnedFd; 3],
    workspace: &Workspace,
) -> Result<Launch, Failure> {
    let program = match spec.command[0].contains('/') {
        true => {
            workspace.inside(&workspace.project.path.join(workspace.dirs.expand(&spec.command[0])))
        }
        false => spec.command[0].clone().into(),
    };
    let own_tools = catalog::own_tools(root, workspace)
        .into_iter()
        .map(|it| format!("{}:", workspace.inside(&it).display()));
    let fixed = [
        r#"PATH=$1$PATH; shift; exec "$@""#.to_owned(),
        "lsp".to_owned(),
        own_tools.collect(),
        program.display().to_string(),
    ];
    let words: Vec<&str> = fixed.iter().chain(&spec.command[1..]).map(String::as_str).collect();
    let opened = workspace.programs_named(spec.command.iter().map(String::as_str));
    let scope = Scope { read_only: true, opened, ..Scope::default() };
    let build_folder = build_folder.to_string_lossy();
    let variables: Vec<_> = spec
        .env
        .iter()
        .map(|(name, it)| (name.clone(), it.replace("{build}", &build_folder)))
        .collect();
    let adjust = move |plan: &mut Plan| {
        plan.environment.set_unattended();
        variables.iter().for_each(|(name, value)| plan.environment.set(name, value));
    };
    let invocation = Invocation::new(process::bash(&words)?, root.to_owned(), streams);
    Ok(Launch::new(scope, invocation, Role::Observer).adjusting(adjust))
}

pub fn why_gone(gone: Option<Gone>, finished: &Finished, said: &Tail) -> String {
    match (gone, &finished.cut) {
        (_, Some(Cut::Fault(fault))) => fault.clone(),
        (_, Some(Cut::Limit(_))) => "it went over one of sandbox.limits".to_owned(),
        (Some(Gone::Closed), None) => {
            let said = said.text();
            let lines = || said.lines().map(str::trim).filter(|it| !it.is_empty());
            let cause =
                lines().find(|it| it.to_lowercase().contains("error")).or(lines().next_back());
            let cause = cause.map(|it| format!(": {}", clipped(it, 160))).unwrap_or_default();
            format!("it ended with exit status {}{cause}", finished.status)
        }
        (gone, _) => gone.unwrap_or(Gone::Closed).to_string(),
    }
}
