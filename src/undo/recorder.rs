//! Follows a running turn: a snapshot before each call that can write, and the changes after it.
//! The journal says which of those are the commands'. Without it, all are, while a call or a job runs.
//!
//! A turn is a list of changes that is gathered call by call, so what the user saves between calls is
//! not in it. An undo's steps are such a list too, and redo is their undo. A call's changes come from a
//! scan of the folders that it touched. The journal sees only attempts, so it filters those changes and
//! does not make them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::entry::{Change, Entry, Kind, Role};
use super::journal::{Journal, JournalState, Remarks, RootJournal};
use super::snapshot::compare::{Gap, Snapshot};
use super::snapshot::scan::{self, Scan};
use super::snapshot::watch::ChangedFolders;
use super::store::encoding::Stored;
use super::store::{BlobStore, records};
use super::turn::NewTurn;
use super::versions::Moment;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::store::bytes;
use crate::workspace::Workspace;

pub struct Recorder {
    pub blobs: BlobStore,
    watcher: Option<ChangedFolders>,
    /// A locked file, by which others can tell that this process lives.
    owner: Option<(String, File)>,
    pub turn: Option<i64>,
    /// Whether that turn has ended, and only its jobs go on.
    pub lingers: bool,
    bases: BTreeMap<PathBuf, Base>,
    /// The roots of the running calls, once for each call.
    running: Vec<PathBuf>,
    /// Whether a scan of this turn has left files out because the disk is nearly full.
    pub lacks_room: bool,
    journal: Arc<Journal>,
    journals_opened: u64,
    last_plan: Option<Arc<Plan>>,
}

struct Base {
    entry: Option<Entry>,
    /// `None` when only `stat` can tell.
    touched: Option<BTreeSet<PathBuf>>,
    was_exposed: bool,
    taken_at: i64,
}

/// The outermost write roots. For one that does not exist, the first missing folder on the way.
pub fn roots(plan: &Plan) -> Vec<PathBuf> {
    let mut roots: Vec<PathBuf> = Vec::new();
    for root in plan.write_roots() {
        let root = files::first_missing(root);
        if !roots.iter().any(|known| root.starts_with(known)) {
            roots.push(root.to_owned());
        }
    }
    roots
}

/// How the name of a journal's folder starts. By this, the files that a killed process had kept are
/// matched with its last snapshot.
pub fn journal_name(root: &Path, base: Option<Entry>) -> String {
    format!("{}-", &blake3::hash(&[bytes(root), &base.encode()].concat()).to_hex()[..16])
}

impl Recorder {
    pub fn new(blobs: BlobStore, journal: Arc<Journal>) -> Self {
        Self {
            blobs,
            watcher: None,
            owner: None,
            turn: None,
            lingers: false,
            bases: BTreeMap::new(),
            running: Vec::new(),
            lacks_room: false,
            journal,
            journals_opened: 0,
            last_plan: None,
        }
    }

    pub fn owner(&self) -> Option<&str> {
        self.owner.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn begin(&mut self, turn: &NewTurn) -> Result<(), Problem> {
        let _using = self.blobs.in_use()?;
        if self.owner.is_none() {
            let name = format!("owner-{:016x}", fastrand::u64(..));
            let lock = self.blobs.lock_file(&name)?;
            lock.lock().map_err(|error| Problem::caused("cannot lock the undo store", &error))?;
            self.owner = Some((name, lock));
        }
        self.turn = Some(self.blobs.commit(false, |db| records::add_turn(db, turn, self.owner()))?);
        self.bases.clear();
        self.lacks_room = false;
        let mut journal_state = self.journal.state();
        journal_state.allowance = journal_state.allowance.for_next_turn();
        journal_state.remarks = Remarks { was_blind: journal_state.is_blind, ..Remarks::default() };
        Ok(())
    }

    /// Takes a snapshot of each root that this turn has none of.
    pub fn cover(
        &mut self,
        roots: &[PathBuf],
        plan: &Plan,
        stop: &CancellationToken,
    ) -> Result<(), Problem> {
        let _using = self.blobs.in_use()?;
        self.listen();
        for root in roots {
            if self.bases.contains_key(root) {
                continue;
            }
            let head = self.blobs.head(root)?;
            let taken_at = coarse_now();
            // The last snapshot only saves work, so a damaged one costs a slower scan.
            let entry = self.scan(root, head, None, true, plan, stop).or_else(|problem| {
                if head.is_some() {
                    tracing::warn!("the scan starts again without the last snapshot: {problem}");
                    self.scan(root, None, None, true, plan, stop)
                } else {
                    Err(problem)
                }
            })?;
            self.blobs.commit(false, |db| match self.turn {
                Some(turn) => records::set_base(db, turn, root, entry, false),
                None => records::set_head(db, root, entry),
            })?;
            if self.turn.is_some() {
                self.bases.insert(
                    root.clone(),
                    Base { entry, touched: Some(BTreeSet::new()), was_exposed: false, taken_at },
                );
            }
        }
        Ok(())
    }

    /// Hands what inotify has seen to the roots that it concerns.
    fn listen(&mut self) {
        let touched = self.watcher.get_or_insert_with(ChangedFolders::new).drain();
        for (root, base) in &mut self.bases {
            match (&mut base.touched, &touched) {
                (Some(known), Some(touched)) => {
                    known.extend(touched.iter().filter(|path| path.starts_with(root)).cloned())
                }
                _ => base.touched = None,
            }
        }
    }

    pub(super) fn scan(
        &mut self,
        root: &Path,
        old: Option<Entry>,
        touched: Option<BTreeSet<PathBuf>>,
        reconsiders: bool,
        plan: &Plan,
        stop: &CancellationToken,
    ) -> Result<Option<Entry>, Problem> {
        let blobs = &self.blobs;
        let watcher = self.watcher.get_or_insert_with(ChangedFolders::new);
        let by_events = touched.is_some();
        let stale = touched.map_or_else(|| watcher.stale(blobs, root, old.as_ref()), Ok)?;
        let scan = Scan { blobs, plan, watcher, root, stale: &stale, reconsiders, stop };
        let taken = scan::take(scan, old.as_ref())?;
        self.lacks_room |= taken.lacked_room;
        match taken.met_hard_link && by_events {
            true => self.scan(root, taken.entry, None, reconsiders, plan, stop),
            false => Ok(taken.entry),
        }
    }

    pub fn note_call(&mut self, roots: &[PathBuf]) {
        self.running.extend_from_slice(roots);
    }

    pub fn note_call_ended(&mut self, roots: &[PathBuf]) {
        for root in roots {
            self.running
                .iter()
                .position(|known| known == root)
                .map(|at| self.running.swap_remove(at));
        }
    }

    pub fn has_writers(&self) -> bool {
        !self.running.is_empty()
    }

    /// Brings the roots up to date, and returns the changes that are the turn's. While a call runs, it
    /// returns only once the snapshot is on disk.
    ///
    /// If it fails, the last snapshots and their journals stay as they were. They are still a way back
    /// from all that has changed since, so calls can go on, and the next try records them.
    pub fn advance(
        &mut self,
        roots: &[PathBuf],
        plan: &Plan,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Result<Vec<Change>, Problem> {
        let _using = self.blobs.in_use()?;
        let Some(turn) = self.turn else { return Ok(Vec::new()) };
        let journal = self.journal.clone();
        let journal_state = &mut *journal.state();
        for root in roots.iter().filter(|root| has_jobs || self.running.contains(root)) {
            if let (Some(root_journal), Some(base)) =
                (journal_state.roots.get_mut(root), self.bases.get_mut(root))
            {
                let folders = root_journal.note_unfinished();
                base.touched.iter_mut().for_each(|touched| touched.extend(folders.clone()));
            }
        }
        self.listen();
        let mut changes = Vec::new();
        let mut updates = Vec::new();
        for root in roots {
            let is_written = has_jobs || self.running.contains(root);
            if let Some(base) =
                self.rescan(root, plan, is_written, journal_state, &mut changes, stop)?
            {
                // A granted folder that holds the project is no job's, and its journal would take the project's touches.
                let holds_another = self.bases.keys().any(|it| it != root && it.starts_with(root));
                updates.push((
                    root,
                    self.running.contains(root) || (has_jobs && !holds_another),
                    base,
                ));
            }
        }
        // What the journal kept is about to go, so it must be on disk in the store.
        let durable = (self.has_writers() && self.blobs.needs_sync())
            || journal_state.roots.values().any(RootJournal::has_kept);
        self.blobs.commit(durable, |db| {
            // After a kill between turns, the hours since would count as the last turn's.
            updates.iter().try_for_each(|(root, is_exposed, base)| {
                records::set_base(db, turn, root, base.entry, *is_exposed && !self.lingers)
            })?;
            records::add_changes(db, turn, &changes)
        })?;
        journal_state.allowance.note_changes(&changes);
        journal_state.is_blind &= has_jobs || self.has_writers();
        let plan = self.last_plan.insert(Arc::new(plan.clone())).clone();
        for (root, is_exposed, base) in updates {
            let old = journal_state.roots.remove(root);
            old.iter().for_each(|old| old.close(&mut journal_state.allowance));
            let entry = base.entry;
            let taken_at = base.taken_at;
            self.bases.insert(root.clone(), base);
            if is_exposed {
                self.journals_opened += 1;
                let name = format!("{}{:08}", journal_name(root, entry), self.journals_opened);
                let folder = self.kept_folder().join(name);
                let snapshot = Snapshot { blobs: &self.blobs, root, entry };
                let mut root_journal = RootJournal::open(
                    snapshot,
                    plan.clone(),
                    folder,
                    taken_at,
                    journal_state.is_blind,
                )?;
                old.into_iter().for_each(|mut old| {
                    old.hand_on(&mut root_journal, &mut journal_state.allowance)
                });
                journal_state.roots.insert(root.clone(), root_journal);
            }
        }
        Ok(changes)
    }

    /// A root's next base, if it has one. Adds what commands have changed in it to `changes`.
    fn rescan(
        &mut self,
        root: &Path,
        plan: &Plan,
        is_written: bool,
        journal_state: &mut JournalState,
        changes: &mut Vec<Change>,
        stop: &CancellationToken,
    ) -> Result<Option<Base>, Problem> {
        let Some(base) = self.bases.get_mut(root) else { return Ok(None) };
        let root_journal = journal_state.roots.get_mut(root);
        let old = base.entry;
        let since = base.taken_at;
        let is_silent = root_journal
            .as_ref()
            .is_some_and(|root_journal| root_journal.may_have_silent_changes());
        // Where inotify cannot tell, the journal can. The user's own edits then wait for the next call.
        let can_ask_journal = base.touched.is_none() && !is_written && !is_silent;
        let by_journal = root_journal
            .as_ref()
            .filter(|_| can_ask_journal)
            .and_then(|root_journal| root_journal.folders());
        let next_touched = by_journal.is_none().then(BTreeSet::new);
        let touched = base.touched.take().or(by_journal).filter(|_| !is_silent);
        // A folder that was only looked at, for a call that was then refused, was never open.
        let was_exposed = base.was_exposed || is_written;
        let taken_at = coarse_now();
        let entry = self.scan(root, old, touched, false, plan, stop)?;
        if let Some(root_journal) = root_journal {
            let [before, after] =
                [old, entry].map(|entry| Snapshot { blobs: &self.blobs, root, entry });
            changes.extend(root_journal.changes(
                before,
                after,
                since,
                &mut journal_state.allowance,
                &mut journal_state.remarks,
            )?);
            root_journal.note_users_files(&journal_state.remarks, &mut journal_state.users_files);
        }
        Ok(Some(Base { entry, touched: next_touched, was_exposed, taken_at }))
    }

    /// What the running turn's last snapshot has at this path.
    pub fn entry_at(&self, path: &Path) -> Result<Option<Entry>, Problem> {
        let base = self.bases.iter().find(|(root, _)| path.starts_with(root));
        base.map_or(Ok(None), |(root, base)| {
            Snapshot { blobs: &self.blobs, root, entry: base.entry }.get(path)
        })
    }

    /// The project as the running turn last saw it.
    pub fn moment(&self, workspace: &Workspace) -> Option<Moment> {
        self.entry_at(&workspace.project.path).or_log()?.map(Moment)
    }

    fn kept_folder(&self) -> PathBuf {
        self.blobs.kept_folder(self.owner().unwrap_or_default())
    }

    /// Takes in what jobs have changed since the last call.
    pub fn catch_up(&mut self, has_jobs: bool) -> Result<(), Problem> {
        let Some(plan) = self.last_plan.clone() else { return Ok(()) };
        let roots: Vec<PathBuf> = self.journal.state().roots.keys().cloned().collect();
        if roots.is_empty() {
            return Ok(());
        }
        self.advance(&roots, &plan, has_jobs, &CancellationToken::new()).map(drop)
    }

    /// What the snapshots lack, in these roots or else in all that a call could write.
    pub fn gaps(&self, roots: Option<&[PathBuf]>) -> Result<Vec<Gap>, Problem> {
        let bases = self
            .bases
            .iter()
            .filter(|(root, base)| roots.map_or(base.was_exposed, |roots| roots.contains(root)));
        let gaps = bases
            .map(|(root, base)| Snapshot { blobs: &self.blobs, root, entry: base.entry }.gaps());
        Ok(gaps.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// While jobs run and the journal tells their changes from the user's, those go on counting as this turn's.
    pub fn finish(&mut self, has_jobs: bool) -> Result<(), Problem> {
        let Some(turn) = self.turn else { return Ok(()) };
        let is_watched = {
            let journal_state = self.journal.state();
            !journal_state.is_blind && !journal_state.roots.is_empty()
        };
        if has_jobs && is_watched && !self.lingers {
            self.lingers = true;
            return self.catch_up(true);
        }
        if self.lingers {
            self.catch_up(has_jobs)?;
        }
        let hashed = self.hash_large_files()?;
        self.blobs.commit(false, |db| {
            records::add_changes(db, turn, &hashed)?;
            records::close_turn(db, turn, self.owner().filter(|_| has_jobs))
        })?;
        if !has_jobs {
            self.drop_journals();
        }
        self.bases.clear();
        (self.turn, self.lingers) = (None, false);
        Ok(())
    }

    /// The turn's later calls knew its large files by their stamps alone. A hash still tells such a
    /// file once an undo of a later turn has written it anew.
    fn hash_large_files(&self) -> Result<Vec<Change>, Problem> {
        let mut hashed = Vec::new();
        for (path, left) in self.journal.state().allowance.last_left.values() {
            let file = Handle::at(path);
            let is_as_left =
                |it: &Handle| left.kind == Kind::TooLarge && Stamp::of(&it.metadata) == left.stamp;
            if let Some(file) = file.ok().filter(is_as_left).and_then(|file| file.reader().ok())
                && let Some(content) = self.blobs.fingerprint(file, left.stamp.size)?
            {
                let before = Some(*left);
                let after = Some(left.holding(content));
                hashed.push(Change { path: path.clone(), before, after, role: Role::Plain });
            }
        }
        Ok(hashed)
    }

    /// Commands go on without a journal until the next snapshot.
    pub fn drop_journals(&self) {
        let mut journal_state = self.journal.state();
        journal_state.roots.clear();
        journal_state.allowance.spares.clear();
        folders::remove_tree(&self.kept_folder());
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(name) = self.owner() {
            std::fs::remove_dir(self.blobs.kept_folder(name)).or_log();
            std::fs::remove_file(self.blobs.folder.join(name)).or_log();
        }
    }
}
