//! Works out the steps that take a list of changes back, given what is on disk now. It writes to no
//! file of the user's, and saves each one that a step would replace.
//!
//! Start at `plan`, which goes through the changes from the newest. A path that is as the turn left
//! it gets its old state. A text file that the user has edited since goes to `merge`, and anything
//! else is `Left`, with the reason. `repository` and `refs` then cancel the steps that would leave
//! git's state broken, and `apply` takes the rest.

pub mod apply;
mod formats;
pub mod merge;
mod refs;
mod repository;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use merge::MAX_MERGED;

use super::disk::Disk;
use super::entry::{self, Change, Class, Entry, Kind, Role};
use super::git;
use super::git::refs::{is_root_ref, name_in_reftable};
use crate::fs::files::Handle;
use crate::problem::Problem;

const EDITED: &str = "you have changed it since";

/// The steps that take changes back, and the changes that cannot be.
#[derive(Default)]
pub struct Restore {
    pub steps: Vec<Change>,
    pub left: Vec<Left>,
}

/// A change that stays.
pub struct Left {
    pub path: PathBuf,
    pub why: &'static str,
    /// The file as it will be, and as it would be if the restore won the overlap.
    pub overlap: Option<(Vec<u8>, Vec<u8>)>,
    pub is_damaged: bool,
}

struct Planner<'a> {
    disk: &'a Disk<'a>,
    /// For each path: `before` is what is there now, and `after` what will be.
    slots: BTreeMap<PathBuf, Change>,
    left: Vec<Left>,
    /// The git folders whose `HEAD` the user has moved, and the branches that those are on.
    moved: BTreeSet<PathBuf>,
    /// The parts of git's state that stay as they are, with a word or without.
    refused: BTreeSet<PathBuf>,
}

pub fn plan(disk: &Disk, changes: &[Change]) -> Result<Restore, Problem> {
    let changes = &formats::fit(disk, changes)?;
    let mut planner = Planner {
        disk,
        slots: BTreeMap::new(),
        left: Vec::new(),
        moved: BTreeSet::new(),
        refused: BTreeSet::new(),
    };
    let mut steps = planner.look_at_heads(changes)?;
    // The anchors that have been passed, and the repositories that stay as the later changes found them.
    let mut passed: HashMap<&Path, &Change> = HashMap::new();
    let mut kept: Vec<&Path> = Vec::new();
    for change in changes.iter().rev() {
        if change.role != Role::Anchor {
            if !kept.iter().any(|git_dir| change.path.starts_with(git_dir)) {
                planner.take_back(change)?;
            }
        } else if passed
            .insert(&change.path, change)
            .is_some_and(|later| later.before != change.after)
        {
            kept.extend(
                planner.pass_users_move(&change.path, changes)?.then_some(change.path.as_path()),
            );
        }
    }
    for change in
        changes.iter().filter(|change| change.role == Role::Repository && change.before.is_none())
    {
        planner.remove_repository(&change.path)?;
    }
    kept.into_iter().for_each(|git_dir| planner.keep_pointers_to(git_dir));
    planner.verify(changes)?;
    planner.verify_objects()?;
    planner.verify_ref_names()?;
    planner.keep_heads_on_branches(changes)?;
    planner.keep_migrations_whole(changes)?;
    planner.keep_parts_together();
    planner.fit();
    planner.keep_last_copies(changes);
    steps.extend(planner.slots.into_values().filter(Change::differs));
    planner.left.sort_by(|a, b| a.path.cmp(&b.path));
    planner.left.dedup_by(|a, b| a.path == b.path && a.overlap.is_none());
    Ok(Restore { steps, left: planner.left })
}

impl Planner<'_> {
    fn leave(&mut self, path: &Path, why: &'static str) {
        self.left.push(Left { path: path.to_owned(), why, overlap: None, is_damaged: false });
    }

    fn leave_damaged(&mut self, path: &Path) {
        self.left.push(Left {
            path: path.to_owned(),
            why: "its saved copy is missing or damaged",
            overlap: None,
            is_damaged: true,
        });
    }

    fn cancel(&mut self, path: &Path) {
        self.slots.get_mut(path).into_iter().for_each(|slot| slot.after = slot.before);
    }

    fn take_back(&mut self, change: &Change) -> Result<(), Problem> {
        let Change { path, before: wanted, after: made, role } = change;
        // An undone commit stays in the reflog, where git can find it. The stash lives in its log.
        if *role == Role::Aside
            && wanted.zip(*made).is_some_and(|(wanted, made)| wanted.kind == made.kind)
            && !path.ends_with("refs/stash")
        {
            return Ok(());
        }
        // Nor does a redo take away the objects that its undo brought back: a commit may need them by now.
        let is_object = *role == Role::Aside && made.is_some_and(|it| it.class == Class::Objects);
        let is_shared_index = matches!(role, Role::Control(_)) && git::is_shared_index(path);
        if wanted.is_none() && (is_object || is_shared_index) {
            return Ok(());
        }
        if made.is_some_and(|made| made.is_closed()) {
            self.leave(path, "it was closed, so what changed in it is not known");
        }
        if !self.slots.contains_key(path) {
            let now = self.disk.observe(change)?;
            self.slots.insert(path.clone(), Change { before: now, after: now, ..change.clone() });
        }
        let have = self.slots[path].after;
        let have = have.as_ref();
        let wanted = wanted.as_ref();
        let made = made.as_ref();
        if entry::same(have, wanted) {
            return Ok(());
        }
        let is_untouched = entry::same(have, made)
            || (matches!(role, Role::Index(_)) && git::same_index(self.disk.blobs, have, made)?);
        let in_reftable =
            if let Role::Ref(dir) = role { name_in_reftable(dir, path) } else { None };
        let is_root_ref = in_reftable.is_some_and(is_root_ref);
        let is_blocked = match role {
            Role::Ref(git_dir) if is_root_ref => self.moved.contains(git_dir),
            Role::Ref(_) => self.moved.contains(path),
            Role::Index(git_dir) | Role::Control(git_dir) => self.moved.contains(git_dir),
            _ => false,
        };
        let result = match (role, have, made, wanted) {
            (Role::Arrival, ..) => {
                self.leave(path, "it came out of a folder that undo does not hold");
                None
            }
            _ if is_untouched && !is_blocked => Some(wanted.copied()),
            (Role::Plain, Some(have), Some(made), Some(wanted)) => {
                self.merge(path, have, made, wanted)?.map(Some)
            }
            (Role::Plain | Role::Repository, Some(have), Some(made), None)
                if have.same_content(made) =>
            {
                Some(None)
            }
            _ => {
                self.refused.extend((*role != Role::Plain).then(|| path.clone()));
                match role {
                    Role::Aside => {}
                    Role::Ref(_) if is_root_ref && !path.ends_with("HEAD") => {}
                    Role::Ref(_) if in_reftable.is_some_and(|name| name.starts_with("logs")) => {}
                    Role::Control(_)
                        if !path.ends_with("HEAD") && !path.ends_with("tables.list") => {}
                    Role::Plain | Role::Repository => self.leave(
                        path,
                        if have.is_none() { "you have removed it since" } else { EDITED },
                    ),
                    _ => self.leave(path, "you have moved it since"),
                }
                None
            }
        };
        if let (Some(value), Some(slot)) = (result, self.slots.get_mut(path)) {
            slot.after = value;
        }
        Ok(())
    }

    /// The file with the user's edits and without the turn's; `None` if it is left as it is.
    fn merge(
        &mut self,
        path: &Path,
        have: &Entry,
        made: &Entry,
        wanted: &Entry,
    ) -> Result<Option<Entry>, Problem> {
        let mode = if have.mode == made.mode { wanted.mode } else { have.mode };
        let attributes =
            if have.same_attributes(made) { wanted.attributes } else { have.attributes };
        let kinds = [have, made, wanted].map(|entry| entry.kind);
        if kinds == [Kind::File; 3] || kinds == [Kind::Folder; 3] {
            if have.same_content(made) {
                return Ok(Some(Entry { mode, attributes, ..*wanted }));
            } else if made.same_content(wanted) || have.same_content(wanted) {
                return Ok(Some(Entry { mode, attributes, ..*have }));
            }
        }
        if kinds != [Kind::File; 3]
            || [have, made, wanted].iter().any(|entry| entry.stamp.size > MAX_MERGED)
            || !self.disk.blobs.holds(made)?
        {
            self.leave(path, EDITED);
            return Ok(None);
        }
        let blobs = self.disk.blobs;
        if !blobs.holds(have)? {
            return Err(blobs.shortage());
        }
        let (Some(current), Some(base), Some(target)) =
            (blobs.read(have)?, blobs.read(made)?, blobs.read(wanted)?)
        else {
            self.leave_damaged(path);
            return Ok(None);
        };
        if [&current, &base, &target].iter().any(|bytes| bytes.contains(&0)) {
            self.leave(path, EDITED);
            return Ok(None);
        }
        let merged = merge::three_way(&base, &target, &current);
        let stored = blobs.put_bytes(&merged.bytes, have.class, mode)?;
        let entry = Entry { mode, attributes, ..*have }.holding_new(stored.content());
        if let Some(overruled) = merged.overruled {
            self.left.push(Left {
                path: path.to_owned(),
                why: "you have changed the same lines since",
                overlap: Some((merged.bytes, overruled)),
                is_damaged: false,
            });
        }
        Ok(Some(entry))
    }

    /// Cancels each step whose content is not in the store, unless another step's file has it.
    fn verify(&mut self, changes: &[Change]) -> Result<(), Problem> {
        let steps: Vec<Change> =
            self.slots.values().filter(|slot| slot.differs()).cloned().collect();
        let left_out = |side: fn(&Change) -> (Option<Entry>, Option<Entry>)| -> HashSet<_> {
            steps
                .iter()
                .map(side)
                .filter_map(|(this, other)| {
                    this.filter(|entry| !entry.is_held() && other.is_none())
                })
                .map(|entry| entry.stamp.of_content())
                .collect()
        };
        let going = left_out(|step| (step.before, step.after));
        let coming = left_out(|step| (step.after, step.before));
        let is_file = |entry: &Entry| entry.kind == Kind::File;
        let at_hand: HashSet<_> =
            steps.iter().filter_map(|it| Some(it.before.filter(is_file)?.hash)).collect();
        let moved: HashSet<_> =
            changes.iter().filter_map(|it| Some(it.after.filter(is_file)?.hash)).collect();
        for step in &steps {
            let is_moved = |entry: &Entry| {
                [&going, &coming].iter().all(|side| side.contains(&entry.stamp.of_content()))
                    && (step.before.is_none() || step.after.is_none())
            };
            let lacking =
                |entry: &Option<Entry>| entry.filter(|entry| !entry.is_held() && !is_moved(entry));
            let is_new = |wanted: &Entry| {
                wanted.kind != Kind::Folder
                    && step.before.is_none_or(|now| !now.same_content(wanted))
            };
            match (
                lacking(&step.after),
                lacking(&step.before),
                step.after.filter(|wanted| wanted.is_held() && is_new(wanted)),
            ) {
                (Some(lost), _, _) if lost.kind == Kind::Special => {}
                (Some(lost), _, _) => self.leave(
                    &step.path,
                    if lost.kind == Kind::Masked {
                        "it was masked, so undo has no copy"
                    } else {
                        "undo has no copy of it"
                    },
                ),
                (_, Some(now), _) => self.leave(
                    &step.path,
                    if now.kind == Kind::Masked {
                        "it is masked, and undo never touches a mask"
                    } else {
                        "undo cannot save it, and removes nothing unsaved"
                    },
                ),
                (_, _, Some(wanted))
                    if at_hand.contains(&wanted.hash) && !self.disk.blobs.holds(&wanted)? =>
                {
                    continue;
                }
                (_, _, Some(wanted))
                    if moved.contains(&wanted.hash) && !self.disk.blobs.holds(&wanted)? =>
                {
                    self.leave(
                        &step.path,
                        "it was moved with no room for a copy, and has changed since",
                    )
                }
                (_, _, Some(wanted)) if !self.disk.blobs.stream(&wanted, |_| Ok(()))? => {
                    self.leave_damaged(&step.path)
                }
                _ => continue,
            }
            self.cancel(&step.path);
        }
        Ok(())
    }

    /// A renamed file that cannot get its old name back keeps the new one.
    fn keep_last_copies(&mut self, changes: &[Change]) {
        let left: HashSet<&PathBuf> = self.left.iter().map(|left| &left.path).collect();
        let removed = changes.iter().filter(|change| {
            change.after.is_none_or(|now| now.kind != Kind::File) && left.contains(&change.path)
        });
        let homeless: HashSet<_> = removed
            .filter_map(|change| change.before)
            .filter(|old| old.kind == Kind::File && old.stamp.size > 0)
            .map(|old| old.hash)
            .collect();
        let copies = self.slots.values().filter(|slot| {
            slot.after.is_none() && slot.before.is_some_and(|now| homeless.contains(&now.hash))
        });
        let copies: Vec<PathBuf> = copies.map(|slot| slot.path.clone()).collect();
        for path in &copies {
            self.leave(path, "its old name is taken");
            self.cancel(path);
        }
        if !copies.is_empty() {
            self.fit();
        }
    }

    /// Keeps the folders that are not left empty, and drops what has no folder to go in.
    fn fit(&mut self) {
        let is_folder =
            |entry: &Option<Entry>| entry.is_some_and(|entry| entry.kind == Kind::Folder);
        let going: Vec<PathBuf> = self
            .slots
            .values()
            .rev()
            .filter(|slot| is_folder(&slot.before) && !is_folder(&slot.after))
            .map(|slot| slot.path.clone())
            .collect();
        for folder in going {
            // The folders of refs are no changes, and go with the one that holds them.
            if git::is_folder_of_branches(&self.slots[&folder])
                && self.staying_files(&folder).is_empty()
            {
                continue;
            }
            let entries =
                Handle::open(&self.disk.host, &folder).and_then(|handle| handle.entries());
            if !entries.is_ok_and(|entries| {
                entries.iter().all(|(name, _)| {
                    self.slots.get(&folder.join(name)).is_some_and(|slot| slot.after.is_none())
                })
            }) {
                if self.slots[&folder].after.is_some() {
                    self.leave(&folder, "a folder with other files is in its place");
                }
                self.cancel(&folder);
            }
        }
        let coming: Vec<PathBuf> = self
            .slots
            .values()
            .filter(|slot| slot.before.is_none() && slot.after.is_some())
            .map(|slot| slot.path.clone())
            .collect();
        for path in coming {
            let nearest = path.ancestors().skip(1).find_map(|above| match self.slots.get(above) {
                Some(slot) => slot.after.map(|entry| entry.kind == Kind::Folder),
                None => {
                    Handle::open(&self.disk.host, above).ok().map(|handle| handle.metadata.is_dir())
                }
            });
            if nearest != Some(true) {
                self.leave(&path, "a file or a link is where its folder was");
                self.cancel(&path);
            }
        }
    }
}
