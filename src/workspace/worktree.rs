//! Finds a worktree's git folders, its branch and its ignore rules, without running git.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::fs::files;
use crate::git::reftable;
use crate::policy::git_config;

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

pub fn ignore_rules(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git passes over a pattern that it cannot read, too.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
