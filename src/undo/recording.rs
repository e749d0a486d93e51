//! Records a turn: what happens at its start, around each of its calls, and at its end.
//!
//! A change goes ahead only when its way back is on disk. Where a snapshot fails, the journal holds
//! every change for a decision. Where recording a call fails, all that was kept for it stays, and
//! the next step tries again.

use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, TryLockError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::entry::{Change, Class, Entry, Hash, Kind};
use super::recorder::{self, Recorder};
use super::snapshot::compare;
use super::store::{layout, records, release_if_full};
use super::turn::NewTurn;
use super::versions::{Moment, Passage, Rewrite};
use super::{LazyPlan, State, Trouble, Undo, show, tally};
use crate::diagnostics::OrLog;
use crate::fs::observer::LossCause;
use crate::planner::View;
use crate::policy::deletes::Unsaved;
use crate::problem::Problem;
use crate::protocol::{FileDiff, Tally};
use crate::workspace::Workspace;

/// A call's block shows no more files than this.
const MAX_CALL_DIFFS: usize = 20;

/// The roots that a running call can write.
pub struct Ticket {
    roots: Vec<PathBuf>,
    before: Option<Moment>,
}

/// What a call changed.
#[derive(Default)]
pub struct Recorded {
    pub diffs: Vec<FileDiff>,
    /// Each file that it changed or removed, with its content's hash before and after.
    pub rewritten: Vec<(PathBuf, Hash, Option<Hash>)>,
    /// `None` where the project has no snapshot.
    pub passage: Option<Passage>,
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

    /// Tells the user of a trouble, once in a turn.
    fn tell(&self, state: &mut State, trouble: Trouble, cause: Problem) {
        let what = match trouble {
            Trouble::NoSnapshot => "undo does not cover this turn, so its changes ask first",
            Trouble::NoRoom => {
                "undo has no room for more copies, so changes that need one ask first"
            }
            Trouble::Unrecorded => {
                "undo has yet to record the last call, and keeps all that it needs for that"
            }
        };
        if !state.told.contains(&trouble) {
            state.told.push(trouble);
            self.notify([
                Problem { message: format!("{what}: {}", cause.message), ..cause }.to_string()
            ]);
        }
    }

    /// Runs a step of the recording, once the turn is stored. On a full disk it spends the reserve.
    fn record<T>(
        &self,
        state: &mut State,
        workspace: &Workspace,
        plan: LazyPlan,
        stop: &CancellationToken,
        step: impl Fn(&mut Recorder) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let announced = state.announced.clone();
        let mut attempt = || {
            let recorder = self.recorder(state, workspace)?;
            if let Some(turn) =
                announced.as_ref().filter(|_| recorder.turn.is_none() || recorder.lingers)
            {
                recorder.finish(true)?;
                self.recover(recorder, workspace, plan, stop)?;
                recorder.begin(turn)?;
            }
            step(recorder)
        };
        attempt().or_else(|problem| {
            if release_if_full(&workspace.dirs.data) { attempt() } else { Err(problem) }
        })
    }

    /// Finishes what killed processes have left open in this project.
    fn recover(
        &self,
        recorder: &mut Recorder,
        workspace: &Workspace,
        plan: LazyPlan,
        stop: &CancellationToken,
    ) -> Result<(), Problem> {
        self.notify(recorder.adopt_orphans(workspace, plan, stop)?);
        self.notify(recorder.history(workspace).finish_killed()?);
        Ok(())
    }

    /// The turn is stored with its first snapshot, so this does no I/O.
    pub fn announce_turn(&self, turn: NewTurn) {
        let mut state = self.state();
        state.announced = Some(turn);
        state.told.clear();
        state.ran_unrecorded = false;
    }

    /// For a turn that was announced before its title was fit to be shown.
    pub fn retitle_turn(&self, title: String) -> Result<(), Problem> {
        let mut state = self.state();
        if let Some(recorder) = state.recorder.as_ref().filter(|it| !it.lingers)
            && let Some(turn) = recorder.turn
        {
            recorder.blobs.commit(false, |db| records::retitle_turn(db, turn, &title))?;
        }
        state.announced.iter_mut().for_each(|turn| turn.title.clone_from(&title));
        Ok(())
    }

    /// Takes the snapshots ahead of need: at launch, and while the model thinks. A failure shows again in the next call.
    pub fn prepare(&self, view: &View, stop: &CancellationToken) -> Result<(), Problem> {
        let Some(mut state) = self.lock(stop) else { return Ok(()) };
        let plan = || Ok(view.plan.clone());
        self.record(&mut state, &view.workspace, &plan, stop, |recorder| {
            if recorder.turn.is_none() {
                self.recover(recorder, &view.workspace, &plan, stop)?;
            }
            let roots = recorder::roots(&view.plan);
            recorder.cover(&roots, &view.plan, stop)?;
            // The journals of running jobs must start from the new snapshots.
            if !self.journal.state().roots.is_empty() && !recorder.has_writers() {
                recorder.advance(&roots, &view.plan, true, stop)?;
            }
            Ok(())
        })
    }

    /// What the view's write roots hold that undo does not. `None` if it holds nothing at all.
    pub fn unsaved(
        &self,
        view: &View,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Option<Vec<Unsaved>> {
        let mut state = self.lock(stop)?;
        let roots = recorder::roots(&view.plan);
        let gaps =
            self.record(&mut state, &view.workspace, &|| Ok(view.plan.clone()), stop, |recorder| {
                recorder.cover(&roots, &view.plan, stop)?;
                recorder.advance(&roots, &view.plan, has_jobs, stop)?;
                recorder.gaps(Some(&roots))
            });
        if !stop.is_cancelled() {
            self.tell_of_snapshot(&mut state, gaps.as_ref().err().cloned());
        }
        let unsaved = |gap: compare::Gap| Unsaved {
            is_folder: gap.entry.is_dir(),
            is_ignored: gap.entry.class == Class::Ignored,
            is_objects: gap.entry.class == Class::Objects,
            path: gap.path,
        };
        Some(gaps.ok()?.into_iter().map(unsaved).collect())
    }

    /// What the running turn has changed up to the last look, by its calls and by jobs.
    pub fn changes_so_far(&self) -> Option<Vec<Rewrite>> {
        let state = self.state();
        let Recorder { blobs, turn, .. } = state.recorder.as_ref().filter(|it| !it.lingers)?;
        let changes = super::join::by_path(blobs, blobs.recorded_changes((*turn)?).or_log()?);
        Some(Rewrite::all_of(&show::own_files(blobs, &changes.or_log()?).or_log()?))
    }

    /// The project as it is now, with what the user and jobs have changed since the last call.
    /// `None` in a turn that has no snapshot of it.
    pub fn now(&self, view: &View, has_jobs: bool) -> Option<Moment> {
        let mut state = self.state();
        let recorder = state.recorder.as_mut()?;
        let roots = recorder::roots(&view.plan);
        recorder.advance(&roots, &view.plan, has_jobs, &CancellationToken::new()).or_log()?;
        recorder.moment(&view.workspace)
    }

    fn tell_of_snapshot(&self, state: &mut State, failure: Option<Problem>) {
        let short = state.recorder.as_ref().filter(|recorder| recorder.lacks_room);
        match (failure, short.map(|recorder| recorder.blobs.shortage())) {
            (Some(failure), _) => self.tell(state, Trouble::NoSnapshot, failure),
            (None, Some(shortage)) => self.tell(state, Trouble::NoRoom, shortage),
            (None, None) => {}
        }
    }

    /// Before Backstay itself writes to a path, as a part of the turn.
    pub fn announce(&self, path: &Path, workspace: &Workspace) -> Result<(), Problem> {
        self.journal.announce(path).map_err(|loss| {
            Problem::failed(format!(
                "not done: undo cannot keep {}: {}",
                workspace.show(path),
                loss.why.text()
            ))
            .fix("change it by a command that can write its folder, which asks first")
        })
    }

    /// Whether the disk is so full that the journal can keep nothing either.
    pub fn is_out_of_room(&self) -> bool {
        self.state().recorder.as_ref().is_some_and(|recorder| recorder.blobs.room() == 0)
    }

    /// Why the running call could change something that has no way back, if nothing held it.
    pub fn shortfall(&self) -> Option<LossCause> {
        let lacks_room = self.state().recorder.as_ref().is_some_and(|it| it.lacks_room);
        let lacks_snapshot = !self.journal.state().unsaved_roots.is_empty();
        lacks_snapshot
            .then_some(LossCause::NoSnapshot)
            .or(lacks_room.then_some(LossCause::DiskFull))
    }

    /// Returns once all that the call can write is saved, or that has failed. `None` if interrupted.
    pub fn before_call(
        &self,
        view: &View,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Option<Ticket> {
        let mut state = self.lock(stop)?;
        let roots = recorder::roots(&view.plan);
        let saved =
            self.record(&mut state, &view.workspace, &|| Ok(view.plan.clone()), stop, |recorder| {
                recorder.blobs.reserve()?;
                recorder.cover(&roots, &view.plan, stop)?;
                recorder.note_call(&roots);
                recorder
                    .advance(&roots, &view.plan, has_jobs, stop)
                    .inspect_err(|_| recorder.note_call_ended(&roots))
            });
        if saved.is_err() && stop.is_cancelled() {
            return None;
        }
        if let (Err(_), Some(recorder)) = (&saved, &mut state.recorder) {
            recorder.note_call(&roots);
        }
        let unsaved: Vec<PathBuf> = {
            let journal_state = &mut *self.journal.state();
            journal_state.unsaved_roots.retain(|root| !journal_state.roots.contains_key(root));
            let unsaved = roots
                .iter()
                .filter(|root| saved.is_err() && !journal_state.roots.contains_key(*root));
            let unsaved: Vec<PathBuf> = unsaved.cloned().collect();
            journal_state.unsaved_roots.extend(unsaved.clone());
            unsaved
        };
        let before = state
            .recorder
            .as_ref()
            .filter(|_| saved.is_ok())
            .and_then(|it| it.moment(&view.workspace));
        state.ran_unrecorded |= !unsaved.is_empty();
        self.tell_of_snapshot(&mut state, saved.err().filter(|_| !unsaved.is_empty()));
        Some(Ticket { roots, before })
    }

    /// Like `before_call`, for a command that runs already. If the user interrupts, the journal refuses its changes.
    pub fn before_first_change(&self, view: &View, stop: &CancellationToken) -> Option<Ticket> {
        let ticket = self.before_call(view, false, stop);
        if ticket.is_none() {
            self.journal.state().unsaved_roots.extend(recorder::roots(&view.plan));
        }
        ticket
    }

    /// Whether a turn or an undo of this project is open, and so may be a killed process's to finish first.
    pub fn has_loose_ends(&self, workspace: &Workspace) -> bool {
        let look = || {
            let mut state = self.state();
            let blobs = &self.recorder(&mut state, workspace)?.blobs;
            blobs.query(|db| records::has_loose_ends(db, &workspace.project.path))
        };
        layout::folder(&workspace.dirs.data).exists() && look().or_log().unwrap_or(true)
    }

    /// Whether the announced turn has had a snapshot, or a try at one.
    pub fn has_begun(&self) -> bool {
        let state = self.state();
        state.recorder.as_ref().is_some_and(|it| it.turn.is_some()) || state.ran_unrecorded
    }

    /// `view` is one made after the call, and so knows the masks that it made.
    pub fn after_call(
        &self,
        Ticket { roots, before }: Ticket,
        view: &View,
        has_jobs: bool,
    ) -> Recorded {
        let was_saved = {
            let mut journal_state = self.journal.state();
            journal_state.may_go_unsaved = false;
            journal_state.unsaved_roots.retain(|_| has_jobs);
            let was_saved = roots.iter().any(|root| journal_state.roots.contains_key(root));
            journal_state.is_blind &= was_saved || has_jobs;
            was_saved
        };
        if self.is_adrift(&view.workspace) {
            return Recorded::default();
        }
        let mut state = self.state();
        let never = CancellationToken::new();
        state.recorder.iter_mut().for_each(|recorder| recorder.note_call_ended(&roots));
        if !was_saved {
            return Recorded::default();
        }
        let recorded = self.record(
            &mut state,
            &view.workspace,
            &|| Ok(view.plan.clone()),
            &never,
            |recorder| {
                let changes = recorder.advance(&roots, &view.plan, has_jobs, &never)?;
                let files = show::own_files(&recorder.blobs, &changes)?;
                let diffs = show::diffs(&recorder.blobs, &view.workspace, &files, MAX_CALL_DIFFS)?;
                let passage = before
                    .zip(recorder.moment(&view.workspace))
                    .map(|(before, after)| Passage { before, after, own: Rewrite::all_of(&files) });
                Ok(Recorded {
                    diffs,
                    passage,
                    rewritten: changes.into_iter().filter_map(rewritten).collect(),
                })
            },
        );
        recorded
            .map_err(|cause| self.tell(&mut state, Trouble::Unrecorded, cause))
            .unwrap_or_default()
    }

    /// A contained command cannot have taken the project away, so a scan must not take its files for deleted.
    fn is_adrift(&self, workspace: &Workspace) -> bool {
        workspace.capabilities.confines
            && !workspace.project.path.is_dir()
            && !self.journal.state().is_blind
    }

    /// The turn's changed paths and its tally. With jobs running, `with_jobs` is a fresh view.
    pub fn finish_turn(
        &self,
        workspace: &Workspace,
        plan: LazyPlan,
        with_jobs: Option<&View>,
    ) -> (Vec<PathBuf>, Tally) {
        let mut state = self.state();
        let never = CancellationToken::new();
        if self.is_adrift(workspace) && state.recorder.take_if(|it| it.has_writers()).is_some() {
            // The turn stays open, as after a kill, with what the journal kept for it.
            self.journal.state().roots.clear();
            state.announced = None;
            self.notify(["the project moved during a call; put it back to undo this turn".into()]);
            return Default::default();
        }
        let finished = self.record(&mut state, workspace, plan, &never, |recorder| {
            match with_jobs {
                Some(view) => drop(recorder.advance(
                    &recorder::roots(&view.plan),
                    &view.plan,
                    true,
                    &never,
                )?),
                None => recorder.catch_up(false)?,
            }
            let changes =
                recorder.turn.map(|turn| recorder.blobs.recorded_changes(turn)).transpose()?;
            let changes = super::join::by_path(&recorder.blobs, changes.unwrap_or_default())?;
            let remarks = std::mem::take(&mut self.journal.state().remarks);
            let gaps = if remarks.was_blind { recorder.gaps(None)? } else { Vec::new() };
            let tally = tally::of_turn(&recorder.blobs, workspace, &changes, &gaps, &remarks)?;
            recorder.finish(with_jobs.is_some()).map(|()| tally)
        });
        state.announced = None;
        let (paths, mut tally) = finished.unwrap_or_else(|cause| {
            // The turn stays open, and is finished before the next one begins or any is undone.
            if let Some(recorder) = state.recorder.as_mut().filter(|it| it.turn.is_some()) {
                recorder.lingers = true;
                self.tell(&mut state, Trouble::Unrecorded, cause);
            }
            Default::default()
        });
        tally.lost.extend(
            state.ran_unrecorded.then(|| "what changed after the snapshot failed".to_owned()),
        );
        (paths, tally)
    }

    /// Lets other instances undo this one's turns, now that none of their jobs runs.
    pub fn jobs_ended(&self) {
        let mut state = self.state();
        let Some(recorder) = state.recorder.as_mut().filter(|it| it.owner().is_some()) else {
            return;
        };
        if let Some(Err(problem)) = recorder.lingers.then(|| recorder.finish(false)) {
            return self.tell(&mut state, Trouble::Unrecorded, problem);
        } else if recorder.turn.is_none() {
            recorder.drop_journals();
        }
        let release = "UPDATE turns SET owner = NULL WHERE owner = ? AND id IS NOT ?";
        recorder
            .blobs
            .commit(false, |db| db.execute(release, (recorder.owner(), recorder.turn)))
            .or_warn();
    }
}

fn rewritten(change: Change) -> Option<(PathBuf, Hash, Option<Hash>)> {
    let hash = |entry: Option<Entry>| Some(entry.filter(|entry| entry.kind == Kind::File)?.hash);
    Some((change.path, hash(change.before)?, hash(change.after)))
}
