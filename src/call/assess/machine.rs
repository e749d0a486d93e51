//! The facts about this machine that a prediction asks for, as a command would find them.

use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use crate::config::WriteProjects;
use crate::fs::files::Handle;
use crate::planner::{Node, View};
use crate::policy::predict::{Facts, Repository};
use crate::policy::region::Backing;
use crate::policy::ssh_config::SshConfig;
use crate::sandbox;
use crate::tools::shell::state::ShellState;
use crate::workspace::locations::{self, TEMPORARY};
use crate::workspace::{Registration, Workspace, repository};

pub struct Machine<'a> {
    pub view: &'a View,
    pub places: &'a Places,
    pub shell: &'a ShellState,
    /// Where the line starts.
    pub folder: &'a Path,
}

/// Where commands of this conversation can write. It is known without a plan, and in any mode.
pub struct Places {
    roots: Vec<PathBuf>,
    caches: Vec<PathBuf>,
    /// The caches' own programs and config, which stay read-only.
    kept: Vec<PathBuf>,
    /// The projects' worktrees, which conversations that run in them can write.
    worktrees: Vec<PathBuf>,
    /// A home or project in `/tmp` shows through the private one.
    shown: Vec<PathBuf>,
    own: [PathBuf; 2],
}

impl Places {
    pub fn of(workspace: &Workspace) -> Self {
        let mut roots: Vec<PathBuf> = workspace.registered_folders().collect();
        roots.extend(workspace.configured_roots().unwrap_or_default());
        let mut caches = Vec::new();
        let mut kept = Vec::new();
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        for (path, entry) in workspace.caches() {
            let path = real(path);
            let present = entry.iter().flat_map(|entry| &entry.keep).map(|name| path.join(name));
            kept.extend(
                present.filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_symlink())),
            );
            caches.push(path);
        }
        let top = |place: &PathBuf| temporary_top(place).map(Path::to_owned);
        let shown = roots.iter().chain([&workspace.dirs.home]).filter_map(top).collect();
        let own = [real(workspace.dirs.data.join("conversations")), locations::OWN_FOLDER.into()];
        Self { roots, worktrees: workspace.worktrees.clone(), caches, kept, shown, own }
    }

    pub fn is_in_root(&self, path: &Path) -> bool {
        self.roots.iter().chain(&self.worktrees).any(|root| path.starts_with(root))
    }

    pub fn is_in_cache(&self, path: &Path) -> bool {
        let within = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
        within(&self.caches) && !within(&self.kept)
    }

    fn is_temporary(&self, path: &Path) -> bool {
        TEMPORARY.iter().any(|folder| path.starts_with(folder))
            && !self.shown.iter().any(|top| path.starts_with(top))
    }

    /// In a write root, `/tmp`, `$SCRATCH` or a cache.
    pub fn holds(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
            || self.is_in_cache(path)
            || self.is_temporary(path)
            || self.own.iter().any(|it| path.starts_with(it))
    }
}

/// The entry of a temporary folder that is or holds `path`.
pub fn temporary_top(path: &Path) -> Option<&Path> {
    let is_top =
        |above: &&Path| above.parent().is_some_and(|it| TEMPORARY.map(Path::new).contains(&it));
    path.ancestors().find(is_top)
}

impl Machine<'_> {
    /// Also a closed path, since a line is judged by what it would meet once that is granted.
    pub fn open(&self, path: &Path) -> Option<Handle> {
        if let Ok(Node::File(handle)) = self.view.look_at(path) { Some(handle) } else { None }
    }

    /// Of a hidden path, it is the host's.
    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        match self.view.plan.at(path).1.backing {
            Backing::Empty | Backing::Content { .. } => path.symlink_metadata().ok(),
            _ => self.open(path).map(|handle| handle.metadata),
        }
    }
}

impl Facts for Machine<'_> {
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let is_anchored = ["~", "$SCRATCH", "$HOME"].iter().any(|start| path.starts_with(start));
        self.view.resolve(&if is_anchored { path.to_owned() } else { self.folder.join(path) }).ok()
    }

    fn is_folder(&self, path: &Path) -> Option<bool> {
        self.metadata(path).map(|it| it.is_dir())
    }

    fn names_in(&self, folder: &Path) -> Vec<OsString> {
        let entries = self.open(folder).and_then(|folder| folder.entries().ok());
        entries.into_iter().flatten().map(|(name, _)| name).collect()
    }

    fn is_free(&self, path: &Path) -> bool {
        let workspace = &self.view.workspace;
        // No grant mends a folder that is not registered; the kernel's refusal names the cause.
        locations::shows_own(path)
            || self.places.is_temporary(path)
            || self.places.is_in_cache(path)
            || (workspace.registration == Registration::Unregistered
                && path.starts_with(&workspace.project.path))
            || (workspace.registration == Registration::Registered
                && workspace.settings.sandbox.write_projects != WriteProjects::None
                && workspace.is_writable_when_named(path))
    }

    fn is_closed_off(&self, path: &Path) -> bool {
        self.view.is_closed_off(path)
    }

    fn repository(&self, folder: &Path) -> Repository {
        repository::repository(folder, &self.view.workspace)
    }

    fn ssh_config(&self) -> SshConfig {
        sandbox::UserSsh::of(&self.view.workspace).config
    }

    fn has_ssh_key_files(&self) -> bool {
        sandbox::has_any_key_file(&self.view.workspace)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = self.view.workspace.variables.get(name).filter(|value| !value.is_empty());
        value.map(|value| value.to_string_lossy().into_owned())
    }

    fn exported(&self, name: &str) -> Option<String> {
        self.shell.variable(name).map(|value| value.to_string_lossy().into_owned())
    }
}
