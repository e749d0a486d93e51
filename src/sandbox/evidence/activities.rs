//! The activity of each command of a sandbox, from its start until the guard has looked at it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::activity::{Activity, Contents, read_contents};
use super::record::Records;
use crate::diagnostics::OrLog;
use crate::policy::plan::Plan;
use crate::sync::lock;

/// Each activity is shared with its command for as long as that runs.
#[derive(Default)]
pub struct Activities {
    each: Mutex<Vec<Arc<Mutex<Activity>>>>,
    pub records: Records,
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
        self.save().or_warn();
    }
}
