//! What surrounds every change of a turn: a snapshot before it, and the guard and undo's record after it.
//! Jobs write between calls too, so the guard also keeps a baseline for them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use crate::diagnostics::{OrLog, Stopwatch};
use crate::fs::observer::FsObserver;
use crate::planner::{Scope, View};
use crate::policy::exit::{Exit, Grant};
use crate::problem::Problem;
use crate::protocol::{ExitKind, Tally};
use crate::sandbox::guard::{Baseline, Quarantined, Since};
use crate::sandbox::journal;
use crate::sync::lock;
use crate::text::listed;
use crate::tools::Toolbox;
use crate::undo::{History, Recorded, Ticket};
use crate::workspace::Workspace;

/// Its methods block.
pub struct Recorder {
    pub tools: Arc<Toolbox>,
    /// The floors as they stood when a job was last left running. It may have planted more since.
    left_to_jobs: Mutex<Option<Baseline>>,
    /// What the guard took out around work that then failed. The next look at the jobs hands it on.
    untold: Mutex<Vec<Quarantined>>,
}

/// The result of work that undo and the guard have covered.
pub struct Covered<T> {
    /// `None` if the user interrupted the wait for the snapshot, and the work never ran.
    pub value: Option<T>,
    pub changes: Recorded,
    pub quarantined: Vec<Quarantined>,
}

/// What a call can spare itself.
#[derive(Clone, Copy, Default)]
pub struct Shortcuts {
    /// A plan that was made since serves again.
    pub planned_since: Option<Instant>,
    /// The snapshot waits for the command's first change, which the journal holds until it is taken.
    pub may_put_off_snapshot: bool,
}

impl Recorder {
    pub fn new(tools: Arc<Toolbox>) -> Self {
        Self { tools, left_to_jobs: Mutex::default(), untold: Mutex::default() }
    }

    pub fn around<T>(
        &self,
        scope: Scope,
        stop: &CancellationToken,
        work: impl FnOnce() -> T,
    ) -> Result<Covered<T>, Problem> {
        self.around_call(scope, Shortcuts::default(), &[], stop, work)
    }

    pub fn around_call<T>(
        &self,
        mut scope: Scope,
        shortcuts: Shortcuts,
        granted: &[Exit],
        stop: &CancellationToken,
        work: impl FnOnce() -> T,
    ) -> Result<Covered<T>, Problem> {
        let Toolbox { sandbox, undo, .. } = &*self.tools;
        let mut watch = Stopwatch::start();
        // A grant lifts a mask for the command, and never for the snapshot.
        let masks = Vec::from_iter(granted.iter().filter_map(|exit| match &exit.grant {
            Grant::Write(mask) if exit.kind == ExitKind::MaskedRead => Some(mask),
            _ => None,
        }));
        scope.grants.retain(|grant| matches!(grant, Grant::Write(path) if !masks.contains(&path)));
        let paths: Vec<PathBuf> = scope
            .grants
            .iter()
            .filter_map(|grant| match grant {
                Grant::Write(path) => Some(path.clone()),
                _ => None,
            })
            .collect();
        let by_jobs = self.check_jobs(self.tools.has_jobs());
        lock(&self.untold).extend(by_jobs);
        let tell = || std::mem::take(&mut *lock(&self.untold));
        let is_outside = granted.iter().any(|exit| exit.grant == Grant::Outside);
        if is_outside {
            undo.journal.lose_sight();
        }
        let before = sandbox.view_since(shortcuts.planned_since, scope.clone())?;
        let Some(ticket) = self.snapshot(&before, &scope, shortcuts, stop) else {
            return Ok(Covered { value: None, changes: Recorded::default(), quarantined: tell() });
        };
        paths.iter().for_each(|path| self.accept_path(path));
        // A stage is copied back by Backstay, and not by the command.
        let is_taken = |path: &Path| {
            granted
                .iter()
                .any(|exit| exit.takes_folder && exit.grant == Grant::Write(path.to_owned()))
        };
        let mut staged = paths.iter().filter(|path| !path.is_dir() || is_taken(path));
        let announced = staged.try_for_each(|path| undo.announce(path, &before.workspace));
        // With the user's full rights, a command may write whatever it likes.
        let mut baseline =
            (!is_outside).then(|| Baseline::new(sandbox, &before, scope.clone(), paths));
        if let Some(baseline) = &mut baseline {
            masks.iter().for_each(|mask| baseline.keep_secret_values(mask));
        }
        let jobs_before = sandbox.jobs_started();
        let ready = announced.and_then(|()| baseline.iter().try_for_each(Baseline::check_recorded));
        watch.lap("snapshot_ms");

        let value = ready.map(|()| work());
        undo.journal.drop_put_off_snapshot();
        watch.lap("run_ms");

        let leaves_jobs = self.tools.has_jobs();
        let starts_job = sandbox.jobs_started() > jobs_before;
        let after = if let Some(baseline) = &baseline {
            let (planted, after) = self.enforce(baseline, Since::Call);
            // A file of the user's can become a floor by a new setting, and undo must bring it back.
            for item in planted.iter().filter(|item| !item.replaced_mask()) {
                undo.journal.announce(&item.path).or_warn();
            }
            lock(&self.untold).extend(planted);
            after
        } else {
            self.accept_all(leaves_jobs);
            sandbox.view(scope.clone())
        };
        let after = after.or_warn();
        if let Some(after) = after.as_ref().filter(|_| leaves_jobs) {
            self.leave_to_jobs(after, &scope, starts_job);
        }
        watch.lap("guard_ms");
        undo.journal.state().began_early = None;
        let after = after.unwrap_or(before);
        let changes =
            lock(&ticket).take().map(|it| undo.after_call(it, &after, self.tools.has_jobs()));
        let changes = changes.unwrap_or_default();
        watch.lap("undo_ms");
        Ok(Covered { value: Some(value?), changes, quarantined: tell() })
    }

    /// `None` if the user interrupts. The ticket of a snapshot that is put off comes once that is taken.
    fn snapshot(
        &self,
        view: &View,
        scope: &Scope,
        shortcuts: Shortcuts,
        stop: &CancellationToken,
    ) -> Option<Arc<Mutex<Option<Ticket>>>> {
        let undo = &self.tools.undo;
        let has_jobs = self.tools.has_jobs();
        let is_journaled =
            view.workspace.capabilities.has_supervisor && journal::is_available(&view.workspace);
        if !(shortcuts.may_put_off_snapshot && is_journaled)
            || has_jobs
            || undo.has_loose_ends(&view.workspace)
        {
            return undo.before_call(view, has_jobs, stop).map(|it| Arc::new(Mutex::new(Some(it))));
        }
        let ticket = Arc::new(Mutex::new(None));
        let place = ticket.clone();
        let tools = self.tools.clone();
        let earlier = view.clone();
        let scope = scope.clone();
        let stop = stop.clone();
        undo.journal.put_off_snapshot(move || {
            // By then the user may have made a mask, which undo must not copy.
            let view = tools
                .sandbox
                .view_since(shortcuts.planned_since, scope)
                .or_warn()
                .unwrap_or(earlier);
            *lock(&place) = tools.undo.before_first_change(&view, &stop);
        });
        Some(ticket)
    }

    /// For what the guard took out where nobody can be asked. The next call hands it on.
    pub fn tell_later(&self, quarantined: Vec<Quarantined>) {
        lock(&self.untold).extend(quarantined);
    }

    /// Makes the view that was just checked the jobs' next baseline, so that nothing slips in between.
    /// A job that the call has started keeps the call's grants.
    fn leave_to_jobs(&self, checked: &View, scope: &Scope, starts_job: bool) {
        let sandbox = &self.tools.sandbox;
        let mut left = lock(&self.left_to_jobs);
        let mut held = left.as_ref().map(|left| left.scope.clone()).unwrap_or_default();
        let new = scope.grants.iter().filter(|grant| starts_job && !held.grants.contains(grant));
        held.grants.extend(new.cloned().collect::<Vec<_>>());
        let wider =
            (held.grants != scope.grants).then(|| sandbox.view(held.clone()).or_warn()).flatten();
        *left = Some(Baseline::new(sandbox, wider.as_ref().unwrap_or(checked), held, Vec::new()));
    }

    /// Runs the guard, which leaves the floors that the journal knows to be the user's.
    fn enforce(
        &self,
        baseline: &Baseline,
        since: Since,
    ) -> (Vec<Quarantined>, Result<View, Problem>) {
        let spared = RefCell::new(BTreeSet::new());
        let is_users = |path: &Path| {
            let is_users = self.tools.undo.journal.is_users(path);
            spared.borrow_mut().extend(is_users.then(|| path.to_owned()));
            is_users
        };
        let (planted, view) = baseline.enforce(&self.tools.sandbox, since, &is_users);
        if let Ok(view) = &view {
            let files = spared.take().into_iter().filter(|path| !path.is_dir());
            let names: Vec<String> = files.map(|path| view.workspace.show(&path)).collect();
            self.tools.undo.notify((!names.is_empty()).then(|| {
                format!("kept as yours, since no command was seen to make it: {}", listed(&names))
            }));
        }
        (planted, view)
    }

    /// Quarantines what jobs have planted since the last look.
    pub fn check_jobs(&self, has_jobs: bool) -> Vec<Quarantined> {
        let mut left = lock(&self.left_to_jobs);
        let mut all = std::mem::take(&mut *lock(&self.untold));
        let Some(baseline) = left.as_ref() else { return all };
        let (planted, view) = self.enforce(baseline, Since::Jobs);
        all.extend(planted);
        // The next baseline is the very view that was checked, so nothing slips in between.
        if let Ok(view) = view {
            *left = has_jobs.then(|| {
                Baseline::new(&self.tools.sandbox, &view, baseline.scope.clone(), Vec::new())
            });
        }
        all
    }

    /// Takes the floors as they are now for the user's own.
    pub fn accept_all(&self, has_jobs: bool) {
        let scope = self.scope_of_jobs();
        let view = has_jobs.then(|| self.tools.sandbox.view(scope.clone()).or_warn()).flatten();
        if let Some(view) = &view {
            self.tools.sandbox.protect_new_floors();
            lock(&self.left_to_jobs)
                .iter()
                .for_each(|old| old.follow_new_repositories(&self.tools.sandbox, &view.plan));
            self.tools.sandbox.accept_floors("/".as_ref(), &view.plan);
        }
        *lock(&self.left_to_jobs) =
            view.map(|view| Baseline::new(&self.tools.sandbox, &view, scope, Vec::new()));
    }

    /// With the folders that were granted to the jobs that may still run.
    fn scope_of_jobs(&self) -> Scope {
        lock(&self.left_to_jobs).as_ref().map(|left| left.scope.clone()).unwrap_or_default()
    }

    fn accept_path(&self, path: &Path) {
        lock(&self.left_to_jobs).iter_mut().for_each(|baseline| baseline.accept(path));
    }

    /// Puts a quarantined file back, as a change of the running turn.
    pub fn release(&self, item: &Quarantined) -> Result<(), Problem> {
        let has_jobs = self.tools.has_jobs();
        if item.replaced_mask() {
            return item.release(&self.tools.sandbox);
        }
        let view = self.tools.sandbox.view(Scope::default())?;
        let ticket = self.tools.undo.before_call(&view, has_jobs, &CancellationToken::new());
        let released = self
            .tools
            .undo
            .announce(&item.path, &view.workspace)
            .and_then(|()| item.release(&self.tools.sandbox));
        if has_jobs {
            self.tools.sandbox.protect_new_floors();
        }
        self.tools.sandbox.accept_floors(&item.path, &view.plan);
        self.accept_path(&item.path);
        ticket.map(|ticket| self.tools.undo.after_call(ticket, &view, has_jobs));
        released
    }

    /// Takes the turn's snapshots ahead of need. A failure shows again in the next call.
    pub fn prepare(&self, read_only: bool, stop: &CancellationToken) {
        if let Some(view) =
            self.tools.sandbox.view(Scope { read_only, ..Scope::default() }).or_log()
        {
            self.tools.undo.prepare(&view, stop).or_log();
        }
    }

    pub fn finish_turn(&self, workspace: &Workspace) -> (Vec<PathBuf>, Tally) {
        let has_jobs = self.tools.has_jobs();
        let with_jobs =
            has_jobs.then(|| self.tools.sandbox.view(self.scope_of_jobs()).or_warn()).flatten();
        self.tools.undo.finish_turn(
            workspace,
            &|| Ok(self.tools.sandbox.view(Scope::default())?.plan),
            with_jobs.as_ref(),
        )
    }

    pub fn history<T>(
        &self,
        workspace: &Workspace,
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let has_jobs = self.tools.has_jobs();
        self.tools.undo.history(
            workspace,
            &|| Ok(self.tools.sandbox.view(Scope::default())?.plan),
            has_jobs,
            work,
        )
    }
}
