//! Finds the hard links of masks and secrets, which are the same files under names that no table has.
//!
//! Almost every such file has one name, and then nothing is searched.

use std::collections::BTreeMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::index::{Index, Search};
use crate::fs::Stamp;
use crate::fs::files::{self, Identity};
use crate::fs::folders;
use crate::fs::links::has_other_names;
use crate::policy::plan::Plan;
use crate::policy::region::Access;

/// A folder of secrets with more files than this is a browser's profile, and nobody links to those.
const MAX_FILES: usize = 200;

#[derive(Default)]
pub struct SecondNames {
    /// The index's count when the secrets were last looked at.
    looked_at: Option<u64>,
    /// The files with several names in the folders of secrets.
    linked_secrets: Vec<PathBuf>,
    /// What the last walk looked for, and in how many roots.
    sought: (Vec<(PathBuf, Stamp)>, usize),
    /// Each second name, with its identity and the name that is masked.
    found: BTreeMap<PathBuf, (Identity, PathBuf)>,
}

impl SecondNames {
    /// `masks` are those that the plan is about to get.
    pub fn find<'a>(
        &mut self,
        masks: impl Iterator<Item = &'a PathBuf>,
        plan: &Plan,
        index: &Index,
    ) -> &BTreeMap<PathBuf, (Identity, PathBuf)> {
        let masks: Vec<&PathBuf> = masks.collect();
        if self.looked_at.replace(index.new_names) != Some(index.new_names) {
            let hidden = plan.regions().filter(|(_, region)| {
                (region.access.is_hidden()
                    || region.access == Access::Redacted
                    || region.is_redacted_floor())
                    && region.presence.identity().is_some()
            });
            let hidden = hidden
                .map(|(path, _)| path)
                .chain(masks.iter().map(|mask| mask.as_path()).filter(|mask| mask.is_dir()));
            self.linked_secrets =
                hidden.flat_map(files_at).filter(|file| linked(file).is_some()).collect();
        }
        let all = masks.iter().copied().chain(&self.linked_secrets);
        let sought: Vec<_> =
            all.filter_map(|path| Some((path.clone(), Stamp::of(&linked(path)?)))).collect();
        let roots: Vec<&Path> = index
            .roots()
            .filter(|(_, search)| *search >= Search::Settings)
            .map(|(root, _)| root)
            .collect();
        let has_moved =
            self.found.iter().any(|(path, (identity, _))| files::identity(path) != Some(*identity));
        // A file can be opened by itself, in a folder that no walk sees.
        let marked = plan.closure.marks().map(|(path, _)| path).filter(|_| !sought.is_empty());
        let singles: Vec<&Path> = marked.filter(|path| linked(path).is_some()).collect();
        let sought = (sought, roots.len() + singles.len());
        if sought != self.sought || has_moved {
            self.found = walk(&roots, &singles, &sought.0);
            self.sought = sought;
        }
        &self.found
    }
}

/// The file itself, or those at the top of a folder.
fn files_at(path: &Path) -> Vec<PathBuf> {
    match folders::list(path) {
        Ok(entries) => entries.flatten().take(MAX_FILES).map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn linked(path: &Path) -> Option<std::fs::Metadata> {
    path.symlink_metadata().ok().filter(|found| has_other_names(found) && found.len() > 0)
}

fn walk(
    roots: &[&Path],
    singles: &[&Path],
    sought: &[(PathBuf, Stamp)],
) -> BTreeMap<PathBuf, (Identity, PathBuf)> {
    let entries =
        roots.iter().filter(|_| !sought.is_empty()).flat_map(|root| folders::walk(root)).flatten();
    let is_sought =
        |entry: &std::fs::DirEntry| sought.iter().any(|(_, stamp)| stamp.inode == entry.ino());
    let candidates = entries
        .filter(is_sought)
        .map(|entry| entry.path())
        .chain(singles.iter().map(PathBuf::from));
    let second_name = |path: PathBuf| {
        let identity = files::identity(&path)?;
        let (first, _) =
            sought.iter().find(|(first, _)| files::identity(first) == Some(identity))?;
        sought.iter().all(|(known, _)| *known != path).then(|| (path, (identity, first.clone())))
    };
    candidates.filter_map(second_name).collect()
}
