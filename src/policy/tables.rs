//! The path lists in `assets/paths.toml`: secrets, floors, masks, caches and their like. `locate`
//! turns their entries, which may start with `~` or a variable, into this user's paths.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::environment::Variables;
use crate::config::Dirs;

pub static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/paths.toml")).expect("the built-in table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tables {
    pub secrets: Vec<Group>,
    pub openings: Vec<Group>,
    pub redacted: Vec<Group>,
    pub floors: Vec<Group>,
    pub synced: Vec<Group>,
    pub project_masks: Vec<Group>,
    pub samples: Vec<Group>,
    pub vendored: Vec<Group>,
    pub project_floors: Vec<Group>,
    pub runs_later: Vec<Group>,
    pub noise: Vec<Group>,
    pub project_caches: Vec<Group>,
    pub generated_hooks: Vec<Group>,
    pub own_state: Vec<Group>,
    pub runtime: Vec<Group>,
    pub caches: Vec<CacheEntry>,
}

/// Paths or globs that share a reason.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub reason: String,
    pub paths: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheEntry {
    pub name: String,
    pub reason: String,
    pub path: String,
    pub variable: Option<String>,
    /// A variable of options, and the option that takes the folder.
    pub option: Option<(String, String)>,
    #[serde(default)]
    pub keep: Vec<String>,
    #[serde(default)]
    pub installed: bool,
}

/// Every entry of the groups as absolute paths, with its reason.
pub fn locate(
    groups: &'static [Group],
    dirs: &Dirs,
    variables: &Variables,
) -> Vec<(PathBuf, &'static str)> {
    let entries = groups.iter().flat_map(|group| group.paths.iter().map(move |path| (path, group)));
    entries
        .flat_map(|(entry, group)| {
            expand(entry, dirs, variables).into_iter().map(|path| (path, group.reason.as_str()))
        })
        .collect()
}

/// The places that one entry stands for; the one in force comes first.
pub fn expand(entry: &str, dirs: &Dirs, variables: &Variables) -> Vec<PathBuf> {
    let Some(named) = entry.strip_prefix('$') else {
        return vec![dirs.expand(entry)];
    };
    let (name, rest) = named.split_once('/').unwrap_or((named, ""));
    let with_usual = |moved: &Path, usual| vec![moved.to_owned(), dirs.home.join(usual)];
    let mut bases = match name {
        "CONFIG" => with_usual(&dirs.xdg_config, ".config"),
        "DATA" => with_usual(&dirs.xdg_data, ".local/share"),
        "CACHE" => with_usual(&dirs.xdg_cache, ".cache"),
        "STATE" => with_usual(&dirs.xdg_state, ".local/state"),
        _ => variables.paths(name),
    };
    bases.dedup();
    let paths = bases.into_iter().map(|base| base.join(rest).components().collect::<PathBuf>());
    // `HISTFILE=/dev/null` and `ZDOTDIR=$HOME` are common, and name nothing to protect.
    paths.filter(|path| !path.starts_with("/dev") && !dirs.home.starts_with(path)).collect()
}
