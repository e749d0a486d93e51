//! What holds for all the entries of one folder: whose search reaches them, and which are looked at.
//!
//! The index stays out of other people's code and of git's own data, but people put tokens at a few spots
//! in those: in a virtualenv's `pip.conf` or `activate`, or in a backup of `.git/config`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::search::Search;
use crate::policy::credential_file::Scrutiny;
use crate::policy::{home_tables, names};

/// The folders on the way from an environment's top to its settings.
const ENVIRONMENT_PARTS: [&str; 5] =
    ["bin", "conda-meta", "etc", "etc/conda", "etc/conda/activate.d"];

pub struct Place {
    /// The roots whose search reaches it, the deciding one first.
    pub roots: Vec<(PathBuf, Search)>,
    pub kind: Kind,
}

/// The kinds of folder that the index searches differently.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ordinary,
    /// A build's output, where thousands of small files are nobody's settings.
    Output,
    /// The top of a git folder. Only its files count.
    Git,
    /// The top of a vendored environment. Its files count, and the way to its own settings.
    Environment,
    /// One of the `ENVIRONMENT_PARTS`, where only its own settings count.
    EnvironmentPart,
}

impl Place {
    pub fn of(folder: &Path, roots: &BTreeMap<PathBuf, Search>, is_bare_repository: bool) -> Self {
        let mut roots: Vec<(PathBuf, Search)> =
            reaching(roots, folder).map(|(root, search)| (root.to_owned(), search)).collect();
        // Among equals, the outermost.
        roots.sort_by_key(|(_, search)| *search);
        roots.reverse();
        let kind = match roots.first() {
            _ if is_bare_repository => Kind::Git,
            Some(_) => Kind::of(folder, &roots),
            None => Kind::Ordinary,
        };
        Self { roots, kind }
    }

    /// The folder at the top of a cache that `folder` is or lies in.
    pub fn tool_in_cache(&self, folder: &Path) -> Option<PathBuf> {
        let (root, _) = self.roots.first().filter(|(_, search)| search.is_cache())?;
        Some(root.join(folder.strip_prefix(root).ok()?.iter().next()?))
    }

    /// How a file here is judged, where that is not as its root's search would. Among other people's files, a
    /// telling name is not enough.
    pub fn own_scrutiny(&self, file: &Path) -> Option<Scrutiny> {
        let (root, search) = self.roots.first()?;
        match search.is_cache() && !file.ancestors().take(3).any(|above| above == root) {
            _ if self.kind.is_foreign() => Some(Scrutiny::Project),
            is_deep_in_cache => is_deep_in_cache.then_some(Scrutiny::Cache),
        }
    }
}

impl Kind {
    fn of(folder: &Path, roots: &[(PathBuf, Search)]) -> Self {
        let root = &roots[0].0;
        let search = roots[0].1;
        // A project may itself be called `venv`.
        let is_root = |path: &Path| roots.iter().any(|(root, _)| root == path);
        let is_environment = |top: &Path| !is_root(top) && is_vendored_environment(top, search);
        let is_condas_records = search == Search::Toolchain && folder.ends_with("conda-meta");
        if folder.ends_with(".git") {
            Self::Git
        } else if is_root(folder) {
            Self::Ordinary
        } else if is_environment(folder) {
            Self::Environment
        } else if is_condas_records || top_above_part(folder).is_some_and(is_environment) {
            Self::EnvironmentPart
        } else if search == Search::Project && names::is_project_cache(folder, root) {
            Self::Output
        } else {
            Self::Ordinary
        }
    }

    /// Whether most of the folder is not the user's, so that it can hold masks but no floors or dependencies.
    pub fn is_foreign(self) -> bool {
        !matches!(self, Self::Ordinary | Self::Output)
    }

    pub fn looks_at(self, path: &Path, is_dir: bool) -> bool {
        match self {
            Self::Ordinary | Self::Output => true,
            Self::Git => !is_dir,
            _ if is_dir => top_above_part(path).is_some_and(is_named_as_environment),
            Self::Environment => true,
            Self::EnvironmentPart => home_tables::is_environment_setting(path),
        }
    }
}

/// This test goes by the name, since a new environment's folder is there before its files are.
pub fn is_vendored_environment(folder: &Path, search: Search) -> bool {
    is_named_as_environment(folder) && search.skips_vendored(folder)
}

fn is_named_as_environment(folder: &Path) -> bool {
    folder.ends_with(".venv") || folder.ends_with("venv")
}

/// Where an environment's top would be, if `folder` were one of its parts.
fn top_above_part(folder: &Path) -> Option<&Path> {
    let part = ENVIRONMENT_PARTS.iter().find(|part| folder.ends_with(part))?;
    folder.ancestors().nth(part.split('/').count())
}

/// The roots whose search looks at the entries of `folder`, the innermost first.
pub fn reaching<'a>(
    roots: &'a BTreeMap<PathBuf, Search>,
    folder: &'a Path,
) -> impl Iterator<Item = (&'a Path, Search)> {
    let above = folder.ancestors().filter_map(|above| Some((above, *roots.get(above)?)));
    // A toolchain or a cache is searched as one, also within a folder that is opened.
    let mut is_in_downloads = false;
    above.filter(move |(root, search)| {
        let is_shielded = is_in_downloads && *search == Search::Opened;
        is_in_downloads |= search.is_cache() || *search == Search::Toolchain;
        !is_shielded && search.reaches(root, folder)
    })
}
