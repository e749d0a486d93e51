//! From the line of `backstay wrap` and the program's entry in the table to all that its sandbox needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::endpoints::{self, hosts_of};
use super::mixed_file::MixedCopy;
use super::placeholders::Placeholders;
use super::state::{self, State};
use super::{scripts, trust};
use crate::cli::app::App;
use crate::config::{Assistant, NetworkMode};
use crate::fs::files;
use crate::net::Unneeded;
use crate::planner::Scope;
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::protocol::Mode;
use crate::secrets::scrub;
use crate::workspace::wrapped::Wrapped;
use crate::workspace::{Folder, Registration, Workspace};

pub struct Prepared {
    pub assistant: Assistant,
    pub workspace: Workspace,
    pub scope: Scope,
    pub arguments: Vec<OsString>,
    pub unneeded_hosts: Arc<Unneeded>,
    pub mixed: Option<MixedCopy>,
    /// To be held until the program has ended.
    pub placeholders: Placeholders,
}

pub fn prepare(
    app: &App,
    name: Option<&str>,
    command: &[OsString],
    folder: &Folder,
) -> Result<Prepared, Problem> {
    let (mut workspace, _) = app.workspace()?;
    let file = Path::new(&command[0]);
    let mut assistant =
        entry(name.unwrap_or(&file.file_name().unwrap_or_default().to_string_lossy()), &workspace)?;
    check_sandbox(app, &workspace)?;
    if workspace.registration != Registration::Registered {
        workspace.adopt_folder()?;
    }
    let program = find_program(file, &workspace)?;
    let State { mut paths, settings, linked, own, placeholders } =
        state::prepare(&assistant, &workspace)?;
    let mixed = copy_mixed(&assistant, &workspace, &mut paths, &own, &folder.live())?;
    let found = endpoints::find(&assistant, &settings, &workspace.variables)?;
    found.keys.iter().for_each(|key| scrub::learn(&key.variable, &key.value));
    paths.keys = found.keys;
    workspace.wrapped = Some(Arc::new(paths));
    // The user's words go to the program, so a reviewer would have nothing to judge by.
    workspace.settings.reviewer.enabled = false;

    let words = Vec::from_iter(command[1..].iter().filter_map(|word| word.to_str()));
    let mut opened = workspace.paths_named(words.into_iter());
    opened.extend(linked);
    opened.extend(scripts::named_elsewhere(&settings, &workspace));
    opened.extend(
        mixed
            .iter()
            .flat_map(|it| scripts::named_elsewhere(&[it.floors(&workspace.folder)], &workspace)),
    );
    let real = program.canonicalize().unwrap_or_else(|_| program.clone());
    opened.extend(
        workspace.programs_named([&program, &real].into_iter().filter_map(|it| it.to_str())),
    );
    let scope = Scope {
        read_only: workspace.settings.permissions.mode == Mode::Plan,
        opened,
        grants: found.hosts.into_iter().map(Grant::Host).collect(),
        ..Scope::default()
    };
    let allowed = [workspace.open_hosts(), workspace.ruled_hosts()].concat();
    let unallowed = |names| hosts_of(names).filter(|host| !allowed.contains(host)).collect();
    let unneeded_hosts = Arc::new(Unneeded {
        always: unallowed(&assistant.unneeded_hosts),
        before_first_turn: unallowed(&assistant.unneeded_at_start),
    });
    trust::give(&mut assistant, &settings, &workspace);
    let arguments = with_own_arguments(command, &assistant);
    Ok(Prepared { assistant, workspace, scope, arguments, unneeded_hosts, mixed, placeholders })
}

fn copy_mixed(
    assistant: &Assistant,
    workspace: &Workspace,
    paths: &mut Wrapped,
    own: &Path,
    live: &Path,
) -> Result<Option<MixedCopy>, Problem> {
    let Some(rules) = &assistant.mixed else { return Ok(None) };
    let Some(usual) = state::expand(&rules.path, workspace) else { return Ok(None) };
    let moved = state::moved_folder(assistant, workspace).zip(usual.file_name());
    let real = moved.map_or_else(|| usual.clone(), |(folder, name)| folder.join(name));
    let copy = MixedCopy::make(rules, &real, own, live)?;
    paths.links.extend(files::locate(&real).into_iter().flat_map(|(_, links)| links));
    paths.private.push((copy.real.clone(), copy.copy.clone()));
    Ok(Some(copy))
}

/// The table's arguments follow the first word that names the program, since a launcher such as npx may come before.
fn with_own_arguments(command: &[OsString], assistant: &Assistant) -> Vec<OsString> {
    let names_it = |word: &OsString| {
        Path::new(word).file_name().is_some_and(|it| it.to_string_lossy().contains(&assistant.name))
    };
    let (start, rest) = command.split_at(command.iter().position(names_it).unwrap_or(0) + 1);
    let added = assistant.arguments.iter().map(OsString::from);
    start.iter().cloned().chain(added).chain(rest.iter().cloned()).collect()
}

fn entry(name: &str, workspace: &Workspace) -> Result<Assistant, Problem> {
    let table = &workspace.settings.wrap;
    table.all().find(|it| it.name == name).cloned().ok_or_else(|| {
        let known = Vec::from_iter(table.all().map(|it| it.name.as_str())).join(", ");
        Problem::usage(format!("wrap does not know {name}, and so neither its folders nor its hosts; it knows {known}"))
            .fix("name one of those with --as, add a [[wrap.programs]] to your config, or use `backstay sandbox run`")
    })
}

fn check_sandbox(app: &App, workspace: &Workspace) -> Result<(), Problem> {
    let mut under_policy = workspace.clone();
    app.apply_policy(&mut under_policy, crate::sandbox::policy_file::Proof::Launch)?;
    if under_policy.policy.is_some() {
        Err(Problem::usage("wrap cannot run under a policy file, which nothing may widen")
            .fix("leave the policy out, or use `backstay sandbox run`"))
    } else if !workspace.capabilities.overlays_host {
        Err(Problem::usage("wrap needs the bwrap sandbox, which alone can keep a part of the program's state read-only").fix("use --sandbox bwrap"))
    } else if workspace.settings.network.mode == NetworkMode::None {
        Err(Problem::usage("network.mode is none, so the program could not reach its model")
            .fix("use a profile with a network, such as --profile default"))
    } else {
        Ok(())
    }
}

fn find_program(file: &Path, workspace: &Workspace) -> Result<PathBuf, Problem> {
    let folders = match file.components().count() {
        1 => workspace.variables.paths("PATH"),
        _ => vec![workspace.folder.clone()],
    };
    folders.iter().map(|folder| folder.join(file)).find(|path| path.is_file()).ok_or_else(|| {
        Problem::failed(format!("cannot find the program {}", file.display()))
            .fix("install it, or give its path")
    })
}
