//! What shows through a folder that the sandbox hides: the toolchains on `PATH`.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::workspace::Workspace;

/// Makes each folder of `PATH` reachable. Version managers keep a link to the chosen toolchain in the
/// runtime folder, and some assistants and editors keep their programs beside their tokens.
pub fn add_toolchains(plan: &mut Plan, workspace: &Workspace) {
    let Some(path) = plan.environment.get("PATH").filter(|_| workspace.policy.is_none()) else {
        return;
    };
    let mut folders: Vec<PathBuf> = std::env::split_paths(path).collect();
    let is_hidden = |plan: &Plan, path: &Path| plan.enforced_at(path).1.backing == Backing::Empty;
    let mut has_moved = false;
    for folder in folders.iter_mut().filter(|folder| folder.is_absolute()) {
        let Some((real, links)) = files::locate(folder) else { continue };
        if !links.iter().chain([&real]).any(|step| is_hidden(plan, step)) || !real.is_dir() {
            continue;
        }
        let (start, region) = plan.enforced_at(&real);
        if is_hidden(plan, &real) && start != real && !region.own {
            // A toolchain's libraries lie beside its `bin`.
            let top = real
                .parent()
                .filter(|top| real.ends_with("bin") && *top != start && top.join("lib").is_dir());
            plan.set(top.unwrap_or(&real), Region::new(Access::Read, "it is on your PATH"));
        }
        has_moved |= *folder != real;
        *folder = real;
    }
    if let (true, Ok(path)) = (has_moved, std::env::join_paths(folders)) {
        plan.environment.set("PATH", path);
    }
}
