//! The state of the bwrap back end, and a launch from it: from nothing, or from a spare sandbox.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::namespaces::{ATTEMPTS, NamespaceHolder, again_if_stale};
use super::spare::{Layout, Spare, Spares};
use super::watch::Watched;
use super::{diagnose, helpers, orders};
use crate::diagnostics::OrLog;
use crate::net::{self, ExitRequests};
use crate::planner::{Planner, Scope, View, layers, protections};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::backend::{closing, kernel};
use crate::sandbox::blocks::command_text;
use crate::sandbox::egress::{node, proxy_setup, ssh};
use crate::sandbox::grants::stage::{self, Stage};
use crate::sandbox::jail::wire::{Failure, FailureKind, Order, Program, Step};
use crate::sandbox::journal::{self, hard_links};
use crate::sandbox::launch::{Launch, Role};
use crate::sandbox::process::launcher::{self, Launcher};
use crate::sandbox::process::{self, Process};
use crate::workspace::folder::Leftovers;
use crate::workspace::locations::bash;

#[derive(Default)]
pub struct Bwrap {
    pub is_optional: bool,
    // Dropped in this order: the commands' mounts go before the namespaces that they lie in.
    pub watched: Vec<Watched>,
    pub spares: Spares,
    pub holder: Option<NamespaceHolder>,
    /// The cache layers are not measured again before this, so that the cost stays a small share.
    next_measure: Option<Instant>,
    /// Whether they have been measured since the last launch.
    pub is_measured: bool,
}

/// All that is known of a sandbox before it starts.
struct Fitted {
    view: View,
    /// The view's plan, with its stages in place.
    staged: Plan,
    stages: Vec<Stage>,
    setup: net::Setup,
    layout: Layout,
}

impl Bwrap {
    /// For `auto`.
    pub fn optional() -> Self {
        Self { is_optional: true, ..Self::default() }
    }

    /// Makes the conversation's namespaces, unless they are there.
    pub fn hold(&mut self, planner: &mut Planner) -> Result<(), Problem> {
        if self.holder.is_some() {
            return Ok(());
        }
        let bwrap = diagnose::find_bwrap(&planner.workspace)?;
        kernel::check_landlock()?;
        let workspace = planner.workspace.clone();
        let folder = planner.folder.clone();
        let start =
            || again_if_stale(|| NamespaceHolder::start(bwrap.clone(), &workspace, &folder));
        // No process of the holder's outlives its start, so another thread may start them.
        let started = thread::scope(|scope| {
            let starting =
                thread::Builder::new().spawn_scoped(scope, start).step("start a thread")?;
            planner.look_ahead();
            starting.join().map_err(|_| "it panicked").step("make the namespaces")?
        });
        self.holder = Some(started.map_err(|failure| diagnose::explain(&bwrap, &failure))?);
        self.spares.clear();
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

    /// A spare has no `launch` yet.
    fn fit(
        &self,
        planner: &mut Planner,
        scope: &Scope,
        call: &Leftovers,
        role: &Role,
        launch: Option<&Launch>,
    ) -> Result<Fitted, Problem> {
        let holder = self.running_holder()?;
        let since = launch.and_then(|launch| launch.planned_since);
        let mut view = planner.view_since(since, scope, Some(holder), &call.path)?;
        let invocation = launch.map(|launch| &launch.invocation);
        launch.iter().for_each(|launch| (launch.adjust)(&mut view.plan));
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
        let confinement = orders::confinement(
            &staged,
            &view.workspace,
            holder,
            folder,
            Some(proxy),
            role.is_job(),
        );
        Ok(Fitted { layout: Layout::new(&staged, entry, confinement), view, staged, stages, setup })
    }

    pub fn make_spare(&self, planner: &mut Planner, scope: Scope) -> Result<Spare, Problem> {
        // It starts while the plan is made.
        let launcher = Launcher::start()?;
        let call = planner.folder.for_call();
        let role = Role::Call(ExitRequests::new().0);
        let Fitted { layout, .. } = self.fit(planner, &scope, &call, &role, None)?;
        let launcher = self.running_holder()?.enter_by(launcher, layout.entry.clone())?;
        launcher.order(&Order::StandBy(Box::new(layout.confinement.clone())), &[])?;
        Ok(Spare { launcher, scope, layout, call, passed_over: 0 })
    }

    pub fn start(
        &mut self,
        planner: &mut Planner,
        mut launch: Launch,
    ) -> Result<(Process, View), Problem> {
        let is_job = launch.is_job();
        // Only a call's streams are sure to be pipes, which need no Landlock rule.
        let is_call = matches!(launch.role, Role::Call(_)) && planner.overlays.is_none();
        let mut spare = is_call.then(|| self.spares.take(&launch.scope)).flatten();
        let mut attempt = 1;
        loop {
            let Launch { scope, invocation, role, .. } = &launch;
            let (launcher, call, made_from) = match spare.take() {
                Some(Spare { launcher, call, layout, .. }) => {
                    // It looks while the plan is fitted. A failure shows in `is_silent` or at the cue.
                    launcher.order(&Order::CheckMounts, &[]).or_log();
                    (launcher, call, Some(layout))
                }
                // It starts while the plan is made.
                None => (Launcher::start()?, planner.folder.for_call(), None),
            };
            let Fitted { mut view, staged, stages, setup, layout } =
                self.fit(planner, scope, &call, role, Some(&launch))?;
            if made_from.as_ref().is_some_and(|it| *it != layout || !launcher.is_silent()) {
                launcher::drop_aside((launcher, call));
                continue;
            }
            if !(planner.has_journal && journal::is_available(&view.workspace)) {
                hard_links::unshare_ahead(&staged, &view.workspace)?;
            }
            let exec = process::exec(invocation, &staged.environment);
            // The shell's variables are later compared with these, to find what the call exported.
            view.plan.environment = staged.environment;
            let started = match made_from {
                Some(_) => Process::cue(launcher, exec, invocation, setup),
                None => self.running_holder()?.enter_by(launcher, layout.entry).and_then(|it| {
                    let program =
                        Program { exec, confinement: Some(layout.confinement), guest: None };
                    Process::start(it, program, invocation, Some(setup))
                }),
            };
            match started {
                Ok(mut process) => {
                    // A stage is a copy, which would be old by the time of the next call.
                    if is_call && stages.is_empty() {
                        self.spares.note_launch(scope);
                    }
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
                    attempt += 1;
                    launch.planned_since = None;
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
        let is_due = !std::mem::replace(&mut self.is_measured, true)
            && self.next_measure.is_none_or(|next| started >= next);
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
        self.spares.clear();
        holder.caches.drop_layers();
        planner.notices.push(format!("{grown}, and were dropped; tools will download again"));
        if holder.mount_caches_afresh().or_warn().is_none() {
            self.holder = None;
            self.hold(planner).or_warn();
        }
    }
}
