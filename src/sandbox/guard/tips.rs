//! What the refs of each repository point to, and `HEAD` has pointed to, read without running git.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::git_helper::GitHelper;
use crate::fs::Stamp;
use crate::fs::files;
use crate::fs::folders;
use crate::policy::plan::Plan;
use crate::sandbox::evidence::tips::{Ids, OfRepository, Tips, ids_in};
use crate::sync::lock;
use crate::workspace::worktree;

impl Tips {
    pub fn read(plan: &Plan, helper: &GitHelper) -> Self {
        let mut all = BTreeMap::new();
        for top in &plan.repositories {
            if let Some(common) = worktree::git_dir(top).map(|dir| worktree::common_dir(&dir)) {
                all.entry(common).or_insert_with_key(|common| OfRepository {
                    former: git_dirs(common)
                        .map(|dir| cached(dir.join("logs/HEAD"), |log| ids_in(&read_whole(log), 1)))
                        .collect(),
                    top: top.clone(),
                    packed: packed(common, top, helper),
                    loose: loose(common),
                });
            }
        }
        Self(all)
    }
}

/// The ids in the loose refs, and also the detached heads, and the entries of the stash.
fn loose(common: &Path) -> Ids {
    let read = |file: &Path, column| ids_in(&files::read_small(file).unwrap_or_default(), column);
    let folder = common.join("refs");
    let refs = folders::walk(&folder).flatten().map(|entry| entry.path());
    let heads = git_dirs(common).map(|dir| dir.join("HEAD"));
    refs.chain(heads)
        .flat_map(|file| read(&file, 0))
        .chain(read(&common.join("logs/refs/stash"), 1))
        .collect()
}

/// The git folder of every worktree, since a command can write them all and a later conversation
/// may start in any.
fn git_dirs(common: &Path) -> impl Iterator<Item = PathBuf> {
    let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
    linked.map(|entry| entry.path()).chain([common.to_owned()])
}

/// Only git can read a reftable.
fn packed(common: &Path, top: &Path, helper: &GitHelper) -> Arc<Ids> {
    const LIST: &str = "git for-each-ref --format='%(objectname)'; git rev-parse HEAD; git stash list --format=%H; true";
    let reftable = common.join("reftable/tables.list");
    if reftable.exists() {
        return cached(reftable, |_| {
            ids_in(&helper.read(top, LIST, &[], b"").unwrap_or_default(), 0)
        });
    }
    cached(common.join("packed-refs"), |file| ids_in(&read_whole(file), 0))
}

fn read_whole(file: &Path) -> Vec<u8> {
    files::read_up_to(file, 1 << 30).unwrap_or_default()
}

/// The ids that `read` finds by this file. It is read again only when it has changed.
fn cached(file: PathBuf, read: impl FnOnce(&Path) -> Ids) -> Arc<Ids> {
    static KNOWN: Mutex<BTreeMap<PathBuf, (Stamp, Arc<Ids>)>> = Mutex::new(BTreeMap::new());
    let Ok(stamp) = file.metadata().map(|metadata| Stamp::of(&metadata)) else {
        return Arc::default();
    };
    if let Some((_, ids)) = lock(&KNOWN).get(&file).filter(|(known, _)| *known == stamp) {
        return ids.clone();
    }
    let ids = Arc::new(read(&file));
    lock(&KNOWN).insert(file, (stamp, ids.clone()));
    ids
}
