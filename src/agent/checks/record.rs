//! What a turn has changed so far, and the checks that it has run, each with the files that it ran on.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::call::{Ended, Pending};
use crate::policy::checks::RanCheck;
use crate::undo::{Moment, Passage, Rewrite, Undo, Version};

#[derive(Default, Clone)]
pub struct TurnRecord {
    /// Each file from the first of the turn's changes to the last.
    changes: BTreeMap<PathBuf, Rewrite>,
    /// What file tools have written where there is no snapshot, as in a rehearsal.
    unversioned: BTreeSet<PathBuf>,
    /// The last run of each command in each folder, oldest first.
    pub runs: Vec<Run>,
    calls: usize,
    /// The call that started each of the turn's jobs, and its number.
    job_starts: BTreeMap<u32, (Passage, usize)>,
    /// It comes back to an earlier value when the files come back to what they were then.
    pub fingerprint: u64,
}

#[derive(Clone)]
pub struct Run {
    pub check: RanCheck,
    /// The number of the call that started it.
    call: usize,
    basis: Basis,
}

/// How a run is tied to the files.
#[derive(Clone)]
enum Basis {
    Snapshots(Box<Passage>),
    /// With no snapshot: what file tools have written since, and whether a command may have written more.
    Calls {
        edited: BTreeSet<PathBuf>,
        is_unsure: bool,
    },
}

impl TurnRecord {
    pub fn note(&mut self, pending: &Pending, ended: &Ended, is_read_only_mode: bool) {
        for rewrite in ended.passage.iter().flat_map(|passage| &passage.own) {
            self.fingerprint ^= fingerprint(&rewrite.path, rewrite.before)
                ^ fingerprint(&rewrite.path, rewrite.after);
            self.changes.entry(rewrite.path.clone()).or_insert(rewrite.clone()).after =
                rewrite.after;
        }
        if ended.passage.is_none() {
            self.unversioned.extend(ended.edited.iter().cloned());
        }
        let only_checks = ended.checks.last().is_some_and(|it| !it.has_writer_after);
        let may_write = !(is_read_only_mode || pending.traits().is_read_only || only_checks)
            && ended.result.exit_code.is_some();
        for run in &mut self.runs {
            if let Basis::Calls { edited, is_unsure } = &mut run.basis {
                edited.extend(ended.edited.iter().cloned());
                *is_unsure |= may_write;
            }
        }
        self.calls += 1;
        for check in &ended.checks {
            self.add(check.clone(), ended.passage.clone(), self.calls);
        }
        let start = ended.passage.clone().map(|passage| (passage, self.calls));
        self.job_starts.extend(ended.result.job.zip(start));
    }

    /// A job's checks count as run on the files that it started with.
    pub fn note_job(&mut self, job: u32, checks: Vec<RanCheck>) {
        if let Some((start, call)) = self.job_starts.remove(&job) {
            checks.into_iter().for_each(|check| self.add(check, Some(start.clone()), call));
        }
    }

    /// Takes all of the turn's changes from undo, since no call's passage has those of a job.
    pub fn set_changes(&mut self, rewrites: Vec<Rewrite>) {
        self.changes = rewrites.into_iter().map(|it| (it.path.clone(), it)).collect();
    }

    /// A job that ends late does not replace a run that was started after it.
    fn add(&mut self, check: RanCheck, passage: Option<Passage>, call: usize) {
        let is_same =
            |it: &Run| it.check.command == check.command && it.check.folder == check.folder;
        if self.runs.iter().any(|it| is_same(it) && it.call > call) {
            return;
        }
        self.runs.retain(|it| !is_same(it));
        let by_calls = Basis::Calls { edited: BTreeSet::new(), is_unsure: check.has_writer_after };
        let basis = passage.map_or(by_calls, |it| Basis::Snapshots(it.into()));
        self.runs.push(Run { check, call, basis });
        self.runs.sort_by_key(|it| it.call);
    }

    pub fn rewrites(&self) -> impl Iterator<Item = &Rewrite> {
        self.changes.values().filter(|it| it.before != it.after)
    }

    pub fn changed_files(&self) -> impl Iterator<Item = &Path> {
        self.rewrites().map(|it| &it.path).chain(&self.unversioned).map(PathBuf::as_path)
    }
}

impl Run {
    /// The files that differ from what it ran on. `None` if that cannot be told.
    pub fn changed_since(
        &self,
        now: Option<Moment>,
        undo: &Undo,
        project: &Path,
    ) -> Option<BTreeSet<PathBuf>> {
        let passage = match &self.basis {
            Basis::Calls { edited, is_unsure } => {
                return (!is_unsure || !edited.is_empty()).then(|| edited.clone());
            }
            Basis::Snapshots(passage) => passage,
        };
        let paths =
            |from, to| Some(undo.changes_between(project, from, to)?.into_iter().map(|it| it.path));
        // The user may have saved a file while it ran, and the rest of its line may have changed one.
        let came_later = |own: &Rewrite| {
            let times = own.after.map(|it| it.changed_at()).zip(self.check.ended_at);
            self.check.has_writer_after && times.is_none_or(|(changed, ended)| changed >= ended)
        };
        let earlier: BTreeSet<&PathBuf> =
            passage.own.iter().filter(|it| !came_later(it)).map(|it| &it.path).collect();
        let meanwhile = paths(passage.before, passage.after)?.filter(|it| !earlier.contains(it));
        Some(paths(passage.after, now?)?.chain(meanwhile).collect())
    }
}

fn fingerprint(path: &Path, version: Option<Version>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, version.map(|it| it.hash())).hash(&mut hasher);
    hasher.finish()
}
