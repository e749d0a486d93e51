//! The state of the bwrap back end, and a launch from it: from nothing, or from the spare sandbox.

use std::path::Path;
use std::time::{Duration, Instant};

use super::namespaces::{ATTEMPTS, NamespaceHolder, again_if_stale};
use super::spare::{Layout, ShellStart, Spare, StandingBy};
use super::watch::Watched;
use super::{diagnose, helpers, orders};
use crate::diagnostics::OrLog;
use crate::net;
use crate::planner::{Planner, Scope, View, layers, protections};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::backend::{closing, kernel};
use crate::sandbox::blocks::command_text;
use crate::sandbox::egress::{node, proxy_setup, ssh};
use crate::sandbox::grants::stage::{self, Stage};
use crate::sandbox::jail::wire::{Failure, FailureKind, Order, Proxy, Step};
use crate::sandbox::journal::{self, hard_links};
use crate::sandbox::launch::{CuedShell, Invocation, Launch, Role};
use crate::sandbox::process::Process;
use crate::sandbox::process::launcher::{self, Launcher};
use crate::workspace::folder::Leftovers;
use crate::workspace::locations::bash;

#[derive(Default)]
pub struct Bwrap {
    pub is_optional: bool,
    // Dropped in this order: the commands' mounts go before the namespaces that they lie in.
    pub watched: Vec<Watched>,
    pub spare: Option<Spare>,
    pub holder: Option<NamespaceHolder>,
    /// The cache layers are not measured again before this, so that the cost stays a small share.
    next_measure: Option<Instant>,
}

/// All that is known of a sandbox before it starts.
struct Fitted {
    view: View,
    /// The view's plan, with its stages in place.
    staged: Plan,
    stages: Vec<Stage>,
    proxy: Proxy,
    setup: net::Setup,
    layout: Layout,
}

impl Bwrap {
    /// For `auto`.
    pub fn optional() -> Self {
        Self { is_optional: true, ..Self::default() }
    }

    /// Makes the conversation's namespaces, unless they are there.
    pub fn hold(&mut self, planner: &Planner) -> Result<(), Problem> {
        if self.holder.is_some() {
            return Ok(());
        }
        let bwrap = diagnose::find_bwrap(&planner.workspace)?;
        kernel::check_landlock()?;
        let start = || NamespaceHolder::start(bwrap.clone(), &planner.workspace, &planner.folder);
        let holder =
            again_if_stale(start).map_err(|failure| diagnose::explain(&bwrap, &failure))?;
        self.holder = Some(holder);
        self.spare = None;
        planner.folder.expire_others(planner.workspace.settings.sandbox.cache_days);
        Ok(())
    }

    /// Starts a sandbox with no project in it, which costs no search. Says whether it had a journal.
    pub fn prove(&mut self, planner: &Planner) -> Result<bool, Problem> {
        let holder = self.running_holder()?;
        let plan = planner.bare(Some(holder))?.plan;
        let arguments = vec![bash()?.into(), "-c".into(), ":".into()];
        let failure = match helpers::capture(
            plan,
            &planner.workspace,
            holder,
            &planner.folder,
            arguments,
            b"",
        ) {
            Ok(Some(captured)) => return Ok(captured.had_journal),
            Ok(None) => Failure::new(FailureKind::Other, "bash does not run in it"),
            Err(failure) => failure,
        };
        let problem = diagnose::explain(&holder.bwrap, &failure);
        // Without a sandbox, the file tools must not go on seeing its /tmp.
        self.holder = None;
        Err(problem)
    }

    fn running_holder(&self) -> Result<&NamespaceHolder, Problem> {
        self.holder.as_ref().ok_or_else(|| Problem::failed("the sandbox is not running"))
    }

    fn fit(
        &self,
        planner: &mut Planner,
        scope: &Scope,
        call: &Leftovers,
        role: &Role,
        invocation: Option<&Invocation>,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<Fitted, Problem> {
        let holder = self.running_holder()?;
        let mut view = planner.view(scope, Some(holder), &call.path)?;
        adjust(&mut view.plan);
        if view.workspace.settings.blanks_all() {
            protections::blank_git(&mut view.plan);
        }
        let text = invocation.map(|it| command_text::read(it, &view)).unwrap_or_default();
        let start = invocation.map_or(&view.workspace.folder, |it| &it.folder);
        ssh::show_named_keys(&mut view.plan, &view.workspace, &text, start);
        let folder = &planner.folder;
        let (proxy, setup) =
            proxy_setup::fit(&mut view.plan, &view.workspace, folder, call, role, &scope.grants)
                .map_err(|error| Problem::caused("cannot set up the command's proxy", &error))?;
        node::spare_permission_model(&mut view.plan.environment, &text);
        let mut staged = view.plan.clone();
        let stages = stage::prepare(&mut staged, &call.path)?;
        closing::hide(&mut staged, &view.plan);
        closing::add_stubs(&mut staged, &view.plan);
        if staged.takes_layers
            && view.workspace.policy.is_none()
            && planner.has_journal
            && view.workspace.settings.undo.journal
        {
            // An overlay would not follow a mask that a job moves.
            let has_jobs = role.is_job() || self.watched.iter().any(Watched::is_writing_job);
            if !has_jobs {
                layers::cover_read_only_roots(&mut staged);
            }
            let is_in_use = |path: &Path| self.watched.iter().any(|it| it.has_open(path));
            view.home_layer
                .iter()
                .try_for_each(|layer| layer.cover(&mut staged, &view.workspace, &is_in_use))
                .map_err(|error| {
                    Problem::caused("cannot set up the home folder's layer", &error)
                })?;
        }
        let pins = Vec::from_iter(view.plan.pins());
        let entry =
            orders::entry(&staged, &pins, view.overlays.as_deref(), holder, folder, &call.path);
        Ok(Fitted { layout: Layout::new(&staged, entry), view, staged, stages, proxy, setup })
    }

    pub fn make_spare(
        &self,
        planner: &mut Planner,
        scope: &Scope,
        role: &Role,
        shell: Option<CuedShell>,
    ) -> Result<Spare, Problem> {
        // It starts while the plan is made.
        let launcher = Launcher::start()?;
        let call = planner.folder.for_call();
        let adjust = |plan: &mut Plan| shell.iter().for_each(|shell| (shell.adjust)(plan));
        let invocation = shell.as_ref().map(|shell| &shell.invocation);
        let Fitted { view, staged, proxy, layout, .. } =
            self.fit(planner, scope, &call, role, invocation, &adjust)?;
        let holder = self.running_holder()?;
        let launcher = holder.enter_by(launcher, layout.entry.clone())?;
        let shell = shell.and_then(|shell| {
            let program = orders::program(
                &staged,
                &view.workspace,
                holder,
                &planner.folder,
                &shell.invocation,
                Some(proxy),
                false,
            );
            shell.start(&launcher, program, &view)
        });
        if shell.is_none() {
            launcher.channel.send(&Order::Wait, &[]).step("have the spare sandbox wait")?;
        }
        Ok(Spare { launcher, layout, shell, call })
    }

    pub fn start(
        &mut self,
        planner: &mut Planner,
        launch: &Launch,
    ) -> Result<(Process, View), Problem> {
        let Launch { scope, invocation, cue, role, adjust } = launch;
        let is_job = launch.is_job();
        let mut attempt = 1;
        loop {
            let is_wanted = |spare: &mut Spare| {
                scope.grants.is_empty() && (spare.shell.is_none() || cue.is_some())
            };
            let (call, spare) = match self.spare.take_if(is_wanted) {
                Some(Spare { launcher, layout, shell, call }) => {
                    (call, Some((launcher, layout, shell)))
                }
                None => (planner.folder.for_call(), None),
            };
            let Fitted { mut view, staged, stages, proxy, setup, layout } =
                self.fit(planner, scope, &call, role, Some(invocation), adjust)?;
            if !(planner.has_journal && journal::is_available(&view.workspace)) {
                hard_links::unshare_ahead(&staged, &view.workspace)?;
            }
            // The shell's variables are later compared with these, to find what the call exported.
            view.plan.environment.clone_from(&staged.environment);
            let holder = self.running_holder()?;
            let program = orders::program(
                &staged,
                &view.workspace,
                holder,
                &planner.folder,
                invocation,
                Some(proxy),
                is_job,
            );
            let is_same = |shell: &StandingBy| shell.start == ShellStart::of(&program, &view);
            let started = match (spare, cue) {
                (Some((launcher, made_from, shell)), _)
                    if made_from != layout
                        || !shell.as_ref().is_none_or(is_same)
                        || !launcher.is_silent() =>
                {
                    launcher::drop_aside((launcher, call));
                    continue;
                }
                (Some((launcher, _, Some(shell))), Some(cue)) => {
                    Process::cue(launcher, cue.clone(), shell.output, setup)
                }
                (spare, _) => spare
                    .map_or_else(|| holder.enter(layout.entry), |(launcher, ..)| Ok(launcher))
                    .and_then(|launcher| {
                        Process::start(launcher, program, invocation, Some(setup))
                    }),
            };
            match started {
                Ok(mut process) => {
                    process.stages = stages;
                    process.keep(call);
                    let generation = planner.index.generation;
                    self.watched.extend(process.namespace.take().map(|it| {
                        Watched::new(
                            it,
                            &process.fault,
                            &view.plan,
                            scope.clone(),
                            is_job,
                            generation,
                        )
                    }));
                    return Ok((process, view));
                }
                Err(failure) if failure.kind == FailureKind::Stale && attempt < ATTEMPTS => {
                    attempt += 1
                }
                Err(failure) => {
                    // If no sandbox starts at all, the probe knows the better cause.
                    self.prove(planner)?;
                    return Err(Problem::from(
                        failure.within("this command's sandbox did not start"),
                    )
                    .fix("try again; `backstay sandbox check` tests the sandbox"));
                }
            }
        }
    }

    /// Drops the cache layers when they have outgrown their cap, and nothing is using them.
    pub fn cap_layers(&mut self, planner: &mut Planner) {
        let started = Instant::now();
        let is_due = self.next_measure.is_none_or(|next| started >= next);
        let Some(holder) = self.holder.as_mut().filter(|_| is_due) else { return };
        let cap = planner.workspace.settings.sandbox.cache_max_mb;
        let size = holder.caches.size() >> 20;
        let cost = started.elapsed();
        self.next_measure = (cost > Duration::from_millis(20)).then(|| Instant::now() + cost * 200);
        if size <= cap {
            return;
        }
        self.watched.retain(Watched::is_running);
        let grown = format!(
            "the sandbox's tool caches grew to {size} MB, past sandbox.cache_max_mb ({cap})"
        );
        if !self.watched.is_empty() {
            planner.notices.push(format!("{grown}; they are dropped once no job runs"));
            return;
        }
        self.spare = None;
        holder.caches.drop_layers();
        planner.notices.push(format!("{grown}, and were dropped; tools will download again"));
        if holder.mount_caches_afresh().or_warn().is_none() {
            self.holder = None;
            self.hold(planner).or_warn();
        }
    }
}
