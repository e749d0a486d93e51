//! Opens a single name for writing. A mount on the file itself would break `sed -i`, and could not
//! stand for a file that does not exist. So its folder is staged, and only that name is copied back.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::unistd::{UnlinkatFlags, unlinkat};

use super::copy::copy_tree;
use super::mirror::Mirror;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files::{self, Handle};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;

/// Each of the folder's other entries costs a mount.
const MAX_ENTRIES: usize = 5000;
const MAX_NAMED: usize = 10;

/// A writable stand-in for the folder around a granted name.
pub struct Stage {
    folder: PathBuf,
    copy: PathBuf,
    /// Each granted name within the folder, and the copy's stamp if it existed.
    granted: Vec<(PathBuf, Option<Stamp>)>,
    /// The names that were there from the start.
    known: BTreeSet<OsString>,
    mirrors: Vec<Mirror>,
}

/// Replaces each write grant that is not an existing folder, or is one that may go, by a stage.
pub fn prepare(plan: &mut Plan, call: &Path) -> Result<Vec<Stage>, Problem> {
    if plan.executable.is_some() {
        // A stage shows what lies beside a file, and under a policy that is not there.
        return Ok(Vec::new());
    }
    let mut folders: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    let is_staged = |path: &&Path| {
        !path.is_dir() || path.is_symlink() || plan.removable.iter().any(|it| it == path)
    };
    for path in plan.write_roots().filter(is_staged) {
        if let Some(folder) = path.ancestors().skip(1).find(|folder| folder.is_dir()) {
            folders.entry(folder.to_owned()).or_default().push(path.to_owned());
        }
    }
    let staged = folders.into_iter().enumerate().map(|(index, (folder, paths))| {
        paths.iter().for_each(|path| plan.remove(path));
        Stage::new(plan, &folder, &paths, call.join(format!("stage-{index}"))).map_err(|error| {
            Problem::caused(format!("cannot open {} for writing", paths[0].display()), &error)
                .fix("ask for its folder instead")
        })
    });
    staged.filter_map(Result::transpose).collect()
}

impl Stage {
    fn new(
        plan: &mut Plan,
        folder: &Path,
        paths: &[PathBuf],
        copy: PathBuf,
    ) -> io::Result<Option<Self>> {
        if plan.enforced_at(folder).1.writes_through() {
            return Ok(None);
        }
        let real = Handle::at(folder)?;
        let entries = real.entries()?;
        if entries.len() > MAX_ENTRIES || folder.parent().is_none() {
            return Err(io::Error::other(format!(
                "its folder is the root, or has more than {MAX_ENTRIES} entries"
            )));
        }
        fs::create_dir_all(&copy)?;
        let mut known = BTreeSet::new();
        let mut mirrors = Vec::new();
        for (name, kind) in entries {
            let path = folder.join(&name);
            let stand_in = copy.join(&name);
            if paths.contains(&path) && kind.is_dir() {
                mirrors.push(Mirror::new(plan, &path, &stand_in)?);
            } else if paths.contains(&path) && !kind.is_symlink() {
                let original = Handle::open(&real, name.as_ref())?;
                let mut staged = File::create(&stand_in)?;
                io::copy(&mut original.reader()?, &mut staged)?;
                staged.set_permissions(original.metadata.permissions())?;
                // So that any write changes the stamp's time, however soon it comes.
                staged.set_modified(original.metadata.modified()?)?;
            } else if kind.is_symlink() {
                symlink(fs::read_link(&path)?, &stand_in)?;
            } else {
                if kind.is_dir() { fs::create_dir(&stand_in) } else { fs::write(&stand_in, "") }?;
                if plan.enforced_at(&path).0 != path {
                    plan.set(path, Region::new(Access::Read, "it lies beside a granted file"));
                }
            }
            known.insert(name);
        }
        let mut granted = Vec::new();
        let is_mirrored = |path: &PathBuf| mirrors.iter().any(|mirror| mirror.path() == path);
        for name in paths
            .iter()
            .filter(|path| !is_mirrored(path))
            .filter_map(|path| path.strip_prefix(folder).ok())
        {
            fs::create_dir_all(copy.join(name).with_file_name(""))?;
            granted.push((
                name.to_owned(),
                copy.join(name).symlink_metadata().ok().as_ref().map(Stamp::of),
            ));
        }
        plan.set(
            folder,
            Region::new(Access::Write, "it is staged for a granted file")
                .backed(Backing::Private(copy.clone())),
        );
        Ok(Some(Self { folder: folder.to_owned(), copy, granted, known, mirrors }))
    }

    /// Copies the granted names back, and returns what the caller should be told.
    pub fn finish(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (name, before) in &self.granted {
            if let Err(error) = self.copy_back(name, *before) {
                notes
                    .push(format!("{} was not written: {error}", self.folder.join(name).display()));
            }
        }
        // A folder that was moved stays where it was, if its new place could not be written.
        let is_complete = notes.is_empty();
        for mirror in self.mirrors.iter().filter(|_| is_complete) {
            if let Err(error) = mirror.finish() {
                notes.push(format!("{} was only partly changed: {error}", mirror.path().display()));
            }
        }
        notes.extend(self.extras().take(MAX_NAMED).map(|name| {
            format!("{} was not granted, and was discarded", self.folder.join(name).display())
        }));
        notes
    }

    /// What the command made in the stage, or in a new folder on the way to a granted name.
    fn extras(&self) -> impl Iterator<Item = PathBuf> {
        let granted = || self.granted.iter().map(|(name, _)| name);
        let folders: BTreeSet<&Path> =
            granted().flat_map(|name| name.ancestors().skip(1)).collect();
        let entries = folders.into_iter().flat_map(|folder| {
            let opened = Handle::at(&self.copy.join(folder));
            let entries = opened.and_then(|opened| opened.entries()).or_log().unwrap_or_default();
            entries.into_iter().map(move |(name, _)| folder.join(name))
        });
        entries.filter(move |name| {
            !self.known.contains(name.as_os_str())
                && !granted().any(|granted| granted.starts_with(name) || name.starts_with(granted))
        })
    }

    fn copy_back(&self, name: &Path, before: Option<Stamp>) -> io::Result<()> {
        let root = files::open_root()?;
        let real = self.folder.join(name);
        match Handle::open(&root, &self.copy.join(name)) {
            Ok(staged)
                if before == Some(Stamp::of(&staged.metadata))
                    && (staged.metadata.is_symlink() || same_time(&staged, &real)) =>
            {
                Ok(())
            }
            Ok(staged) => {
                let (folder, name) = files::make_parent(&root, &real)?;
                // The command replaced a link, or a file by a folder.
                if before.is_some() && (real.is_symlink() || staged.metadata.is_dir()) {
                    unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir)?;
                }
                copy_tree(&staged, &folder, name.as_ref(), 0)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && before.is_some() => {
                Ok(unlinkat(Handle::open(&root, &self.folder)?, name, UnlinkatFlags::NoRemoveDir)?)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// A write within the clock tick of the copy leaves its ctime alone, but not the mtime that we set.
fn same_time(staged: &Handle, real: &Path) -> bool {
    staged.metadata.modified().ok() <= real.metadata().and_then(|metadata| metadata.modified()).ok()
}
