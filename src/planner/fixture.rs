//! A made-up home with a project in it, for tests that need real plans and start no sandbox.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::config::{Dirs, Settings};
use crate::policy::environment::Variables;
use crate::store::Store;
use crate::workspace::capabilities::{Capabilities, JobSees, Ports, TemporaryFolder};
use crate::workspace::{Folder, Workspace};

pub struct MadeUpHome {
    pub home: PathBuf,
    /// `~/code/app`, a git repository with no commit.
    pub project: PathBuf,
    _top: TempDir,
}

impl MadeUpHome {
    pub fn new() -> Self {
        let top = tempfile::Builder::new().prefix("backstay-test-").tempdir().unwrap();
        let home = top.path().canonicalize().unwrap().join("home");
        let made = Self { project: home.join("code/app"), home, _top: top };
        made.make(&[
            ".git/HEAD = ref: refs/heads/main",
            ".git/config = [core]\nbare = false",
            ".git/hooks/",
            ".git/objects/",
            ".git/refs/",
        ]);
        made
    }

    /// A name starts in the project, or with `~/` in the home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        let in_home = name.strip_prefix("~/").map(|inside| self.home.join(inside));
        in_home.unwrap_or_else(|| self.project.join(name))
    }

    /// Each entry is `folder/`, `file`, `file = text`, `link -> target` or `name == other name`.
    pub fn make(&self, entries: &[&str]) {
        let place = |name: &str| {
            let path = self.path(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        for entry in entries {
            let made = if let Some((name, text)) = entry.split_once(" = ") {
                fs::write(place(name), format!("{text}\n"))
            } else if let Some((name, target)) = entry.split_once(" -> ") {
                symlink(self.path(target), place(name))
            } else if let Some((name, other)) = entry.split_once(" == ") {
                fs::hard_link(self.path(other), place(name))
            } else if entry.ends_with('/') {
                fs::create_dir_all(self.path(entry))
            } else {
                fs::write(place(entry), "made up\n")
            };
            made.unwrap();
        }
    }

    /// With the default settings, and a back end that can enforce all of a plan.
    pub fn workspace(&self) -> Workspace {
        let capabilities = Capabilities {
            confines: true,
            has_supervisor: true,
            covers_paths: true,
            overlays_host: true,
            forces_proxy: true,
            job_sees: JobSees::Nothing,
            ports: Ports::Published,
            temporary_folder: TemporaryFolder::InNamespaces,
            image: None,
            writable: None,
            is_optional: false,
        };
        let mut variables = Variables::default();
        variables.set("HOME", &self.home);
        let dirs = Dirs::under(&self.home);
        Workspace::alone(dirs, Settings::default(), capabilities, variables, self.project.clone())
    }
}

/// A conversation's folder and the store, both in this data folder.
pub fn state_in(data: &Path) -> (Folder, Store) {
    (Folder::passing(data).unwrap(), Store::open(data).unwrap())
}
