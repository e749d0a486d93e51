//! The paths that the user's own words name, in a message, a hook, an MCP server's config or the line of
//! `sandbox run`. To name a path is to open it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::current::Workspace;
use super::packages;
use crate::fs::files;
use crate::policy::home_tables;
use crate::policy::names::MAX_PATH;

/// A pasted log may name thousands, and each costs every call a mount.
const MAX_NAMED: usize = 64;

impl Workspace {
    /// Those of the words that are paths of something outside the project. Links are left for the planner to judge.
    pub fn paths_named<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let path_of = |word: &'a str| {
            let word = word.rsplit('=').next().unwrap_or(word);
            let in_home =
                ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
            let path = match in_home {
                _ if word.len() > MAX_PATH => return None,
                Some(inside) => self.dirs.home.join(inside),
                None if word.starts_with('/') || word.starts_with("../") => self.folder.join(word),
                None => return None,
            };
            // A pattern names its folder.
            let fixed: PathBuf = path
                .iter()
                .take_while(|name| !name.to_string_lossy().contains(['*', '?']))
                .collect();
            files::resolve(Path::new("/"), &fixed, |_| None).ok()
        };
        let is_wanted = |path: &PathBuf| {
            !(path.starts_with(&self.project.path) || self.dirs.home.starts_with(path))
                && path.exists()
        };
        let is_systems = |path: &PathBuf| {
            ["/usr", "/etc", "/dev/null", "/proc", "/sys", "/bin", "/lib"]
                .iter()
                .any(|top| path.starts_with(top))
        };
        let mut found = BTreeSet::new();
        for path in words
            .filter_map(path_of)
            .filter(|path| !is_systems(path))
            .take(100 * MAX_NAMED)
            .filter(is_wanted)
        {
            if found.len() < MAX_NAMED {
                found.insert(path);
            }
        }
        found.into_iter().collect()
    }

    /// Like `paths_named`, for the words that start a hook or a server. A script needs the package
    /// or the environment around it.
    pub fn programs_named<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let mut named = self.paths_named(words);
        let around = named.iter().filter(|path| path.is_file()).filter_map(|file| {
            let package = packages::needed_by(file)?;
            (!(self.project.path.starts_with(package)
                || home_tables::is_personal(package, &self.dirs.home)))
            .then(|| package.to_owned())
        });
        named.extend(around.collect::<Vec<_>>());
        named
    }

    /// Like `programs_named`. A hook's script also often imports its neighbours.
    pub fn needed_by_hook<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let mut named = self.programs_named(words);
        let folders =
            named.iter().filter_map(|file| home_tables::extensions_around(file, &self.dirs.home));
        named.extend(folders.collect::<Vec<_>>());
        named
    }
}
