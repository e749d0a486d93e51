//! What shows through a folder that the sandbox hides: toolchains, and the user's own temporary files.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::policy::plan::{Access, Backing, Plan, Region};
use crate::policy::reason::Reason;
use crate::sandbox::{Site, is_temporary};

/// Makes each folder of `PATH` reachable. Version managers keep a link to the chosen toolchain in the
/// runtime folder, and some assistants and editors keep their programs beside their tokens.
pub fn add_toolchains(plan: &mut Plan, site: &Site) {
    let Some(path) = plan.environment.get("PATH").filter(|_| site.policy.is_none()) else { return };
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

/// Shows a file or folder of the host's temporary folders, read-only, less what has a mask's name.
pub fn show_temporary(plan: &mut Plan, path: &Path, reason: Reason) {
    /// A larger folder is not searched, and so stays hidden.
    const MAX_ENTRIES: usize = 20_000;
    let is_private = matches!(plan.at(path).1.backing, Backing::Private(_));
    let is_real =
        path.canonicalize().is_ok_and(|real| real == path) && (path.is_file() || path.is_dir());
    if !(is_temporary(path) && is_private && is_real) || plan.names.has_credential_name(path) {
        return;
    }
    let entries: Vec<_> = files::walk(path).flatten().take(MAX_ENTRIES).collect();
    if entries.len() == MAX_ENTRIES {
        return;
    }
    plan.set(path, Region::new(Access::Read, reason));
    for entry in entries.iter().map(std::fs::DirEntry::path).filter(|entry| !entry.is_symlink()) {
        if let Some(reason) = plan.names.mask(path, &entry, entry.is_dir()) {
            let identity = files::identity(&entry);
            plan.protect(entry, Region::new(Access::Mask, reason).found(identity));
        }
    }
}
