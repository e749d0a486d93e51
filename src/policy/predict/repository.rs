//! What a prediction knows of a repository: its remotes and their addresses.

use std::path::PathBuf;

use crate::policy::effects::Address;
use crate::policy::redact;

/// What git would find from one folder. Without a repository it holds the user's settings alone.
#[derive(Default, Clone)]
pub struct Repository {
    pub config: Option<PathBuf>,
    pub branch: Option<String>,
    /// Each `section.subsection.name` with its value, in the order in which git reads them.
    pub settings: Vec<(String, String)>,
}

impl Repository {
    fn all<'a>(&'a self, key: &str) -> Vec<&'a str> {
        self.settings
            .iter()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
            .collect()
    }

    pub fn usual_remote(&self, pushes: bool) -> &str {
        let of_branch =
            |name| format!("branch.{}.{name}", self.branch.as_deref().unwrap_or_default());
        let keys = [of_branch("pushremote"), "remote.pushdefault".into(), of_branch("remote")];
        keys[if pushes { 0 } else { 2 }..]
            .iter()
            .find_map(|key| self.all(key).pop())
            .unwrap_or("origin")
    }

    /// The URLs of a remote that the config names, as git would rewrite them.
    pub fn urls(&self, remote: &str, pushes: bool) -> Vec<String> {
        let own = if pushes { self.all(&format!("remote.{remote}.pushurl")) } else { Vec::new() };
        if !own.is_empty() {
            return own.into_iter().map(|url| self.rewritten(url, false)).collect();
        }
        let urls =
            self.all(&format!("remote.{remote}.url")).into_iter().take(if pushes { 8 } else { 1 });
        urls.map(|url| self.rewritten(url, pushes)).collect()
    }

    pub fn rewritten(&self, url: &str, pushes: bool) -> String {
        let by = |name: &str| {
            let fitting = self.settings.iter().filter_map(|(key, start)| {
                Some((key.strip_prefix("url.")?.strip_suffix(name)?, url.strip_prefix(start)?))
            });
            fitting.min_by_key(|(_, rest)| rest.len()).map(|(base, rest)| format!("{base}{rest}"))
        };
        by(".pushinsteadof")
            .filter(|_| pushes)
            .or_else(|| by(".insteadof"))
            .unwrap_or_else(|| url.to_owned())
    }

    pub fn has_login(&self, address: &Address) -> bool {
        let is_for_host = |key: &str| {
            key == "credential.helper" || key.to_lowercase().contains(&address.host.name)
        };
        let mut helpers = (self.settings.iter()).filter(|(key, _)| {
            key.starts_with("credential.") && key.ends_with(".helper") && is_for_host(key)
        });
        // An empty value drops those before it.
        helpers.next_back().is_some_and(|(_, helper)| !helper.is_empty())
            || redact::git::logins(&self.settings).iter().any(|login| login.host == address.host)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.all(key)
            .pop()
            .is_some_and(|value| ["true", "yes", "on", "1"].contains(&&*value.to_lowercase()))
    }
}
