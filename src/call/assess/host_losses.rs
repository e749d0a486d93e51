//! With no sandbox, a line can also destroy what lies beyond the write roots, and their masks. Undo holds neither.
//!
//! A folder in `/tmp` that was made since Backstay started counts as throw-away.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::losses::{followed, reached, would_take};
use super::machine::temporary_top;
use crate::fs::files;
use crate::planner::View;
use crate::policy::command::Line;
use crate::policy::deletes::{self, Delete, Reach, Unsaved};
use crate::policy::exit::{Exit, Grant};
use crate::policy::region::Presence;
use crate::protocol::ExitKind;
use crate::text::listed;
use crate::workspace::locations;
use crate::workspace::worktree::ignore_rules;

pub struct Host<'a> {
    pub view: &'a View,
    /// Where the line starts.
    pub folder: &'a Path,
    /// The call's other exits. What they open for writing is saved first.
    pub exits: &'a [Exit],
    /// When the conversation was opened. A temporary file made since is taken for one of its own.
    pub opened: SystemTime,
}

impl Host<'_> {
    /// `deletes` are the line's, with its overwrites.
    pub fn loss(&self, line: &Line, deletes: &[Delete]) -> Option<Exit> {
        let workspace = &self.view.workspace;
        let real = |path: &Path| files::locate(path).map(|(real, _)| real);
        let deletes: Vec<Delete> = (deletes.iter())
            .filter(|delete| {
                !locations::is_own_device(&delete.target) && !delete.target.starts_with("/dev/fd")
            })
            .map(|delete| followed(delete, &real))
            .collect();
        let beyond = deletes.iter().filter(|delete| !delete.is_gits() && self.is_beyond(delete));
        let mut names: Vec<String> = beyond
            .map(|delete| match delete.target.parent() {
                Some(_) => workspace.show(&delete.target),
                None => "any file that you can write".to_owned(),
            })
            .collect();
        for folder in deletes::git_discards(line, self.folder, &workspace.dirs.home) {
            let Some(folder) = folder else {
                names.push("git work in a repository that the line does not name".into());
                continue;
            };
            let folder = real(&folder).unwrap_or(folder);
            let top = folder.ancestors().find(|above| above.join(".git").exists());
            let top = top.filter(|top| !self.is_saved(top) && !self.is_throw_away(top));
            names.extend(top.map(|top| format!("git work in {}", workspace.dirs.show(top))));
        }
        names.extend(reached(&deletes, &self.masks(), self.view));
        names.sort();
        names.dedup();
        let why = "undo holds no masked file, and nothing beyond the write roots";
        let exit = Exit::loss(listed(&names), why);
        (!names.is_empty()).then(|| exit.for_user(NO_SANDBOX))
    }

    fn is_beyond(&self, delete: &Delete) -> bool {
        let fixed = delete.fixed_part();
        let reach = if fixed == delete.target { delete.reach } else { Reach::Tree };
        would_take(reach, &fixed) && !self.is_saved(&fixed) && !self.is_throw_away(&fixed)
    }

    fn is_saved(&self, path: &Path) -> bool {
        let granted = self.exits.iter().filter_map(|exit| match &exit.grant {
            Grant::Write(path) if exit.kind != ExitKind::MaskedRead => Some(path.as_path()),
            _ => None,
        });
        self.view.plan.write_roots().chain(granted).any(|root| path.starts_with(root))
    }

    fn is_throw_away(&self, path: &Path) -> bool {
        let is_new = |top: &Path| {
            top.symlink_metadata()
                .and_then(|found| found.created())
                .is_ok_and(|at| at > self.opened)
        };
        path.starts_with(&self.view.scratch) || temporary_top(path).is_some_and(is_new)
    }

    fn masks(&self) -> Vec<Unsaved> {
        let hidden = self.view.plan.regions().filter(|(path, region)| {
            region.access.is_hidden() && region.presence != Presence::Absent && self.is_saved(path)
        });
        let unsaved = |path: PathBuf| Unsaved {
            is_folder: path.is_dir(),
            is_ignored: self.is_ignored(&path),
            is_objects: false,
            path,
        };
        hidden.map(|(path, _)| unsaved(path.to_owned())).collect()
    }

    fn is_ignored(&self, path: &Path) -> bool {
        path.ancestors().skip(1).take_while(|folder| self.is_saved(folder)).any(|folder| {
            let text = self.view.read_small(&folder.join(".gitignore")).unwrap_or_default();
            ignore_rules(folder, &text).matched_path_or_any_parents(path, path.is_dir()).is_ignore()
        })
    }
}

pub const NO_SANDBOX: &str = "no sandbox stands behind it, and undo cannot take it back";
