//! Everything that a command needs settled: its `needs`, and what its line says that it will do.

use std::path::Path;
use std::time::SystemTime;

use super::facts::{Machine, Places};
use super::host_losses::{Host, NO_SANDBOX};
use super::programs::Finder;
use super::request::Shell;
use super::shell_state::ShellState;
use super::{Context, Failure, Prepared, Toolbox, gates, losses, needs, shell};
use crate::config::NetworkMode;
use crate::policy::command::{Line, OutsideLine};
use crate::policy::deletes;
use crate::policy::effects::{Effect, Effects};
use crate::policy::exit::{Exit, Grant};
use crate::policy::install::InstallLine;
use crate::policy::predict::{NOT_SINGLE, Predictor};
use crate::policy::region::{Backing, Presence};
use crate::problem::Problem;
use crate::protocol::ExitKind;
use crate::sandbox::{Scope, Site, View};
use crate::sync::lock;

/// More than a user can weigh in one question.
const MAX_EXITS: usize = 32;
const NO_JOB: &str = "a job always runs in the sandbox; leave background out";
const NOT_ON_HOST: &str =
    "the shell is in a folder that only the sandbox has; cd to the project first";

pub fn prepare(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Prepared, Failure> {
    let mut prepared = exits(toolbox, request, context)?;
    let site = &*context.site;
    let folder =
        prepared.outside_folder.clone().unwrap_or_else(|| lock(&toolbox.shell).folder(site));
    let view = || Ok(toolbox.sandbox.view(Scope::default())?);
    let needed = gates::needed_paths(request);
    prepared.exits.extend(gates::of_line(&request.line, &needed, (site, &folder), view)?);
    Ok(prepared)
}

/// The user wrote its line, so that is not judged.
pub fn hook(request: &Shell, context: &Context) -> Prepared {
    let leaves = request.needs.outside == Some(true) || !context.contained;
    let exit = Exit::new(ExitKind::Outside, Grant::Outside).for_user("there is no sandbox");
    Prepared { exits: Vec::from_iter(leaves.then_some(exit)), ..Prepared::default() }
}

fn exits(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Prepared, Failure> {
    let (site, line, needs) = (&*context.site, &request.line, &request.needs);
    if needs.count() > MAX_EXITS {
        return Err(format!(
            "needs names more than {MAX_EXITS} things; ask for fewer, or for their folder"
        )
        .into());
    }
    let is_sent_outside = needs.outside == Some(true) || !context.contained;
    let mut state =
        if context.contained { lock(&toolbox.shell).clone() } else { ShellState::default() };
    if is_sent_outside {
        state.forget_variables();
    }
    let (folder, effects, places) = (state.folder(site), Effects::of(line), Places::of(site));
    let mut deletes = deletes::find(line, &folder, &site.dirs.home);
    let is_local = !site.capabilities.confines;
    let is_online = site.settings.network.mode != NetworkMode::None;
    let install = InstallLine::read(&request.command, line)
        .filter(|_| is_online && !request.is_background() && !context.read_only);
    let search_path = search_path(&state, site);
    let finder =
        Finder { site, places: &places, folder: &folder, search_path: &search_path, machine: None };
    if needs.is_empty()
        && context.contained
        && !is_local
        && effects.list.is_empty()
        && deletes.is_empty()
        && install.is_none()
    {
        return Ok(Prepared {
            programs: finder.all(&effects),
            opaque: effects.opaque,
            ..Prepared::default()
        });
    }

    let scope = shell::scope(request, &folder, context);
    // What a mode keeps read-only is no exit: the kernel's refusal says why.
    let view = toolbox.sandbox.view(Scope { read_only: false, ..scope.clone() })?;
    let asked = match is_sent_outside {
        true if context.contained => vec![Exit::new(ExitKind::Outside, Grant::Outside)],
        true => vec![Exit::new(ExitKind::Outside, Grant::Outside).for_user("there is no sandbox")],
        false if scope.read_only && !needs.is_empty() => {
            needs::exits(needs, &toolbox.sandbox.view(scope.clone())?, &folder)?
        }
        false => needs::exits(needs, &view, &folder)?,
    };
    let machine = Machine { view: &view, places: &places, shell: &state, folder: &folder };
    let mut prepared = analyse(line, &effects, &machine, asked.clone(), true);
    if prepared.leaves() {
        if context.contained {
            prepared = as_outside_line(&request.command, prepared, &machine, asked);
        }
        prepared.outside_folder = Some(folder.clone());
    }
    // With anything more open to it, its scripts could send that to the index.
    let is_narrow =
        prepared.exits.iter().all(|exit| matches!(exit.kind, ExitKind::Host | ExitKind::Write));
    if let Some(install) = install.filter(|_| is_narrow) {
        prepared.install = toolbox.outset().and_then(|outset| {
            toolbox.installs.allowance(&install, &machine, outset, toolbox.has_jobs())
        });
    }
    let exits = &mut prepared.exits;
    if request.is_background() {
        let ruled = if site.is_wary { Vec::new() } else { site.ruled_hosts() };
        exits.retain(|exit| {
            exit.barred.is_some()
                || !matches!(&exit.grant, Grant::Host(host) if ruled.contains(host))
        });
        bar_outside(exits, NO_JOB);
    }
    let leaves = exits.iter().any(|exit| exit.grant == Grant::Outside);
    // The journal keeps a file as it is overwritten.
    let overwrites = deletes::overwrites(line, &folder, &site.dirs.home);
    if !overwrites.is_empty() && (leaves || !toolbox.sandbox.has_journal()) {
        deletes.extend(overwrites);
    }
    if view.plan.at(&folder).1.backing != Backing::Host {
        bar_outside(exits, NOT_ON_HOST);
    }
    let is_possible = exits.iter().all(|exit| exit.barred.is_none());
    let host = Host { view: &view, folder: &folder, exits, opened: toolbox.opened };
    let beyond = (is_possible && (leaves || is_local)).then(|| host.loss(line, &deletes)).flatten();
    if leaves && is_possible {
        exits.extend(losses::loss(toolbox, &deletes, &view, context, true));
    } else if is_possible && (!deletes.is_empty() || exits.iter().any(|exit| exit.takes_folder)) {
        // A delete also reaches into the folders that this call asks for.
        let opened = exits.iter().filter(|exit| {
            matches!(exit.grant, Grant::Write(_)) && exit.kind != ExitKind::MaskedRead
        });
        let grants: Vec<Grant> = opened.map(|exit| exit.grant.clone()).collect();
        let is_same = grants.is_empty() && !scope.read_only;
        let granted =
            if is_same { view } else { toolbox.sandbox.view(Scope { grants, ..scope })? };
        exits.extend(in_the_way(exits, &granted));
        let is_staged = exits.iter().any(|exit| exit.takes_folder);
        exits.extend(losses::loss(toolbox, &deletes, &granted, context, is_staged));
    }
    for exit in exits.iter_mut().filter(|exit| is_local && exit.kind == ExitKind::Destructive) {
        exit.for_user = Some(NO_SANDBOX);
    }
    exits.extend(beyond);
    if exits.len() > MAX_EXITS {
        return Err(format!("the line leaves the sandbox in more than {MAX_EXITS} ways; split it, or name a folder in needs.write").into());
    }
    Ok(prepared)
}

fn bar_outside(exits: &mut [Exit], way_on: &'static str) {
    for exit in exits.iter_mut().filter(|exit| exit.grant == Grant::Outside) {
        *exit = exit.clone().barred_until(way_on);
    }
}

/// Judges only the part of the line that would run outside. `whole` is what all of it needs.
fn as_outside_line(
    text: &str,
    mut whole: Prepared,
    machine: &Machine,
    asked: Vec<Exit>,
) -> Prepared {
    let of_part = |text: &str, asked| {
        let line = Line::read(text);
        (analyse(&line, &Effects::of(&line), machine, asked, true), line)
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
    Prepared { outside_run, ..head }
}

fn search_path(state: &ShellState, site: &Site) -> std::ffi::OsString {
    state
        .variable("PATH")
        .or_else(|| site.variables.get("PATH").map(ToOwned::to_owned))
        .unwrap_or_default()
}

fn analyse(
    line: &Line,
    effects: &Effects,
    machine: &Machine,
    asked: Vec<Exit>,
    lists_programs: bool,
) -> Prepared {
    let site = &*machine.view.site;
    let mut predictor = Predictor {
        plan: &machine.view.plan,
        home: &site.dirs.home,
        facts: machine,
        is_offline: site.settings.network.mode == NetworkMode::None,
        exits: asked,
        ruled: site.ruled_hosts(),
    };
    predictor.predict(line, effects);
    // A run outside gets none of the shell's state.
    let search_path = search_path(
        &if predictor.leaves() { ShellState::default() } else { machine.shell.clone() },
        site,
    );
    let finder = Finder {
        site,
        places: machine.places,
        folder: machine.folder,
        search_path: &search_path,
        machine: Some(machine),
    };
    let programs =
        if lists_programs || predictor.leaves() { finder.all(effects) } else { Vec::new() };
    if predictor.leaves() {
        predictor.go_outside(line, effects, finder.doubt(effects, &programs));
    }
    let exits =
        predictor.exits.into_iter().map(|exit| super::closed::heed_credential(exit, machine.view));
    Prepared { exits: exits.collect(), programs, opaque: effects.opaque, ..Prepared::default() }
}

/// The floors and masks within folders that are to go. They are only known once the folder is granted.
fn in_the_way(exits: &[Exit], granted: &View) -> Vec<Exit> {
    let mut found = Vec::new();
    for exit in exits.iter().filter(|exit| exit.takes_folder) {
        let Grant::Write(folder) = &exit.grant else { continue };
        let name = folder.file_name().map(|name| name.to_string_lossy().into_owned());
        for (path, region) in granted.plan.within(folder) {
            if region.access.is_protected() && region.presence != Presence::Absent {
                let inner = Exit::to_write(&granted.plan, path, &granted.site.dirs.home);
                found.extend(
                    inner.map(|inner| Exit { called: name.iter().cloned().collect(), ..inner }),
                );
            }
        }
    }
    found
}

/// Tells the exits of lines that are never run.
pub struct Explainer<'a> {
    view: &'a View,
    places: Places,
}

impl<'a> Explainer<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { view, places: Places::of(&view.site) }
    }

    /// Also tells whether the line would ask if a turn's snapshot lacked what it deletes or overwrites.
    pub fn explain(&self, text: &str) -> Result<(Prepared, bool), Problem> {
        let (line, shell) = (Line::read(text), ShellState::default());
        let (effects, folder): (_, &Path) = (Effects::of(&line), &self.view.site.folder);
        let machine = Machine { view: self.view, places: &self.places, shell: &shell, folder };
        let mut prepared = analyse(&line, &effects, &machine, Vec::new(), false);
        if prepared.leaves() && !line.is_single() {
            prepared = as_outside_line(text, prepared, &machine, Vec::new());
        }
        // Other deletes are `destructive` only by what a turn's snapshot lacks.
        if effects.list.iter().any(|effect| matches!(effect, Effect::Shred)) {
            prepared.exits.push(losses::shredding());
        }
        let (site, view) = (&*self.view.site, self.view);
        let home = &site.dirs.home;
        let deletes =
            [deletes::find(&line, folder, home), deletes::overwrites(&line, folder, home)].concat();
        let is_on_host = !site.capabilities.confines || prepared.leaves();
        if is_on_host {
            let host = Host { view, folder, exits: &prepared.exits, opened: SystemTime::now() };
            let loss = host.loss(&line, &deletes);
            prepared.exits.extend(loss);
        }
        prepared.is_unchecked = is_on_host && prepared.opaque;
        let asks = prepared.is_unchecked && site.settings.commands.ask_unreadable;
        prepared.exits.extend(asks.then(gates::unreadable));
        let gated = gates::of_line(&line, &[], (site, folder), || Ok(view));
        prepared.exits.extend(
            gated.map_err(|(Failure::Error(why) | Failure::Refused(why))| Problem::usage(why))?,
        );
        Ok((prepared, !losses::in_write_roots(&deletes, view).is_empty()))
    }
}
