//! What surrounds every call that can write: a snapshot before it, and the guard and its diff after it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use crate::policy::exit::{Exit, Grant};
use crate::problem::Problem;
use crate::protocol::{ExitKind, Tally};
use crate::sandbox::guard::{Baseline, Quarantined, Since};
use crate::sandbox::journal::Witness;
use crate::sandbox::{Sandbox, Scope, Site, View};
use crate::sync::lock;
use crate::text::listed;
use crate::undo::{History, Recorded, Undo};

#[derive(Default)]
pub struct Oversight {
    pub undo: Undo,
    /// The floors as they stood when a job was last left running. It may have planted more since.
    left_to_jobs: Mutex<Option<Baseline>>,
}

pub struct Aftermath {
    pub recorded: Recorded,
    pub quarantined: Vec<Quarantined>,
}

impl Oversight {
    /// The value is `None` if the user interrupted the wait for the snapshot, and `work` never ran.
    pub fn around<T>(
        &self,
        sandbox: &Sandbox,
        mut scope: Scope,
        granted: &[Exit],
        has_jobs: &dyn Fn() -> bool,
        stop: &CancellationToken,
        work: impl FnOnce() -> T,
    ) -> Result<(Option<T>, Aftermath), Problem> {
        // A grant lifts a mask for the command, and never for the snapshot.
        let masks = Vec::from_iter(granted.iter().filter_map(|exit| match &exit.grant {
            Grant::Write(mask) if exit.kind == ExitKind::MaskedRead => Some(mask),
            _ => None,
        }));
        scope.grants.retain(|grant| matches!(grant, Grant::Write(path) if !masks.contains(&path)));
        let paths: Vec<PathBuf> = scope
            .grants
            .iter()
            .filter_map(
                |grant| if let Grant::Write(path) = grant { Some(path.clone()) } else { None },
            )
            .collect();
        let mut quarantined = self.check_jobs(sandbox, has_jobs());
        let is_outside = granted.iter().any(|exit| exit.grant == Grant::Outside);
        if is_outside {
            self.undo.journal.lose_sight();
        }
        let look = || sandbox.view(scope.clone());
        let before = look()?;
        let Some(ticket) = self.undo.before_call(&before, has_jobs(), stop) else {
            return Ok((None, Aftermath { recorded: Recorded::default(), quarantined }));
        };
        paths.iter().for_each(|path| self.accept_path(path));
        // A stage is copied back by Backstay, and not by the command.
        let is_staged = |path: &&PathBuf| {
            !path.is_dir()
                || granted
                    .iter()
                    .any(|exit| exit.takes_folder && exit.grant == Grant::Write(path.to_path_buf()))
        };
        let announced =
            paths.iter().filter(is_staged).try_for_each(|path| self.announce(path, &before.site));
        // With the user's full rights, a command may write whatever it likes.
        let mut baseline =
            (!is_outside).then(|| Baseline::new(sandbox, &before, scope.clone(), paths));
        if let Some(baseline) = &mut baseline {
            masks.iter().for_each(|mask| baseline.keep_secret_values(mask));
        }
        let jobs_before = sandbox.jobs_started();
        let value = announced
            .and_then(|()| baseline.iter().try_for_each(Baseline::check_recorded))
            .map(|()| work());
        let leaves_jobs = has_jobs();
        let starts_job = sandbox.jobs_started() > jobs_before;
        let after = if let Some(baseline) = &baseline {
            let (planted, after) = self.enforce(baseline, sandbox, Since::Call);
            // A file of the user's can become a floor by a new setting, and undo must bring it back.
            for item in planted.iter().filter(|item| !item.replaced_mask()) {
                let _ = self.undo.journal.announce(&item.path);
            }
            quarantined.extend(planted);
            after
        } else {
            self.accept_all(sandbox, leaves_jobs);
            look()
        };
        if let (true, Ok(after)) = (leaves_jobs, &after) {
            // The view that was checked is the next baseline, so nothing slips in between.
            let mut left = lock(&self.left_to_jobs);
            let mut held = left.as_ref().map(|left| left.scope.clone()).unwrap_or_default();
            let new =
                scope.grants.iter().filter(|grant| starts_job && !held.grants.contains(grant));
            held.grants.extend(new.cloned().collect::<Vec<_>>());
            let wider =
                (held.grants != scope.grants).then(|| sandbox.view(held.clone()).ok()).flatten();
            *left = Some(Baseline::new(sandbox, wider.as_ref().unwrap_or(after), held, Vec::new()));
        }
        let recorded = self.undo.after_call(ticket, &after.unwrap_or(before), has_jobs());
        Ok((Some(value?), Aftermath { recorded, quarantined }))
    }

    /// Runs the guard, which leaves the floors that the journal knows to be the user's.
    fn enforce(
        &self,
        baseline: &Baseline,
        sandbox: &Sandbox,
        since: Since,
    ) -> (Vec<Quarantined>, Result<View, Problem>) {
        let spared = RefCell::new(BTreeSet::new());
        let is_users = |path: &Path| {
            let is_users = self.undo.journal.is_users(path);
            spared.borrow_mut().extend(is_users.then(|| path.to_owned()));
            is_users
        };
        let (planted, view) = baseline.enforce(sandbox, since, &is_users);
        if let Ok(view) = &view {
            let files = spared.take().into_iter().filter(|path| !path.is_dir());
            let names: Vec<String> = files.map(|path| view.site.show(&path)).collect();
            self.undo.notify((!names.is_empty()).then(|| {
                format!("kept as yours, since no command was seen to make it: {}", listed(&names))
            }));
        }
        (planted, view)
    }

    /// Before Backstay itself writes to a path, as a part of the turn.
    pub fn announce(&self, path: &Path, site: &Site) -> Result<(), Problem> {
        self.undo.journal.announce(path).map_err(|loss| {
            Problem::failed(format!("not done: undo cannot keep {}: {}", site.show(path), loss.why))
                .fix("change it by a command that can write its folder, which asks first")
        })
    }

    /// Quarantines what jobs have planted since the last look.
    pub fn check_jobs(&self, sandbox: &Sandbox, has_jobs: bool) -> Vec<Quarantined> {
        let mut left = lock(&self.left_to_jobs);
        let Some(baseline) = left.as_ref() else { return Vec::new() };
        let (planted, view) = self.enforce(baseline, sandbox, Since::Jobs);
        // The next baseline is the very view that was checked, so nothing slips in between.
        if let Ok(view) = view {
            *left =
                has_jobs.then(|| Baseline::new(sandbox, &view, baseline.scope.clone(), Vec::new()));
        }
        planted
    }

    /// Takes the floors as they are now for the user's own.
    pub fn accept_all(&self, sandbox: &Sandbox, has_jobs: bool) {
        let scope = self.scope_of_jobs();
        let view = has_jobs.then(|| sandbox.view(scope.clone()).ok()).flatten();
        if let Some(view) = &view {
            sandbox.protect_new_floors();
            lock(&self.left_to_jobs)
                .iter()
                .for_each(|old| old.follow_new_repositories(sandbox, &view.plan));
            sandbox.accept_floors("/".as_ref(), &view.plan);
        }
        *lock(&self.left_to_jobs) =
            view.map(|view| Baseline::new(sandbox, &view, scope, Vec::new()));
    }

    /// With the folders that were granted to the jobs that may still run.
    fn scope_of_jobs(&self) -> Scope {
        lock(&self.left_to_jobs).as_ref().map(|left| left.scope.clone()).unwrap_or_default()
    }

    fn accept_path(&self, path: &Path) {
        lock(&self.left_to_jobs).iter_mut().for_each(|baseline| baseline.accept(path));
    }

    /// Puts a quarantined file back, as a change of the running turn.
    pub fn release(
        &self,
        sandbox: &Sandbox,
        item: &Quarantined,
        has_jobs: bool,
    ) -> Result<(), Problem> {
        if item.replaced_mask() {
            return item.release(sandbox);
        }
        let view = sandbox.view(Scope::default())?;
        let ticket = self.undo.before_call(&view, has_jobs, &CancellationToken::new());
        let released = self.announce(&item.path, &view.site).and_then(|()| item.release(sandbox));
        if has_jobs {
            sandbox.protect_new_floors();
        }
        sandbox.accept_floors(&item.path, &view.plan);
        self.accept_path(&item.path);
        ticket.map(|ticket| self.undo.after_call(ticket, &view, has_jobs));
        released
    }

    /// Takes the turn's snapshots ahead of need. A failure shows again in the next call.
    pub fn prepare(&self, sandbox: &Sandbox, read_only: bool, stop: &CancellationToken) {
        if let Ok(view) = sandbox.view(Scope { read_only, ..Scope::default() }) {
            let _ = self.undo.prepare(&view, stop);
        }
    }

    pub fn finish_turn(
        &self,
        sandbox: &Sandbox,
        site: &Site,
        has_jobs: bool,
    ) -> (Vec<PathBuf>, Tally) {
        let with_jobs = has_jobs.then(|| sandbox.view(self.scope_of_jobs()).ok()).flatten();
        self.undo.finish_turn(
            site,
            &|| Ok(sandbox.view(Scope::default())?.plan),
            with_jobs.as_ref(),
        )
    }

    pub fn history<T>(
        &self,
        sandbox: &Sandbox,
        site: &Site,
        has_jobs: bool,
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        self.undo.history(site, &|| Ok(sandbox.view(Scope::default())?.plan), has_jobs, work)
    }
}
