//! What commands did that the guard must look into afterwards: the floors that were lifted for
//! them, what the user allowed as they ran, and whom git could have fetched from.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files::{self, Handle};
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::version::Version;

/// Of a larger file only the stamp is kept, so it can be neither vouched for nor put back.
const MAX_FILE: u64 = 4 << 20;
const MAX_TOGETHER: u64 = 64 << 20;

/// The files and links at and below a path, less the masks.
pub type Contents = BTreeMap<PathBuf, FileState>;

/// One file of a floor, with enough to compare it and to put it back.
#[derive(Clone)]
pub struct FileState {
    /// `None` for a large file or a special one.
    pub version: Option<Version>,
    pub mode: u32,
    pub stamp: Stamp,
    pub has_other_names: bool,
}

impl FileState {
    pub fn new(metadata: &std::fs::Metadata, version: Option<Version>) -> Self {
        Self {
            version,
            mode: metadata.mode() & 0o7777,
            stamp: Stamp::of(metadata).without_mtime(),
            has_other_names: metadata.nlink() > 1,
        }
    }

    pub fn is_as(&self, earlier: &Self) -> bool {
        let has_same_content = match &self.version {
            Some(_) => self.version == earlier.version,
            None => self.stamp == earlier.stamp,
        };
        has_same_content && (!self.has_other_names || earlier.has_other_names)
    }
}

pub fn read_contents(top: &Path, plan: &Plan) -> Contents {
    let mut contents = Contents::new();
    let mut room = MAX_TOGETHER;
    let Some(root) = files::open_root().or_warn() else { return contents };
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(held) = Handle::open(&root, &path) else { continue };
        if plan.hides(held.identity()) {
            continue;
        }
        if let Some(entries) = held.metadata.is_dir().then(|| held.entries().ok()).flatten() {
            pending.extend(entries.into_iter().map(|(name, _)| path.join(name)));
            continue;
        }
        let version =
            (held.metadata.len() <= MAX_FILE.min(room)).then(|| read_version(&held)).flatten();
        room -= version.as_ref().map_or(0, |version| (version.bytes.len() as u64).min(room));
        contents.insert(path, FileState::new(&held.metadata, version));
    }
    contents
}

fn read_version(held: &Handle) -> Option<Version> {
    if let Some(target) = held.link_target().ok()? {
        return Some(Version { bytes: target.into_os_string().into_vec(), is_link: true });
    }
    let mut bytes = Vec::new();
    held.reader().ok()?.take(MAX_FILE + 1).read_to_end(&mut bytes).ok()?;
    Some(Version { bytes, is_link: false }).filter(|it| it.bytes.len() as u64 <= MAX_FILE)
}

/// What the guard must know of one command, or of several together.
#[derive(Default, Clone)]
pub struct Activity {
    /// Each floor that was lifted, moved or removed, or that is newer than the command and has no mount in
    /// its sandbox, with what it held before.
    pub lifted: BTreeMap<PathBuf, Arc<Contents>>,
    /// Floors that the user allowed it to write.
    pub accepted: Vec<PathBuf>,
    pub has_moved_refs: bool,
    pub has_fetched: bool,
    /// The hosts that it reached, and the logins that it was lent.
    pub used: Vec<Grant>,
    /// Its `size` when it was last saved.
    pub saved_size: usize,
}

impl Activity {
    /// Grows whenever there is something new to save.
    pub fn size(&self) -> usize {
        self.lifted.len()
            + self.accepted.len()
            + usize::from(self.has_moved_refs)
            + usize::from(self.has_fetched)
    }

    pub fn add(&mut self, other: &Self) {
        for (floor, contents) in &other.lifted {
            self.lifted.entry(floor.clone()).or_insert_with(|| contents.clone());
        }
        self.accepted.extend(other.accepted.iter().cloned());
        self.has_moved_refs |= other.has_moved_refs;
        self.has_fetched |= other.has_fetched;
    }
}
