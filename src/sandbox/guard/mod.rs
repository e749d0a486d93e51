//! Looks at the floors after a command: those that did not exist, which no mount could protect, and
//! those that were lifted for git. What the command authored there would run later with the user's
//! rights, so it moves to quarantine. What git brought from the user's own history stays.
//!
//! A `Baseline` is taken before the call. Start at `Baseline::enforce`, which runs after it:
//!
//! 1. `suspects` lists the floors that a command could have written.
//! 2. `examine` keeps what is unchanged, the user's, or vouched for by `provenance`.
//! 3. `quarantine` moves the rest away, and puts back what was there.
//!
//! The steps repeat until nothing moves. `recovery` takes them for a Backstay that was killed, and
//! `tests` shows the decisions as tables.

mod baseline;
mod examine;
mod git_helper;
mod lifetime;
mod offence;
mod provenance;
mod quarantine;
mod recovery;
mod secret_values;
mod suspects;
#[cfg(test)]
mod tests;
mod tips;

use std::path::{Path, PathBuf};

pub use baseline::{Baseline, Since};
use git_helper::GitHelper;
use provenance::Provenance;
pub use quarantine::Quarantined;
pub use recovery::{Recovered, recover};
pub use suspects::foresee;

use super::evidence::activity::{Activity, Contents, FileState, read_contents};
use super::evidence::record::Noted;
use super::evidence::stored::Line;
use super::evidence::tips::Tips;
use super::handle::Sandbox;
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::planner::{Scope, View};
use crate::policy::git_config;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Presence};
use crate::problem::Problem;

/// Each round can take away what made the next one's paths floors.
const ROUNDS: usize = 6;

impl Baseline {
    pub fn new(sandbox: &Sandbox, view: &View, scope: Scope, granted: Vec<PathBuf>) -> Self {
        let mut baseline = Self {
            configs: granted_configs(&granted, &view.plan),
            with_secret_values: Vec::new(),
            tips: Tips::read(&view.plan, &GitHelper::new(sandbox, &scope)),
            plan: view.plan.clone(),
            scope,
            granted,
            record: Ok(None),
            killed: None,
        };
        let activities = &sandbox.activities;
        let Self { plan, scope, granted, configs, tips, .. } = &baseline;
        let noted = Noted { plan, scope, granted, configs, tips };
        let record = activities.records.begin(&noted, &view.workspace.dirs.data);
        baseline.record =
            record.and_then(|record| activities.save().map(|()| record)).map_err(|error| {
                let what = "not run: the guard cannot note the floors in the data folder";
                Problem::unwritable(what, &error, "check that you can write that folder")
            });
        baseline
    }

    /// Fails if what a command plants would outlast a kill.
    pub fn check_recorded(&self) -> Result<(), Problem> {
        self.record.as_ref().map(drop).map_err(Problem::clone)
    }

    /// A line that is lost only has a later start doubt more, or name less.
    fn note(&self, line: &Line) {
        if let Ok(Some(record)) = &self.record {
            record.add(line).or_warn();
        }
    }

    /// Lets this path be, from now on.
    pub fn accept(&mut self, path: &Path) {
        self.note(&Line::Granted(path.into()));
        self.granted.push(path.to_owned());
    }

    /// Moves what was planted, and returns it with a view of what remains. `is_users` tells a new
    /// file that no command made.
    pub fn enforce(
        &self,
        sandbox: &Sandbox,
        since: Since,
        is_users: &dyn Fn(&Path) -> bool,
    ) -> (Vec<Quarantined>, Result<View, Problem>) {
        let (moved, view) =
            self.enforce_with(sandbox, since, is_users, || sandbox.activities.take());
        view.iter().for_each(|view| self.follow_new_repositories(sandbox, &view.plan));
        (moved, view)
    }

    fn enforce_with(
        &self,
        sandbox: &Sandbox,
        since: Since,
        is_users: &dyn Fn(&Path) -> bool,
        activity: impl FnOnce() -> Activity,
    ) -> (Vec<Quarantined>, Result<View, Problem>) {
        let look = || sandbox.view(self.scope.clone());
        let mut view = look();
        // On a throw-away machine nothing runs later with rights that the command lacked.
        if view.as_ref().is_ok_and(|view| view.workspace.is_disposable()) {
            return (Vec::new(), view);
        }
        for _ in 0..ROUNDS {
            if !view.as_ref().is_ok_and(|view| self.unlock(view)) {
                break;
            }
            view = look();
        }
        let Ok(first) = &view else { return (Vec::new(), view) };
        let activity = activity();
        let git = GitHelper::new(sandbox, &self.scope);
        let mut provenance = Provenance::new(self, &activity, &git, first.workspace.clone());
        provenance.note_changes(&first.plan, since);

        let mut moved: Vec<Quarantined> = Vec::new();
        for round in 0..ROUNDS {
            let Ok(current) = &view else { break };
            let suspects = self.suspects(current, &activity);
            // A job must not go on writing a floor that is about to pass.
            let has_jobs = !suspects.is_empty() && sandbox.protect_new_floors();
            let vouch =
                &mut |files: &[(&PathBuf, &FileState)]| provenance.vouched(files, &current.plan);
            let (mut planted, seen) =
                self.examine(suspects, current, &activity, vouch, has_jobs, is_users);
            if round == 0 {
                planted.extend(self.harmful_configs(current).chain(self.masks_that_lost_values()));
            }
            planted.retain(|it| {
                !moved.iter().any(|known| known.path == it.path && known.kept_at.is_err())
            });
            if planted.is_empty() {
                // What was looked at passes, and not what a job may have written since.
                if self.killed.is_none() {
                    sandbox.activities.note_passed(&seen);
                }
                break;
            }
            moved.extend(planted.into_iter().map(|it| quarantine::take(it, self, current, &git)));
            view = look();
        }
        (moved, view)
    }

    /// A job has no mounts on the floors of a repository that is newer than it, and they would break a clone
    /// that it is still making. So those floors count as lifted for as long as it runs.
    pub fn follow_new_repositories(&self, sandbox: &Sandbox, now: &Plan) {
        for (floor, region) in now.regions() {
            let is_there = matches!(region.presence, Presence::Fixed(_));
            if is_there
                && region.reason == Reason::GitControl
                && self.plan.enforced_at(floor).1.writes_through()
            {
                sandbox.activities.note_unmounted(floor);
            }
        }
    }

    /// A folder that the call closed around a floor counts as a floor whole, and may be the user's
    /// entire repository. Opened again, it can be searched. Says whether there was one.
    fn unlock(&self, view: &View) -> bool {
        let closed = view.plan.regions().filter(|(path, region)| {
            region.access == Access::Floor
                && self.plan.enforced_at(path).1.writes_through()
                && crate::fs::folders::is_locked(path)
        });
        closed.filter_map(|(path, _)| folders::unlock(path)).count() > 0
    }
}

/// Each git config among the granted paths, with what it holds now.
fn granted_configs(granted: &[PathBuf], plan: &Plan) -> Vec<(PathBuf, Contents)> {
    let is_config =
        |path: &&PathBuf| git_config::has_config_name(path) && path.with_file_name("HEAD").exists();
    granted.iter().filter(is_config).map(|path| (path.clone(), read_contents(path, plan))).collect()
}
