//! What the refs of each repository point to, read without running git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::git_helper::GitHelper;
use crate::fs::files;
use crate::policy::git_objects::is_id;
use crate::policy::plan::Plan;
use crate::sandbox::git;
use crate::sync::lock;

type Ids = BTreeSet<String>;

/// By common git folder.
#[derive(PartialEq)]
pub struct Tips(pub BTreeMap<PathBuf, OfRepository>);

#[derive(PartialEq)]
pub struct OfRepository {
    /// One of its worktrees.
    pub top: PathBuf,
    packed: Arc<Ids>,
    loose: Ids,
}

impl Tips {
    pub fn read(plan: &Plan, helper: &GitHelper) -> Self {
        let mut all = BTreeMap::new();
        for top in &plan.repositories {
            if let Some(common) = git::git_dir(top).map(|dir| git::common_dir(&dir)) {
                all.entry(common).or_insert_with_key(|common| OfRepository {
                    top: top.clone(),
                    packed: packed(common, top, helper),
                    loose: loose(common),
                });
            }
        }
        Self(all)
    }
}

impl OfRepository {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.packed.union(&self.loose)
    }

    pub fn has(&self, id: &str) -> bool {
        self.packed.contains(id) || self.loose.contains(id)
    }
}

/// The id in this column of each line.
pub fn ids_in(text: &[u8], column: usize) -> Ids {
    let text = String::from_utf8_lossy(text);
    let words = text.lines().filter_map(|line| line.split_whitespace().nth(column));
    words.filter(|word| is_id(word)).map(str::to_owned).collect()
}

/// Also the detached heads, and the entries of the stash.
fn loose(common: &Path) -> Ids {
    let read = |file: &Path, column| ids_in(&files::read_small(file).unwrap_or_default(), column);
    let folder = common.join("refs");
    let refs = files::walk(&folder).flatten().map(|entry| entry.path());
    let worktrees = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
    let heads =
        worktrees.map(|entry| entry.path()).chain([common.to_owned()]).map(|dir| dir.join("HEAD"));
    refs.chain(heads)
        .flat_map(|file| read(&file, 0))
        .chain(read(&common.join("logs/refs/stash"), 1))
        .collect()
}

/// Read again only when their file has changed. Only git can read a reftable.
fn packed(common: &Path, top: &Path, helper: &GitHelper) -> Arc<Ids> {
    const LIST: &str = "git for-each-ref --format='%(objectname)'; git rev-parse HEAD; git stash list --format=%H; true";
    static KNOWN: Mutex<BTreeMap<PathBuf, (files::Stamp, Arc<Ids>)>> = Mutex::new(BTreeMap::new());
    let reftable = Some(common.join("reftable/tables.list")).filter(|list| list.exists());
    let file = reftable.clone().unwrap_or_else(|| common.join("packed-refs"));
    let Ok(stamp) = file.metadata().map(|metadata| files::stamp(&metadata)) else {
        return Arc::default();
    };
    if let Some((_, ids)) = lock(&KNOWN).get(&file).filter(|(known, _)| *known == stamp) {
        return ids.clone();
    }
    let text = if reftable.is_some() {
        helper.read(top, LIST, &[], b"")
    } else {
        files::read_up_to(&file, 1 << 30)
    };
    let ids = Arc::new(ids_in(&text.unwrap_or_default(), 0));
    lock(&KNOWN).insert(file, (stamp, ids.clone()));
    ids
}
