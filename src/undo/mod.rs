//! Snapshots of the write roots, and the undo and redo of whole turns.

mod apply;
mod collect;
mod compare;
mod diff;
mod disk;
mod entry;
mod git_state;
mod history;
mod join;
mod journal;
mod merge;
mod objects;
mod patch;
mod recorder;
mod records;
mod restore;
mod scan;
mod show;
mod vault;
mod watch;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use diff::{FileDiff, Hunk};
pub use history::{History, Preview, Wish};
pub use journal::Journal;
use recorder::Recorder;
pub use records::{Operation, Turn};
pub use show::{Tally, listed};
use vault::Vault;
pub use vault::size_on_disk;

use crate::config::Backend;
use crate::policy::deletes::Unsaved;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::{Site, View};
use crate::sync;

/// A call's block shows no more files than this.
const MAX_CALL_DIFFS: usize = 20;

/// Makes a plan when one is needed, which is seldom and costs a search of the project.
pub type LazyPlan<'a> = &'a dyn Fn() -> Result<Plan, Problem>;

/// One process's side of undo. Its methods block.
#[derive(Default)]
pub struct Undo {
    state: Mutex<State>,
    notices: Mutex<Vec<String>>,
    pub journal: Arc<Journal>,
}

#[derive(Default)]
struct State {
    recorder: Option<Recorder>,
    announced: Option<NewTurn>,
    /// Why this turn is no longer recorded.
    failure: Option<Problem>,
    ran_unrecorded: bool,
}

/// A turn that is about to be recorded.
#[derive(Clone)]
pub struct NewTurn {
    /// The project whose `undo` finds it.
    pub project: PathBuf,
    /// The conversation, and the turn's number in it.
    pub conversation: Option<(String, u32)>,
    pub title: String,
}

/// The roots that a running call can write.
pub struct Ticket(Vec<PathBuf>);

impl State {
    fn recorder(&mut self, site: &Site, journal: &Arc<Journal>) -> Result<&mut Recorder, Problem> {
        crate::screen::secrets::load_once(&site.dirs);
        let recorder = match self.recorder.take() {
            Some(recorder) => recorder,
            None => Recorder::new(
                Vault::open(&site.dirs.data, site.settings.undo.clone())?,
                journal.clone(),
            ),
        };
        let recorder = self.recorder.insert(recorder);
        recorder.vault.settings = site.settings.undo.clone();
        Ok(recorder)
    }
}

impl Undo {
    /// Waits for a scan that is under way, unless the user loses patience.
    fn lock(&self, stop: &CancellationToken) -> Option<MutexGuard<'_, State>> {
        loop {
            match self.state.try_lock() {
                Ok(state) => return Some(state),
                Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) if stop.is_cancelled() => return None,
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.state)
    }

    fn notify(&self, notices: impl IntoIterator<Item = String>) {
        sync::lock(&self.notices).extend(notices);
    }

    /// What the user should be told since the last time.
    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut sync::lock(&self.notices))
    }

    /// Runs a step of the recording. The first failure is said, and ends the recording of this turn.
    fn record<T>(
        &self,
        state: &mut State,
        site: &Site,
        plan: LazyPlan,
        stop: &CancellationToken,
        step: impl FnOnce(&mut Recorder) -> Result<T, Problem>,
    ) -> Option<T> {
        if state.failure.is_some() {
            return None;
        }
        let announced = state.announced.clone();
        let result = state.recorder(site, &self.journal).and_then(|recorder| {
            if let Some(turn) = announced.filter(|_| recorder.turn.is_none() || recorder.lingers) {
                recorder.finish(true)?;
                self.notify(History::open(recorder, site, plan, stop)?.notices);
                recorder.begin(&turn)?;
            }
            step(recorder)
        });
        if let (Err(problem), false, true) =
            (&result, stop.is_cancelled(), state.announced.is_some())
        {
            let message = format!(
                "undo does not cover this turn from here on, so its deletes ask first: {}",
                problem.message
            );
            self.notify([Problem { message, ..problem.clone() }.to_string()]);
            state.failure = Some(problem.clone());
            state.recorder.iter().for_each(Recorder::drop_pages);
        }
        result.ok()
    }

    /// The turn is stored with its first snapshot, so this does no I/O.
    pub fn announce_turn(&self, turn: NewTurn) {
        let title =
            turn.title.trim().lines().next().unwrap_or_default().chars().take(200).collect();
        let mut state = self.state();
        (state.announced, state.failure, state.ran_unrecorded) =
            (Some(NewTurn { title, ..turn }), None, false);
    }

    /// Takes the snapshots ahead of need: at launch, and while the model thinks.
    pub fn prepare(&self, view: &View, stop: &CancellationToken) {
        let Some(mut state) = self.lock(stop) else { return };
        let plan = || Ok(view.plan.clone());
        self.record(&mut state, &view.site, &plan, stop, |recorder| {
            if recorder.turn.is_none() {
                self.notify(History::open(recorder, &view.site, &plan, stop)?.notices);
            }
            let roots = recorder::roots(&view.plan);
            recorder.cover(&roots, &view.plan, stop)?;
            // The pages of running jobs must start from the new snapshots.
            let has_jobs = !self.journal.book().pages.is_empty() && !recorder.has_writers();
            has_jobs.then(|| recorder.advance(&roots, &view.plan, 0, true, stop)).transpose()
        });
    }

    /// What the view's write roots hold that undo does not. `None` if it holds nothing at all.
    pub fn unsaved(
        &self,
        view: &View,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Option<Vec<Unsaved>> {
        let (mut state, roots) = (self.lock(stop)?, recorder::roots(&view.plan));
        let gaps =
            self.record(&mut state, &view.site, &|| Ok(view.plan.clone()), stop, |recorder| {
                recorder.cover(&roots, &view.plan, stop)?;
                recorder.advance(&roots, &view.plan, 0, has_jobs, stop)?;
                recorder.gaps(Some(&roots))
            })?;
        let unsaved = |gap: compare::Gap| Unsaved {
            is_folder: gap.entry.is_dir(),
            is_ignored: gap.entry.class == entry::Class::Ignored,
            is_objects: gap.entry.class == entry::Class::Objects,
            path: gap.path,
        };
        Some(gaps.into_iter().map(unsaved).collect())
    }

    /// Returns once all that the call can write is saved, or that has failed. `None` if interrupted.
    pub fn before_call(
        &self,
        view: &View,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Option<Ticket> {
        let (mut state, roots) = (self.lock(stop)?, recorder::roots(&view.plan));
        let saved =
            self.record(&mut state, &view.site, &|| Ok(view.plan.clone()), stop, |recorder| {
                recorder.cover(&roots, &view.plan, stop)?;
                recorder.advance(&roots, &view.plan, 1, has_jobs, stop)
            });
        if saved.is_none() && stop.is_cancelled() {
            return None;
        }
        state.ran_unrecorded |= saved.is_none() && !roots.is_empty();
        Some(Ticket(roots))
    }

    /// What the call changed. `view` is one made after it, and so knows the masks that it made.
    pub fn after_call(&self, Ticket(roots): Ticket, view: &View, has_jobs: bool) -> Vec<FileDiff> {
        if self.is_adrift(&view.site) {
            return Vec::new();
        }
        let (mut state, never) = (self.state(), CancellationToken::new());
        let diffs =
            self.record(&mut state, &view.site, &|| Ok(view.plan.clone()), &never, |recorder| {
                let _using = recorder.vault.in_use()?;
                let changes = recorder.advance(&roots, &view.plan, -1, has_jobs, &never)?;
                show::diffs(&recorder.vault, &view.site, &changes, MAX_CALL_DIFFS)
            });
        state.ran_unrecorded |= diffs.is_none() && !roots.is_empty();
        diffs.unwrap_or_default()
    }

    /// A contained command cannot have taken the project away, so a scan must not take its files for deleted.
    fn is_adrift(&self, site: &Site) -> bool {
        let is_contained = site.settings.sandbox.backend != Backend::Local;
        is_contained && !site.project.path.is_dir() && !self.journal.book().is_blind
    }

    /// The turn's changed paths and its tally. With jobs running, `with_jobs` is a fresh view.
    pub fn finish_turn(
        &self,
        site: &Site,
        plan: LazyPlan,
        with_jobs: Option<&View>,
    ) -> (Vec<PathBuf>, Tally) {
        let (mut state, never) = (self.state(), CancellationToken::new());
        if self.is_adrift(site) && state.recorder.take_if(|it| it.has_writers()).is_some() {
            // The turn stays open, as after a kill, with what the journal kept for it.
            self.journal.book().pages.clear();
            state.announced = None;
            self.notify(["the project moved during a call; put it back to undo this turn".into()]);
            return Default::default();
        }
        self.record(&mut state, site, plan, &never, |recorder| match with_jobs {
            Some(view) => recorder
                .advance(&recorder::roots(&view.plan), &view.plan, 0, true, &never)
                .map(drop),
            None => recorder.catch_up(false),
        });
        state.announced = None;
        let result = state.recorder.as_mut().map(|recorder| {
            let _using = recorder.vault.in_use()?;
            let changes = recorder.turn.map(|turn| recorder.vault.changes(turn)).transpose();
            let remarks = std::mem::take(&mut self.journal.book().remarks);
            let tally = changes.and_then(|changes| {
                let gaps = if remarks.was_blind { recorder.gaps(None)? } else { Vec::new() };
                show::tally(&recorder.vault, site, &changes.unwrap_or_default(), &gaps, &remarks)
            });
            recorder.finish(with_jobs.is_some()).and(tally)
        });
        let (paths, mut tally) = result
            .transpose()
            .unwrap_or_else(|problem| {
                self.notify(
                    state
                        .failure
                        .is_none()
                        .then(|| format!("undo may not cover this turn: {problem}")),
                );
                None
            })
            .unwrap_or_default();
        tally.lost.extend(
            state.ran_unrecorded.then(|| "what changed after the snapshot failed".to_owned()),
        );
        state.failure = None;
        (paths, tally)
    }

    /// Lets other instances undo this one's turns, now that none of their jobs runs.
    pub fn jobs_ended(&self) {
        if let Some(recorder) = &mut self.state().recorder {
            if let Some(Err(problem)) = recorder.lingers.then(|| recorder.finish(false)) {
                self.notify([format!("undo may not cover what the jobs changed: {problem}")]);
            } else if recorder.turn.is_none() {
                recorder.drop_pages();
            }
            let _ = recorder.vault.with(|db| {
                db.execute(
                    "UPDATE turns SET owner = NULL WHERE owner = ? AND id IS NOT ?",
                    (recorder.owner(), recorder.turn),
                )
            });
        }
    }

    pub fn collect(&self) {
        if let Some(Err(problem)) =
            self.state().recorder.as_ref().map(|recorder| collect::when_due(&recorder.vault))
        {
            self.notify([format!("the undo store could not be trimmed: {problem}")]);
        }
    }

    /// Works with the project's past turns, once whatever a kill left open has been finished.
    pub fn history<T>(
        &self,
        site: &Site,
        plan: LazyPlan,
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let mut state = self.state();
        let recorder = state.recorder(site, &self.journal)?;
        recorder.catch_up(true)?;
        let mut history = History::open(recorder, site, plan, &CancellationToken::new())?;
        self.notify(std::mem::take(&mut history.notices));
        work(&history)
    }
}

/// The undos and redos after `seen` that a conversation should hear of. It waits for no scan.
pub fn operations_for(
    site: &Site,
    conversation: &str,
    seen: i64,
) -> Result<Vec<Operation>, Problem> {
    if !vault::folder(&site.dirs.data).exists() {
        return Ok(Vec::new());
    }
    Vault::open(&site.dirs.data, site.settings.undo.clone())?.operations(
        "o.id > ?2 AND finished AND ?1 IN (conversation, asked_in)",
        (conversation, seen),
    )
}
