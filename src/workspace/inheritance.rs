//! A linked worktree of a registered project is a project too, with no registration of its own. It has its own
//! conversations and undo, and takes its rules and trust from the project that it comes from, its *origin*.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::worktree;
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::store::Project;

/// Where `--worktree` puts the worktrees of the checkout at `top`: `~/code/app.worktrees` for `~/code/app`.
/// Within the checkout, they would be a part of its own turns.
pub fn folder_of_worktrees(top: &Path) -> PathBuf {
    top.with_added_extension("worktrees")
}

/// The reverse: the checkout that a worktree at `top` was made from, if it lies where `--worktree` puts one.
pub fn source_by_place(top: &Path) -> Option<PathBuf> {
    let folder =
        top.parent().filter(|it| it.extension().is_some_and(|ending| ending == "worktrees"))?;
    Some(folder.with_extension(""))
}

/// A worktree's counterpart of a registered project.
#[derive(Clone)]
pub struct Heir {
    pub project: Project,
    pub origin: PathBuf,
    pub top: PathBuf,
    /// The top of the checkout that `--worktree` made it from, and merges it into. `None` for any other worktree.
    pub made_from: Option<PathBuf>,
}

/// Whether the two are, or lie in, checkouts of one repository.
pub fn are_siblings(a: &Path, b: &Path) -> bool {
    worktree::worktree_of(a) != worktree::worktree_of(b)
        && worktree::repository_of(a).is_some_and(|own| Some(own) == worktree::repository_of(b))
}

/// What the worktree around `folder` inherits. `projects` are in order, so the nearest comes last.
pub fn heir_at(folder: &Path, projects: &[Project]) -> Option<Heir> {
    let top = worktree::worktree_of(folder)?;
    // Both ends must name each other, since a command can write either.
    let common = worktree::linked_dirs(top).pop()?;
    let is_of_repository =
        |checkout: &PathBuf| worktree::repository_of(checkout).as_ref() == Some(&common);
    let made_from = source_by_place(top).filter(is_of_repository);
    // The project around any other worktree covers it, as it does all of its folders.
    let mut around = projects.iter().filter(|project| folder.starts_with(&project.path));
    if around.any(|project| made_from.is_none() || project.path.starts_with(top)) {
        return None;
    }
    let source = made_from
        .clone()
        .or_else(|| Some(common.parent().filter(|_| common.ends_with(".git"))?.to_owned()))?;
    let counterpart = source.join(folder.strip_prefix(top).ok()?);
    let origin = projects.iter().rfind(|project| counterpart.starts_with(&project.path))?;
    let inside = origin.path.strip_prefix(&source).unwrap_or("".as_ref());
    let is_writable =
        origin.git_dirs.iter().chain([&origin.path]).any(|root| common.starts_with(root));
    let project = Project {
        path: top.join(inside).components().collect(),
        git_dirs: Vec::from_iter(is_writable.then_some(common)),
    };
    Some(Heir { project, origin: origin.path.clone(), top: top.to_owned(), made_from })
}

/// The tops of the linked worktrees of these projects' repositories, which commands can write from there.
pub fn all_worktrees(projects: &[Project]) -> Vec<PathBuf> {
    let mut tops = Vec::new();
    for project in projects {
        tops.extend(worktree::worktree_of(&project.path).map(folder_of_worktrees));
        let Some(common) = worktree::repository_of(&project.path) else { continue };
        let listed = folders::list(&common.join("worktrees")).into_iter().flatten().flatten();
        let named = listed.filter_map(|entry| worktree::worktree_named_by(&entry.path()));
        tops.extend(named.filter(|top| worktree::linked_dirs(top).contains(&common)));
    }
    tops
}

impl Heir {
    /// Keeps the worktree from being merged or removed for as long as the result is held.
    pub fn mark_in_use(&self) -> Option<File> {
        let held = File::open(&self.top).or_log()?;
        held.try_lock_shared().or_log().map(|()| held)
    }
}
