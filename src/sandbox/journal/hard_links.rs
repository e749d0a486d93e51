//! Keeps a write from leaving the write roots through a hard link.
//!
//! Mounts and Landlock go by path, but uv and pnpm give the files of their caches a second name in
//! the project. Such a *shared* file is replaced by a private copy before anything changes it. The
//! journal says when that is. A command without a journal has every shared file copied before it starts.
//!
//! A file is shared if it has a name outside the write roots, or at a floor or a mask. Reading
//! copies nothing, and a file whose names all lie in the write roots stays linked. To copy every
//! linked file ahead would still miss a link that the user's own `uv` makes while a command runs.

use std::fs::Metadata;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess};

use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::fs::links::{self, LinkIndex};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::workspace::Workspace;

pub struct HardLinks {
    index: LinkIndex,
}

/// A name in a write root, of a file that has another one elsewhere.
pub struct Shared {
    path: PathBuf,
    file: Handle,
}

impl HardLinks {
    pub fn new(plan: &Plan) -> Self {
        Self { index: LinkIndex::new(plan.write_roots()) }
    }

    pub fn follow(&mut self, touch: &FsEvent) {
        touch.note_in(&mut self.index);
    }

    /// A floor or a mask counts as elsewhere, since a command cannot write it by that name.
    pub fn is_shared(&mut self, path: &Path, file: &Metadata, plan: &Plan) -> bool {
        let is_inside =
            |name: &&PathBuf| *name == path || plan.enforced_at(name).1.writes_through();
        links::has_other_names(file)
            && (self.index.names_of(path, file).iter().filter(is_inside).count() as u64)
                < file.nlink()
    }

    /// `None` also for a file that we cannot change: a copy would be ours, and so could be changed.
    pub fn shared_at(&mut self, path: &Path, plan: &Plan) -> io::Result<Option<Shared>> {
        let file = match Handle::at(path) {
            Err(error) if files::is_unreachable(&error) => return Ok(None),
            opened => opened?,
        };
        let can_change = files::is_ours(&file.metadata)
            || eaccess(&files::proc_path(file.as_fd()), AccessFlags::W_OK).is_ok();
        let is_shared = can_change && self.is_shared(path, &file.metadata, plan);
        Ok(is_shared.then(|| Shared { path: path.to_owned(), file }))
    }

    /// Copies every shared file in the write roots, and calls `before` with each. `Err` names where it failed.
    pub fn unshare_all(
        &mut self,
        plan: &Plan,
        before: &dyn Fn(&FsEvent),
    ) -> Result<(), (PathBuf, io::Error)> {
        let mut pending: Vec<PathBuf> = plan.write_roots().map(Path::to_owned).collect();
        while let Some(path) = pending.pop() {
            let looked = self.unshare_or_list(&path, plan, before);
            pending.extend(looked.map_err(|error| (path, error))?);
        }
        Ok(())
    }

    /// Gives the entries of a folder that need a closer look.
    fn unshare_or_list(
        &mut self,
        path: &Path,
        plan: &Plan,
        before: &dyn Fn(&FsEvent),
    ) -> io::Result<Vec<PathBuf>> {
        let Ok(found) = path.symlink_metadata() else { return Ok(Vec::new()) };
        if !found.is_dir() {
            if let Some(shared) = self.shared_at(path, plan)? {
                before(&shared.removal());
                shared.make_private()?;
            }
            return Ok(Vec::new());
        }
        let entries = match folders::list(path) {
            Ok(entries) => entries,
            // A command can open a folder of ours again, but not another user's.
            Err(error) if files::is_ours(&found) && !files::is_unreachable(&error) => {
                folders::unlock(path).ok_or(error).and_then(|_| folders::list(path))?
            }
            Err(_) => return Ok(Vec::new()),
        };
        let of_interest = entries.flatten().filter(|entry| {
            entry.metadata().is_ok_and(|found| found.is_dir() || links::has_other_names(&found))
        });
        // A write root within this one has its own turn.
        let is_plain = |inner: &PathBuf| plan.enforced_at(inner).0 != inner;
        Ok(of_interest.map(|entry| entry.path()).filter(is_plain).collect())
    }
}

impl Shared {
    /// To undo, the copy is a rename over the file.
    pub fn removal(&self) -> FsEvent {
        FsEvent::held(self.path.clone(), FsAction::Remove)
    }

    pub fn make_private(&self) -> io::Result<()> {
        let (folder, name) = files::make_parent(files::open_root()?, &self.path)?;
        // Keeping it for undo may have given it another name, and so a new stamp.
        let file = Handle::from_descriptor(self.file.as_fd().try_clone_to_owned()?)?;
        links::make_private(&folder, name, &file)
    }
}

/// For a command of whose writes nobody will hear in time.
pub fn unshare_ahead(plan: &Plan, workspace: &Workspace) -> Result<(), Problem> {
    if plan.is_overlaid {
        return Ok(());
    }
    HardLinks::new(plan)
        .unshare_all(plan, &|_| {})
        .map_err(|(path, error)| not_copied(&path, &error, workspace))
}

/// For the Landlock back end, whose rule for a granted file holds on to that very file.
pub fn unshare_granted_files(plan: &Plan, workspace: &Workspace) -> Result<(), Problem> {
    let mut links = HardLinks::new(plan);
    for path in plan.write_roots().filter(|path| path.is_file()) {
        let shared = links.shared_at(path, plan);
        let copied = shared.and_then(|shared| shared.iter().try_for_each(Shared::make_private));
        copied.map_err(|error| not_copied(path, &error, workspace))?;
    }
    Ok(())
}

fn not_copied(path: &Path, error: &io::Error, workspace: &Workspace) -> Problem {
    let what = format!(
        "not run: {} has a hard link outside the write roots, and cannot be made a private copy",
        workspace.show(path)
    );
    Problem::caused(what, error).fix("make room on its disk, or replace it by a copy yourself")
}
