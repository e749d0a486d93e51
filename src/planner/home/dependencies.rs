//! Where a project leads in the closed folders: its links, its path dependencies, its virtualenv's
//! interpreter, and its repository's local remotes and other worktrees.
//!
//! Each such way out is a `Lead`. A command could write one to open any folder, so `verdicts` says which count.
//!
//! A path in a manifest, a Makefile or `.cargo/config.toml` opens only what is plainly code: a
//! package, a folder of sources, a bare repository, a build file, or an archive with a version in
//! its name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::path_sources;
use crate::fs::files;
use crate::planner::index::Search;
use crate::policy::closure::{Closure, has_dot};
use crate::policy::{git_config, home_tables, names};
use crate::workspace::packages::{
    entries, has_manifest, package_around, plain_library_around, toolchain_around,
};
use crate::workspace::{Workspace, worktree};

const MAX_MANIFEST: u64 = 1 << 20;

/// A way from the project into a closed folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The link, or the file that names the path.
    pub source: PathBuf,
    /// What opens for it.
    pub target: PathBuf,
    pub search: Search,
    pub links: Vec<PathBuf>,
}

/// Reads the leads out of links and manifests.
pub struct Reader<'a> {
    pub workspace: &'a Workspace,
    /// The closed folders, with nothing open.
    pub closure: &'a Closure,
}

impl Reader<'_> {
    /// The leads of a link, a manifest, or one of the `path_sources`.
    pub fn leads_of(&self, source: &Path) -> BTreeSet<Lead> {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let folder = source.parent().unwrap_or(source);
        let text = || {
            String::from_utf8_lossy(&files::read_up_to(source, MAX_MANIFEST).unwrap_or_default())
                .into_owned()
        };
        let named = |paths: Vec<PathBuf>| {
            paths.iter().filter_map(|path| self.to_package(source, path)).collect()
        };
        match &*name {
            _ if source.is_symlink() => self.of_link(source).into_iter().collect(),
            "worktrees" => {
                let main = folder.parent().filter(|_| folder.ends_with(".git")).map(Path::to_owned);
                named(
                    entries(source)
                        .filter_map(|git_dir| worktree::worktree_named_by(&git_dir))
                        .chain(main)
                        .collect(),
                )
            }
            // An environment's `bin`, `node_modules`, or a scope in that.
            _ if source.is_dir() => entries(source)
                .filter(|it| it.is_symlink())
                .filter_map(|it| self.of_link(&it))
                .collect(),
            "config" => {
                let urls = git_config::remote_urls(text().as_bytes());
                let top = folder.parent().unwrap_or(folder);
                named(
                    urls.iter()
                        .filter_map(|url| {
                            Some(top.join(self.workspace.dirs.expand(git_config::local_path(url)?)))
                        })
                        .collect(),
                )
            }
            "alternates" => named(text().lines().map(|line| folder.with_file_name(line)).collect()),
            _ if path_sources::is_workspace_file(source, self.workspace) => {
                named(self.fellow_members(folder, &text()))
            }
            _ if folder.ends_with("site-packages") => named(self.paths_out(source, &text())),
            _ => {
                let paths = self.paths_out(source, &text());
                paths.iter().filter_map(|path| self.to_code(source, path)).collect()
            }
        }
    }

    /// The paths in a source's text that may lead out of its folder.
    fn paths_out(&self, source: &Path, text: &str) -> Vec<PathBuf> {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let text = Vec::from_iter(lines).join("\n").replace('\\', "/");
        let text = text.replace("$(HOME)", "~").replace("${HOME}", "~").replace("$HOME", "~");
        let base = path_sources::base_of(source);
        // What starts from a folder above the project needs no `../` to miss it.
        let is_above = !base.starts_with(&self.workspace.project.path)
            && source.ends_with(path_sources::CARGO_CONFIG);
        let words = super::words::paths_in(&text)
            .filter_map(|word| path_out(word).or(is_above.then_some(word)));
        // A pattern names its folder.
        let fixed = words.map(|word| word.rsplit_once("/*").map_or(word, |(folder, _)| folder));
        fixed.map(|word| base.join(self.workspace.dirs.expand(word))).collect()
    }

    /// The folders that a workspace's file in `top` names, if the project is among them.
    fn fellow_members(&self, top: &Path, text: &str) -> Vec<PathBuf> {
        let mut members = Vec::new();
        for word in super::words::words_in(text).filter(|word| !word.starts_with(['/', '~'])) {
            match word.trim_end_matches('*').strip_suffix('/').filter(|_| word.ends_with('*')) {
                Some(folder) => members.extend(entries(&top.join(folder))),
                None => members.push(top.join(word)),
            }
        }
        members.retain(|member| member != top && member.is_dir());
        if members.iter().any(|member| self.workspace.project.path.starts_with(member)) {
            members
        } else {
            Vec::new()
        }
    }

    /// Where a path leads, if that is closed and may open at all.
    fn closed(&self, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        let (real, links) = files::locate(path)?;
        (self.can_open(&real) && real.exists()).then_some((real, links))
    }

    fn can_open(&self, real: &Path) -> bool {
        let workspace = self.workspace;
        let project = &workspace.project.path;
        self.closure.top_of(real).is_some_and(|(top, _)| top != real)
            && !(real.starts_with(project)
                || project.starts_with(real)
                || self.closure.holds_home(real, &workspace.dirs.home))
            && !home_tables::is_personal(real, &workspace.dirs.home)
    }

    /// A program's state is no dependency, and nor is a repository of dot files.
    fn is_state(&self, real: &Path) -> bool {
        let is_git_dir = real.ends_with(".git");
        let folder = real.parent().filter(|_| is_git_dir).unwrap_or(real);
        self.closure.around(real).is_none_or(|top| folder == top || has_dot(folder, top))
            && !has_manifest(folder)
    }

    fn of_link(&self, link: &Path) -> Option<Lead> {
        let (real, links) = self.closed(link)?;
        let toolchain = real.parent().and_then(toolchain_around).filter(|top| self.can_open(top));
        let (target, search) = match toolchain {
            Some(top) if real.is_file() => (top.to_owned(), Search::Toolchain),
            _ if self.is_state(&real) => return None,
            _ => (real, Search::Opened),
        };
        Some(Lead { source: link.to_owned(), target, search, links })
    }

    /// For a source that no clone brings. It opens only a package or a repository, whatever else its text may name.
    fn to_package(&self, source: &Path, path: &Path) -> Option<Lead> {
        let (real, links) = self.closed(path)?;
        let target = package_around(&real)
            .filter(|top| self.can_open(top) && !self.is_state(top))?
            .to_owned();
        Some(Lead { source: source.to_owned(), target, search: Search::Opened, links })
    }

    /// For a manifest or a build file. A stranger's could guess `~/journal` or `~/backup.tar.gz`, so it opens
    /// only what is plainly code.
    fn to_code(&self, source: &Path, path: &Path) -> Option<Lead> {
        let (real, links) = self.closed(path)?;
        let name = Path::new(real.file_name()?);
        let has_version = name.to_string_lossy().split(['-', '_']).skip(1).any(|part| {
            part.split_once('.').is_some_and(|(major, rest)| {
                major.trim_start_matches('v').parse::<u16>().is_ok()
                    && rest.starts_with(|c: char| c.is_ascii_digit())
            })
        });
        let is_bare_repository =
            name.extension().is_some_and(|it| it == "git") && worktree::is_git_dir(&real);
        let is_single = is_bare_repository
            || home_tables::names_paths(name)
            || (names::is_archive(name) && has_version);
        let candidates = [
            package_around(&real).filter(|top| has_manifest(top)),
            plain_library_around(&real),
            is_single.then_some(real.as_path()),
        ];
        let target = candidates
            .into_iter()
            .flatten()
            .find(|it| self.can_open(it) && !self.is_state(it))?
            .to_owned();
        Some(Lead { source: source.to_owned(), target, search: Search::Opened, links })
    }
}

/// The part of a word that may lead out of the folder: `../a` of `-I../a`, and of `${CMAKE_SOURCE_DIR}/../a`,
/// whose variable is another word.
fn path_out(word: &str) -> Option<&str> {
    let relative = ["", "/", "./", "-I", "-L", "-C"]
        .iter()
        .find_map(|start| word.strip_prefix(start).filter(|rest| rest.starts_with("../")));
    relative.or(word.starts_with(['/', '~']).then_some(word))
}
