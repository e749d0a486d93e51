//! Where a line's programs and scripts really lie, and whether the sandbox could have written them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::machine::{Machine, Places};
use crate::fs::files;
use crate::policy::assessment::Program;
use crate::policy::effects::{Effects, Run};
use crate::policy::predict::Facts;
use crate::workspace::Workspace;

pub struct Finder<'a> {
    pub workspace: &'a Workspace,
    pub places: &'a Places,
    pub folder: &'a Path,
    pub search_path: &'a OsStr,
    /// With it, what lies in `/tmp` or a cache layer is found too.
    pub machine: Option<&'a Machine<'a>>,
}

impl Finder<'_> {
    fn search_folders(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.search_path).map(|place| self.folder.join(place))
    }

    /// Where a path leads, and whether the sandbox could have had a hand in that.
    fn follow(&self, path: &Path) -> Option<(PathBuf, bool)> {
        let is_scratch = path.starts_with("$SCRATCH");
        let path = match (self.machine, path.strip_prefix("$SCRATCH")) {
            (Some(machine), Ok(rest)) => machine.view.scratch.join(rest),
            _ => self.folder.join(self.workspace.dirs.expand(path)),
        };
        let mut is_steered = is_scratch;
        let real = files::resolve(Path::new("/"), &path, |step| {
            let target = match self.machine {
                Some(machine) => machine.open(step)?.link_target().ok()?,
                None => step.read_link().ok(),
            };
            is_steered |= target.is_some() && self.places.holds(step);
            target
        });
        real.ok().map(|real| (real.clone(), is_steered || self.places.holds(&real)))
    }

    fn is_file(&self, path: &Path) -> bool {
        self.machine
            .map_or_else(|| path.is_file(), |machine| machine.is_folder(path) == Some(false))
    }

    pub fn find(&self, run: &Run) -> Program {
        let (path, untrusted) = match &run.path {
            // One that is not there yet may be by the time that it runs.
            Some(path) => self
                .follow(path)
                .map_or((None, true), |(real, held)| (self.is_file(&real).then_some(real), held)),
            None => {
                let mut found =
                    self.search_folders().filter_map(|place| self.follow(&place.join(&run.name)));
                found
                    .find(|(real, _)| self.is_file(real))
                    .map_or((None, false), |(real, held)| (Some(real), held))
            }
        };
        Program { name: run.name.clone(), path, untrusted }
    }

    pub fn all(&self, effects: &Effects) -> Vec<Program> {
        const MAX_PROGRAMS: usize = 200;
        let find = |run: &Run| match run.path {
            None if effects.moves_path => {
                Program { name: run.name.clone(), path: None, untrusted: true }
            }
            _ => self.find(run),
        };
        effects.runs.iter().take(MAX_PROGRAMS).map(find).collect()
    }

    /// Why a run outside could run something that the sandbox wrote.
    pub fn doubt(&self, effects: &Effects, programs: &[Program]) -> Option<&'static str> {
        let is_held = |path: &Path| self.follow(path).is_none_or(|(_, held)| held);
        let is_held_file =
            |path: &PathBuf| self.follow(path).is_some_and(|(real, held)| held && real.exists());
        // A layer hides its writes from the host, so a cache on the PATH is as the user left it.
        let is_open = |place: PathBuf| {
            self.follow(&place).is_none_or(|(real, held)| held && !self.places.is_in_cache(&real))
        };
        if programs.len() < effects.runs.len() || programs.iter().any(|program| program.untrusted) {
            Some("the sandbox could have written one of its programs or scripts")
        } else if effects.projects.iter().any(|folder| is_held(folder)) {
            Some(
                "it runs scripts, hooks or settings from the project, which the sandbox could have written",
            )
        } else if effects.handed.iter().any(is_held_file) {
            Some("it is given a file that the sandbox could have written, and may run it")
        } else if self.search_folders().any(is_open) {
            Some("a folder on your PATH lies where the sandbox can write")
        } else {
            None
        }
    }
}
