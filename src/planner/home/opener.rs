//! Opens paths for one call. Each is searched for masks before the plan has it: a folder by the index,
//! and a single file here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::always_open::AlwaysOpen;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::planner::index::{Contents, Index, Search, TooLarge};
use crate::policy::closure::Closure;
use crate::policy::names::Names;
use crate::policy::reason::Reason;
use crate::policy::redact;
use crate::problem::Problem;
use crate::workspace::locations::is_temporary;
use crate::workspace::{Workspace, packages};

/// A folder with more entries than this is not searched, and so does not open, unless `sandbox.read_roots` names it.
pub const MAX_ENTRIES: usize = 200_000;
/// Each mask costs every call a mount.
const MAX_MASKS: usize = 1000;

/// What is open to one call.
#[derive(Default)]
pub struct Openings {
    pub paths: BTreeMap<PathBuf, Opening>,
    /// The links on the way to them.
    pub links: Vec<PathBuf>,
}

pub struct Opening {
    /// The user or an exit named it, so it shows also in a container and in the private `/tmp`.
    pub is_named: bool,
    /// Why all of it is masked.
    pub mask: Option<Reason>,
}

/// Who has named a path.
#[derive(Clone, Copy, PartialEq)]
pub enum NamedBy {
    ReadRoots,
    /// The user's message, or an exit.
    Conversation,
    /// The line of a hook, a server or `sandbox run`. Its `/tmp` is the private one, and its home a container's own.
    Line,
}

/// Gathers the `Openings` of one call.
pub struct Opener<'a> {
    pub workspace: &'a Workspace,
    /// The closed folders, with nothing open.
    pub closure: &'a Closure,
    pub always_open: &'a AlwaysOpen,
    pub index: &'a mut Index,
    pub found: Openings,
}

impl Opener<'_> {
    pub fn add_always_open(&mut self) {
        for (path, search) in &self.always_open.opened {
            // One that is too large stays closed, and a result names it.
            self.search_and_open(path, *search, MAX_ENTRIES).or_log();
        }
        self.found.links.extend(self.always_open.links.iter().cloned());
    }

    /// Whether it is closed unless this call opens it. A toolchain has been searched as one, and a traceback
    /// that names its `token.py` must not have it searched as the user's own files are.
    fn is_closed(&self, path: &Path) -> bool {
        self.closure.top_of(path).is_some()
            && !self.closure.holds_home(path, &self.workspace.dirs.home)
            && !self.always_open.settings.contains_key(path)
            && !path.ancestors().any(|above| self.always_open.opened.contains_key(above))
    }

    /// `path` is free of links.
    pub fn add(&mut self, path: &Path, search: Search, limit: usize) -> Result<(), TooLarge> {
        if self.is_closed(path) { self.search_and_open(path, search, limit) } else { Ok(()) }
    }

    fn search_and_open(
        &mut self,
        path: &Path,
        search: Search,
        limit: usize,
    ) -> Result<(), TooLarge> {
        // A link that has taken its place would open something else.
        let held = Handle::at(path).ok();
        let Some(held) = held.filter(|held| held.metadata.is_dir() || held.metadata.is_file())
        else {
            return Ok(());
        };
        let names = self.index.names.clone();
        let mask = why_masked(path, search, &names, &mut self.index.contents);
        if held.metadata.is_dir() && mask.is_none() {
            self.index.cover_up_to(path, search, limit)?;
        }
        self.found.paths.entry(path.to_owned()).or_insert(Opening { is_named: false, mask });
        Ok(())
    }

    pub fn add_named(&mut self, named: &Path, by: NamedBy) -> Result<(), TooLarge> {
        let workspace = self.workspace;
        let in_hosts_temporary = |path: &Path| {
            is_temporary(path)
                && self.closure.top_of(path).is_none()
                && !workspace.dirs.home.starts_with(path)
        };
        // Anyone can put a link in a temporary folder, and a command can in a write root.
        let is_steered = |link: &PathBuf| workspace.could_write(link) || in_hosts_temporary(link);
        let found = files::locate(named)
            .filter(|(real, links)| !(links.iter().any(is_steered) || workspace.is_in_root(real)));
        let Some((real, links)) = found else { return Ok(()) };
        let in_container = workspace.capabilities.image.is_some();
        let is_wanted = match by {
            NamedBy::Line => self.is_closed(&real) && !in_container,
            NamedBy::ReadRoots if in_container => true,
            _ => self.is_closed(&real) || in_hosts_temporary(&real),
        };
        self.found.links.extend(links);
        if is_wanted {
            let is_installed =
                packages::node_modules_around(&real).is_some() || packages::is_environment(&real);
            let search = if is_installed { Search::Toolchain } else { Search::Opened };
            self.search_and_open(
                &real,
                search,
                if by == NamedBy::ReadRoots { usize::MAX } else { MAX_ENTRIES },
            )?;
            self.found.paths.entry(real).and_modify(|opening| opening.is_named = true);
        }
        Ok(())
    }

    /// For an exit that was allowed, whose call must hear if it does not get the path.
    pub fn add_granted(&mut self, path: &Path) -> Result<(), Problem> {
        let refuse = |why: String| {
            Problem::failed(format!("{} cannot be opened: {why}", self.workspace.dirs.show(path)))
                .fix("name a narrower folder")
        };
        if self.add_named(path, NamedBy::Conversation).is_err() {
            return Err(refuse(format!(
                "it has over {MAX_ENTRIES} entries to search for credentials"
            )));
        }
        match self.has_too_many_masks(path) {
            true => Err(refuse(format!("over {MAX_MASKS} files in it may hold credentials"))),
            false => Ok(()),
        }
    }

    /// Closes the opened folders whose masks would slow every call, or pass the kernel's limit on mounts.
    pub fn finish(mut self) -> Openings {
        let crowded: Vec<PathBuf> =
            self.found.paths.keys().filter(|path| self.has_too_many_masks(path)).cloned().collect();
        self.found.paths.retain(|path, _| !crowded.contains(path));
        self.found
    }

    fn has_too_many_masks(&self, path: &Path) -> bool {
        let masks = self.index.masks();
        masks.len() > MAX_MASKS
            && masks.keys().filter(|mask| mask.starts_with(path)).count() > MAX_MASKS
    }
}

/// Why a path that is about to open must be masked whole: for its name, its folder's, or what is in it.
fn why_masked(
    path: &Path,
    search: Search,
    names: &Names,
    contents: &mut Contents,
) -> Option<Reason> {
    let is_dir = path.is_dir();
    if is_dir && search < Search::Opened {
        return None;
    }
    let bytes = || files::read_small(path).unwrap_or_default();
    // A package manager's config may name the company's certificates.
    let is_public = || {
        let text = String::from_utf8_lossy(&bytes()).into_owned();
        search < Search::Opened
            && text.contains("BEGIN CERTIFICATE")
            && !text.contains("PRIVATE KEY")
    };
    let mut parts = path.iter().rev().enumerate();
    let by_name =
        parts.find_map(|(depth, name)| names.credential(name.as_ref(), is_dir || depth > 0));
    let is_git_config = path.ends_with("config")
        && path.parent().is_some_and(crate::workspace::worktree::is_git_dir);
    let reason = match by_name {
        Some(reason) if !is_public() => reason.into(),
        None if is_git_config && redact::git::hide(&bytes()).is_some() => Reason::Content,
        None if contents.is_credential(path, search) => Reason::Content,
        _ => return None,
    };
    (!names.is_unmasked(path.parent()?, path, is_dir)).then_some(reason)
}

/// `why_masked`, for a closed path that an exit names, which no search has seen.
pub fn closed_credential(path: &Path, names: &Names, workspace: &Workspace) -> Option<Reason> {
    path.symlink_metadata().ok()?;
    why_masked(path, Search::Opened, names, &mut Contents::new(&workspace.dirs.home))
}
