//! Finds what a command planted where no mount could stop it: at a floor's path that did not exist.
//! Such a file would run later with the user's rights, so it moves to quarantine.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{self, Handle};
use super::{View, git, stage, writer};
use crate::policy::git_config;
use crate::policy::names::GIT;
use crate::policy::plan::{Access, Backing, Plan, Presence};
use crate::problem::Problem;

/// Each round can take away what made the next one's paths floors.
const ROUNDS: usize = 6;
const MAX_EXCERPT: usize = 2000;

#[derive(Debug, Clone)]
pub struct Quarantined {
    pub path: PathBuf,
    pub reason: String,
    /// Where it is now; or why it could not be moved.
    pub kept_at: Result<PathBuf, String>,
    /// Its start if it is a file, or else its names.
    pub excerpt: String,
}

/// What the guard compares with.
pub struct Baseline {
    plan: Plan,
    granted: Vec<PathBuf>,
    /// Each git config that a grant opens, as it was.
    configs: Vec<(PathBuf, Vec<u8>)>,
}

impl Baseline {
    pub fn new(plan: Plan, granted: Vec<PathBuf>) -> Self {
        let configs = granted
            .iter()
            .filter(|path| is_git_config(path) && path.with_file_name("HEAD").exists());
        let configs = configs
            .map(|path| (path.clone(), files::read_small(path).unwrap_or_default()))
            .collect();
        Self { plan, granted, configs }
    }

    /// Lets this path be, from now on.
    pub fn accept(&mut self, path: &Path) {
        self.granted.push(path.to_owned());
    }

    /// Moves what was planted, and returns it with a view of what remains.
    pub fn enforce(
        &self,
        look: &dyn Fn() -> Result<View, Problem>,
    ) -> (Vec<Quarantined>, Result<View, Problem>) {
        let mut moved: Vec<Quarantined> = Vec::new();
        let mut view = look();
        for _ in 0..ROUNDS {
            if !view.as_ref().is_ok_and(|view| self.unlock(view)) {
                break;
            }
            view = look();
        }
        for round in 0..ROUNDS {
            let Ok(current) = &view else { break };
            let mut found = self.planted(current);
            found.retain(|(path, _)| {
                !moved.iter().any(|known| known.path == *path && known.kept_at.is_err())
            });
            let count = moved.len();
            moved.extend(found.into_iter().map(|(path, reason)| quarantine(path, reason, current)));
            for (path, old) in self.configs.iter().filter(|_| round == 0) {
                let Some(reason) = harmful_setting(path, old) else { continue };
                let mut item = quarantine(path.clone(), reason, current);
                let put_back = files::open_root()
                    .and_then(|root| files::make_parent(root, path))
                    .and_then(|(folder, name)| {
                        writer::replace(&folder, name, &mut io::Cursor::new(old), None)
                    });
                item.kept_at = item
                    .kept_at
                    .and_then(|at| put_back.map(|()| at).map_err(|error| error.to_string()));
                moved.push(item);
            }
            if moved.len() == count {
                break;
            }
            view = look();
        }
        (moved, view)
    }

    /// A folder that the call closed around a floor counts as a floor whole, and may be the user's
    /// entire repository. Opened again, it can be searched. Says whether there was one.
    fn unlock(&self, view: &View) -> bool {
        let closed = view.plan.regions().filter(|(path, region)| {
            region.access == Access::Floor
                && self.plan.enforced_at(path).1.writes_through()
                && super::index::is_locked(path)
        });
        closed.filter_map(|(path, _)| files::unlock(path)).count() > 0
    }

    /// Links and git configs come first: they can name the user's own files as floors.
    fn planted(&self, view: &View) -> Vec<(PathBuf, String)> {
        let was_open = |path: &Path| {
            self.plan.enforced_at(path).1.writes_through()
                && !self.granted.iter().any(|granted| granted.starts_with(path))
        };
        let links = view
            .plan
            .links()
            .iter()
            .filter(|link| !self.plan.links().contains(*link) && was_open(link));
        let mut first: Vec<_> = links
            .map(|link| (link.clone(), "it is a link where code is run from".to_owned()))
            .collect();
        let mut rest = Vec::new();
        for (path, region) in view.plan.regions() {
            if (region.access != Access::Floor && region.reason != super::policy_file::DENIED)
                || !matches!(region.presence, Presence::Fixed(_))
                || !was_open(path)
            {
                continue;
            }
            let flag = |reason: &str| (path.to_owned(), reason.to_owned());
            if region.reason != GIT {
                // A new repository is no threat just because `sandbox.git` now locks it.
                rest.extend((!path.ends_with(".git")).then(|| flag(region.reason)));
            } else if is_git_config(path) {
                first.extend(harmful_setting(path, b"").map(|reason| flag(&reason)));
            } else if path.ends_with("commondir") {
                let is_usual = path.parent().is_some_and(|dir| {
                    dir.parent() == Some(&git::common_dir(dir).join("worktrees"))
                });
                first.extend(
                    (!is_usual).then(|| flag("it makes git take its config from another folder")),
                );
            } else if path.ends_with(".git") && path.is_file() {
                let is_guarded = path
                    .parent()
                    .and_then(git::git_dir)
                    .is_some_and(|dir| view.plan.at(&dir).1.backing == Backing::Host);
                first.extend(
                    (!is_guarded).then(|| flag("it points git at a folder that nothing guards")),
                );
            } else if let (true, Ok(hooks)) = (path.ends_with("hooks"), files::list(path)) {
                let active = hooks
                    .flatten()
                    .map(|hook| hook.path())
                    .filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
                rest.extend(active.map(|hook| (hook, "git runs it as a hook".to_owned())));
            } else {
                rest.push(flag(GIT));
            }
        }
        if first.is_empty() { rest } else { first }
    }
}

fn is_git_config(path: &Path) -> bool {
    path.ends_with("config") || path.ends_with("config.worktree")
}

/// The first setting that was not in `old`, and is not known to be harmless.
fn harmful_setting(config: &Path, old: &[u8]) -> Option<String> {
    let Some(text) = files::read_small(config) else {
        return config
            .symlink_metadata()
            .is_ok()
            .then(|| "it is a git config that cannot be checked".to_owned());
    };
    harmful_in(config, &text, old)
}

/// Why the guard would move a new file, as far as its path and its bytes tell.
pub fn foresee(plan: &Plan, path: &Path, read: impl Fn() -> Vec<u8>) -> Option<String> {
    let region = plan.at(path).1;
    let in_git = path.iter().any(|part| part == ".git");
    let is_in = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
    let is_ref = path.iter().any(|part| part == "refs");
    if is_git_config(path) && (region.reason == GIT || (in_git && !is_ref)) {
        return harmful_in(path, &read(), b"");
    }
    if (in_git || region.reason == GIT) && is_in("hooks") && !is_ref {
        let is_active = path.extension().is_none_or(|extension| extension != "sample");
        return is_active.then(|| "git runs it as a hook".to_owned());
    }
    let by_path = (region.access == Access::Floor).then_some(region.reason);
    by_path.or_else(|| plan.floor_by_name(path)).map(str::to_owned)
}

fn harmful_in(config: &Path, text: &[u8], old: &[u8]) -> Option<String> {
    let (known, in_submodule) =
        (git_config::settings(old), config.iter().any(|part| part == "modules"));
    let mut added =
        git_config::settings(text).into_iter().filter(|setting| !known.contains(setting));
    let (key, _) = added.find(|(key, value)| {
        !(git_config::is_harmless(key, value) || (in_submodule && key == "core.worktree"))
    })?;
    Some(format!("it sets {key}, which may make git run a program"))
}

fn quarantine(path: PathBuf, reason: String, view: &View) -> Quarantined {
    let excerpt = match path.symlink_metadata() {
        Ok(found) if found.is_symlink() => fs::read_link(&path)
            .map(|target| format!("a link to {}", target.display()))
            .unwrap_or_default(),
        Ok(found) if found.is_dir() => files::walk(&path)
            .flatten()
            .take(20)
            .map(|entry| format!("{}\n", view.site.show(&entry.path())))
            .collect(),
        _ => String::from_utf8_lossy(
            &view.read_small(&path).or_else(|| files::read_small(&path)).unwrap_or_default(),
        )
        .chars()
        .take(MAX_EXCERPT)
        .collect(),
    };
    let moved = || -> io::Result<PathBuf> {
        let folder = view
            .site
            .dirs
            .data
            .canonicalize()?
            .join(format!("quarantine/{:012x}", fastrand::u64(..) >> 16));
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join("origin.txt"),
            [path.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
        let kept = folder.join(path.file_name().unwrap_or_default());
        relocate(&path, &kept).map(|()| kept)
    };
    Quarantined { kept_at: moved().map_err(|error| error.to_string()), path, reason, excerpt }
}

impl Quarantined {
    /// One sentence, for the user and the model alike.
    pub fn describe(&self, site: &super::Site) -> String {
        let (path, reason) = (site.show(&self.path), &self.reason);
        match &self.kept_at {
            Ok(kept) => format!(
                "{path} was moved to quarantine, since {reason}; it is now {}",
                site.dirs.show(kept)
            ),
            Err(why) => format!(
                "{path} was planted, and {reason}; it could not be moved to quarantine ({why}), so look at it before you open the project"
            ),
        }
    }

    /// Puts it back, since the user wants it.
    pub fn release(&self) -> Result<(), Problem> {
        let kept = self.kept_at.as_ref().map_err(Problem::failed)?;
        relocate(kept, &self.path).map_err(|error| {
            Problem::caused(format!("cannot move {} back", kept.display()), &error)
        })?;
        kept.parent().into_iter().for_each(files::remove_tree);
        Ok(())
    }
}

/// Moves a file or a tree, through no link, also to another disk, and out of a read-only folder.
fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    use std::os::fd::AsFd;
    use std::os::unix::fs::PermissionsExt;

    let root = files::open_root()?;
    let ((source, old), (target, new)) =
        (files::make_parent(&root, from)?, files::make_parent(&root, to)?);
    let item = Handle::open(&source, old.as_ref())?;
    for folder in [&source, &item].into_iter().filter(|held| {
        held.metadata.is_dir() && held.metadata.permissions().mode() & 0o700 != 0o700
    }) {
        fs::set_permissions(
            files::proc_path(folder.as_fd()),
            fs::Permissions::from_mode(folder.metadata.permissions().mode() | 0o700),
        )?;
    }
    match nix::fcntl::renameat(&source, old, &target, new) {
        Err(nix::errno::Errno::EXDEV) => {
            // Under another name it is harmless, whatever becomes of the copy.
            let mut aside = old.to_owned();
            aside.push(format!(".quarantined-{:x}", fastrand::u32(..)));
            nix::fcntl::renameat(&source, old, &source, aside.as_os_str())?;
            stage::copy_tree(&item, &target, new.as_ref(), 0)?;
            let aside = files::proc_path(source.as_fd()).join(aside);
            if item.metadata.is_dir() { fs::remove_dir_all(aside) } else { fs::remove_file(aside) }
        }
        other => Ok(other?),
    }
}
