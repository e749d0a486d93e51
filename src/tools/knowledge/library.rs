//! Reads the files that instruct the model. They are not screened, so no link or import may use one to
//! bring the model a secret, or a file of the user's that a stranger's repository names.

use std::cell::OnceCell;
use std::io;
use std::path::Path;

use crate::config::Gate;
use crate::fs::files;
use crate::planner::{Scope, View, closed_credential};
use crate::policy::region::Access;
use crate::problem::Problem;
use crate::tools::files::encoding::{ESCAPES_NOTE, Text};
use crate::tools::gates;
use crate::tools::toolbox::Toolbox;
use crate::workspace::Workspace;

const MAX_FILE: u64 = 1 << 20;

pub struct Library<'a> {
    toolbox: &'a Toolbox,
    pub(super) workspace: &'a Workspace,
    /// A plan takes time, and a project with none of these files needs none.
    view: OnceCell<Result<View, Problem>>,
}

/// A file's text, with `\n` for each line end.
pub(super) struct Read {
    pub text: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    #[error("{}", .0.message)]
    NoSandbox(Problem),
    #[error("it is over 1 MB")]
    TooLarge,
    #[error("it is not text in UTF-8, nor in UTF-16 with a byte order mark; save it as UTF-8")]
    NotText,
    #[error("it leads out of the project; copy the file in")]
    Outside,
    #[error("it leads to a file that is hidden from the model")]
    Hidden,
}

impl<'a> Library<'a> {
    pub fn new(toolbox: &'a Toolbox, workspace: &'a Workspace) -> Self {
        Self { toolbox, workspace, view: OnceCell::new() }
    }

    pub(super) fn view(&self) -> Result<&View, Unreadable> {
        let view = self.view.get_or_init(|| self.toolbox.sandbox.view(Scope::default()));
        view.as_ref().map_err(|problem| Unreadable::NoSandbox(problem.clone()))
    }

    /// `is_projects` says who has named the file, which for an import is not where it lies.
    pub(super) fn read(&self, file: &Path, is_projects: bool) -> Result<Read, Unreadable> {
        let bytes = if is_projects { self.projects_bytes(file)? } else { self.users_bytes(file)? };
        if bytes.len() as u64 >= MAX_FILE {
            return Err(Unreadable::TooLarge);
        }
        let decoded = Text::decode(&bytes).ok_or(Unreadable::NotText)?;
        let has_raw_bytes = decoded.has_raw_bytes;
        let mut text = decoded.into_shown().replace("\r\n", "\n").replace('\r', "\n");
        let mut warnings = Vec::new();
        if has_raw_bytes {
            text = format!("{text}\n{ESCAPES_NOTE}");
            let effect = r"so the model gets some of its characters as bytes, such as \xa3";
            warnings.push(format!("it is not UTF-8, {effect}; save it as UTF-8"));
        }
        Ok(Read { text, warnings })
    }

    /// As `read_file` would read it, and only within the project.
    fn projects_bytes(&self, file: &Path) -> Result<Vec<u8>, Unreadable> {
        let view = self.view()?;
        let gating = gates::gating("read_file", self.workspace).or(Err(Unreadable::Hidden))?;
        let (ruling, real) = gates::by_both_names(file, view, |it, _| gating.of_mention(it, false));
        if !real.starts_with(&self.workspace.project.path) {
            return Err(Unreadable::Outside);
        } else if ruling.0 != Gate::Allow || view.plan.at(&real).1.access.is_hidden() {
            return Err(Unreadable::Hidden);
        }
        view.read_small(file).ok_or_else(|| {
            files::read_start(&real, 1).map_or_else(Unreadable::Io, |_| Unreadable::Hidden)
        })
    }

    /// The user's own files lie in the home folder, which is closed, and often beside an assistant's tokens.
    fn users_bytes(&self, file: &Path) -> Result<Vec<u8>, Unreadable> {
        let real = file.canonicalize()?;
        if real.starts_with(&self.workspace.dirs.config)
            && real.extension().is_some_and(|it| it == "md")
        {
            return Ok(files::read_start(&real, MAX_FILE)?);
        }
        // A command could have pointed such a link anywhere.
        let links = files::locate(file).map(|(_, links)| links).unwrap_or_default();
        if links.iter().any(|link| self.workspace.could_write(link)) {
            return self.projects_bytes(file);
        }
        let plan = &self.view()?.plan;
        let is_hidden = match plan.at(&real).1.access {
            Access::Secret => real.extension().is_none_or(|ending| ending != "md"),
            Access::Mask | Access::Redacted => true,
            _ => {
                plan.is_closed(&real)
                    && closed_credential(&real, &plan.names, self.workspace).is_some()
            }
        };
        if is_hidden { Err(Unreadable::Hidden) } else { Ok(files::read_start(&real, MAX_FILE)?) }
    }
}

impl Read {
    pub fn cut_at(&mut self, bytes: usize) {
        if self.text.len() > bytes {
            let limit = bytes >> 10;
            self.text.truncate(self.text.floor_char_boundary(bytes));
            self.text += &format!("\n[cut here, at {limit} KB; read the file for the rest]");
            self.warnings.push(format!("the model gets only its first {limit} KB; split it up"));
        }
    }
}
