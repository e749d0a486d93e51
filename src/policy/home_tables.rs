//! The lists in `assets/home.toml`: what is closed, and what opens without being asked for.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::names::Globs;
use super::tables::Group;

pub static HOME: LazyLock<HomeTables> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/home.toml")).expect("the built-in table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HomeTables {
    pub closed: Vec<Group>,
    pub system: Vec<Group>,
    pub settings: Vec<Group>,
    pub toolchains: Vec<Group>,
    personal: Vec<Group>,
    inherited: Vec<Group>,
    installed: Vec<Group>,
    downloads: Vec<Group>,
    environment_settings: Vec<Group>,
    compose_files: Vec<Group>,
    tool_configs: Vec<Group>,
    lock_files: Vec<Group>,
    build_files: Vec<Group>,
    manifests: Vec<Group>,
}

/// Whether tools look for a file of this name in the folders above a project.
pub fn is_inherited(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.inherited));
    NAMES.matches(name, false)
}

/// Whether a toolchain's folder of this name holds only what its maker put there.
pub fn is_installed(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.installed));
    NAMES.matches(name, true)
}

/// Whether a folder of this name in `~/.cache` holds a known tool's downloads.
pub fn is_downloads(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.downloads));
    NAMES.matches(name, true)
}

/// Whether it is a file from which a virtualenv or a conda environment takes its variables.
pub fn is_environment_setting(path: &Path) -> bool {
    static PATHS: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.environment_settings));
    PATHS.matches(path.strip_prefix("/").unwrap_or(path), false)
}

/// The folders of Claude Code and Codex. They hold tokens, and also what the user wrote for those assistants.
pub const PEER_FOLDERS: [&str; 2] = [".claude", ".codex"];
const EXTENSIONS: [&str; 5] = ["skills", "commands", "prompts", "hooks", "scripts"];

/// The folder of hooks, skills or the like in which `path` lies, within one of those.
pub fn extensions_around(path: &Path, home: &Path) -> Option<PathBuf> {
    let mut all =
        PEER_FOLDERS.iter().flat_map(|top| EXTENSIONS.map(|name| home.join(top).join(name)));
    all.find(|folder| path.starts_with(folder))
}

/// Whether `path` is the user's own writing within `folder`, which is one of those: it lies in a folder of
/// hooks, skills or the like, or is a script at the top.
pub fn is_users_extension(path: &Path, folder: &Path) -> bool {
    let is_script = path
        .extension()
        .is_some_and(|it| ["sh", "py", "js", "mjs", "ts", "rb"].iter().any(|known| it == *known));
    EXTENSIONS.iter().any(|name| path.starts_with(folder.join(name)))
        || (is_script && path.parent() == Some(folder))
}

pub fn is_compose_file(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.compose_files));
    NAMES.matches(name, false)
}

/// Whether it is a build tool's config that a project may have its own of.
pub fn is_tool_config(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.tool_configs));
    NAMES.matches(name, false)
}

pub fn is_lock_file(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.lock_files));
    NAMES.matches(name, false)
}

/// Whether a file of this name can name a dependency by its path.
pub fn names_paths(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.build_files));
    is_manifest(name) || NAMES.matches(name, false)
}

/// Whether a file of this name makes its folder a package.
pub fn is_manifest(name: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&HOME.manifests));
    NAMES.matches(name, false)
}

/// Whether it is a folder that every desktop has, and that nothing opens by the way.
pub fn is_personal(path: &Path, home: &Path) -> bool {
    let mut known = HOME.personal.iter().flat_map(|group| &group.paths);
    path.strip_prefix(home)
        .is_ok_and(|inside| known.any(|known| Path::new("~").join(inside) == Path::new(known)))
}
