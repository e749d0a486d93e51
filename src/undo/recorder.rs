//! Follows a running turn: a snapshot before each call that can write, and the changes after it.
//! What changes between calls is the user's, unless a job is running.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::NewTurn;
use super::compare::{self, Gap, Snapshot};
use super::entry::{Change, Entry};
use super::records;
use super::scan::{self, Scan};
use super::vault::Vault;
use super::watch::Watcher;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::store::bytes;

pub struct Recorder {
    pub vault: Vault,
    watcher: Option<Watcher>,
    /// A locked file, by which others can tell that this process lives.
    owner: Option<(String, File)>,
    pub turn: Option<i64>,
    bases: BTreeMap<PathBuf, Base>,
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
        let root = root
            .ancestors()
            .take_while(|path| *path == root || path.symlink_metadata().is_err())
            .last()
            .unwrap_or(root);
        if !roots.iter().any(|known| root.starts_with(known)) {
            roots.push(root.to_owned());
        }
    }
    roots
}

impl Recorder {
    pub fn new(vault: Vault) -> Self {
        Self { vault, watcher: None, owner: None, turn: None, bases: BTreeMap::new() }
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
            let head = self.vault.head(root)?;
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
                        taken_at: scan::coarse_now(),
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
        self.listen();
        let (mut changes, mut updates) = (Vec::new(), Vec::new());
        for root in roots {
            let Some(base) = self.bases.get_mut(root) else { continue };
            let (old, touched, is_ours) =
                (base.entry, base.touched.take(), base.writers > 0 || has_jobs);
            let since = base.taken_at;
            let now_writing = base.writers.saturating_add_signed(writers);
            let new = self.scan(root, old, touched, false, plan, stop)?;
            if is_ours && old != new {
                changes.extend(compare::changes(
                    Snapshot { vault: &self.vault, root, entry: old },
                    Snapshot { vault: &self.vault, root, entry: new },
                    since,
                )?);
            }
            updates.push((root, new, now_writing));
        }
        self.vault.commit(writers > 0 && self.vault.needs_sync(), |db| {
            updates.iter().try_for_each(|(root, entry, writing)| {
                records::set_base(db, turn, root, *entry, *writing > 0 || has_jobs)
            })?;
            records::add_changes(db, turn, &changes)
        })?;
        for (root, entry, writers) in updates {
            // A folder that was only looked at, for a call that was then refused, was never open.
            let was_exposed = writers > 0
                || has_jobs
                || self.bases.get(root).is_some_and(|base| base.was_exposed);
            self.bases.insert(
                root.clone(),
                Base {
                    entry,
                    touched: Some(BTreeSet::new()),
                    writers,
                    was_exposed,
                    taken_at: scan::coarse_now(),
                },
            );
        }
        Ok(changes)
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

    pub fn finish(&mut self, has_jobs: bool) -> Result<(), Problem> {
        self.bases.clear();
        let Some(turn) = self.turn.take() else { return Ok(()) };
        self.vault
            .commit(false, |db| records::close_turn(db, turn, self.owner().filter(|_| has_jobs)))
    }

    /// Closes the turn of a killed process, with whatever has changed since its last call began.
    pub fn adopt(
        &mut self,
        turn: i64,
        plan: &dyn Fn() -> Result<Plan, Problem>,
        stop: &CancellationToken,
    ) -> Result<bool, Problem> {
        let bases = self.vault.exposed_bases(turn)?;
        let began = "SELECT (at + 1) * 1000000000 FROM turns WHERE id = ?";
        let since = self.vault.with(|db| db.query_row(began, [turn], |row| row.get(0)))?;
        let plan = (!bases.is_empty()).then(plan).transpose()?;
        let mut changes = Vec::new();
        for ((root, old), plan) in bases.iter().zip(plan.iter().cycle()) {
            let new = self.scan(root, *old, None, false, plan, stop)?;
            changes.extend(compare::changes(
                Snapshot { vault: &self.vault, root, entry: *old },
                Snapshot { vault: &self.vault, root, entry: new },
                since,
            )?);
        }
        self.vault.commit(true, |db| {
            records::add_changes(db, turn, &changes)
                .and_then(|()| records::close_turn(db, turn, None))
        })?;
        Ok(!changes.is_empty())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(name) = self.owner() {
            let _ = std::fs::remove_file(self.vault.folder.join(name));
        }
    }
}
