//! Fits recorded changes to the way in which a repository stores its state now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::diagnostics::OrLog;
use crate::fs::files::Handle;
use crate::problem::Problem;
use crate::undo::disk::Disk;
use crate::undo::entry::{Change, Entry, Role};
use crate::undo::git::refs::{self, REF_MODE, REFTABLE, RefStore, STASH_LOG};
use crate::undo::git::whole_index;

pub fn fit(disk: &Disk, changes: &[Change]) -> Result<Vec<Change>, Problem> {
    // There the restore itself decides the format.
    let replaced = changes.iter().filter_map(|change| match change.role {
        Role::Repository => Some(change.path.as_path()),
        _ => refs::git_dir_of_table_list(&change.path),
    });
    let replaced: BTreeSet<&Path> = replaced.collect();
    let mut fitted = Vec::new();
    for change in changes {
        let mut change = change.clone();
        if let Role::Index(git_dir) = &change.role {
            for side in [&mut change.before, &mut change.after] {
                *side = whole_index(disk.blobs, git_dir, *side, &|path| disk.read(path))?;
            }
        } else if let Some((git_dir, name)) = ref_of(&change)
            && !replaced.contains(git_dir.as_path())
            && git_dir.join("HEAD").exists()
        {
            change = in_todays_store(disk, change, git_dir, &name)?;
        }
        fitted.push(change);
    }
    for git_dir in replaced {
        with_todays_tables(disk, git_dir, &mut fitted)?;
    }
    Ok(fitted)
}

/// A reftable that the changes made may have other tables by now, and still the same refs: git
/// compacts it, and the undo of a later turn adds one.
fn with_todays_tables(
    disk: &Disk,
    git_dir: &Path,
    changes: &mut Vec<Change>,
) -> Result<(), Problem> {
    let folder = git_dir.join(REFTABLE);
    let is_table = |change: &Change| change.path.parent() == Some(&folder);
    let tables: Vec<&Change> = changes.iter().filter(|change| is_table(change)).collect();
    let Some(like) = tables.first().map(|it| Change::clone(it)) else { return Ok(()) };
    let as_made = |path: &Path| {
        let made = tables.iter().find(|it| it.path == path).and_then(|it| it.after);
        made.map_or(Ok(None), |entry| disk.blobs.read_if_held(&entry))
    };
    if tables.iter().any(|it| it.before.is_some())
        || !RefStore::read(git_dir, &as_made)?.has_same_tabled_refs(&*disk.ref_store(git_dir)?)
    {
        return Ok(());
    }
    changes.retain(|change| !is_table(change));
    let listed = Handle::open(&disk.host, &folder).and_then(|folder| folder.entries());
    for (name, _) in listed.or_warn().unwrap_or_default() {
        let table = Change { path: folder.join(name), ..like.clone() };
        changes.push(Change { after: disk.observe(&table)?, ..table });
    }
    Ok(())
}

/// The git folder and the name, if the change is to a ref or to a reflog that undo restores as one.
fn ref_of(change: &Change) -> Option<(PathBuf, PathBuf)> {
    let git_dir = match &change.role {
        Role::Ref(dir) => dir,
        Role::Control(dir) if change.path == dir.join("HEAD") => dir,
        Role::Aside if change.path.ends_with(STASH_LOG) => change.path.ancestors().nth(3)?,
        _ => return None,
    };
    Some((git_dir.to_owned(), refs::name_at(git_dir, &change.path)?.to_owned()))
}

/// `git refs migrate` may have moved the refs since.
fn in_todays_store(
    disk: &Disk,
    change: Change,
    git_dir: PathBuf,
    name: &Path,
) -> Result<Change, Problem> {
    let store = disk.ref_store(&git_dir)?;
    if matches!(*store, RefStore::Reftable(None)) {
        return Err(Problem::failed(format!("cannot read the reftable of {}", git_dir.display()))
            .fix("try again if git was at work; otherwise run `git fsck`"));
    }
    let path = store.path_of(&git_dir, name);
    if path == change.path {
        return Ok(change);
    }
    let role = match store.is_reftable() {
        false if name.starts_with("logs") => Role::Aside,
        false if refs::is_root_ref(name) => Role::Control(git_dir),
        _ => Role::Ref(git_dir),
    };
    let as_ref = |entry: Option<Entry>| entry.map(|entry| Entry { mode: REF_MODE, ..entry });
    Ok(Change { path, before: as_ref(change.before), after: as_ref(change.after), role })
}
