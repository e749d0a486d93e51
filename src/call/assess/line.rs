//! The exits of a shell call: its `needs`, what its line says that it will do, and what undo could not take
//! back of that. It only saves questions later; the kernel holds the command to its plan in any case.

use std::time::SystemTime;

use super::host_losses::{Host, NO_SANDBOX};
use super::install::{Allowance, Installs};
use super::losses::{self, Purpose};
use super::machine::{Machine, Places};
use super::programs::Finder;
use super::{disposable, needs};
use crate::config::NetworkMode;
use crate::planner::{Scope, View};
use crate::policy::assessment::Assessment;
use crate::policy::command::{Line, OutsideLine};
use crate::policy::deletes::{self, Delete};
use crate::policy::effects::Effects;
use crate::policy::exit::{Exit, Grant};
use crate::policy::install::InstallLine;
use crate::policy::predict::{NOT_SINGLE, Predictor};
use crate::policy::region::{Backing, Presence};
use crate::protocol::ExitKind;
use crate::sync::lock;
use crate::tools::shell::contained;
use crate::tools::shell::request::Shell;
use crate::tools::shell::state::ShellState;
use crate::tools::{Context, Failure, Toolbox, tool_rules};
use crate::workspace::Workspace;

/// More than a user can weigh in one question.
const MAX_EXITS: usize = 32;
const NO_JOB: &str = "a job always runs in the sandbox; leave background out";
const NOT_ON_HOST: &str =
    "the shell is in a folder that only the sandbox has; cd to the project first";

pub struct Reader<'a> {
    pub tools: &'a Toolbox,
    pub installs: &'a Installs,
    /// When the conversation was opened.
    pub opened: SystemTime,
    pub purpose: Purpose,
    pub context: &'a Context,
}

impl Reader<'_> {
    /// Also gives what the line reaches with no question, if it installs packages.
    pub fn assess(&self, request: &Shell) -> Result<(Assessment, Option<Allowance>), Failure> {
        let workspace = &*self.context.workspace;
        if request.needs.count() > MAX_EXITS {
            return Err(format!(
                "needs names more than {MAX_EXITS} things; ask for fewer, or for their folder"
            )
            .into());
        }
        let (mut found, install) = self.predict(request)?;
        if found.exits.len() > MAX_EXITS && !workspace.is_disposable() {
            return Err(format!("the line leaves the sandbox in more than {MAX_EXITS} ways; split it, or name a folder in needs.write").into());
        }
        let folder = found
            .outside_folder
            .clone()
            .unwrap_or_else(|| lock(&self.tools.shell).folder(workspace));
        let needed: Vec<&String> = request.needs.read.iter().chain(&request.needs.write).collect();
        found.exits.extend(tool_rules::of_line(
            &request.line,
            &needed,
            workspace,
            &folder,
            self.tools,
        )?);
        found.acts_unseen = !workspace.capabilities.confines || found.leaves();
        found.is_unchecked = found.acts_unseen && found.opaque;
        Ok((found, install))
    }

    fn predict(&self, request: &Shell) -> Result<(Assessment, Option<Allowance>), Failure> {
        let Self { tools, context, .. } = self;
        let Shell { line, needs, .. } = request;
        let workspace = &*context.workspace;
        let wants_outside = needs.outside == Some(true) && !workspace.is_disposable();
        let is_sent_outside = wants_outside || !context.contained;
        let mut state =
            if context.contained { lock(&tools.shell).clone() } else { ShellState::default() };
        if is_sent_outside {
            state.forget_variables();
        }
        let folder = state.folder(workspace);
        let effects = Effects::of(line);
        let places = Places::of(workspace);
        let deletes = deletes::find(line, &folder, &workspace.dirs.home);
        let overwrites = deletes::overwrites(line, &folder, &workspace.dirs.home);
        let is_online = workspace.settings.network.mode != NetworkMode::None;
        let install = InstallLine::read(&request.command, line)
            .filter(|_| is_online && !request.is_job() && !context.read_only);
        let is_confined = context.contained && workspace.capabilities.confines;
        // Most lines name nothing that could be an exit, and need no plan to tell.
        if is_confined
            && needs.is_empty()
            && effects.list.is_empty()
            && deletes.is_empty()
            && overwrites.is_empty()
            && install.is_none()
        {
            let search_path = &search_path(&state, workspace);
            let finder =
                Finder { workspace, places: &places, folder: &folder, search_path, machine: None };
            let found = Assessment {
                programs: finder.all(&effects),
                opaque: effects.opaque,
                ..Assessment::default()
            };
            return Ok((found, None));
        }

        let scope = contained::scope(request, &folder, context);
        // What a mode keeps read-only is no exit: the kernel's refusal says why.
        let view = tools.view(Scope { read_only: false, ..scope.clone() })?;
        let asked = match is_sent_outside {
            true if context.contained => vec![Exit::new(ExitKind::Outside, Grant::Outside)],
            true => {
                vec![Exit::new(ExitKind::Outside, Grant::Outside).for_user("there is no sandbox")]
            }
            false if scope.read_only && !needs.is_empty() => {
                needs::exits(needs, &*tools.view(scope.clone())?, &folder)?
            }
            false => needs::exits(needs, &view, &folder)?,
        };
        let machine = Machine { view: &view, places: &places, shell: &state, folder: &folder };
        let mut found = analyse(line, &effects, &machine, asked.clone());
        if workspace.is_disposable() {
            found.exits = disposable::remaining(found.exits, &view.plan);
            return Ok((found, None));
        }
        if found.leaves() {
            if context.contained {
                found = as_outside_line(&request.command, found, &machine, asked);
            }
            found.outside_folder = Some(folder.clone());
        }
        // With anything more open to it, its scripts could send that to the index.
        let is_narrow =
            found.exits.iter().all(|exit| matches!(exit.kind, ExitKind::Host | ExitKind::Write));
        let install = install.filter(|_| is_narrow).and_then(|install| {
            let baseline_time = self.installs.baseline_time(&tools.sandbox)?;
            self.installs.allowance(&install, &machine, baseline_time, tools.has_jobs())
        });
        if request.is_job() {
            fit_to_job(&mut found.exits, workspace);
        }
        if view.plan.at(&folder).1.backing != Backing::Host {
            bar_outside(&mut found.exits, NOT_ON_HOST);
        }
        self.add_losses(&mut found, line, deletes, overwrites, &machine, scope)?;
        Ok((found, install))
    }

    /// Adds the exits for what the line destroys and undo could not bring back.
    fn add_losses(
        &self,
        found: &mut Assessment,
        line: &Line,
        mut deletes: Vec<Delete>,
        overwrites: Vec<Delete>,
        machine: &Machine,
        scope: Scope,
    ) -> Result<(), Failure> {
        let Machine { view, folder, .. } = *machine;
        let workspace = &view.workspace;
        let leaves = found.leaves();
        if self.purpose == Purpose::Foresee {
            found.deletes = [&deletes, &overwrites]
                .iter()
                .any(|it| !losses::in_write_roots(it, view).is_empty());
        }
        // The journal keeps a file as it is overwritten.
        if !overwrites.is_empty() && (leaves || !self.tools.sandbox.has_journal()) {
            deletes.extend(overwrites);
        }
        let exits = &mut found.exits;
        let is_local = !workspace.capabilities.confines;
        let is_possible = exits.iter().all(|exit| exit.barred.is_none());
        let host = Host { view, folder, exits, opened: self.opened };
        let beyond =
            (is_possible && (leaves || is_local)).then(|| host.loss(line, &deletes)).flatten();
        let loss = |view: &View, is_unseen| {
            losses::loss(self.tools, &deletes, view, self.context, self.purpose, is_unseen)
        };
        if leaves && is_possible {
            exits.extend(loss(view, true));
        } else if is_possible && (!deletes.is_empty() || exits.iter().any(|exit| exit.takes_folder))
        {
            // A delete also reaches into the folders that this call asks for.
            let opened = exits.iter().filter(|exit| {
                matches!(exit.grant, Grant::Write(_)) && exit.kind != ExitKind::MaskedRead
            });
            let grants: Vec<Grant> = opened.map(|exit| exit.grant.clone()).collect();
            let differs = !grants.is_empty() || scope.read_only;
            let granted =
                differs.then(|| self.tools.view(Scope { grants, ..scope })).transpose()?;
            let granted = granted.as_deref().unwrap_or(view);
            exits.extend(in_the_way(exits, granted));
            exits.extend(loss(granted, exits.iter().any(|exit| exit.takes_folder)));
        }
        for exit in exits.iter_mut().filter(|exit| is_local && exit.kind == ExitKind::Destructive) {
            exit.for_user = Some(NO_SANDBOX.into());
        }
        exits.extend(beyond);
        Ok(())
    }
}

/// A job reaches the hosts of rules with no exit, and never runs outside.
fn fit_to_job(exits: &mut Vec<Exit>, workspace: &Workspace) {
    let ruled = if workspace.tainted { Vec::new() } else { workspace.ruled_hosts() };
    exits.retain(|exit| {
        exit.barred.is_some() || !matches!(&exit.grant, Grant::Host(host) if ruled.contains(host))
    });
    bar_outside(exits, NO_JOB);
}

fn bar_outside(exits: &mut [Exit], way_on: &'static str) {
    for exit in exits.iter_mut().filter(|exit| exit.grant == Grant::Outside) {
        *exit = exit.clone().barred_until(way_on);
    }
}

/// Judges only the part of the line that would run outside. `whole` is what all of it needs.
fn as_outside_line(
    text: &str,
    mut whole: Assessment,
    machine: &Machine,
    asked: Vec<Exit>,
) -> Assessment {
    let of_part = |text: &str, asked| {
        let line = Line::read(text);
        (analyse(&line, &Effects::of(&line), machine, asked), line)
    };
    let parts = OutsideLine::read(text).filter(|it| {
        it.filters.is_none_or(|filters| of_part(filters, Vec::new()).0.exits.is_empty())
    });
    let Some(parts) = parts else {
        bar_outside(&mut whole.exits, NOT_SINGLE);
        return whole;
    };
    let (head, line) = of_part(parts.head, asked);
    let outside_run = super::outside_run::describe(
        parts.head,
        &line,
        &head.programs,
        machine.folder,
        machine.view,
    );
    Assessment { outside_run, ..head }
}

fn search_path(state: &ShellState, workspace: &Workspace) -> std::ffi::OsString {
    state
        .variable("PATH")
        .or_else(|| workspace.variables.get("PATH").map(ToOwned::to_owned))
        .unwrap_or_default()
}

fn analyse(line: &Line, effects: &Effects, machine: &Machine, asked: Vec<Exit>) -> Assessment {
    let workspace = &*machine.view.workspace;
    let mut predictor = Predictor {
        plan: &machine.view.plan,
        home: &workspace.dirs.home,
        facts: machine,
        is_offline: workspace.settings.network.mode == NetworkMode::None,
        is_disposable: workspace.is_disposable(),
        exits: asked,
        ruled: workspace.ruled_hosts(),
    };
    predictor.predict(line, effects);
    // A run outside gets none of the shell's state.
    let search_path = search_path(
        &if predictor.leaves() { ShellState::default() } else { machine.shell.clone() },
        workspace,
    );
    let finder = Finder {
        workspace,
        places: machine.places,
        folder: machine.folder,
        search_path: &search_path,
        machine: Some(machine),
    };
    let programs = finder.all(effects);
    if predictor.leaves() {
        predictor.go_outside(line, effects, finder.doubt(effects, &programs));
    }
    let exits = predictor
        .exits
        .into_iter()
        .map(|exit| crate::planner::closed_credentials::heed_credential(exit, machine.view));
    Assessment { exits: exits.collect(), programs, opaque: effects.opaque, ..Assessment::default() }
}

/// The floors and masks within folders that are to go. They are only known once the folder is granted.
fn in_the_way(exits: &[Exit], granted: &View) -> Vec<Exit> {
    let mut found = Vec::new();
    for exit in exits.iter().filter(|exit| exit.takes_folder) {
        let Grant::Write(folder) = &exit.grant else { continue };
        let name = folder.file_name().map(|name| name.to_string_lossy().into_owned());
        for (path, region) in granted.plan.within(folder) {
            if region.access.is_protected() && region.presence != Presence::Absent {
                let inner = Exit::to_write(&granted.plan, path, &granted.workspace.dirs.home);
                found.extend(
                    inner.map(|inner| Exit { called: name.iter().cloned().collect(), ..inner }),
                );
            }
        }
    }
    found
}
