//! A launch in the bwrap sandbox, from nothing or from the spare one.

use super::Worker;
use crate::net;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::folder::Leftovers;
use crate::sandbox::holder::Holder;
use crate::sandbox::launcher::wire::Proxy;
use crate::sandbox::process::{self, Invocation, Process};
use crate::sandbox::spare::{Layout, Spare};
use crate::sandbox::stage::{self, Stage};
use crate::sandbox::watch::Watched;
use crate::sandbox::{Role, Scope, View, elsewhere, launch, network};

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
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<Fitted, Problem> {
        let mut view = self.plan(scope, &call.path)?;
        adjust(&mut view.plan);
        if view.site.settings.blanks_all() {
            elsewhere::blank_git(&mut view.plan);
        }
        let folder = &self.planner.folder;
        let network = network::fit(&mut view.plan, &view.site, (folder, call), role, &scope.grants)
            .map_err(|error| Problem::caused("cannot set up the command's proxy", &error))?;
        let mut staged = view.plan.clone();
        let stages = stage::prepare(&mut staged, &call.path)?;
        let pins = Vec::from_iter(view.plan.pins());
        let entry = process::entry(&staged, &pins, self.running_holder()?, (folder, &call.path))
            .map_err(|failure| Problem::failed(failure.message))?;
        Ok(Fitted { layout: Layout::new(&staged, entry), view, staged, stages, network })
    }

    /// Starts the sandbox that such a command would get. A failure shows again in that call.
    pub fn start_spare(&mut self, scope: &Scope, role: &Role) {
        if self.spare.is_some() || self.holder.is_none() || self.is_rehearsing() {
            return;
        }
        let call = self.planner.folder.for_call();
        self.spare = self.fit(scope, &call, role, &|_| {}).ok().and_then(|fitted| {
            let launcher = self.holder.as_ref()?.enter(fitted.layout.entry.clone(), true).ok()?;
            Some(Spare { launcher, layout: fitted.layout, call })
        });
    }

    pub fn drop_spare(&mut self) {
        self.spare.take().into_iter().for_each(launch::drop_aside);
    }

    pub(super) fn launch_contained(
        &mut self,
        scope: &Scope,
        invocation: &Invocation,
        role: &Role,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<(Process, View), Problem> {
        self.cap_layers();
        // What a running job could see, this call could read from its output.
        self.look();
        let (is_job, mut attempt) = (matches!(role, Role::Job), 1);
        loop {
            let (call, spare) = match self.spare.take_if(|_| scope.grants.is_empty()) {
                Some(Spare { launcher, layout, call }) => (call, Some((launcher, layout))),
                None => (self.planner.folder.for_call(), None),
            };
            let Fitted { view, staged, stages, network, layout } =
                self.fit(scope, &call, role, adjust)?;
            let holder = self.running_holder()?;
            let launcher = match spare {
                Some((launcher, made_from)) if made_from == layout && launcher.is_silent() => {
                    Ok(launcher)
                }
                Some((launcher, _)) => {
                    launch::drop_aside((launcher, call));
                    continue;
                }
                None => holder.enter(layout.entry, false),
            };
            let started = launcher.and_then(|launcher| {
                let (place, network) = ((holder, &self.planner.folder), (Some(network), is_job));
                Process::contained(launcher, &staged, &view.site, place, invocation, network)
            });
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
