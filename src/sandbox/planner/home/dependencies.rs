//! Where a project leads in the closed folders: its links, its path dependencies, its virtualenv's
//! interpreter, and its repository's local remotes and other worktrees.
//!
//! Each such way out is a `Lead`. A command could write one to open any folder, so `verdicts` says which count.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::path_sources;
use crate::fs::files;
use crate::policy::closure::{Closure, has_dot};
use crate::policy::git_config;
use crate::policy::{home_tables, names};
use crate::sandbox::index::Search;
use crate::sandbox::packages::{entries, has_manifest, package_around, toolchain_around};
use crate::sandbox::{Site, git};

const MAX_MANIFEST: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The link, or the file that names the path.
    pub source: PathBuf,
    /// What opens for it.
    pub target: PathBuf,
    pub search: Search,
    pub links: Vec<PathBuf>,
}

pub struct Reader<'a> {
    pub site: &'a Site,
    /// With nothing open.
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
        let within = |wanted: fn(&Path) -> bool| {
            entries(source).filter(|it| wanted(it)).flat_map(|it| self.leads_of(&it)).collect()
        };
        match &*name {
            _ if source.is_symlink() => self.of_link(source).into_iter().collect(),
            "bin" => within(Path::is_symlink),
            "site-packages" => within(|path| {
                path.extension().is_some_and(|it| it == "pth") || starts(path, "__editable__")
            }),
            "worktrees" => {
                let main = folder.parent().filter(|_| folder.ends_with(".git")).map(Path::to_owned);
                named(
                    entries(source)
                        .filter_map(|git_dir| git::worktree_named_by(&git_dir))
                        .chain(main)
                        .collect(),
                )
            }
            // `node_modules`, or a scope in it.
            _ if source.is_dir() => within(|path| path.is_symlink() || starts(path, "@")),
            "config" => {
                let urls = git_config::remote_urls(text().as_bytes());
                let top = folder.parent().unwrap_or(folder);
                named(
                    urls.iter()
                        .filter_map(|url| {
                            Some(top.join(self.site.dirs.expand(git_config::local_path(url)?)))
                        })
                        .collect(),
                )
            }
            "alternates" => named(text().lines().map(|line| folder.with_file_name(line)).collect()),
            _ if path_sources::is_workspace_file(source, self.site) => {
                named(self.fellow_members(folder, &text()))
            }
            _ => {
                let text = text().replace('\\', "/");
                let base = path_sources::base_of(source);
                let words = super::paths_in(&text).filter_map(path_out);
                named(words.map(|word| base.join(self.site.dirs.expand(word))).collect())
            }
        }
    }

    /// The folders that a workspace's file in `top` names, if the project is among them.
    fn fellow_members(&self, top: &Path, text: &str) -> Vec<PathBuf> {
        let mut members = Vec::new();
        for word in super::words_in(text).filter(|word| !word.starts_with(['/', '~'])) {
            match word.trim_end_matches('*').strip_suffix('/').filter(|_| word.ends_with('*')) {
                Some(folder) => members.extend(entries(&top.join(folder))),
                None => members.push(top.join(word)),
            }
        }
        members.retain(|member| member != top && member.is_dir());
        if members.iter().any(|member| self.site.project.path.starts_with(member)) {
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
        let site = self.site;
        let project = &site.project.path;
        self.closure.top_of(real).is_some_and(|(top, _)| top != real)
            && !(real.starts_with(project)
                || project.starts_with(real)
                || self.closure.holds_home(real, &site.dirs.home))
            && !home_tables::is_personal(real, &site.dirs.home)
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

    /// A manifest opens only a package, a repository, an archive or a build file, whatever else its text may name.
    fn to_package(&self, source: &Path, path: &Path) -> Option<Lead> {
        let (real, links) = self.closed(path)?;
        let package = package_around(&real).filter(|top| self.can_open(top) && !self.is_state(top));
        let is_build_file =
            real.file_name().is_some_and(|it| home_tables::names_paths(it.as_ref()))
                && !self.is_state(&real);
        let single = (is_build_file || names::is_archive(&real)).then_some(real.as_path());
        let target = package.or(single)?.to_owned();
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

fn starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}
