//! Merges a task's copy into the real files. It is a call like any other, so undo, the guard and the
//! language servers cover it.
//!
//! A file that only the task has changed is written. One that has also changed meanwhile, by another task or
//! by the user, is merged line by line against the snapshot from the task's start. If that fails, the real
//! file stays, and the task's version is kept for the model.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::apply::{self, Obstacle};
use super::changes::{self, Change};
use crate::config::Gate;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::fs::{Content, build_tag, replace};
use crate::git::index;
use crate::planner::{Overlays, Scope, View};
use crate::policy::assessment::Assessment;
use crate::protocol::CallStatus;
use crate::text::listed;
use crate::tools::{Changes, Context, Failure, Outcome, Tool, Toolbox, Traits, gates};
use crate::undo::{Moment, Rewrite, merge};

/// Of the conflicts, this many get a line of their own.
const MAX_NAMED: usize = 40;

pub struct Merge {
    pub overlays: Arc<Overlays>,
    /// The project at the task's start. `None` if undo has no snapshot, and then nothing merges by lines.
    pub start: Option<Moment>,
}

impl Tool for Merge {
    fn name(&self) -> &str {
        "merge"
    }

    fn title(&self) -> String {
        "merge the task's changes".into()
    }

    fn traits(&self) -> Traits {
        Traits { is_approved: true, changes: Changes::Announced, ..Traits::default() }
    }

    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    fn scope(&self, _: &Toolbox, context: &Context) -> Option<Scope> {
        let scope = changes::scope(&self.overlays, &context.workspace);
        Some(Scope { read_only: context.read_only, ..scope })
    }

    fn run(&self, tools: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let scope = self.scope(tools, context).unwrap_or_default();
        let view = tools.sandbox.view(scope.clone())?;
        let mut changes = of_task(&self.overlays, &view);
        let others = self.others_changes(tools, &view);
        changes.retain_mut(|change| self.reconcile(change, others.get(&change.path), tools));
        let rebuilt = drop_clashing_builds(&mut changes, &view);
        let left = match held_back_by_git(&changes, &view) {
            Some(all) => all,
            None => apply::apply(tools, &view, &scope, &changes)?,
        };

        let mut lines = conflicts(&left, &changes, &view, context);
        let is_whole = lines.is_empty();
        lines.extend((!rebuilt.is_empty()).then(|| {
            format!("left out, since it was also built elsewhere meanwhile: {}", listed(&rebuilt))
        }));
        // The others were told with the call that met them.
        lines.extend(self.overlays.untold_limits());
        Ok(match is_whole {
            true => Outcome::ok(lines.join("\n"), ""),
            false => Outcome {
                summary: format!(
                    "not merged: {}",
                    listed(&Vec::from_iter(left.keys().map(|it| view.workspace.show(it))))
                ),
                ..Outcome::with_status(CallStatus::Failed, lines.join("\n"))
            },
        })
    }
}

impl Merge {
    /// What has happened to the project's files since the task's start.
    fn others_changes(&self, tools: &Toolbox, view: &View) -> BTreeMap<PathBuf, Rewrite> {
        let moments = self.start.zip(tools.undo.now(view, tools.has_jobs()));
        let project = &view.workspace.project.path;
        let rewrites = moments.and_then(|(from, to)| tools.undo.changes_between(project, from, to));
        rewrites.into_iter().flatten().map(|rewrite| (rewrite.path.clone(), rewrite)).collect()
    }

    /// Fits a change to what `other` has done to the same file. False if nothing of it is left to do.
    fn reconcile(&self, change: &mut Change, other: Option<&Rewrite>, tools: &Toolbox) -> bool {
        let Some(other) = other else { return true };
        change.is_outdated |= other.after.is_none_or(|it| it.changed_at() >= self.overlays.began);
        let is_file = |side: &Option<Metadata>| side.as_ref().is_some_and(Metadata::is_file);
        let base = other.before.filter(|_| change.is_outdated && is_file(&change.after));
        let Some((base, old)) = base.and_then(|it| Some((it, tools.undo.bytes_of(it)?))) else {
            return true;
        };
        let Some(copied) = read(&change.source) else { return true };
        let keeps_mode = change.after.as_ref().is_some_and(|it| it.mode() & 0o7777 == base.mode());
        let seen = self.overlays.take_seen(&change.path).filter(|seen| *seen != old);
        if copied == *seen.as_ref().unwrap_or(&old) && keeps_mode {
            return false;
        }
        let Some(real) = is_file(&change.before).then(|| read(&change.path)).flatten() else {
            return true;
        };
        let merged = merge::three_way(&old, &copied, &real);
        // Where the task lacks a change that it could see, it may have taken that back, or never have read it.
        let is_clear =
            seen.is_none_or(|seen| merge::three_way(&seen, &copied, &real).bytes == merged.bytes);
        if is_clear
            && merged.overruled.is_none()
            && ![&old, &copied, &real].iter().any(|it| it.contains(&0))
        {
            change.is_outdated = false;
            change.merged = Some(merged.bytes);
            if keeps_mode {
                change.after.clone_from(&change.before);
            }
        }
        true
    }
}

/// All of the changes, if the task has stashed, switched or committed, and that state of git cannot be merged. Its
/// files may make no sense without it: after a stash, they lack the user's uncommitted work.
fn held_back_by_git(changes: &[Change], view: &View) -> Option<BTreeMap<PathBuf, Obstacle>> {
    let files = || changes.iter().filter(|change| !change.is_folder());
    let of_git =
        Vec::from_iter(files().filter_map(|it| Some((it, apply::git_folder(view, &it.path)?))));
    let only_stages = |(change, git): &(&Change, &Path)| {
        change.path.ends_with("index") || change.path.starts_with(git.join("objects"))
    };
    let left = |change: &Change| match apply::git_folder(view, &change.path) {
        Some(git) => (git.to_owned(), Obstacle::ChangedMeanwhile),
        None => (change.path.clone(), Obstacle::GoesWithGit),
    };
    let is_stuck =
        of_git.iter().any(|(change, _)| change.is_outdated) && !of_git.iter().all(only_stages);
    is_stuck.then(|| files().map(left).collect())
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    changes::content(path).ok()?.take(merge::MAX_MERGED + 1).read_to_end(&mut bytes).or_log()?;
    Some(bytes).filter(|bytes| bytes.len() as u64 <= merge::MAX_MERGED)
}

/// The changes that a task has made in its copy.
pub fn of_task(overlays: &Overlays, view: &View) -> Vec<Change> {
    let mut changes = changes::find(overlays, &view.plan);
    // `git status` and `git diff` write the index anew, since in an overlay each file has another identity.
    changes.retain(|change| {
        let is_index =
            change.path.ends_with("index") && apply::git_folder(view, &change.path).is_some();
        let sides = is_index.then(|| read(&change.path).zip(read(&change.source))).flatten();
        sides.is_none_or(|(old, new)| {
            index::entries(&old).is_none_or(|entries| Some(entries) != index::entries(&new))
        })
    });
    changes
}

/// Build output is merged whole or not at all, and keeps its times. Every other file gets the time of the
/// merge, so that nothing which was built without it looks newer. Gives the folders that are left out.
fn drop_clashing_builds(changes: &mut Vec<Change>, view: &View) -> Vec<String> {
    let mut known = BTreeMap::new();
    let mut build_of = |change: &Change| {
        let above = change.path.ancestors().zip(change.source.ancestors());
        let inside = above.take_while(|(real, _)| view.plan.above(real).writes_through());
        let builds = inside.filter(|(real, layers)| {
            *known.entry(real.to_path_buf()).or_insert_with(|| is_build(real, layers, view))
        });
        builds.last().map(|(real, _)| real.to_owned())
    };
    let mut clashing = BTreeSet::new();
    for change in changes.iter_mut() {
        match build_of(change) {
            Some(build) => {
                clashing.extend((change.is_outdated && !change.is_folder()).then_some(build))
            }
            None => change.modified = None,
        }
    }
    changes.retain(|change| !change.path.ancestors().any(|above| clashing.contains(above)));
    clashing.iter().map(|build| format!("{}/", view.workspace.show(build))).collect()
}

/// As undo tells the folders that a build can make again.
fn is_build(real: &Path, layers: &Path, view: &View) -> bool {
    let folder = Handle::at(real).or_else(|_| Handle::at(layers));
    let names = &view.workspace.settings.undo.regenerable;
    names.iter().any(|name| real.ends_with(name))
        || folder.is_ok_and(|it| build_tag::is_build(&it, None))
}

/// Keeps the task's version of all that is left, and says so.
fn conflicts(
    left: &BTreeMap<PathBuf, Obstacle>,
    changes: &[Change],
    view: &View,
    context: &Context,
) -> Vec<String> {
    let name = name_for_unmerged();
    let gating = gates::gating("read_file", &context.workspace).or_log();
    let mut kept = BTreeMap::new();
    for change in changes.iter().filter(|it| it.after.as_ref().is_some_and(|new| !new.is_dir())) {
        let Some((top, _)) = change.path.ancestors().find_map(|it| left.get_key_value(it)) else {
            continue;
        };
        // A copy in the scratch folder would be out of reach of the rules on reading its path.
        let is_readable =
            gating.as_ref().is_some_and(|it| it.of_mention(&change.path, false).0 == Gate::Allow);
        let folder =
            if is_readable { view.scratch.join(&name) } else { view.scratch.with_file_name(&name) };
        let shown = match keep(change, &place_in(&folder, &change.path, view)) {
            Ok(()) if is_readable => format!(
                "is in {}",
                place_in(&Path::new("$SCRATCH").join(&name), top, view).display()
            ),
            Ok(()) => format!(
                "is kept for the user in {}",
                view.workspace.dirs.show(&place_in(&folder, top, view))
            ),
            Err(error) => format!("could not be kept: {error}"),
        };
        kept.insert(top, shown);
    }
    let mut lines: Vec<String> = (left.iter().take(MAX_NAMED))
        .map(|(path, why)| {
            let fate = kept.get(path).map_or("the task had removed it".to_owned(), |it| {
                format!("the task's version {it}")
            });
            format!("{} is not merged, since {why}; {fate}", view.workspace.show(path))
        })
        .collect();
    let more = left.len().saturating_sub(MAX_NAMED);
    lines.extend(
        (more > 0).then(|| format!("nor are {more} more, whose versions lie beside those")),
    );
    lines
}

pub fn name_for_unmerged() -> String {
    format!("unmerged-{:06x}", fastrand::u32(..1 << 24))
}

fn place_in(folder: &Path, path: &Path, view: &View) -> PathBuf {
    let inside =
        path.strip_prefix(&view.workspace.project.path).or_else(|_| path.strip_prefix("/"));
    folder.join(inside.unwrap_or(path))
}

fn keep(change: &Change, place: &Path) -> io::Result<()> {
    let (folder, name) = files::make_parent(files::open_root()?, place)?;
    let version = Handle::at(&change.source)?;
    let target = version.link_target()?;
    let content = target.as_deref().map_or_else(|| Content::copy_of(&version), Content::link_to);
    Ok(replace(&folder, name, content, None)?)
}
