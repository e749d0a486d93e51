//! A launch in the bwrap sandbox, from nothing or from the spare one.

use super::Worker;
use crate::net;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::folder::Leftovers;
use crate::sandbox::holder::Holder;
use crate::sandbox::launch::{self, Launcher};
use crate::sandbox::launcher::wire::{Order, Proxy};
use crate::sandbox::process::{self, Invocation, Process};
use crate::sandbox::spare::{CuedShell, Layout, ShellStart, Spare, StandingBy};
use crate::sandbox::stage::{self, Stage};
use crate::sandbox::view::View;
use crate::sandbox::watch::Watched;
use crate::sandbox::{
    Role, Scope, closing, command_text, hard_links, journal, layers, network, node, protections,
    ssh,
};

/// How often a plan is made again when files move between it and its launch.
const ATTEMPTS: usize = 4;

/// All that is known of a sandbox before it starts.
struct Fitted {
    view: View,
    /// The view's plan, with its stages in place.
    staged: Plan,
    stages: Vec<Stage>,
    network: (Proxy, net::Setup),
    layout: Layout,
}

impl Worker {
    fn running_holder(&self) -> Result<&Holder, Problem> {
        self.holder.as_ref().ok_or_else(|| Problem::failed("the sandbox is not running"))
    }

    fn fit(
        &mut self,
        scope: &Scope,
        call: &Leftovers,
        role: &Role,
        invocation: Option<&Invocation>,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<Fitted, Problem> {
        let mut view = self.plan(scope, &call.path)?;
        adjust(&mut view.plan);
        if view.site.settings.blanks_all() {
            protections::blank_git(&mut view.plan);
        }
        let text = invocation.map(|it| command_text::read(it, &view)).unwrap_or_default();
        let start = invocation.map_or(&view.site.folder, |it| &it.folder);
        ssh::show_named_keys(&mut view.plan, &view.site, &text, start);
        let folder = &self.planner.folder;
        let network = network::fit(&mut view.plan, &view.site, (folder, call), role, &scope.grants)
            .map_err(|error| Problem::caused("cannot set up the command's proxy", &error))?;
        node::spare_permission_model(&mut view.plan.environment, &text);
        let mut staged = view.plan.clone();
        let stages = stage::prepare(&mut staged, &call.path)?;
        closing::hide(&mut staged, &view.plan);
        closing::add_stubs(&mut staged, &view.plan);
        if staged.takes_layers
            && view.site.policy.is_none()
            && self.planner.has_journal
            && view.site.settings.undo.journal
        {
            // An overlay would not follow a mask that a job moves.
            let has_jobs = matches!(role, Role::Job)
                || self.watched.iter().any(|it| it.is_job && it.is_running());
            if !has_jobs {
                layers::cover_read_only_roots(&mut staged);
            }
            view.home_layer
                .iter()
                .try_for_each(|layer| layer.cover(&mut staged, &view.site))
                .map_err(|error| {
                    Problem::caused("cannot set up the home folder's layer", &error)
                })?;
        }
        let pins = Vec::from_iter(view.plan.pins());
        let entry = process::entry(&staged, &pins, self.running_holder()?, (folder, &call.path))
            .map_err(|failure| Problem::failed(failure.message))?;
        Ok(Fitted { layout: Layout::new(&staged, entry), view, staged, stages, network })
    }

    /// Starts the sandbox that such a command would get. A failure shows again in that call.
    pub fn start_spare(&mut self, scope: &Scope, role: &Role, shell: Option<CuedShell>) {
        if self.spare.is_none() && self.holder.is_some() && !self.is_rehearsing() {
            self.spare = self.make_spare(scope, role, shell);
        }
    }

    fn make_spare(
        &mut self,
        scope: &Scope,
        role: &Role,
        shell: Option<CuedShell>,
    ) -> Option<Spare> {
        // It starts while the plan is made.
        let launcher = Launcher::start().ok()?;
        let call = self.planner.folder.for_call();
        let adjust = |plan: &mut Plan| shell.iter().for_each(|shell| (shell.adjust)(plan));
        let invocation = shell.as_ref().map(|shell| &shell.invocation);
        let Fitted { view, staged, network: (proxy, _), layout, .. } =
            self.fit(scope, &call, role, invocation, &adjust).ok()?;
        let place @ (holder, _) = (self.holder.as_ref()?, &self.planner.folder);
        let launcher = holder.enter_by(launcher, layout.entry.clone()).ok()?;
        let shell = shell.and_then(|shell| {
            let network = (Some(proxy), false);
            let program =
                process::contained(&staged, &view.site, place, &shell.invocation, network);
            shell.start(&launcher, program, &view)
        });
        if shell.is_none() {
            launcher.channel.send(&Order::Wait, &[]).ok()?;
        }
        Some(Spare { launcher, layout, shell, call })
    }

    pub fn drop_spare(&mut self) {
        if let Some(spare) = self.spare.take() {
            // Backstay may end before the thread has run.
            spare.launcher.kill();
            launch::drop_aside(spare);
        }
    }

    pub(super) fn launch_contained(
        &mut self,
        scope: &Scope,
        (invocation, cue): (&Invocation, Option<&str>),
        role: &Role,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<(Process, View), Problem> {
        self.cap_layers();
        // What a running job could see, this call could read from its output.
        self.look();
        let (is_job, mut attempt) = (matches!(role, Role::Job), 1);
        loop {
            let is_wanted = |spare: &mut Spare| {
                scope.grants.is_empty() && (spare.shell.is_none() || cue.is_some())
            };
            let (call, spare) = match self.spare.take_if(is_wanted) {
                Some(Spare { launcher, layout, shell, call }) => {
                    (call, Some((launcher, layout, shell)))
                }
                None => (self.planner.folder.for_call(), None),
            };
            let Fitted { mut view, staged, stages, network: (proxy, setup), layout } =
                self.fit(scope, &call, role, Some(invocation), adjust)?;
            if !(self.planner.has_journal && journal::is_available(&view.site)) {
                hard_links::unshare_ahead(&staged, &view.site)?;
            }
            // The shell's variables are later compared with these, to find what the call exported.
            view.plan.environment.clone_from(&staged.environment);
            let place @ (holder, _) = (self.running_holder()?, &self.planner.folder);
            let program =
                process::contained(&staged, &view.site, place, invocation, (Some(proxy), is_job));
            let is_same = |shell: &StandingBy| shell.start == ShellStart::of(&program, &view);
            let started = match (spare, cue) {
                (Some((launcher, made_from, shell)), _)
                    if made_from != layout
                        || !shell.as_ref().is_none_or(is_same)
                        || !launcher.is_silent() =>
                {
                    launch::drop_aside((launcher, call));
                    continue;
                }
                (Some((launcher, _, Some(shell))), Some(cue)) => {
                    Process::cue(launcher, cue.to_owned(), shell.output, setup)
                }
                (spare, _) => spare
                    .map_or_else(|| holder.enter(layout.entry), |(launcher, ..)| Ok(launcher))
                    .and_then(|launcher| {
                        Process::start(launcher, program, invocation, Some(setup))
                    }),
            };
            match started {
                Ok(mut process) => {
                    (self.proven, self.has_journal) = (true, process.has_journal());
                    process.names_blocks = is_job;
                    (process.stages, process.leftovers) = (stages, vec![call]);
                    let (scope, generation) = (scope.clone(), self.planner.index.generation);
                    self.watched.extend(process.namespace.take().map(|it| {
                        Watched::new(it, &process.fault, &view.plan, scope, is_job, generation)
                    }));
                    return Ok((process, view));
                }
                Err(failure) if failure.stale && attempt < ATTEMPTS => attempt += 1,
                Err(failure) => {
                    self.proven = false;
                    self.probe()?;
                    return Err(Problem::failed(format!(
                        "this command's sandbox did not start: {}",
                        failure.message
                    ))
                    .fix("try again; `backstay sandbox check` tests the sandbox"));
                }
            }
        }
    }
}
