//! The paths that the config keeps from the file tools, beyond what the sandbox hides.

use std::path::Path;

use super::request::File;
use crate::config::Gate;
use crate::planner::View;
use crate::policy::exit::{Exit, Grant};
use crate::policy::gating::{Gating, Ruling};
use crate::policy::why::Why;
use crate::protocol::ExitKind;
use crate::tools::outcome::Failure;
use crate::tools::{gates, tool_rules};

pub struct Fence<'a> {
    request: &'a File,
    view: &'a View,
    gating: Gating<'a>,
    /// The answer for the path that the call names.
    ruling: Ruling,
}

impl<'a> Fence<'a> {
    pub fn new(request: &'a File, written: &str, view: &'a View) -> Result<Self, Failure> {
        let judge = |gating: &Gating| gates::of_file(gating, written.as_ref(), view).0;
        let gating = gates::gating(request.tool(), &view.workspace)?;
        let mut ruling = judge(&gating);
        // What is moved can be read under its new name.
        let reading = request.removes(written).then_some(&"read_file");
        for tool in tool_rules::done_by(request.tool()).iter().chain(reading) {
            ruling = ruling.and(judge(&gates::gating(tool, &view.workspace)?));
        }
        Ok(Self { request, view, gating, ruling })
    }

    /// What the call needs to touch its own path, which resolves to `path`.
    pub fn exit(&self, path: &Path) -> Option<Exit> {
        let workspace = &self.view.workspace;
        if let Some(reason) = self.credential(path, path.is_dir()) {
            let exit = Exit::new(ExitKind::MaskedRead, Grant::Read(path.to_owned()));
            let exit = exit.barred("files.refuse_all_credentials is set");
            return Some(exit.because(reason));
        }
        // Long output is saved in the scratch folder, to be read from there.
        let is_within = path.starts_with(&workspace.project.path)
            || (path.starts_with(&self.view.scratch) && !self.request.writes());
        let ruling = match workspace.settings.files.workspace_only && !is_within {
            true => Ruling(Gate::Block, Why::Stated("the file tools stay in the workspace")),
            false => self.ruling,
        };
        self.gating.exit(ruling, Some(workspace.show(path)))
    }

    /// Whether a search or a listing may include what it finds below its own path.
    pub fn shows(&self, path: &Path, is_dir: bool) -> bool {
        self.gating.of_mention(path, is_dir).0 <= self.ruling.0
            && self.credential(path, is_dir).is_none()
    }

    fn credential(&self, path: &Path, is_dir: bool) -> Option<&'static str> {
        let workspace = &self.view.workspace;
        let inside = path.strip_prefix(&workspace.project.path).unwrap_or(path);
        let names = inside.iter().rev().filter(|_| workspace.settings.files.refuse_all_credentials);
        names.enumerate().find_map(|(depth, name)| match name == ".git" {
            true => Some("git's data holds every credential that was ever committed"),
            false => self.view.plan.names.credential(name.as_ref(), is_dir || depth > 0),
        })
    }
}
