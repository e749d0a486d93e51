//! Reads the layers of a rehearsal or a task against the real files.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::fs::files::{self, Handle};
use crate::planner::{Overlays, Scope};
use crate::policy::plan::Plan;
use crate::policy::region::Presence;
use crate::workspace::Workspace;

pub struct Change {
    pub path: PathBuf,
    /// Where the layer holds the new version.
    pub source: PathBuf,
    pub before: Option<Metadata>,
    pub after: Option<Metadata>,
    /// Whether the real path has changed meanwhile.
    pub is_outdated: bool,
    /// The time that the new file gets. Build tools compare these.
    pub modified: Option<SystemTime>,
    /// The bytes to write in the place of the layer's, which are these merged with the real file's.
    pub merged: Option<Vec<u8>>,
}

impl Change {
    pub fn sides(&self) -> impl Iterator<Item = &Metadata> {
        self.before.iter().chain(&self.after)
    }

    pub fn is_folder(&self) -> bool {
        self.sides().all(Metadata::is_dir)
    }
}

/// Names every root that has a layer.
pub fn scope(overlays: &Overlays, workspace: &Workspace) -> Scope {
    let layers = overlays.layers();
    let projects = workspace.other_projects.iter().map(|project| project.path.clone());
    let named = projects.filter(|path| layers.iter().any(|layer| path.starts_with(&layer.root)));
    Scope { named: named.collect(), ..Scope::default() }
}

/// A file's bytes, or a link's target.
pub fn content(path: &Path) -> io::Result<Box<dyn Read>> {
    let held = Handle::at(path)?;
    Ok(match held.link_target()? {
        Some(target) => Box::new(io::Cursor::new(target.into_os_string().into_encoded_bytes())),
        None => Box::new(
            // Only a file's owner may leave its time of access alone.
            held.reopen(File::options().read(true).custom_flags(libc::O_NOATIME))
                .or_else(|_| held.reader())?,
        ),
    })
}

/// No command can have changed a mask or a floor, and an apply must not.
fn is_open(plan: &Plan, path: &Path) -> bool {
    !plan.enforced_at(path).1.access.is_protected()
}

/// Each folder comes before what is in it. What cannot be read is noted as a limit.
pub fn find(overlays: &Overlays, plan: &Plan) -> Vec<Change> {
    let mut changes = Vec::new();
    // The flags say that the layer hides all that the real folder holds, and that this folder may
    // have been moved there meanwhile, which the times of its files would not show.
    let mut pending: Vec<_> = overlays
        .layers()
        .into_iter()
        .map(|layer| (layer.root, layer.upper, false, false))
        .collect();
    while let Some((path, source, is_hidden, may_be_new)) = pending.pop() {
        let (start, region) = plan.at(&path);
        if start == path && region.access.is_hidden() && region.presence != Presence::Absent {
            continue;
        }
        let mut step = || -> io::Result<()> {
            let find = |path: &Path| match Handle::at(path) {
                Err(error) if files::is_unreachable(&error) => Ok(None),
                held => held.map(Some),
            };
            let old = find(&path)?;
            let new = find(&source)?;
            // The kernel marks a removal with a device.
            let new = new.filter(|new| !new.metadata.file_type().is_char_device());
            let [old_folder, new_folder] =
                [&old, &new].map(|held| held.as_ref().filter(|held| held.metadata.is_dir()));
            let hides = is_hidden || new_folder.is_none_or(is_opaque);
            let mut names = BTreeSet::new();
            for folder in new_folder.into_iter().chain(old_folder.filter(|_| hides)) {
                names.extend(folder.entries()?.into_iter().map(|(name, _)| name));
            }

            let [before, after] = [old, new].map(|held| held.map(|held| held.metadata));
            let is_outdated = overlays.is_outdated(&path, before.as_ref())
                || (may_be_new && before.is_some() && !overlays.has_touched(&path));
            pending.extend(
                names
                    .iter()
                    .map(|name| (path.join(name), source.join(name), hides, hides && is_outdated)),
            );
            let change = Change {
                path: path.clone(),
                source: source.clone(),
                modified: after.as_ref().and_then(|new| new.modified().ok()),
                merged: None,
                before,
                after,
                is_outdated,
            };
            if is_open(plan, &path) && differs(&change) {
                changes.push(change);
            }
            Ok(())
        };
        if let Err(error) = step() {
            overlays.note_limit(format!("changes at {} are left out: {error}", path.display()));
        }
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    changes
}

fn is_opaque(folder: &Handle) -> bool {
    let mark = xattr::get_deref(files::proc_path(folder.as_fd()), "user.overlay.opaque");
    mark.is_ok_and(|mark| mark.as_deref() == Some(b"y"))
}

fn differs(change: &Change) -> bool {
    match (&change.before, &change.after) {
        (None, None) => false,
        (Some(old), Some(new)) if old.mode() == new.mode() => {
            (old.is_file() || old.is_symlink())
                && (old.len() != new.len()
                    || !is_same(&change.path, &change.source).unwrap_or(false))
        }
        _ => true,
    }
}

fn is_same(a: &Path, b: &Path) -> io::Result<bool> {
    let mut a = BufReader::new(content(a)?);
    let mut b = BufReader::new(content(b)?);
    loop {
        let left = a.fill_buf()?;
        let right = b.fill_buf()?;
        let count = left.len().min(right.len());
        if count == 0 || left[..count] != right[..count] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(count);
        b.consume(count);
    }
}
