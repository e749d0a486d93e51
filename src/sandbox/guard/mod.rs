//! Looks at the floors after a command: those that did not exist, which no mount could protect, and
//! those that were lifted for git. What the command authored there would run later with the user's
//! rights, so it moves to quarantine. What git brought from the user's own history stays.

mod baseline;
mod git_helper;
mod lifetime;
mod offence;
mod provenance;
mod quarantine;
mod recovery;
mod secret_values;
mod suspects;
mod tips;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use baseline::{Baseline, Since};
use git_helper::GitHelper;
use offence::{Offence, Planted};
use provenance::Provenance;
pub use quarantine::Quarantined;
pub use recovery::{Recovered, recover};
pub use suspects::foresee;
use suspects::{Suspect, harmful_setting};

use super::evidence::activity::{Activity, Contents, FileState, read_contents};
use super::evidence::record::Noted;
use super::evidence::stored::Line;
use super::evidence::tips::Tips;
use super::handle::Sandbox;
use crate::diagnostics::OrLog;
use crate::fs::files;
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
        let configs = granted.iter().filter(|path| {
            git_config::has_config_name(path) && path.with_file_name("HEAD").exists()
        });
        let mut baseline = Self {
            configs: configs.map(|path| (path.clone(), read_contents(path, &view.plan))).collect(),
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
            let (mut planted, seen) =
                self.examine(suspects, current, &activity, &mut provenance, has_jobs, is_users);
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
                && crate::fs::files::is_locked(path)
        });
        closed.filter_map(|(path, _)| files::unlock(path)).count() > 0
    }

    fn harmful_configs(&self, view: &View) -> impl Iterator<Item = Planted> {
        self.configs.iter().filter_map(|(path, before)| {
            let earlier = before.get(path).cloned();
            let old = earlier.as_ref().and_then(|it| it.version.as_ref());
            let reason = harmful_setting(view, path, old.map_or(&[], |old| &old.bytes))?;
            Some(Planted { path: path.clone(), reason: Offence::AtFloor(reason), earlier })
        })
    }

    /// Of the suspects, what is neither as it was nor from the user's own history. Also gives all that it read.
    fn examine(
        &self,
        suspects: Vec<Suspect>,
        view: &View,
        activity: &Activity,
        provenance: &mut Provenance,
        has_jobs: bool,
        is_users: &dyn Fn(&Path) -> bool,
    ) -> (Vec<Planted>, Contents) {
        let earlier =
            |path: &Path| activity.lifted.values().find_map(|contents| contents.get(path));
        // A command that races its own system calls can hide from the journal, so after an
        // injection hit the journal's word does not count.
        let trusts_journal = |path: &Path| {
            !view.workspace.tainted && !activity.lifted.keys().any(|floor| path.starts_with(floor))
        };
        let is_accepted = |path: &Path| {
            activity.accepted.iter().any(|floor| path.starts_with(floor))
                || (trusts_journal(path) && is_users(path))
                || self.killed.as_ref().is_some_and(|killed| killed.rules_out(path, &self.plan))
        };
        let found: Vec<(Suspect, Contents)> = suspects
            .into_iter()
            .map(|suspect| {
                let mut contents = read_contents(&suspect.path, &view.plan);
                let changed = contents.iter().filter(|(path, state)| {
                    !is_accepted(path) && earlier(path).is_none_or(|earlier| !state.is_as(earlier))
                });
                if suspect.could_be_checked_out
                    && changed.filter(|(path, state)| cut_subjects(path, state)).count() > 0
                {
                    contents = read_contents(&suspect.path, &view.plan);
                }
                (suspect, contents)
            })
            .collect();
        let is_changed = |(path, state): &(&PathBuf, &FileState)| {
            !is_accepted(path) && earlier(path).is_none_or(|earlier| !state.is_as(earlier))
        };
        let from_git = found.iter().filter(|(suspect, _)| suspect.could_be_checked_out);
        let candidates = from_git.flat_map(|(_, contents)| contents.iter().filter(is_changed));
        // Through another name or an open descriptor, it could be changed after it has passed.
        let is_settled = |(path, state): &(&PathBuf, &FileState)| {
            let is_plain = state
                .version
                .as_ref()
                .is_some_and(|it| *it == it.without_harmful_subjects(is_prose(path)));
            is_plain && !state.has_other_names && !(has_jobs && is_being_written(path))
        };
        let vouched =
            provenance.vouched(&candidates.filter(is_settled).collect::<Vec<_>>(), &view.plan);

        let mut planted = Vec::<Planted>::new();
        let mut seen = BTreeSet::new();
        let mut has_planted_first = false;
        for (Suspect { path, reason, comes_second, .. }, contents) in &found {
            if *comes_second && has_planted_first {
                break;
            }
            let authored =
                contents.iter().filter(is_changed).filter(|(path, _)| !vouched.contains(*path));
            let authored: Vec<&PathBuf> = authored.map(|(path, _)| path).collect();
            let is_new = !activity.lifted.keys().any(|floor| path.starts_with(floor));
            let goes_whole = is_new && authored.len() == contents.len() && !is_accepted(path);
            for path in if goes_whole { vec![path] } else { authored } {
                if !path.ancestors().any(|above| seen.contains(above)) {
                    seen.insert(path.clone());
                    has_planted_first |= !comes_second;
                    planted.push(Planted {
                        path: path.clone(),
                        reason: Offence::AtFloor(reason.clone()),
                        earlier: earlier(path).cloned(),
                    });
                }
            }
        }
        (planted, found.into_iter().flat_map(|(_, contents)| contents).collect())
    }
}

fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["md", "mdc", "txt"].iter().any(|known| ending == *known))
}

/// Takes a commit's subject, which a command may have chosen, out of a conflict's marks. Says whether it did.
fn cut_subjects(path: &Path, state: &FileState) -> bool {
    let Some(version) = state.version.as_ref().filter(|it| !it.is_link && !state.has_other_names)
    else {
        return false;
    };
    let plain = version.without_harmful_subjects(is_prose(path));
    plain != *version
        && quarantine::put_back(path, &FileState { version: Some(plain), ..state.clone() })
            .or_warn()
            .is_some()
}

fn is_being_written(path: &Path) -> bool {
    let held = files::open_root().and_then(|root| files::Handle::open(root, path));
    held.and_then(|held| held.reader()).is_ok_and(|file| crate::fs::lease::has_writer(&file))
}
