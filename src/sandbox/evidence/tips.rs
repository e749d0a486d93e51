//! The commits that each repository's refs pointed to before a call. What they hold is the user's or a teammate's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::policy::git_objects::is_id;

pub type Ids = BTreeSet<String>;

/// The tips of each repository, by its common git folder.
#[derive(PartialEq)]
pub struct Tips(pub BTreeMap<PathBuf, OfRepository>);

/// The tips of one repository.
#[derive(PartialEq)]
pub struct OfRepository {
    /// One of its worktrees.
    pub top: PathBuf,
    pub packed: Arc<Ids>,
    /// From the reflog of each worktree's `HEAD`, by which people get back a commit that they have dropped.
    pub former: Vec<Arc<Ids>>,
    pub loose: Ids,
}

impl OfRepository {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.packed.union(&self.loose).chain(self.former.iter().flat_map(|ids| &**ids))
    }

    /// The lists of ids, which are all but the loose ones.
    pub fn lists(&self) -> impl Iterator<Item = &Arc<Ids>> {
        self.former.iter().chain([&self.packed])
    }

    pub fn has(&self, id: &str) -> bool {
        self.loose.contains(id) || self.lists().any(|ids| ids.contains(id))
    }
}

/// The id in this column of each line.
pub fn ids_in(text: &[u8], column: usize) -> Ids {
    let text = String::from_utf8_lossy(text);
    let words = text.lines().filter_map(|line| line.split_whitespace().nth(column));
    words.filter(|word| is_id(word)).map(str::to_owned).collect()
}
