//! What a rehearsal would change, and applying that as a turn.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use tokio_util::sync::CancellationToken;

use super::apply::{self, Obstacle};
use super::changes::{self, Change};
use crate::call::record::recorder::Recorder;
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::planner::{Overlays, Scope, View};
use crate::policy::names;
use crate::problem::Problem;
use crate::protocol::{FileDiff, Rehearsed};
use crate::sandbox::Sandbox;
use crate::sandbox::guard::{self, Quarantined};
use crate::text::counted;

/// A larger file is named, and not compared.
const MAX_COMPARED: u64 = 8 << 20;
const MAX_DIFFS: usize = 3000;

impl Rehearsed {
    /// While the sandbox still rehearses, and once nothing runs in it.
    pub fn of(sandbox: &Sandbox, overlays: &Overlays) -> Result<Self, Problem> {
        let view =
            sandbox.view(changes::scope(overlays, &sandbox.view(Scope::default())?.workspace))?;
        let workspace = &view.workspace;
        let changes = changes::find(overlays, &view.plan);
        let mut result = Self::default();
        let mut rules = HashMap::new();
        let mut ignored = 0;
        let mut folders = 0;
        let mut has_git = false;
        let mut lines = (0, 0);
        for (index, change) in changes.iter().enumerate() {
            let path = &change.path;
            let shown = workspace.show(&change.path);
            if change.after.as_ref().is_some_and(|new| !new.is_dir()) {
                let reason = guard::foresee(&view, path, || read(&change.source));
                result.quarantined.extend(reason.map(|reason| format!("{shown}, since {reason}")));
            }
            if apply::git_folder(&view, path).is_some() {
                has_git = true;
            } else if change.is_folder() {
                let next = changes.get(index + 1);
                folders += usize::from(next.is_none_or(|next| !next.path.starts_with(path)));
            } else if is_ignored(&view, path, &mut rules) {
                ignored += 1;
            } else {
                if result.diffs.len() < MAX_DIFFS {
                    let diff = diff(&view, change);
                    lines = (lines.0 + diff.added, lines.1 + diff.removed);
                    result.diffs.push(diff);
                }
                let runs = |new: &std::fs::Metadata| {
                    names::runs_later(path, new.is_file() && new.mode() & 0o100 != 0)
                };
                result
                    .tally
                    .runs_later
                    .extend(change.after.as_ref().is_some_and(runs).then_some(shown));
                result.changed.push(workspace.show_in_project(path));
            }
        }
        let others = [
            (ignored > 0, counted(ignored, "ignored file")),
            (folders > 0, counted(folders, "folder")),
            (has_git, "git's state".to_owned()),
        ];
        result.tally.others =
            others.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
        result.tally.lines = (result.changed.len() <= MAX_DIFFS).then_some(lines);
        result.limits = overlays.limits();
        Ok(result)
    }
}

fn read(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    changes::content(path)
        .and_then(|file| file.take(MAX_COMPARED).read_to_end(&mut bytes))
        .or_log();
    bytes
}

fn is_ignored(view: &View, path: &Path, rules: &mut HashMap<PathBuf, Gitignore>) -> bool {
    let folders =
        path.ancestors().skip(1).take_while(|folder| view.plan.at(folder).1.writes_through());
    let mut verdicts = folders.filter_map(|folder| {
        let rules = rules.entry(folder.to_owned()).or_insert_with(|| view.ignore_rules(folder));
        let found = rules.matched_path_or_any_parents(path, false);
        (!found.is_none()).then(|| found.is_ignore())
    });
    verdicts.next().unwrap_or(false)
}

fn diff(view: &View, change: &Change) -> FileDiff {
    let [old, new] =
        [&change.before, &change.after].map(|side| side.as_ref().filter(|side| !side.is_dir()));
    let mut notes = Vec::from_iter(match (old, new) {
        (None, _) => Some("new".to_owned()),
        (_, None) => Some("deleted".to_owned()),
        (Some(old), Some(new)) => (old.mode() != new.mode() && old.file_type() == new.file_type())
            .then(|| format!("mode {:o} → {:o}", old.mode() & 0o7777, new.mode() & 0o7777)),
    });
    notes.extend(change.sides().any(|side| side.is_symlink()).then(|| "link".to_owned()));
    let sizes = [old, new].map(|side| side.map_or(0, |side| side.len()));
    let root = view.plan.enforced_at(&change.path).0;
    let is_masked =
        |side| view.plan.keeps_from_snapshots(root, &change.path, false, files::identity_of(side));
    let mut bytes = [Vec::new(), Vec::new()];
    if change.sides().any(is_masked) {
        notes.push("masked".into());
    } else if change.is_outdated {
        notes.push("the real file changed meanwhile".into());
    } else if sizes.iter().any(|size| *size > MAX_COMPARED) {
        notes.push(format!("{} → {} bytes", sizes[0], sizes[1]));
    } else {
        bytes = [read(&change.path), read(&change.source)];
    }
    if bytes.iter().any(|side| side.contains(&0)) {
        notes.push(format!("binary, {} → {} bytes", sizes[0], sizes[1]));
        bytes = Default::default();
    }
    let [old, new] = bytes.each_ref().map(|side| String::from_utf8_lossy(side));
    FileDiff {
        note: notes.join(", "),
        ..FileDiff::between(view.workspace.show(&change.path), &old, &new)
    }
}

impl Recorder {
    /// As a call of the announced turn, once the sandbox has ended the rehearsal. Gives a sentence
    /// for each path that it left alone, and what the guard took.
    pub fn apply(&self, overlays: &Overlays) -> Result<(Vec<String>, Vec<Quarantined>), Problem> {
        let sandbox = &self.tools.sandbox;
        let scope = changes::scope(overlays, &sandbox.view(Scope::default())?.workspace);
        let work = || {
            let view = sandbox.view(scope.clone())?;
            let left =
                apply::apply(&self.tools, &view, &scope, &changes::find(overlays, &view.plan))?;
            let say = |(path, why): (PathBuf, Obstacle)| match why {
                Obstacle::ChangedMeanwhile => {
                    format!("{} (it changed during the rehearsal)", view.workspace.show(&path))
                }
                _ => format!("{} ({why})", view.workspace.show(&path)),
            };
            Ok::<_, Problem>(left.into_iter().map(say).collect())
        };
        let covered = self.around(scope.clone(), &CancellationToken::new(), work)?;
        Ok((covered.value.transpose()?.unwrap_or_default(), covered.quarantined))
    }
}
