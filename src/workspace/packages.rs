//! Tells by its layout on the disk which package, environment or toolchain a file is a part of. A program
//! is seldom of use alone, so what opens for it is the whole of that.

use std::path::{Path, PathBuf};

use super::worktree;
use crate::fs::folders;
use crate::policy::home_tables;

/// A folder with more entries than this is no package's top.
const MAX_LISTED: usize = 5000;
const NATIVE_ENDINGS: [&str; 6] = ["c", "cc", "cpp", "h", "hpp", "proto"];
const SCRIPT_ENDINGS: [&str; 7] = ["py", "sh", "js", "mjs", "cjs", "ts", "rb"];

/// Whether it is the top of a virtualenv or of a conda environment.
pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file() || folder.join("conda-meta").is_dir()
}

/// The outermost `node_modules` around `path`. A package in there finds its dependencies beside it.
pub fn node_modules_around(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|above| above.ends_with("node_modules")).last()
}

/// The package at or just above `path`, or its whole repository, where its workspace is defined.
pub fn package_around(path: &Path) -> Option<&Path> {
    let package = path.ancestors().take(3).find(|above| is_package(above))?;
    let is_own = |top: &&Path| has_manifest(top);
    Some(worktree::worktree_of(package).filter(is_own).unwrap_or(package))
}

/// The toolchain or package around a folder of programs.
pub fn toolchain_around(folder: &Path) -> Option<&Path> {
    let is_programs = ["bin", "sbin", "shims", "condabin"].iter().any(|it| folder.ends_with(it));
    let top = || folder.parent().filter(|top| is_programs && has_toolchain_parts(top));
    node_modules_around(folder).or_else(top)
}

/// The folder that a hook's or a server's program needs in order to run.
pub fn needed_by(program: &Path) -> Option<&Path> {
    if let Some(installed) = node_modules_around(program) {
        return Some(installed);
    }
    if let Some(environment) = program.ancestors().nth(2).filter(|top| is_environment(top)) {
        // The package is most likely installed in it as editable.
        return package_around(environment).or(Some(environment));
    }
    package_around(program).or(program.parent().filter(|_| is_script(program)))
}

/// Whether a folder holds what a toolchain or a package has beside its programs.
pub fn has_toolchain_parts(folder: &Path) -> bool {
    let is_part = |name: &Path| home_tables::is_installed(name) || home_tables::is_manifest(name);
    is_environment(folder) || named_entries(folder, is_part).next().is_some()
}

fn is_package(folder: &Path) -> bool {
    has_manifest(folder) || folder.join(".git").exists() || worktree::is_git_dir(folder)
}

/// Like `package_around`, for a library with no manifest: a folder of C sources, or the one around
/// an `include` or a `src`.
pub fn plain_library_around(path: &Path) -> Option<&Path> {
    const PARTS: [&str; 2] = ["include", "src"];
    fn is_native(name: &Path) -> bool {
        NATIVE_ENDINGS.iter().any(|it| name.extension() == Some(it.as_ref()))
    }
    fn is_source(name: &Path) -> bool {
        is_native(name) || is_script(name)
    }
    let holds = |folder: &Path, wanted| named_entries(folder, wanted).next().is_some();
    let folder = if path.is_dir() { path } else { path.parent().filter(|_| is_source(path))? };
    let top =
        folder.parent().filter(|_| PARTS.iter().any(|it| folder.ends_with(it))).unwrap_or(folder);
    (holds(top, is_native) || PARTS.iter().any(|part| holds(&top.join(part), is_source)))
        .then_some(top)
}

fn is_script(file: &Path) -> bool {
    SCRIPT_ENDINGS.iter().any(|it| file.extension() == Some(it.as_ref()))
}

pub fn has_manifest(folder: &Path) -> bool {
    named_entries(folder, home_tables::is_manifest).next().is_some()
}

/// The manifests and build files of a folder, which can name other packages by their paths.
pub fn path_sources_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    named_entries(folder, home_tables::names_paths)
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folders::list(folder).into_iter().flatten().flatten().take(MAX_LISTED).map(|entry| entry.path())
}

fn named_entries(
    folder: &Path,
    wanted: fn(&Path) -> bool,
) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).filter(move |path| path.file_name().is_some_and(|name| wanted(name.as_ref())))
}
