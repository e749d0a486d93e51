//! The other worktrees of a repository that commands can write.
//!
//! Git keeps each worktree's `HEAD` and index in the shared git folder, and its files elsewhere. Where a
//! command can write the one and not the other, git stops half way: a switch moves `HEAD` and leaves the
//! files, and a removal unlists a worktree that stays. So the journal refuses the first step of both.
//! A worktree that the sandbox hides would also look deleted, and `git gc` would prune it.
//!
//! A switch, a merge or a stash in such a worktree needs a `write` exit. Within a script git fails
//! first, and the result names the exit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::view::View;
use crate::fs::folders;
use crate::policy::kept_worktree::KeptWorktree;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::workspace::{inheritance, worktree};

/// The last step of a plan, since a grant can open a worktree or a mask in it.
pub(super) fn keep_whole(view: &mut View) {
    for (git_dir, top) in all(view) {
        let plan = &mut view.plan;
        if !top.join(".git").exists() || !plan.at(&git_dir).1.writes_through() {
            continue;
        }
        let is_read_only = !plan.at(&top).1.writes_through();
        let obstacle = if is_read_only { Some(top.clone()) } else { first_mask(plan, &top) };
        let link = top.join(".git");
        let region = plan.enforced_at(&link).1;
        if (region.backing != Backing::Host || plan.is_closed(&link)) && !region.own {
            // It is empty, or git would take all the hidden files for deleted.
            let region = Region::new(Access::Read, "without it, git would prune its worktree");
            plan.set(link, region.showing(Vec::new()));
        }
        let is_made_by_us = inheritance::source_by_place(&top).is_some();
        let is_sealed = is_read_only && (is_made_by_us || view.workspace.is_sibling(&top));
        // The main worktree cannot be removed, so only being read-only matters there.
        let matters = is_read_only || !git_dir.starts_with(&top);
        // The launcher's order is JSON, which holds only text.
        let is_text = |path: &PathBuf| path.to_str().is_some();
        if let Some(obstacle) = obstacle.filter(|it| matters && is_text(it) && is_text(&git_dir)) {
            plan.kept_worktrees.push(KeptWorktree { git_dir, top, obstacle, is_sealed });
        }
    }
}

/// The git folder and the top of each worktree, for the repositories that have several or that the
/// project is only a part of.
pub fn all(view: &View) -> Vec<(PathBuf, PathBuf)> {
    let tops = view.plan.repositories.iter();
    let shared: BTreeSet<PathBuf> = tops.filter_map(|top| worktree::repository_of(top)).collect();
    let around = view.workspace.repository_around();
    let mut found =
        Vec::from_iter(around.and_then(|top| Some((worktree::git_dir(top)?, top.to_owned()))));
    for common in shared {
        let Ok(linked) = folders::list(&common.join("worktrees")) else { continue };
        for git_dir in linked.flatten().map(|entry| entry.path()) {
            found.extend(worktree::worktree_named_by(&git_dir).map(|top| (git_dir, top)));
        }
        let main = common.parent().filter(|_| common.ends_with(".git"));
        found.extend(main.map(|top| (common.clone(), top.to_owned())));
    }
    found
}

fn first_mask(plan: &Plan, top: &Path) -> Option<PathBuf> {
    let mut masks = plan
        .within(top)
        .filter(|(_, region)| region.access.is_hidden() && region.presence != Presence::Absent);
    masks.next().map(|(path, _)| path.to_owned())
}
