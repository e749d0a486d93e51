//! A read-only project with a few writable folders, which are tidied after each call.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{UnlinkatFlags, unlinkat};

use super::context::Context;
use super::outcome::Failure;
use super::toolbox::Toolbox;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle, Identity};
use crate::fs::folders;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Region};
use crate::sandbox::backend;
use crate::text::listed;
use crate::workspace::capabilities::WritableFolders;
use crate::workspace::{Registration, Workspace};

#[derive(Clone)]
pub struct Writable {
    folders: Vec<PathBuf>,
    cap: Option<u64>,
    /// By inode and by path: neither a rename nor a rewrite makes a file this call's.
    earlier: (HashSet<Identity>, HashSet<PathBuf>),
}

impl Writable {
    /// Makes the folders, for the user whom commands at `workspace` run as, and notes what is in them.
    pub fn open(
        wanted: &WritableFolders,
        workspace: &Workspace,
        toolbox: &Toolbox,
        context: &Context,
    ) -> Result<Self, Failure> {
        let owner = backend::choose(&workspace.settings).owner(workspace);
        let names = wanted
            .names
            .iter()
            .filter(|_| !context.read_only && workspace.registration == Registration::Registered);
        let mut folders: Vec<PathBuf> =
            names.map(|name| workspace.project.path.join(name).components().collect()).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let view = toolbox.sandbox.view(Default::default())?;
        for folder in &folders {
            if !view.plan.at(folder).1.writes_through()
                || view.plan.floor_by_name(folder).is_some()
                || folder.iter().any(|name| name == ".git")
            {
                return Err(format!(
                    "{} is protected, and cannot be a writable folder",
                    workspace.show(folder)
                )
                .into());
            }
            let is_new = folder.symlink_metadata().is_err();
            if is_new {
                toolbox.undo.announce(folder, workspace)?;
            }
            let made = files::open_root().and_then(|root| files::make_folders(root, folder));
            if !made.is_ok_and(|made| made.metadata.is_dir()) {
                return Err(format!(
                    "the writable folder {} is a link or a file, or cannot be made",
                    workspace.show(folder)
                )
                .into());
            }
            if let (Some((user, group)), true) = (owner, is_new && nix::unistd::geteuid().is_root())
            {
                std::os::unix::fs::lchown(folder, Some(user), Some(group)).or_log();
            }
        }
        let earlier =
            entries(&folders).map(|(path, found)| (files::identity_of(&found), path)).unzip();
        Ok(Self { folders, cap: wanted.max_size, earlier })
    }

    /// Closes the project, but for these folders. A grant within it stays open.
    pub fn restrict(&self, plan: &mut Plan, workspace: &Workspace) {
        for root in [&workspace.project.path].into_iter().chain(&workspace.project.git_dirs) {
            if plan.at(root).1.writes_through() {
                plan.set(
                    root,
                    Region::new(Access::Read, "only its writable folders can be written"),
                );
            }
        }
        for folder in &self.folders {
            plan.set(folder, Region::new(Access::Write, "it is a writable folder"));
        }
    }

    /// Removes what is no file or folder, then this call's largest files until all fit. Gives notes for the model.
    pub fn tidy(&self, toolbox: &Toolbox, workspace: &Workspace) -> Vec<String> {
        let remove = |path: &Path| {
            let held = |folder| Handle::at(folder).ok();
            let Some((folder, name)) = path.parent().and_then(held).zip(path.file_name()) else {
                return false;
            };
            toolbox.undo.announce(path, workspace).is_ok()
                && unlinkat(folder, name, UnlinkatFlags::NoRemoveDir).is_ok()
        };
        self.folders.iter().for_each(|folder| folders::unlock_tree(folder));
        let (mut regular, odd): (Vec<_>, Vec<_>) =
            entries(&self.folders).partition(|(_, found)| found.is_file());
        let odd: Vec<String> = odd
            .iter()
            .filter(|(path, _)| remove(path))
            .map(|(path, _)| workspace.show(path))
            .collect();
        let mut notes =
            Vec::from_iter((!odd.is_empty()).then(|| {
                format!("removed, as neither a regular file nor a folder: {}", listed(&odd))
            }));
        let Some(cap) = self.cap else { return notes };
        let mut size = regular.iter().fold(0u64, |sum, (_, found)| sum.saturating_add(found.len()));
        regular.retain(|(path, found)| {
            !self.earlier.0.contains(&files::identity_of(found)) && !self.earlier.1.contains(path)
        });
        regular.sort_by(|a, b| (b.1.len(), &a.0).cmp(&(a.1.len(), &b.0)));
        let mut trimmed = Vec::new();
        for (path, found) in regular {
            if size > cap && found.len() > 0 && remove(&path) {
                size = size.saturating_sub(found.len());
                trimmed.push(format!("{} ({} bytes)", workspace.show(&path), found.len()));
            }
        }
        notes.extend((!trimmed.is_empty()).then(|| format!("removed, since the writable folders may hold only {cap} bytes (max_writable_size): {}", listed(&trimmed))));
        notes.extend((size > cap).then(|| format!("the writable folders hold {size} bytes of earlier calls' files, over their limit of {cap}; remove some")));
        notes
    }
}

/// All below the folders but folders.
fn entries(folders: &[PathBuf]) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let all = folders.iter().flat_map(|folder| folders::walk(folder)).flatten();
    all.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
        .filter(|(_, found)| !found.is_dir())
}
