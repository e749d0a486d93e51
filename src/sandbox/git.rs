//! What git's control files say, read without running git.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::site::Site;
use crate::fs::files;
use crate::git::{index as git_index, reftable};
use crate::policy::git_config;
use crate::policy::plan::Plan;
use crate::policy::predict::Repository;
use crate::policy::region::{Access, Backing};
use crate::store::Project;
use crate::sync::lock;

/// Git itself gives up at this depth of includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 200;

/// The git folder of the worktree at `top`.
pub fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() { dot_git.canonicalize().ok() } else { pointer(&dot_git, b"gitdir: ") }
}

/// The folder that a one-line file points to.
fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let target = files::read_small(file)?.strip_prefix(prefix)?.trim_ascii_end().to_vec();
    file.parent()?.join(OsString::from_vec(target)).canonicalize().ok()
}

pub fn is_git_dir(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

pub fn common_dir(git_dir: &Path) -> PathBuf {
    pointer(&git_dir.join("commondir"), b"").unwrap_or_else(|| git_dir.to_owned())
}

/// The top of the linked worktree that a git folder belongs to. It may not exist.
pub fn worktree_named_by(git_dir: &Path) -> Option<PathBuf> {
    let link = files::read_small(&git_dir.join("gitdir"))?.trim_ascii_end().to_vec();
    let link = git_dir.join(OsString::from_vec(link));
    files::locate(link.parent()?).map(|(top, _)| top)
}

/// The git folders outside a linked worktree or a submodule. A `.git` file is only believed if the
/// folder that it names points back, since a command could have written it.
pub fn linked_dirs(top: &Path) -> Vec<PathBuf> {
    let Some(dir) = pointer(&top.join(".git"), b"gitdir: ").filter(|dir| !dir.starts_with(top))
    else {
        return Vec::new();
    };
    let common = common_dir(&dir);
    if pointer(&dir.join("gitdir"), b"") == Some(top.join(".git"))
        && dir.parent() == Some(&common.join("worktrees"))
    {
        return vec![common];
    }
    let settings =
        git_config::settings(&files::read_small(&dir.join("config")).unwrap_or_default());
    let names_top = |value: Vec<u8>| {
        dir.join(OsString::from_vec(value)).canonicalize().is_ok_and(|worktree| worktree == top)
    };
    let points_back =
        settings.into_iter().any(|(key, value)| key == "core.worktree" && names_top(value));
    points_back.then_some(dir).into_iter().collect()
}

/// The top of the worktree that holds `path`.
pub fn worktree_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

/// The repository of the worktree around `path`, as its common git folder.
pub fn repository_of(path: &Path) -> Option<PathBuf> {
    worktree_of(path).and_then(git_dir).map(|dir| common_dir(&dir))
}

/// Whether `path` is git's own, and no file that a checkout could bring.
pub fn is_in_git_folder(path: &Path, site: &Site) -> bool {
    let mut projects = site.other_projects.iter().chain([&site.project]);
    let is_in = |project: &Project, dir: &PathBuf| {
        // A bare repository may hold its own worktrees.
        path.starts_with(dir) && !(project.path.starts_with(dir) && path.starts_with(&project.path))
    };
    path.iter().any(|part| part == ".git")
        || projects.any(|project| project.git_dirs.iter().any(|dir| is_in(project, dir)))
}

/// Whether what lies at this real path could be of a command's making.
pub fn could_be_made_by_command(path: &Path, plan: &Plan, site: &Site) -> bool {
    let region = plan.at(path).1;
    region.access == Access::Write
        || region.backing != Backing::Host
        || site.project_folders().any(|folder| path.starts_with(folder))
}

/// The same for a remote's path, as the config of the worktree at `top` spells it.
pub fn could_remote_be_made_by_command(
    address: &str,
    top: &Path,
    plan: &Plan,
    site: &Site,
) -> bool {
    let real = files::locate(&top.join(site.dirs.expand(address)));
    real.is_none_or(|(real, _)| could_be_made_by_command(&real, plan, site))
}

/// The submodules that the index of the worktree at `top` names. It is read only when it has changed.
pub fn submodules(top: &Path) -> Vec<PathBuf> {
    static KNOWN: Mutex<BTreeMap<PathBuf, (files::Stamp, Vec<PathBuf>)>> =
        Mutex::new(BTreeMap::new());
    let Some(index) = git_dir(top).map(|dir| dir.join("index")) else { return Vec::new() };
    let Ok(stamp) = index.metadata().map(|metadata| files::stamp(&metadata)) else {
        return Vec::new();
    };
    let mut known = lock(&KNOWN);
    if known.get(top).is_none_or(|(old, _)| *old != stamp) {
        let bytes = files::read_up_to(&index, 1 << 30).unwrap_or_default();
        let links =
            git_index::entries(&bytes).into_iter().flatten().filter(git_index::Entry::is_submodule);
        known.insert(
            top.to_owned(),
            (stamp, links.map(|entry| top.join(OsString::from_vec(entry.path))).collect()),
        );
    }
    known[top].1.clone()
}

/// What `HEAD` holds. Beside a reftable, that file only keeps older gits away.
fn head(git_dir: &Path) -> Option<Vec<u8>> {
    let folder = git_dir.join("reftable");
    let Some(list) = files::read_small(&folder.join("tables.list")) else {
        return files::read_small(&git_dir.join("HEAD"));
    };
    let mut newest_first = reftable::table_names(&list)?.into_iter().rev();
    newest_first.find_map(|name| {
        let table = files::read_up_to(&folder.join(name), 1 << 28)?;
        reftable::Stack::parse(vec![table])?.refs().get(&b"HEAD"[..]).cloned()
    })
}

pub fn branch(folder: &Path) -> Option<String> {
    let head = head(&git_dir(worktree_of(folder)?)?)?;
    let head = String::from_utf8_lossy(&head);
    Some(
        head.trim().strip_prefix("ref: refs/heads/").map_or_else(
            || head.chars().take(8).collect(),
            |name| name.chars().take(200).collect(),
        ),
    )
}

/// The settings that git would find from `folder`.
pub fn repository(folder: &Path, site: &Site) -> Repository {
    let (global, dir) = (Config::global(site), worktree_of(folder).and_then(git_dir));
    let own = dir.as_ref().map(|dir| global.with_repository(dir, site).files).unwrap_or_default();
    let texts = global.files.iter().chain(&own).filter_map(|file| files::read_small(file));
    Repository {
        config: dir.map(|dir| common_dir(&dir).join("config")),
        branch: branch(folder),
        settings: texts.flat_map(|text| git_config::full_settings(&text)).collect(),
    }
}

pub fn ignore_rules(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git passes over a pattern that it cannot read, too.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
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
    pub fn global(site: &Site) -> Self {
        let mut config = Self::default();
        let usual = [
            "/etc/gitconfig".into(),
            site.dirs.xdg_config.join("git/config"),
            site.dirs.home.join(".gitconfig"),
        ];
        for file in usual.into_iter().chain(site.variables.paths("GIT_CONFIG_GLOBAL")) {
            config.read(file, site, 0);
        }
        config
    }

    /// This chain, followed by a repository's own files.
    pub fn with_repository(&self, git_dir: &Path, site: &Site) -> Self {
        let mut config = Self { files: Vec::new(), ..self.clone() };
        config.read(common_dir(git_dir).join("config"), site, 0);
        config.read(git_dir.join("config.worktree"), site, 0);
        config
    }

    fn read(&mut self, file: PathBuf, site: &Site, depth: usize) {
        if depth > MAX_DEPTH || self.files.len() > MAX_FILES || self.files.contains(&file) {
            return;
        }
        self.files.push(file.clone());
        for (key, value) in git_config::settings(&files::read_small(&file).unwrap_or_default()) {
            let path = site.dirs.expand(OsString::from_vec(value));
            match key.as_str() {
                _ if path.as_os_str().is_empty() => {}
                // Whatever its condition: a command can make that true.
                "include.path" | "includeif.path" => {
                    self.read(file.with_file_name("").join(path), site, depth + 1)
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
pub fn floors(top: &Path, global: &Config, site: &Site) -> Vec<PathBuf> {
    let dot_git = top.join(".git");
    let mut floors = if dot_git.is_dir() { Vec::new() } else { vec![dot_git] };
    floors.extend(git_dir(top).iter().flat_map(|own| floors_of_git_dir(own, top, global, site)));
    floors
}

/// The same, given the git folder. A relative `core.hooksPath` starts at `top`, which is that folder if it is bare.
pub fn floors_of_git_dir(own: &Path, top: &Path, global: &Config, site: &Site) -> Vec<PathBuf> {
    let mut floors = Vec::new();
    let mut pending = vec![common_dir(own), own.to_owned()];
    pending.dedup();
    while let Some(dir) = pending.pop() {
        let config = global.with_repository(&dir, site);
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
            if super::index::is_locked(&folder) {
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
