//! Installs a repository's new config for git, once its changes are known to be harmless or are allowed.
//!
//! Git writes `config.lock` and renames it. The config's mount refuses that, and must stay, since an
//! editor runs `git status` at any moment. So the lock is read here, and those very bytes are written
//! into the mounted file.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{BLOCKED, Means, Mediator, Ruling};
use crate::diagnostics::OrLog;
use crate::fs::event::{Answer, FsAction};
use crate::fs::files::{self, Handle};
use crate::planner::git_logins;
use crate::policy::exit::{Exit, Grant};
use crate::policy::git_config::{self, Setting};
use crate::policy::region::Access;
use crate::policy::{names, redact};
use crate::store::Store;
use crate::workspace::{repository, worktree};

const MAX_CONFIG: u64 = 4 << 20;

impl Mediator {
    pub fn configure(&mut self, lock: &Path, config: &Path, means: &Means) -> Ruling {
        if lock.as_os_str().as_encoded_bytes()
            != [config.as_os_str().as_encoded_bytes(), b".lock"].concat()
        {
            return Ruling::Answer(BLOCKED);
        }
        self.install(lock, config, means)
            .unwrap_or_else(|error| Ruling::Answer(super::failure(&error)))
    }

    fn install(&mut self, lock: &Path, config: &Path, means: &Means) -> io::Result<Ruling> {
        let (git_dir, lock_name) = lock.parent().zip(lock.file_name()).ok_or(Errno::EBUSY)?;
        let root = files::open_root()?;
        let staged = Handle::open(&root, lock)?;
        let current = Handle::open(&root, config)?;
        // A write in place would change the config's other names too, as in a backup.
        if current.metadata.nlink() > 1
            || self.plan.hides(staged.identity())
            || staged.metadata.len() > MAX_CONFIG
        {
            return Ok(Ruling::Answer(BLOCKED));
        }
        let old = read(&current)?;
        // Git would write back a copy that lacks what the user has just changed.
        if git_logins::update(&self.plan, config, &old)? {
            return Ok(Ruling::Answer(Answer::Fails(Errno::EAGAIN)));
        }
        let written = read(&staged)?;
        let new = redact::git::restore(&old, &written);
        let top = self
            .plan
            .repositories
            .iter()
            .find(|top| worktree::git_dir(top).as_deref() == Some(git_dir));
        let top = top.unwrap_or(&self.workspace.project.path).clone();
        let is_writable = |address: &str| {
            repository::could_remote_be_made_by_command(address, &top, &self.plan, &self.workspace)
        };
        let is_submodules_worktree = |folder: &str| {
            let real = files::locate(&git_dir.join(folder)).map(|(real, _)| real);
            git_config::is_of_submodule(config)
                && real.is_some_and(|real| self.plan.at(&real).1.writes_through())
        };
        let shown = redact::git::hide(&old).unwrap_or_else(|| old.clone());
        let [before, after] = [&shown, &written].map(|it| redact::git::restore_settings(&old, it));
        let harmful =
            git_config::harmful_changes(&before, &after, &is_writable, &is_submodules_worktree);
        for setting in harmful {
            let full_key = setting.full_key();
            let Setting { key, value, is_dropped, .. } = setting;
            // Without the setting, git goes back to its own folder of hooks.
            let value = if key == "core.hookspath" && value.is_empty() {
                ".git/hooks".into()
            } else {
                value
            };
            let hooks =
                (key == "core.hookspath").then(|| top.join(self.workspace.dirs.expand(&value)));
            let hooks = hooks
                .map(|hooks| files::locate(&hooks).map(|(real, _)| real).ok_or(Errno::ELOOP))
                .transpose()?;
            // Allowing the hooks must not allow all that lies beside them.
            let holds_floors = |hooks: &Path| {
                self.plan.within(hooks).any(|(path, region)| {
                    path != hooks
                        && region.access == Access::Floor
                        && !names::is_generated_hooks(path)
                })
            };
            if hooks.as_deref().is_some_and(holds_floors) {
                return Ok(Ruling::Answer(BLOCKED));
            }
            let exit = match &hooks {
                Some(hooks) => self.hooks_exit(hooks),
                None => Exit::to_configure_git(&full_key, Some(&*value).filter(|_| !is_dropped)),
            };
            let is_foreseen =
                matches!(&exit.grant, Grant::Consent(what) if self.plan.consents.contains(what));
            if !is_foreseen && !(means.allowed)(&exit) {
                return Ok(Ruling::Needs(Box::new(exit)));
            }
            hooks
                .iter()
                .try_for_each(|hooks| self.accept(super::managers_folder(hooks).to_owned()))?;
        }
        let known = git_config::remote_urls(&old);
        for url in git_config::remote_urls(&new).iter().filter(|url| !known.contains(url)) {
            Store::open(&self.workspace.dirs.data)
                .and_then(|store| store.remember_added_remote(&worktree::common_dir(git_dir), url))
                .map_err(|problem| io::Error::other(problem.message))?;
        }
        if !((means.keep)(config, FsAction::Write) && (means.keep)(lock, FsAction::Remove)) {
            return Err(Errno::EPERM.into());
        }
        let file = current.reopen(File::options().write(true))?;
        // The end is written first, so that a full disk leaves the old settings whole.
        let grown = file.write_all_at(new.get(old.len()..).unwrap_or_default(), old.len() as u64);
        grown.inspect_err(|_| {
            file.set_len(old.len() as u64).or_warn();
        })?;
        file.write_all_at(&new, 0)?;
        file.set_len(new.len() as u64)?;
        git_logins::update(&self.plan, config, &new)?;
        unlinkat(Handle::open(&root, git_dir)?, lock_name, UnlinkatFlags::NoRemoveDir)?;
        Ok(Ruling::Answer(Answer::Done))
    }
}

fn read(file: &Handle) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.reader()?.take(MAX_CONFIG).read_to_end(&mut bytes).map(|_| bytes)
}
