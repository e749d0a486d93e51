//! What git's control files say, read without running git, since a repository can make git run
//! anything. The planner takes its floors from here: each config, included file and folder of
//! hooks.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::current::Workspace;
use super::worktree::{branch, common_dir, git_dir, worktree_of};
use crate::fs::Stamp;
use crate::fs::files;
use crate::git::index as git_index;
use crate::policy::git_config;
use crate::policy::plan::Plan;
use crate::policy::predict::Repository;
use crate::policy::region::{Access, Backing};
use crate::store::Project;
use crate::sync::lock;

/// Git itself gives up at this depth of includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 200;

/// Whether `path` is git's own, and no file that a checkout could bring.
pub fn is_in_git_folder(path: &Path, workspace: &Workspace) -> bool {
    let mut projects = workspace.other_projects.iter().chain([&workspace.project]);
    let is_in = |project: &Project, dir: &PathBuf| {
        // A bare repository may hold its own worktrees.
        path.starts_with(dir) && !(project.path.starts_with(dir) && path.starts_with(&project.path))
    };
    path.iter().any(|part| part == ".git")
        || projects.any(|project| project.git_dirs.iter().any(|dir| is_in(project, dir)))
}

/// Whether what lies at this real path could be of a command's making.
pub fn could_be_made_by_command(path: &Path, plan: &Plan, workspace: &Workspace) -> bool {
    let region = plan.at(path).1;
    region.access == Access::Write
        || region.backing != Backing::Host
        || workspace.project_folders().any(|folder| path.starts_with(folder))
}

/// Like `could_be_made_by_command`, for a remote's path, as the config of the worktree at `top`
/// spells it.
pub fn could_remote_be_made_by_command(
    address: &str,
    top: &Path,
    plan: &Plan,
    workspace: &Workspace,
) -> bool {
    let real = files::locate(&top.join(workspace.dirs.expand(address)));
    real.is_none_or(|(real, _)| could_be_made_by_command(&real, plan, workspace))
}

/// The submodules that the index of the worktree at `top` names. It is read only when it has changed.
pub fn submodules(top: &Path) -> Vec<PathBuf> {
    static KNOWN: Mutex<BTreeMap<PathBuf, (Stamp, Vec<PathBuf>)>> = Mutex::new(BTreeMap::new());
    let Some(index) = git_dir(top).map(|dir| dir.join("index")) else { return Vec::new() };
    let Ok(stamp) = index.metadata().map(|metadata| Stamp::of(&metadata)) else {
        return Vec::new();
    };
    let mut known = lock(&KNOWN);
    if known.get(top).is_none_or(|(old, _)| *old != stamp) {
        let may_have_one = files::reader(&index).and_then(git_index::may_have_submodule);
        let wanted = may_have_one.unwrap_or(false).then_some(&index);
        let bytes = wanted.and_then(|it| files::read_up_to(it, 1 << 30)).unwrap_or_default();
        let links = git_index::entries(&bytes)
            .into_iter()
            .flatten()
            .filter(git_index::IndexEntry::is_submodule);
        known.insert(
            top.to_owned(),
            (stamp, links.map(|entry| top.join(OsString::from_vec(entry.path))).collect()),
        );
    }
    known[top].1.clone()
}

/// The settings that git would find from `folder`.
pub fn repository(folder: &Path, workspace: &Workspace) -> Repository {
    let global = Config::global(workspace);
    let dir = worktree_of(folder).and_then(git_dir);
    let own =
        dir.as_ref().map(|dir| global.with_repository(dir, workspace).files).unwrap_or_default();
    let texts = global.files.iter().chain(&own).filter_map(|file| files::read_small(file));
    Repository {
        config: dir.map(|dir| common_dir(&dir).join("config")),
        branch: branch(folder),
        settings: texts.flat_map(|text| git_config::full_settings(&text)).collect(),
    }
}

/// The paths that a chain of config files names.
#[derive(Default, Clone, PartialEq)]
pub struct Config {
    pub files: Vec<PathBuf>,
    hooks: Vec<PathBuf>,
    pub excludes: Option<PathBuf>,
    pub attributes: Option<PathBuf>,
    /// What `git init` and `git clone` copy into a new git folder.
    pub template: Option<PathBuf>,
}

impl Config {
    pub fn global(workspace: &Workspace) -> Self {
        let mut config = Self::default();
        let usual = [
            "/etc/gitconfig".into(),
            workspace.dirs.xdg_config.join("git/config"),
            workspace.dirs.home.join(".gitconfig"),
        ];
        for file in usual.into_iter().chain(workspace.variables.paths("GIT_CONFIG_GLOBAL")) {
            config.read(file, workspace, 0);
        }
        config
    }

    /// This chain, followed by a repository's own files.
    pub fn with_repository(&self, git_dir: &Path, workspace: &Workspace) -> Self {
        let mut config = Self { files: Vec::new(), ..self.clone() };
        config.read(common_dir(git_dir).join("config"), workspace, 0);
        config.read(git_dir.join("config.worktree"), workspace, 0);
        config
    }

    fn read(&mut self, file: PathBuf, workspace: &Workspace, depth: usize) {
        if depth > MAX_DEPTH || self.files.len() > MAX_FILES || self.files.contains(&file) {
            return;
        }
        self.files.push(file.clone());
        for (key, value) in git_config::settings(&files::read_small(&file).unwrap_or_default()) {
            let path = workspace.dirs.expand(OsString::from_vec(value));
            match key.as_str() {
                _ if path.as_os_str().is_empty() => {}
                // Whatever its condition: a command can make that true.
                "include.path" | "includeif.path" => {
                    self.read(file.with_file_name("").join(path), workspace, depth + 1)
                }
                "core.hookspath" => self.hooks.push(path),
                "core.attributesfile" => self.attributes = Some(path),
                "init.templatedir" => self.template = Some(path),
                "core.excludesfile" => self.excludes = Some(path),
                _ => {}
            }
        }
    }
}

/// Every path from which git would run a program for the worktree at `top`, its other worktrees and its submodules.
pub fn floors(top: &Path, global: &Config, workspace: &Workspace) -> Vec<PathBuf> {
    let dot_git = top.join(".git");
    let mut floors = if dot_git.is_dir() { Vec::new() } else { vec![dot_git] };
    floors
        .extend(git_dir(top).iter().flat_map(|own| floors_of_git_dir(own, top, global, workspace)));
    floors
}

/// Like `floors`, given the git folder. A relative `core.hooksPath` starts at `top`, which is that
/// folder if it is bare.
pub fn floors_of_git_dir(
    own: &Path,
    top: &Path,
    global: &Config,
    workspace: &Workspace,
) -> Vec<PathBuf> {
    let mut floors = Vec::new();
    let mut pending = vec![common_dir(own), own.to_owned()];
    pending.dedup();
    while let Some(dir) = pending.pop() {
        let config = global.with_repository(&dir, workspace);
        for hooks in config.hooks.iter().map(|hooks| top.join(hooks)).chain([dir.join("hooks")]) {
            floors.extend(
                entries(&hooks)
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
                    .map(|entry| entry.path()),
            );
            floors.push(hooks);
        }
        floors.extend(config.files);
        floors.push(dir.join("commondir"));
        // A submodule's name may hold slashes, so its folder lies at any depth.
        let mut folders = vec![dir.join("modules"), dir.join("worktrees")];
        while let Some(folder) = folders.pop() {
            if crate::fs::folders::is_locked(&folder) {
                floors.push(folder);
            } else if folder.join("config").is_file() || folder.join("commondir").is_file() {
                pending.push(folder);
            } else if !folder.is_symlink() {
                folders.extend(
                    entries(&folder)
                        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                        .map(|entry| entry.path()),
                );
            }
        }
    }
    floors
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
