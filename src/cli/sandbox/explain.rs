//! `backstay sandbox explain PATH`, read off the same plan that a call gets.

use std::path::Path;

use super::judges;
use crate::call::{Runner, Unattended};
use crate::cli::app::App;
use crate::cli::print;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::exit::Exit;
use crate::policy::region::{Access, Backing};
use crate::problem::Problem;
use crate::protocol::{Judge, Mode};
use crate::sandbox::Sandbox;
use crate::workspace::Folder;

pub fn run(app: &App, path: &Path) -> Result<(), Problem> {
    let (workspace, store) = app.workspace_under_policy()?;
    let runner = Runner::passing(Sandbox::start(workspace.clone(), Folder::temporary()?, store)?);
    let sandbox = &runner.tools.sandbox;
    sandbox.probe()?;
    let client = Unattended::new(workspace.clone(), true);
    let of_command = Assessment { takes_rules: true, ..Assessment::default() };
    // A command that uses the path names it, which may open another project.
    let named = crate::tools::named_paths(
        [workspace.folder.join(workspace.dirs.expand(path)).to_string_lossy().as_ref()].into_iter(),
        &workspace.folder,
        &workspace,
    );
    let view = sandbox.view(Scope {
        read_only: workspace.settings.permissions.mode == Mode::Plan,
        named,
        ..Scope::default()
    })?;
    let path = view.resolve(path).map_err(|error| {
        Problem::usage(format!("cannot resolve {}: {error}", path.display()))
            .fix("check its links for a loop")
    })?;
    let plan = &view.plan;
    let (start, enforced) = plan.enforced_at(&path);
    let planned = plan.at(&path).1;
    let decider = |exit: Option<Exit>| match exit {
        Some(exit) => {
            let kind = exit.kind.name();
            let (judge, why) = judges::of(&exit, &of_command, &runner, &client);
            match judge {
                Judge::Nobody => format!("; nobody can allow that {kind} exit: {why}"),
                Judge::Rule => format!("; {why} allows that {kind} exit"),
                Judge::Reviewer => format!("; the reviewer would decide that {kind} exit"),
                Judge::User => format!("; you would decide that {kind} exit: {why}"),
            }
        }
        None => String::new(),
    };

    let read = match (planned.access, &planned.backing) {
        (Access::Write, _) => format!("yes  {}", planned.reason),
        _ if planned.is_redacted_mask() => "yes  it is shown less its credentials".to_owned(),
        (Access::Mask | Access::Secret, _)
            if planned == enforced || enforced.access != Access::Write =>
        {
            format!("no   it is masked: {}{}", planned.reason, decider(Exit::to_read(plan, &path)))
        }
        (Access::Mask | Access::Secret, _) => {
            format!("yes  it does not exist, and is masked once it does: {}", planned.reason)
        }
        _ if view.own_version(&path).is_none()
            && let Some(exit) = Exit::to_open(plan, &path, &workspace.dirs.home) =>
        {
            let why = exit.reason_in_words();
            format!(
                "no   it is closed: {why}{}",
                decider(Some(crate::planner::closed_credentials::heed_credential(exit, &view)))
            )
        }
        _ if planned.is_redacted_floor() => "yes  it is shown less its credentials".to_owned(),
        (Access::Redacted, _) => format!("yes  it is {}", planned.reason),
        (_, Backing::Empty) if crate::workspace::locations::shows_own(&path) => {
            "yes  the sandbox has its own".to_owned()
        }
        (_, Backing::Empty) => format!("no   {}", planned.reason),
        _ => "yes  it is not masked".to_owned(),
    };
    let write = match enforced.access {
        Access::Write if planned != enforced => {
            format!("yes  it does not exist, and is protected once it does: {}", planned.reason)
        }
        Access::Write if plan.pins().contains(path.as_path()) => format!(
            "yes  {}; it cannot be renamed or removed, as it leads to a floor",
            enforced.reason
        ),
        Access::Write => format!("yes  {}", enforced.reason),
        _ if crate::workspace::locations::is_own_device(&path) && start == Path::new("/dev") => {
            "yes  it is a harmless device".to_owned()
        }
        _ => {
            let kind = if planned.access.is_hidden() {
                "it is masked: "
            } else if planned.access.is_protected() {
                "it is a floor: "
            } else {
                ""
            };
            format!(
                "no   {kind}{}{}",
                planned.reason,
                decider(Exit::to_write(plan, &path, &workspace.dirs.home))
            )
        }
    };
    print::out(format!("{}\nread   {read}\nwrite  {write}", workspace.dirs.show(&path)));
    Ok(())
}
