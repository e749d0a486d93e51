//! Which floors a command could have written, and which of git's own files are harmless as they are.
//!
//! Besides a file, folder or link at a floor's path, these are suspect: a hook that did not come
//! from the user's `init.templateDir`, a `commondir`, a `.git` file that leads where nothing guards
//! it, and a new or granted git config with a setting that is not known to be harmless.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use crate::fs::files;
use crate::fs::folders;
use crate::planner::View;
use crate::policy::git_config::{self, Setting};
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence};
use crate::sandbox::evidence::activity::Activity;
use crate::workspace::{repository, worktree};

/// A floor that a command could have written.
pub struct Suspect {
    pub path: PathBuf,
    /// Why it would run later.
    pub reason: String,
    /// False for git's own files, for which no history can vouch.
    pub could_be_checked_out: bool,
    /// Whether it may be a floor only because a planted link or config names it.
    pub comes_second: bool,
}

impl Baseline {
    /// Links and git configs come first, since they can name the user's own files as floors.
    pub(super) fn suspects(&self, view: &View, activity: &Activity) -> Vec<Suspect> {
        let is_lifted = |path: &Path| activity.lifted.keys().any(|floor| path.starts_with(floor));
        let was_open = |path: &Path| {
            is_lifted(path)
                || (self.plan.enforced_at(path).1.writes_through()
                    && !self.granted.iter().any(|granted| granted.starts_with(path)))
        };
        let suspect = |path: &Path, reason: &str| Suspect {
            path: path.to_owned(),
            reason: reason.to_owned(),
            could_be_checked_out: !repository::is_in_git_folder(path, &view.workspace),
            comes_second: false,
        };
        let is_new_link = |link: &&PathBuf| {
            (is_lifted(link) || !self.plan.links().contains(*link)) && was_open(link)
        };
        let links = view.plan.links().iter().filter(is_new_link);
        let mut first: Vec<Suspect> =
            links.map(|link| suspect(link, "it is a link where code is run from")).collect();
        let mut rest = Vec::new();
        for (path, region) in view.plan.regions() {
            if (region.access != Access::Floor && region.reason != Reason::PolicyDenies)
                || !matches!(region.presence, Presence::Fixed(_))
                || !was_open(path)
            {
                continue;
            }
            let flag = |reason: &str| suspect(path, reason);
            if region.reason == Reason::PolicyDenies {
                rest.push(Suspect { could_be_checked_out: false, ..flag(region.reason.text()) });
            } else if region.reason != Reason::GitControl {
                // A new repository is no threat just because `sandbox.git` now locks it.
                rest.extend((!path.ends_with(".git")).then(|| flag(region.reason.text())));
            } else if git_config::has_config_name(path) {
                first.extend(harmful_setting(view, path, b"").map(|reason| flag(&reason)));
            } else if path.ends_with("commondir") {
                let is_usual = path.parent().is_some_and(|dir| {
                    dir.parent() == Some(&worktree::common_dir(dir).join("worktrees"))
                });
                first.extend(
                    (!is_usual).then(|| flag("it makes git take its config from another folder")),
                );
            } else if path.ends_with(".git") && path.is_file() {
                let is_guarded = path
                    .parent()
                    .and_then(worktree::git_dir)
                    .is_some_and(|dir| view.plan.at(&dir).1.backing == Backing::Host);
                first.extend(
                    (!is_guarded).then(|| flag("it points git at a folder that nothing guards")),
                );
            } else if let (true, Ok(hooks)) = (path.ends_with("hooks"), folders::list(path)) {
                let active = hooks
                    .flatten()
                    .map(|hook| hook.path())
                    .filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"))
                    .filter(|hook| !is_from_users_template(hook, view));
                rest.extend(active.map(|hook| suspect(&hook, "git runs it as a hook")));
            } else {
                rest.push(flag(region.reason.text()));
            }
        }
        rest.iter_mut().for_each(|suspect| suspect.comes_second = true);
        first.extend(rest);
        first
    }
}

/// Whether `git init` or `git clone` copied this hook from the folder that the user's `init.templateDir` names.
fn is_from_users_template(hook: &Path, view: &View) -> bool {
    let template = repository::Config::global(&view.workspace).template.zip(hook.file_name());
    let original =
        template.and_then(|(folder, name)| folder.join("hooks").join(name).canonicalize().ok());
    let original = original
        .filter(|real| !repository::could_be_made_by_command(real, &view.plan, &view.workspace));
    let is_plain = hook.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1);
    is_plain
        && original
            .and_then(|real| files::read_small(&real))
            .is_some_and(|bytes| Some(bytes) == files::read_small(hook))
}

/// The first setting that was not in `old`, and is not known to be harmless.
pub fn harmful_setting(view: &View, config: &Path, old: &[u8]) -> Option<String> {
    let Some(text) = files::read_small(config) else {
        return config
            .symlink_metadata()
            .is_ok()
            .then(|| "it is a git config that cannot be checked".to_owned());
    };
    harmful_in(view, config, &text, old)
}

/// Why the guard would move a new file, as far as its path and its bytes tell.
pub fn foresee(view: &View, path: &Path, read: impl Fn() -> Vec<u8>) -> Option<String> {
    let plan = &view.plan;
    let region = plan.at(path).1;
    let in_git = path.iter().any(|part| part == ".git");
    let is_in = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
    let is_ref = path.iter().any(|part| part == "refs");
    if git_config::has_config_name(path)
        && (region.reason == Reason::GitControl || (in_git && !is_ref))
    {
        return harmful_in(view, path, &read(), b"");
    }
    if (in_git || region.reason == Reason::GitControl) && is_in("hooks") && !is_ref {
        let is_active = path.extension().is_none_or(|extension| extension != "sample");
        return is_active.then(|| "git runs it as a hook".to_owned());
    }
    let by_path = (region.access == Access::Floor).then_some(region.reason.text());
    by_path.or_else(|| plan.floor_by_name(path)).map(str::to_owned)
}

/// A new config less its harmful settings, so that its repository still works while those are held.
pub fn harmless_part(view: &View, config: &Path) -> Option<Vec<u8>> {
    let text = files::read_small(config).filter(|_| !config.is_symlink())?;
    let rest = git_config::without(&text, &harmful_settings(view, config, &text, b""));
    harmful_settings(view, config, &rest, b"").is_empty().then_some(rest)
}

fn harmful_in(view: &View, config: &Path, text: &[u8], old: &[u8]) -> Option<String> {
    let key = harmful_settings(view, config, text, old).first()?.full_key();
    Some(format!("it sets {}, which may make git run a program", crate::text::clipped(&key, 200)))
}

/// `old` is empty for a new config. Otherwise the user has opened this one for writing.
fn harmful_settings(view: &View, config: &Path, text: &[u8], old: &[u8]) -> Vec<Setting> {
    let top = &view.workspace.project.path;
    let is_writable = |address: &str| {
        repository::could_remote_be_made_by_command(address, top, &view.plan, &view.workspace)
    };
    let is_submodules_worktree = |_: &str| git_config::is_of_submodule(config);
    let changes = git_config::harmful_changes(old, text, &is_writable, &is_submodules_worktree);
    // Tests and scripts clone from one folder of the project to another all the time. The remotes
    // that matter are those of the repository from which the user pushes.
    let repository = worktree::repository_of(top).unwrap_or_else(|| top.join(".git"));
    let remotes_matter =
        old.is_empty() && config.starts_with(repository) && !git_config::is_of_submodule(config);
    let matters = |it: &Setting| {
        !it.is_dropped && (remotes_matter || !git_config::is_harmless(&it.key, it.value.as_bytes()))
    };
    changes.into_iter().filter(matters).collect()
}
