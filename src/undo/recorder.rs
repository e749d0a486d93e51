//! Follows a running turn: a snapshot before each call that can write, and the changes after it.
//! The journal says which of those are the commands'. Without it, all are, while a call or a job runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::NewTurn;
use super::compare::{Gap, Snapshot};
use super::entry::{Change, Entry, Stored};
use super::journal::{Allowance, Book, Journal, Page, Remarks};
use super::records::{self, Turn};
use super::scan::{self, Scan};
use super::vault::Vault;
use super::watch::Watcher;
use crate::fs::ctime::coarse_now;
use crate::fs::files;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::store::bytes;

pub struct Recorder {
    pub vault: Vault,
    watcher: Option<Watcher>,
    /// A locked file, by which others can tell that this process lives.
    owner: Option<(String, File)>,
    pub turn: Option<i64>,
    /// Whether that turn has ended, and only its jobs go on.
    pub lingers: bool,
    bases: BTreeMap<PathBuf, Base>,
    journal: Arc<Journal>,
    pages_opened: u64,
    last_plan: Option<Arc<Plan>>,
}

struct Base {
    entry: Option<Entry>,
    /// `None` when only `stat` can tell.
    touched: Option<BTreeSet<PathBuf>>,
    /// How many running calls can write it.
    writers: usize,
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

/// By this, the files that a killed process had kept are matched with its last snapshot.
fn page_name(root: &Path, base: Option<Entry>) -> String {
    format!("{}-", &blake3::hash(&[bytes(root), &base.encode()].concat()).to_hex()[..16])
}

impl Recorder {
    pub fn new(vault: Vault, journal: Arc<Journal>) -> Self {
        Self {
            vault,
            watcher: None,
            owner: None,
            turn: None,
            lingers: false,
            bases: BTreeMap::new(),
            journal,
            pages_opened: 0,
            last_plan: None,
        }
    }

    pub fn owner(&self) -> Option<&str> {
        self.owner.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn begin(&mut self, turn: &NewTurn) -> Result<(), Problem> {
        let _using = self.vault.in_use()?;
        if self.owner.is_none() {
            let name = format!("owner-{:016x}", fastrand::u64(..));
            let lock = self.vault.lock_file(&name)?;
            lock.lock().map_err(|error| Problem::caused("cannot lock the undo store", &error))?;
            self.owner = Some((name, lock));
        }
        let (conversation, number) = turn.conversation.clone().unzip();
        let row =
            (bytes(&turn.project), conversation, number.unwrap_or(0), &turn.title, self.owner());
        let insert = "INSERT INTO turns (project, conversation, number, title, at, owner) VALUES (?, ?, ?, ?, unixepoch(), ?)";
        self.turn = Some(
            self.vault
                .commit(false, |db| db.execute(insert, row).map(|_| db.last_insert_rowid()))?,
        );
        self.bases.clear();
        let mut book = self.journal.book();
        book.allowance = Allowance::default();
        book.remarks = Remarks { was_blind: book.is_blind, ..Remarks::default() };
        Ok(())
    }

    /// Takes a snapshot of each root that this turn has none of.
    pub fn cover(
        &mut self,
        roots: &[PathBuf],
        plan: &Plan,
        stop: &CancellationToken,
    ) -> Result<(), Problem> {
        let _using = self.vault.in_use()?;
        self.listen();
        for root in roots {
            if self.bases.contains_key(root) {
                continue;
            }
            let (head, taken_at) = (self.vault.head(root)?, coarse_now());
            // The last snapshot only saves work, so a damaged one costs a slower scan.
            let entry = self.scan(root, head, None, true, plan, stop).or_else(|problem| {
                if head.is_some() {
                    self.scan(root, None, None, true, plan, stop)
                } else {
                    Err(problem)
                }
            })?;
            self.vault.commit(false, |db| match self.turn {
                Some(turn) => records::set_base(db, turn, root, entry, false),
                None => records::set_head(db, root, entry),
            })?;
            if self.turn.is_some() {
                self.bases.insert(
                    root.clone(),
                    Base {
                        entry,
                        touched: Some(BTreeSet::new()),
                        writers: 0,
                        was_exposed: false,
                        taken_at,
                    },
                );
            }
        }
        Ok(())
    }

    /// Hands what inotify has seen to the roots that it concerns.
    fn listen(&mut self) {
        let touched = self.watcher.get_or_insert_with(Watcher::new).drain();
        for (root, base) in &mut self.bases {
            match (&mut base.touched, &touched) {
                (Some(known), Some(touched)) => {
                    known.extend(touched.iter().filter(|path| path.starts_with(root)).cloned())
                }
                _ => base.touched = None,
            }
        }
    }

    fn scan(
        &mut self,
        root: &Path,
        old: Option<Entry>,
        touched: Option<BTreeSet<PathBuf>>,
        reconsiders: bool,
        plan: &Plan,
        stop: &CancellationToken,
    ) -> Result<Option<Entry>, Problem> {
        let (vault, watcher) = (&self.vault, self.watcher.get_or_insert_with(Watcher::new));
        let by_events = touched.is_some();
        let stale = touched.map_or_else(|| watcher.stale(vault, root, old.as_ref()), Ok)?;
        match scan::take(
            Scan { vault, plan, watcher, root, stale: &stale, reconsiders, stop },
            old.as_ref(),
        )? {
            (entry, true) if by_events => self.scan(root, entry, None, reconsiders, plan, stop),
            (entry, _) => Ok(entry),
        }
    }

    /// Brings the roots up to date, adds `writers` to each, and returns the changes that are the turn's.
    /// With writers added, it returns only once the snapshot is on disk.
    pub fn advance(
        &mut self,
        roots: &[PathBuf],
        plan: &Plan,
        writers: isize,
        has_jobs: bool,
        stop: &CancellationToken,
    ) -> Result<Vec<Change>, Problem> {
        let _using = self.vault.in_use()?;
        let Some(turn) = self.turn else { return Ok(Vec::new()) };
        let journal = self.journal.clone();
        let Book { pages, allowance, is_blind, remarks } = &mut *journal.book();
        for root in roots {
            if let (Some(page), Some(base)) = (pages.get_mut(root), self.bases.get_mut(root))
                && (has_jobs || base.writers.saturating_add_signed(writers) > 0)
            {
                let folders = page.note_unfinished();
                if let Some(touched) = &mut base.touched {
                    touched.extend(folders);
                }
            }
        }
        self.listen();
        let (mut changes, mut updates) = (Vec::new(), Vec::new());
        for root in roots {
            let Some(base) = self.bases.get_mut(root) else { continue };
            let (old, since, now_writing) =
                (base.entry, base.taken_at, base.writers.saturating_add_signed(writers));
            // Where inotify cannot tell, the journal can. The user's own edits then wait for the next call.
            let by_journal = pages
                .get(root)
                .filter(|_| base.touched.is_none() && now_writing == 0 && !has_jobs)
                .and_then(Page::folders);
            let next_touched = by_journal.is_none().then(BTreeSet::new);
            let (touched, taken_at) = (base.touched.take().or(by_journal), coarse_now());
            // A folder that was only looked at, for a call that was then refused, was never open.
            let was_exposed = base.was_exposed || now_writing > 0 || has_jobs;
            let new = self.scan(root, old, touched, false, plan, stop)?;
            if let Some(page) = pages.get_mut(root) {
                let [before, after] =
                    [old, new].map(|entry| Snapshot { vault: &self.vault, root, entry });
                changes.extend(page.changes(before, after, since, allowance, remarks)?);
            }
            let base = Base {
                entry: new,
                touched: next_touched,
                writers: now_writing,
                was_exposed,
                taken_at,
            };
            updates.push((root, base));
        }
        // A granted folder that holds the project is no job's, and its page would take the project's touches.
        let holds_another =
            |root: &Path| self.bases.keys().any(|other| other != root && other.starts_with(root));
        let updates: Vec<_> = updates
            .into_iter()
            .map(|(root, base)| {
                (root, base.writers > 0 || (has_jobs && !holds_another(root)), base)
            })
            .collect();
        // What the journal kept is about to go, so it must be on disk in the store.
        let durable =
            (writers > 0 || pages.values().any(Page::has_kept)) && self.vault.needs_sync();
        self.vault.commit(durable, |db| {
            // After a kill between turns, the hours since would count as the last turn's.
            updates.iter().try_for_each(|(root, is_exposed, base)| {
                records::set_base(db, turn, root, base.entry, *is_exposed && !self.lingers)
            })?;
            records::add_changes(db, turn, &changes)
        })?;
        *is_blind &= has_jobs || updates.iter().any(|(.., base)| base.writers > 0);
        let plan = Arc::new(plan.clone());
        for (root, is_exposed, base) in updates {
            let mut old = pages.remove(root);
            if is_exposed {
                self.pages_opened += 1;
                let name = format!("{}{:08}", page_name(root, base.entry), self.pages_opened);
                let folder = self.vault.kept_folder(self.owner().unwrap_or_default()).join(name);
                let snapshot = Snapshot { vault: &self.vault, root, entry: base.entry };
                let mut page =
                    Page::open(snapshot, plan.clone(), folder, base.taken_at, *is_blind)?;
                old.iter_mut().for_each(|old| old.hand_on(&mut page, allowance));
                pages.insert(root.clone(), page);
            }
            old.into_iter().for_each(Page::close);
            self.bases.insert(root.clone(), base);
        }
        self.last_plan = Some(plan);
        Ok(changes)
    }

    pub fn has_writers(&self) -> bool {
        self.bases.values().any(|base| base.writers > 0)
    }

    /// Takes in what jobs have changed since the last call.
    pub fn catch_up(&mut self, has_jobs: bool) -> Result<(), Problem> {
        let Some(plan) = self.last_plan.clone() else { return Ok(()) };
        let roots: Vec<PathBuf> = self.journal.book().pages.keys().cloned().collect();
        if roots.is_empty() {
            return Ok(());
        }
        self.advance(&roots, &plan, 0, has_jobs, &CancellationToken::new()).map(drop)
    }

    /// What the snapshots lack, in these roots or else in all that a call could write.
    pub fn gaps(&self, roots: Option<&[PathBuf]>) -> Result<Vec<Gap>, Problem> {
        let bases = self
            .bases
            .iter()
            .filter(|(root, base)| roots.map_or(base.was_exposed, |roots| roots.contains(root)));
        let gaps = bases
            .map(|(root, base)| Snapshot { vault: &self.vault, root, entry: base.entry }.gaps());
        Ok(gaps.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// While jobs run and the journal tells their changes from the user's, those go on counting as this turn's.
    pub fn finish(&mut self, has_jobs: bool) -> Result<(), Problem> {
        let Some(turn) = self.turn else { return Ok(()) };
        let is_watched = {
            let book = self.journal.book();
            !book.is_blind && !book.pages.is_empty()
        };
        if has_jobs && is_watched && !self.lingers {
            self.lingers = true;
            return self.catch_up(true);
        }
        if self.lingers {
            self.catch_up(has_jobs)?;
        }
        if !has_jobs {
            self.drop_pages();
        }
        self.bases.clear();
        (self.turn, self.lingers) = (None, false);
        self.vault
            .commit(false, |db| records::close_turn(db, turn, self.owner().filter(|_| has_jobs)))
    }

    /// Commands go on without a journal until the next snapshot.
    pub fn drop_pages(&self) {
        std::mem::take(&mut self.journal.book().pages).into_values().for_each(Page::close);
    }

    /// Closes the turn of a killed process, with whatever has changed since its last call began.
    pub fn adopt(
        &mut self,
        turn: &Turn,
        plan: &dyn Fn() -> Result<Plan, Problem>,
        stop: &CancellationToken,
    ) -> Result<bool, Problem> {
        let (kept, turn) =
            (self.vault.kept_folder(turn.owner.as_deref().unwrap_or_default()), turn.id);
        let bases = self.vault.exposed_bases(turn)?;
        let began = "SELECT (at + 1) * 1000000000 FROM turns WHERE id = ?";
        let since = self.vault.with(|db| db.query_row(began, [turn], |row| row.get(0)))?;
        let plan = (!bases.is_empty()).then(plan).transpose()?.map(Arc::new);
        let mut changes = Vec::new();
        for ((root, old), plan) in bases.iter().zip(plan.iter().cycle()) {
            let new = self.scan(root, *old, None, false, plan, stop)?;
            let [before, after] =
                [*old, new].map(|entry| Snapshot { vault: &self.vault, root, entry });
            let name = page_name(root, *old);
            let folders = std::fs::read_dir(&kept)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let newest = folders.filter(|folder| folder.to_string_lossy().starts_with(&name)).max();
            let mut page =
                Page::recover(before, plan.clone(), kept.join(newest.unwrap_or(name.into())))?;
            changes.extend(page.changes(
                before,
                after,
                since,
                &mut Allowance::default(),
                &mut Remarks::default(),
            )?);
        }
        self.vault.commit(true, |db| {
            records::add_changes(db, turn, &changes)
                .and_then(|()| records::close_turn(db, turn, None))
        })?;
        if !bases.is_empty() {
            files::remove_tree(&kept);
        }
        Ok(!changes.is_empty())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(name) = self.owner() {
            let _ = std::fs::remove_dir(self.vault.kept_folder(name));
            let _ = std::fs::remove_file(self.vault.folder.join(name));
        }
    }
}
