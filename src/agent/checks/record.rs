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
    /// The call that started each of the turn's jobs.
    job_starts: BTreeMap<u32, Passage>,
    /// It comes back to an earlier value when the files come back to what they were then.
    pub fingerprint: u64,
}

#[derive(Clone)]
pub struct Run {
    pub check: RanCheck,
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
        let only_checks =
            !ended.checks.is_empty() && !ended.checks.iter().any(|it| it.has_writer_after);
        let may_write = !(is_read_only_mode || pending.traits().is_read_only || only_checks)
            && ended.result.exit_code.is_some();
        for run in &mut self.runs {
            if let Basis::Calls { edited, is_unsure } = &mut run.basis {
                edited.extend(ended.edited.iter().cloned());
                *is_unsure |= may_write;
            }
        }
        ended.checks.iter().for_each(|check| self.add(check.clone(), ended.passage.clone()));
        self.job_starts.extend(ended.result.job.zip(ended.passage.clone()));
    }

    /// A job's checks count as run on the files that it started with.
    pub fn note_job(&mut self, job: u32, checks: Vec<RanCheck>) {
        if let Some(start) = self.job_starts.remove(&job) {
            checks.into_iter().for_each(|check| self.add(check, Some(start.clone())));
        }
    }

    fn add(&mut self, check: RanCheck, passage: Option<Passage>) {
        self.runs.retain(|it| it.check.command != check.command || it.check.folder != check.folder);
        let by_calls = Basis::Calls { edited: BTreeSet::new(), is_unsure: check.has_writer_after };
        self.runs
            .push(Run { check, basis: passage.map_or(by_calls, |it| Basis::Snapshots(it.into())) });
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
        if self.check.has_writer_after {
            return Some(paths(passage.before, now?)?.collect());
        }
        // The user may have saved a file while it ran.
        let meanwhile = paths(passage.before, passage.after)?
            .filter(|path| !passage.own.iter().any(|it| it.path == *path));
        Some(paths(passage.after, now?)?.chain(meanwhile).collect())
    }
}

fn fingerprint(path: &Path, version: Option<Version>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, version.map(|it| it.hash())).hash(&mut hasher);
    hasher.finish()
}
