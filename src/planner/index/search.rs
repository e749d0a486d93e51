//! How far below a root the index looks, and how closely.
//!
//! Of a package manager's cache, the top is searched, and 100 entries of each folder there. Of any
//! other folder in `~/.cache`, the nearest 100 entries at any depth. A vendored folder is not
//! entered, and so does not count towards the limit on an opened folder's entries.

use std::path::Path;

use crate::policy::closure::{has_dot, is_in_dot_entry};
use crate::policy::credential_file::Scrutiny;
use crate::policy::home_tables;
use crate::workspace::packages;

/// Where two roots overlap, the later of these decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Search {
    /// Only the names of the folder's own entries.
    Top,
    /// One tool's cache: its top and the folders in that, where logins lie. The rest are downloads.
    Cache,
    /// The folder in which any program keeps a cache: the same for a known tool's, and any depth for others.
    SharedCache,
    /// All but the folders that its maker filled.
    Toolchain,
    /// A tool's folder of settings.
    Settings,
    /// A folder of the user's that is opened for reading.
    Opened,
    /// A folder that a call was allowed to write.
    Granted,
    Project,
}

impl Search {
    /// Whether commands can write there. Only then do floors matter, and masks move.
    pub fn is_writable(self) -> bool {
        self >= Self::Granted
    }

    pub fn is_cache(self) -> bool {
        matches!(self, Self::Cache | Self::SharedCache)
    }

    /// Whether the entries of `folder`, which lies in `root`, are looked at.
    pub fn reaches(self, root: &Path, folder: &Path) -> bool {
        let mut below = folder.strip_prefix(root).unwrap_or(folder).iter();
        match self {
            Self::Top => below.next().is_none(),
            Self::Cache => below.nth(1).is_none(),
            Self::SharedCache => {
                let is_downloads =
                    below.next().is_some_and(|it| home_tables::is_downloads(it.as_ref()));
                !is_downloads || below.next().is_none()
            }
            Self::Toolchain => !below.any(|name| home_tables::is_installed(name.as_ref())),
            _ => true,
        }
    }

    /// Whether a folder with a vendored name holds other people's code. Among documents, `vendor` may hold invoices.
    pub fn skips_vendored(self, folder: &Path) -> bool {
        !matches!(self, Self::Opened | Self::Granted)
            || ["node_modules", "site-packages"].iter().any(|name| folder.ends_with(name))
            || packages::is_environment(folder)
            || folder.parent().is_some_and(packages::has_manifest)
    }

    /// How many entries one walk reads, nearest first. Downloads must not slow a start, however many there are.
    pub fn most_entries(self) -> usize {
        match self {
            Self::SharedCache => 20_000,
            _ if self <= Self::Toolchain => 4000,
            _ => usize::MAX,
        }
    }

    /// Whether a git folder here keeps the history of a program's state or of dot files, secrets and all.
    pub fn masks_history(self, git_dir: &Path, home: &Path) -> bool {
        let folder = git_dir.parent().filter(|_| git_dir.ends_with(".git")).unwrap_or(git_dir);
        matches!(self, Self::Opened | Self::Granted)
            && !folder.iter().any(|part| part == ".git")
            && (folder == home || is_in_dot_entry(folder, home))
    }

    /// `None` if only names count.
    pub fn scrutiny(self, file: &Path, home: &Path) -> Option<Scrutiny> {
        let is_state = file
            .parent()
            .is_some_and(|folder| has_dot(if folder == home { file } else { folder }, home));
        Some(match self {
            Self::Top => return None,
            // A branch may be called `auth`, and its file holds one random word.
            _ if file.iter().rev().skip(2).any(|part| part == ".git") => return None,
            _ if file.parent().is_some_and(|folder| folder.ends_with(".git")) => Scrutiny::Project,
            Self::Toolchain => Scrutiny::Toolchain,
            Self::Settings | Self::Project => Scrutiny::Project,
            Self::Opened | Self::Granted if is_state => Scrutiny::State,
            Self::Cache | Self::SharedCache | Self::Opened | Self::Granted => Scrutiny::Elsewhere,
        })
    }
}
