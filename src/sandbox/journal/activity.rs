//! What commands did that the guard must look into afterwards: the floors that were lifted for
//! them, what the user allowed as they ran, and whom git could have fetched from.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::fs::files::{self, Handle};
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::version::Version;
use crate::sandbox::guard::Records;
use crate::sync::lock;

/// Of a larger file only the stamp is kept, so it can be neither vouched for nor put back.
const MAX_FILE: u64 = 4 << 20;
const MAX_TOGETHER: u64 = 64 << 20;

/// The files and links at and below a path, less the masks.
pub type Contents = BTreeMap<PathBuf, FileState>;

#[derive(Clone)]
pub struct FileState {
    /// `None` for a large file or a special one.
    pub version: Option<Version>,
    pub mode: u32,
    pub stamp: files::Stamp,
    pub has_other_names: bool,
}

impl FileState {
    pub fn new(metadata: &std::fs::Metadata, version: Option<Version>) -> Self {
        Self {
            version,
            mode: metadata.mode() & 0o7777,
            stamp: files::stamp(metadata),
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
    let (mut contents, mut room) = (Contents::new(), MAX_TOGETHER);
    let Ok(root) = files::open_root() else { return contents };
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

/// Of one command, or of several together.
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

/// Each is shared with its command for as long as that runs.
#[derive(Default)]
pub struct Activities {
    each: Mutex<Vec<Arc<Mutex<Activity>>>>,
    pub records: Records,
}

impl Activity {
    /// Grows whenever there is something new to save.
    pub fn size(&self) -> usize {
        self.lifted.len()
            + self.accepted.len()
            + usize::from(self.has_moved_refs)
            + usize::from(self.has_fetched)
    }

    fn add(&mut self, other: &Self) {
        for (floor, contents) in &other.lifted {
            self.lifted.entry(floor.clone()).or_insert_with(|| contents.clone());
        }
        self.accepted.extend(other.accepted.iter().cloned());
        self.has_moved_refs |= other.has_moved_refs;
        self.has_fetched |= other.has_fetched;
    }
}

impl Activities {
    pub fn begin(&self) -> Arc<Mutex<Activity>> {
        let activity = Arc::<Mutex<Activity>>::default();
        lock(&self.each).push(activity.clone());
        activity
    }

    /// All that has happened since the last time. A running job's floors stay lifted, and so come again.
    pub fn take(&self) -> Activity {
        let mut all = Activity::default();
        lock(&self.each).retain(|shared| {
            let is_running = Arc::strong_count(shared) > 1;
            let mut activity = lock(shared);
            all.add(&activity);
            activity.has_moved_refs = false;
            activity.has_fetched = false;
            activity.saved_size = 0;
            all.used.append(&mut activity.used);
            is_running
        });
        all
    }

    /// Puts on disk what the guard would need after a kill.
    pub fn save(&self) -> std::io::Result<()> {
        let mut all = Activity::default();
        lock(&self.each).iter().for_each(|shared| all.add(&lock(shared)));
        self.records.add(&all)
    }

    /// For a floor that the running jobs can write, and that is therefore looked at until they end.
    pub fn note_unmounted(&self, floor: &Path) {
        for shared in lock(&self.each).iter() {
            lock(shared).lifted.entry(floor.to_owned()).or_default();
        }
    }

    /// Takes these very contents for the user's own, in the floors that jobs keep lifted.
    pub fn note_passed(&self, passed: &Contents) {
        for shared in lock(&self.each).iter() {
            for (floor, contents) in &mut lock(shared).lifted {
                let inside = passed.iter().filter(|(path, _)| path.starts_with(floor));
                Arc::make_mut(contents)
                    .extend(inside.map(|(path, state)| (path.clone(), state.clone())));
            }
        }
    }

    /// Takes what now lies at and below `path` for the user's own, in the floors that jobs keep lifted.
    pub fn accept(&self, path: &Path, plan: &Plan) {
        for shared in lock(&self.each).iter() {
            for (floor, contents) in &mut lock(shared).lifted {
                if floor.starts_with(path) || path.starts_with(floor) {
                    let narrower = if floor.starts_with(path) { floor } else { path };
                    Arc::make_mut(contents).extend(read_contents(narrower, plan));
                }
            }
        }
        // Unsaved, it is only doubted again after a kill.
        let _ = self.save();
    }
}
