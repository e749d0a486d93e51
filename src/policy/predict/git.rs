//! Git's exits, which follow from the repository's config.
//!
//! An `upload` exit is only consent, and opens nothing by itself: a push also needs its host or, to
//! a folder outside the write roots, a `write`. A loopback port in a configured remote is the
//! host's, and so an exit. Any other is the sandbox's own, unless a rule, `network.allow` or the
//! call's `needs` names it.

use std::path::{Path, PathBuf};

use super::Predictor;
use super::repository::Repository;
use crate::policy::command::Form;
use crate::policy::effects::{Address, GitEffect, Place, Port, RiskySetting, Scheme};
use crate::policy::exit::{Exit, Grant};
use crate::policy::region::Presence;
use crate::protocol::Login;

impl Predictor<'_> {
    pub(super) fn git(&mut self, folder: &Path, effect: &GitEffect) {
        let Some(folder) = self.facts.resolve(folder) else { return };
        // A folder that the line has yet to make may not belong to the repository around it.
        let is_there = self.facts.is_folder(&folder).is_some();
        let facts = self.facts;
        let repository = || facts.repository(if is_there { &folder } else { Path::new("/") });
        match effect {
            GitEffect::Checkout => self.checkout(&folder),
            GitEffect::RemoveWorktree { name } => self.remove_worktree(&folder, name),
            GitEffect::Configure { risky: None, .. } if self.plan.is_mediated => {}
            GitEffect::Configure { called, risky } => {
                self.configure(&repository(), called, risky.as_ref())
            }
            GitEffect::Sign { setting } if setting.is_none_or(|key| repository().is_on(key)) => {
                self.borrow(Login::Signing)
            }
            GitEffect::Sign { .. } => {}
            GitEffect::Remote { name, pushes } => {
                let repository = repository();
                let name = name.as_deref().unwrap_or_else(|| repository.usual_remote(*pushes));
                self.remote(&repository, &folder, name, *pushes);
            }
        }
    }

    /// The mediator installs one setting with consent. Without it, all of the config must be opened.
    fn configure(&mut self, repository: &Repository, called: &str, risky: Option<&RiskySetting>) {
        let Some(config) = repository.config.as_ref().and_then(|it| self.facts.resolve(it)) else {
            return;
        };
        let is_opened = self.exits.iter().any(|exit| exit.grant == Grant::Write(config.clone()));
        let exit = match risky {
            Some(RiskySetting { key, value }) if self.plan.is_git_config(&config) && !is_opened => {
                Some(Exit::to_configure_git(key, Some(value)))
            }
            _ => self.to_write(&config),
        };
        if let Some(mut exit) = exit {
            exit.called.extend(called.split(' ').map(str::to_owned));
            self.add(exit);
        }
    }

    fn checkout(&mut self, folder: &Path) {
        // A worktree may lie within the main one.
        let is_writable = self.plan.at(folder).1.writes_through();
        let mut kept = self.plan.kept_worktrees.iter().filter(|_| !is_writable);
        let around = kept.find(|it| it.is_read_only() && folder.starts_with(&it.top));
        if let Some(exit) = around.and_then(|it| self.to_write(&it.top)) {
            self.add(exit);
        }
    }

    fn remove_worktree(&mut self, folder: &Path, name: &str) {
        let path = if name.starts_with('~') { name.into() } else { folder.join(name) };
        let path = self.facts.resolve(&path);
        let plan = self.plan;
        let mut linked = plan.kept_worktrees.iter().filter(|it| !it.git_dir.starts_with(&it.top));
        let is_named =
            |top: &PathBuf| Some(top) == path.as_ref() || (!name.is_empty() && top.ends_with(name));
        let Some(worktree) = linked.find(|it| is_named(&it.top)) else { return };
        if worktree.is_read_only() {
            return self.remove(&Place { path: worktree.top.clone(), form: Form::Plain });
        }
        for (mask, region) in plan.within(&worktree.top) {
            if region.access.is_hidden() && region.presence != Presence::Absent {
                self.to_write(mask).into_iter().for_each(|exit| self.add(exit));
            }
        }
    }

    fn remote(&mut self, repository: &Repository, folder: &Path, name: &str, pushes: bool) {
        let push = |it: &mut Self, to: String| {
            it.upload(
                format!("commits to {to}"),
                ["push", "publish", "upload", "pr", "pull request"].map(str::to_owned).into(),
            )
        };
        let mut urls = repository.urls(name, pushes);
        let is_configured = !urls.is_empty();
        if !is_configured {
            // Such as a remote that the line itself adds. Its host is asked for when git connects.
            if !name.contains([':', '/']) && !name.starts_with('.') {
                return if pushes {
                    push(self, if name.is_empty() { "a remote" } else { name }.to_owned())
                };
            }
            urls.push(repository.rewritten(name, pushes));
        }
        for url in urls {
            let local = url
                .strip_prefix("file://")
                .or_else(|| (!url.split('/').next()?.contains(':')).then_some(&url));
            if let Some(path) = local {
                let path = if path.starts_with('~') { path.into() } else { folder.join(path) };
                if let Some(exit) =
                    self.facts.resolve(&path).filter(|_| pushes).and_then(|it| self.to_write(&it))
                {
                    if !self.is_disposable {
                        push(self, name.to_owned());
                    }
                    self.add(Exit { called: vec!["push".into()], ..exit });
                }
                continue;
            }
            let address = Address::of_remote(&url, Port::Unsaid);
            // The config is the user's, so a loopback port in it is one of the host's.
            let may_be_own = !is_configured || self.is_disposable;
            if may_be_own && address.as_ref().is_some_and(|address| self.is_own_address(address)) {
                continue;
            }
            if pushes {
                // Never the URL, which may hold a token.
                let to = match &address {
                    Some(address) if is_configured => format!("{name} ({})", self.target(address)),
                    Some(address) => self.target(address),
                    None => "a remote".to_owned(),
                };
                push(self, to);
            }
            if let Some(address) = address {
                self.connect(&address);
                if pushes && address.scheme == Scheme::Web && repository.has_login(&address) {
                    self.borrow(Login::Git(address.host));
                }
            }
        }
    }
}
