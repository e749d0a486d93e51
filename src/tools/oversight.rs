//! What surrounds every call that can write: a snapshot before it, and the guard and its diff after it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use crate::policy::exit::{Exit, ExitKind, Grant};
use crate::problem::Problem;
use crate::sandbox::guard::{Baseline, Quarantined};
use crate::sandbox::journal::Witness;
use crate::sandbox::{Sandbox, Scope, Site};
use crate::sync::lock;
use crate::undo::{FileDiff, History, Tally, Undo};

#[derive(Default)]
pub struct Oversight {
    pub undo: Undo,
    /// The floors as they stood when a job was last left running. It may have planted more since.
    left_to_jobs: Mutex<Option<Baseline>>,
}

pub struct Aftermath {
    pub diffs: Vec<FileDiff>,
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
        scope.grants.retain(|grant| {
            matches!(grant, Grant::Write(_))
                && !granted
                    .iter()
                    .any(|exit| exit.grant == *grant && exit.kind == ExitKind::MaskedRead)
        });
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
            return Ok((None, Aftermath { diffs: Vec::new(), quarantined }));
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
        let baseline = Baseline::new(before.plan.clone(), paths);
        let value = announced.map(|()| work());
        let leaves_jobs = has_jobs();
        let after = if is_outside {
            // With the user's full rights, a command may write whatever it likes.
            self.accept_all(sandbox, leaves_jobs);
            look()
        } else {
            let (planted, after) = baseline.enforce(&look);
            quarantined.extend(planted);
            after
        };
        if let (true, Ok(after)) = (leaves_jobs, &after) {
            // An older baseline stays: a job may have been quicker than this call's own.
            lock(&self.left_to_jobs)
                .get_or_insert_with(|| Baseline::new(after.plan.clone(), Vec::new()));
        }
        let diffs = self.undo.after_call(ticket, &after.unwrap_or(before), has_jobs());
        Ok((Some(value?), Aftermath { diffs, quarantined }))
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
        let (planted, view) = baseline.enforce(&|| sandbox.view(Scope::default()));
        // The next baseline is the very view that was checked, so nothing slips in between.
        if let Ok(view) = view {
            *left = has_jobs.then(|| Baseline::new(view.plan, Vec::new()));
        }
        planted
    }

    /// Takes the floors as they are now for the user's own.
    pub fn accept_all(&self, sandbox: &Sandbox, has_jobs: bool) {
        let view = has_jobs.then(|| sandbox.view(Scope::default()).ok()).flatten();
        *lock(&self.left_to_jobs) = view.map(|view| Baseline::new(view.plan, Vec::new()));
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
        let view = sandbox.view(Scope::default())?;
        let ticket = self.undo.before_call(&view, has_jobs, &CancellationToken::new());
        let released = self.announce(&item.path, &view.site).and_then(|()| item.release());
        self.accept_path(&item.path);
        ticket.map(|ticket| self.undo.after_call(ticket, &view, has_jobs));
        released
    }

    /// Takes the turn's snapshots ahead of need. A failure shows again in the next call.
    pub fn prepare(&self, sandbox: &Sandbox, read_only: bool, stop: &CancellationToken) {
        if let Ok(view) = sandbox.view(Scope { read_only, ..Scope::default() }) {
            self.undo.prepare(&view, stop);
        }
    }

    pub fn finish_turn(
        &self,
        sandbox: &Sandbox,
        site: &Site,
        has_jobs: bool,
    ) -> (Vec<PathBuf>, Tally) {
        let with_jobs = has_jobs.then(|| sandbox.view(Scope::default()).ok()).flatten();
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
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        self.undo.history(site, &|| Ok(sandbox.view(Scope::default())?.plan), work)
    }
}
