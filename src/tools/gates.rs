//! What the user's tool rules say of a tool and of a path. They also bind what Backstay does with no call: the
//! programs that it starts in the project, and the files that it tells the model of.

use std::path::{Path, PathBuf};

use super::outcome::Failure;
use crate::config::Gate;
use crate::fs::files;
use crate::planner::View;
use crate::policy::gating::{Gating, Ruling};
use crate::workspace::Workspace;

pub fn gating<'a>(tool: &'a str, workspace: &'a Workspace) -> Result<Gating<'a>, Failure> {
    Gating::new(tool, &workspace.settings, &workspace.project.path, &workspace.dirs.home)
        .map_err(Failure::error)
}

/// The rules' answer for a path, both as it is written and as it resolves.
pub fn by_both_names(
    written: &Path,
    view: &View,
    judge: impl Fn(&Path, bool) -> Ruling,
) -> (Ruling, PathBuf) {
    let anchored = view.anchor(written);
    let literal = files::resolve(&view.workspace.folder, &anchored, |_| None).unwrap_or(anchored);
    let real = view.resolve(written).unwrap_or_else(|_| literal.clone());
    let is_dir = real.is_dir();
    (judge(&real, is_dir).and(judge(&literal, is_dir)), real)
}

/// The rules' answer to a file tool's use of a path, and where that resolves. A link's own name can restrict,
/// and only its target can allow.
pub fn of_file(gating: &Gating, written: &Path, view: &View) -> (Ruling, PathBuf) {
    let (by_name, real) = by_both_names(written, view, |it, is_dir| gating.of_mention(it, is_dir));
    (gating.of_path(&real, real.is_dir()).and(by_name), real)
}

/// Whether Backstay may run programs in the project on its own, as it does for the bearings and for
/// language servers. They can run the project's code, so only where the model's commands could too.
pub fn may_run_unasked(workspace: &Workspace) -> bool {
    workspace.capabilities.confines
        && workspace.settings.tools.has("shell")
        && gating("shell", workspace).is_ok_and(|it| it.of_tool().0 == Gate::Allow)
}

/// For what Backstay tells the model of files that no call has named.
pub struct Readable<'a> {
    pub view: &'a View,
    gating: Option<Gating<'a>>,
}

impl<'a> Readable<'a> {
    pub fn new(tool: &'a str, view: &'a View) -> Self {
        let gating =
            gating(tool, &view.workspace).ok().filter(|_| view.workspace.settings.tools.has(tool));
        Self { view, gating }
    }

    /// Whether the tool would show this path with no question.
    pub fn has(&self, path: &Path) -> bool {
        let Some(gating) = &self.gating else { return false };
        let (ruling, real) = of_file(gating, path, self.view);
        let workspace = &self.view.workspace;
        ruling.0 == Gate::Allow
            && !self.view.plan.at(&real).1.access.is_hidden()
            && !self.view.plan.is_closed(&real)
            && (!workspace.settings.files.workspace_only
                || real.starts_with(&workspace.project.path))
    }

    /// The first megabyte.
    pub fn text(&self, path: &Path) -> Option<String> {
        let bytes = self.has(path).then(|| self.view.read_small(path))??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}
