//! Remembers each look that the planner takes at the disk. Repeating the looks is much cheaper than
//! working a plan out again, so a part of a plan is reused while they all give the same answers.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::settled::{Settled, has_trusted_stamps};
use crate::fs::files::{self, Identity};

/// What is at a path.
#[derive(Clone, PartialEq)]
pub enum Surveyed {
    Folder(Identity),
    File(Identity),
    Link(PathBuf),
    Absent,
    /// A folder above it cannot be entered.
    Denied,
}

/// The planner's looks at the disk. It never looks twice, so a later plan may rest on it only while
/// `holds`.
#[derive(Default)]
pub struct Survey {
    entries: HashMap<OsString, Surveyed>,
    /// Where each folder of a path has led, and by which links.
    folders: HashMap<OsString, Option<(PathBuf, Vec<PathBuf>)>>,
    /// Each asks the kernel again, and says whether the answer is the same.
    checks: Vec<Box<dyn Fn() -> bool + Send>>,
    /// Most looks find nothing. These are by folder, since one look at that tells of them all.
    absences: HashMap<OsString, Absences>,
}

#[derive(Default)]
struct Absences {
    paths: Vec<PathBuf>,
    /// The folder's, from just before they were all last found absent.
    stamp: Cell<Option<Settled>>,
}

impl Absences {
    fn hold(&self, folder: &Path) -> bool {
        let now = (self.paths.len() > 1).then(|| Settled::at(folder)).flatten();
        if now.is_some() && now == self.stamp.get() {
            return true;
        }
        let hold = self.paths.iter().all(|path| Surveyed::at(path) == Surveyed::Absent);
        self.stamp.set(now.filter(|_| hold && has_trusted_stamps(folder)));
        hold
    }
}

impl Survey {
    /// Looks at the disk, and keeps the answer for `holds`.
    pub fn note<T: Clone + PartialEq + Send + 'static>(
        &mut self,
        look: impl Fn() -> T + Send + 'static,
    ) -> T {
        let seen = look();
        let kept = seen.clone();
        self.checks.push(Box::new(move || look() == kept));
        seen
    }

    /// Like `note`, for a look at one path.
    pub fn about<T: Clone + PartialEq + Send + 'static>(
        &mut self,
        path: &Path,
        look: fn(&Path) -> T,
    ) -> T {
        let path = path.to_owned();
        self.note(move || look(&path))
    }

    /// Whether all that it has seen is still so.
    pub fn holds(&self) -> bool {
        self.checks.iter().all(|check| check())
            && self.absences.iter().all(|(folder, absences)| absences.hold(folder.as_ref()))
    }

    /// Where a path leads, what is there, and the links on the way.
    pub fn locate(&mut self, path: &Path) -> Option<(PathBuf, Surveyed, Vec<PathBuf>)> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return self.follow(Path::new("/"), path, Vec::new());
        };
        if !self.folders.contains_key(folder.as_os_str()) {
            let found = self.follow(Path::new("/"), folder, Vec::new());
            self.folders.insert(folder.into(), found.map(|(real, _, links)| (real, links)));
        }
        let (folder, links) = self.folders.get(folder.as_os_str())?.clone()?;
        let path = folder.join(name);
        match self.look(&path) {
            Surveyed::Link(_) => self.follow(&folder, name.as_ref(), links),
            entry => Some((path, entry, links)),
        }
    }

    fn follow(
        &mut self,
        start: &Path,
        path: &Path,
        mut links: Vec<PathBuf>,
    ) -> Option<(PathBuf, Surveyed, Vec<PathBuf>)> {
        let resolved = files::resolve(start, path, |step| match self.look(step) {
            Surveyed::Link(target) => {
                links.push(step.to_owned());
                Some(target)
            }
            _ => None,
        });
        let target = resolved.ok()?;
        let entry = self.look(&target);
        Some((target, entry, links))
    }

    /// No folder above `path` is a link.
    fn look(&mut self, path: &Path) -> Surveyed {
        if let Some(known) = self.entries.get(path.as_os_str()) {
            return known.clone();
        }
        let above = path.parent().and_then(|folder| self.entries.get(folder.as_os_str()));
        if matches!(above, Some(Surveyed::Absent | Surveyed::File(_))) {
            self.entries.insert(path.into(), Surveyed::Absent);
            return Surveyed::Absent;
        }
        let entry = Surveyed::at(path);
        match path.parent().filter(|_| entry == Surveyed::Absent) {
            Some(folder) => {
                let absences = self.absences.entry(folder.into()).or_default();
                absences.stamp.take();
                absences.paths.push(path.to_owned());
            }
            None => {
                let kept = entry.clone();
                let path = path.to_owned();
                self.checks.push(Box::new(move || Surveyed::at(&path) == kept));
            }
        }
        self.entries.insert(path.into(), entry.clone());
        entry
    }
}

impl Surveyed {
    fn at(path: &Path) -> Self {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => Self::Folder(files::identity_of(&found)),
            Ok(found) => match found.is_symlink().then(|| path.read_link()) {
                Some(Ok(target)) => Self::Link(target),
                _ => Self::File(files::identity_of(&found)),
            },
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Self::Denied,
            Err(_) => Self::Absent,
        }
    }
}
