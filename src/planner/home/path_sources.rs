//! The files and folders that can name a project's dependencies, and that the index does not watch: they
//! lie in a vendored folder, in git's data, or outside the project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::fs::Stamp;
use crate::workspace::packages::entries;
use crate::workspace::{Workspace, worktree};

/// In a folder above the project, one of these can make it a member of a workspace.
const WORKSPACE_FILES: [&str; 5] =
    ["go.work", "Cargo.toml", "pnpm-workspace.yaml", "package.json", "pyproject.toml"];
pub const CARGO_CONFIG: &str = ".cargo/config.toml";

/// How each of these sources was when it was last read.
#[derive(Default)]
pub struct Unwatched(BTreeMap<PathBuf, Stamp>);

impl Unwatched {
    /// Takes on these sources, and gives those among all that it has that are new or have changed.
    pub fn changed(&mut self, sources: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
        let mut pending = BTreeSet::from_iter(sources.chain(self.0.keys().cloned()));
        let mut changed = Vec::new();
        while let Some(source) = pending.pop_first() {
            let Ok(stamp) = source.symlink_metadata().map(|found| Stamp::of(&found)) else {
                self.0.remove(&source);
                continue;
            };
            if self.0.insert(source.clone(), stamp) != Some(stamp) {
                pending.extend(sources_within(&source));
                changed.push(source);
            }
        }
        changed
    }
}

/// A change in one of these leaves the stamp of the folder around it as it was.
fn sources_within(folder: &Path) -> Vec<PathBuf> {
    let is_source: fn(&str) -> bool = match folder.file_name().and_then(|name| name.to_str()) {
        Some("node_modules") => |name| name.starts_with('@'),
        Some("site-packages") => |name| name.ends_with(".pth") || name.starts_with("__editable__"),
        _ => return Vec::new(),
    };
    let is_wanted =
        |path: &PathBuf| path.file_name().and_then(|it| it.to_str()).is_some_and(is_source);
    entries(folder).filter(is_wanted).collect()
}

/// The unwatched sources in the write root `top`.
pub fn within(top: &Path) -> Vec<PathBuf> {
    let mut sources = vec![top.join("node_modules"), top.join(CARGO_CONFIG)];
    for environment in [".venv", "venv"].map(|name| top.join(name)).iter().filter(|it| it.is_dir())
    {
        sources.push(environment.join("bin"));
        sources.extend(site_packages(environment));
    }
    let repository = worktree::repository_of(top);
    for name in ["config", "objects/info/alternates", "worktrees"] {
        sources.extend(repository.as_ref().map(|git_dir| git_dir.join(name)));
    }
    sources
}

/// The sources that tools read for the project though they lie outside it: a workspace above it,
/// and the editable installs of the user's Python.
pub fn outside(workspace: &Workspace) -> Vec<PathBuf> {
    let above = workspace.project.path.ancestors().skip(1);
    let above = above.take_while(|folder| !workspace.dirs.home.starts_with(folder));
    let names = || WORKSPACE_FILES.into_iter().chain([CARGO_CONFIG]);
    let workspaces = above.flat_map(|folder| names().map(|name| folder.join(name)));

    let variables = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"];
    let chosen = variables.iter().flat_map(|name| workspace.variables.paths(name));
    let in_home = workspace
        .variables
        .paths("PATH")
        .into_iter()
        .filter(|it| it.starts_with(&workspace.dirs.home));
    let on_path = in_home.flat_map(|programs| match programs.ends_with("shims") {
        true => entries(&programs.with_file_name("versions")).collect(),
        false => vec![programs.with_file_name("")],
    });
    let pythons = chosen.chain(on_path).chain([workspace.dirs.home.join(".local")]);
    let installs = pythons.filter_map(|prefix| prefix.canonicalize().ok());
    let cargo_config = workspace.dirs.home.join(CARGO_CONFIG);
    workspaces
        .chain([cargo_config])
        .chain(installs.flat_map(|prefix| site_packages(&prefix)))
        .collect()
}

/// Whether it can make the project a member of a workspace.
pub fn is_workspace_file(source: &Path, workspace: &Workspace) -> bool {
    let project = &workspace.project.path;
    WORKSPACE_FILES.iter().any(|name| source.ends_with(name))
        && source.parent().is_some_and(|folder| project != folder && project.starts_with(folder))
}

/// The folder from which the relative paths in a source start.
pub fn base_of(source: &Path) -> &Path {
    let steps = if source.ends_with(CARGO_CONFIG) { 2 } else { 1 };
    source.ancestors().nth(steps).unwrap_or(source)
}

fn site_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"))
    };
    entries(&prefix.join("lib")).filter(is_python).map(|version| version.join("site-packages"))
}
