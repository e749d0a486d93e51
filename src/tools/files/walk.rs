//! Walks the files that a command would see, less masks and what git ignores.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::Gitignore;
use tokio_util::sync::CancellationToken;

use super::fence::Fence;
use crate::planner::{Node, View};
use crate::tools::outcome::Failure;

/// Visits each file and link at or below `start`: a folder's own by name, and then its folders'.
pub fn files(
    view: &View,
    fence: &Fence,
    start: &Path,
    stop: &CancellationToken,
    mut visit: impl FnMut(&Path) -> ControlFlow<()>,
) -> Result<(), Failure> {
    let opened = view
        .look_at(start)
        .map_err(|error| super::target::unreadable(&view.workspace.show(start), &error))?;
    if !matches!(opened, Node::File(handle) if handle.metadata.is_dir()) {
        let _ = visit(start);
        return Ok(());
    }
    let rules_of =
        |folder: &Path| Some(Rc::new(view.ignore_rules(folder))).filter(|rules| !rules.is_empty());
    let above = start
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(&view.workspace.project.path));
    let mut inherited: Vec<Rc<Gitignore>> = above.filter_map(rules_of).collect();
    // To name an ignored folder is to ask for what is in it.
    inherited.retain(|rules| !rules.matched_path_or_any_parents(start, true).is_ignore());
    inherited.reverse();

    let mut pending: Vec<(PathBuf, Vec<Rc<Gitignore>>)> = vec![(start.to_owned(), inherited)];
    while let Some((folder, mut rules)) = pending.pop() {
        let Ok(Node::File(handle)) = view.look_at(&folder) else { continue };
        let mut entries = handle.entries().unwrap_or_default();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        if entries.iter().any(|(name, _)| name == ".gitignore" || name == ".git") {
            rules.extend(rules_of(&folder));
        }
        let mut folders = Vec::new();
        for (name, kind) in entries {
            if stop.is_cancelled() {
                return Err(Failure::error("interrupted by the user"));
            }
            let path = folder.join(&name);
            let verdict = rules
                .iter()
                .rev()
                .map(|rules| rules.matched(&path, kind.is_dir()))
                .find(|found| !found.is_none());
            if name == ".git"
                || path == Path::new("/sys")
                || verdict.is_some_and(|found| found.is_ignore())
                || view.plan.at(&path).1.shows_nothing()
                || !view.plan.leads_to_open(&path)
                || !fence.shows(&path, kind.is_dir())
            {
                continue;
            }
            if kind.is_dir() {
                folders.push((path, rules.clone()));
            } else if visit(&path).is_break() {
                return Ok(());
            }
        }
        pending.extend(folders.into_iter().rev());
    }
    Ok(())
}
