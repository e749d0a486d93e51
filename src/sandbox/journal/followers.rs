//! The parts of the sandbox that follow what a command does to the real files. The journal feeds them.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::hard_links::HardLinks;
use super::mediator::{Lift, Mediator};
use crate::fs::event::FsEvent;
use crate::planner::View;
use crate::planner::origins::{Author, Exposure, Origins};
use crate::policy::names::Names;
use crate::sandbox::evidence::activities::Activities;
use crate::sandbox::evidence::activity::Activity;
use crate::sync::lock;

pub struct Followers {
    pub mediator: Mediator,
    pub hard_links: HardLinks,
    /// Whether every shared file has been made private, for a command that hides its calls.
    pub has_unshared_all: bool,
    pub activity: Arc<Mutex<Activity>>,
    activities: Arc<Activities>,
    pub author: Author,
    pub origins: Arc<Origins>,
    pub names: Arc<Names>,
}

impl Followers {
    pub fn new(
        view: &View,
        activities: Arc<Activities>,
        origins: Arc<Origins>,
        exposure: Exposure,
        lift: Lift,
    ) -> Self {
        let activity = activities.begin();
        Self {
            mediator: Mediator::new(
                view.plan.clone(),
                view.workspace.clone(),
                activity.clone(),
                lift,
            ),
            hard_links: HardLinks::new(&view.plan),
            has_unshared_all: false,
            activities,
            activity,
            author: Author::new(
                exposure,
                view.plan.indexed.clone(),
                view.workspace.project.path.clone(),
            ),
            origins,
            names: view.plan.names.clone(),
        }
    }

    /// A lift or a ref's move must be on disk before the command can make use of it.
    pub fn save_activity(&self) -> io::Result<()> {
        let activity = lock(&self.activity);
        let size = activity.size();
        let is_saved = size == activity.saved_size;
        drop(activity);
        if !is_saved {
            self.activities.save()?;
            lock(&self.activity).saved_size = size;
        }
        Ok(())
    }

    /// A floor counts once it is lifted.
    pub fn can_write(&self, path: &Path) -> bool {
        self.mediator.plan().enforced_at(path).1.writes_through()
            || lock(&self.activity).lifted.keys().any(|floor| path.starts_with(floor))
    }

    pub fn see(&mut self, touch: &FsEvent) {
        self.author.see(touch, &self.names, &self.origins);
        self.hard_links.follow(touch);
        if let Some(inside) = within_git(&touch.path) {
            let mut activity = lock(&self.activity);
            activity.has_fetched |= touch.path.ends_with("FETCH_HEAD");
            activity.has_moved_refs |= inside.iter().any(|part| {
                ["refs", "reftable", "HEAD", "HEAD.lock", "packed-refs", "packed-refs.new"]
                    .map(Path::new)
                    .contains(&part.as_ref())
            });
        }
    }
}

/// The part of a path below its first git folder.
pub fn within_git(path: &Path) -> Option<&Path> {
    let mut parts = path.iter();
    parts.find(|part| part.as_encoded_bytes().ends_with(b".git"))?;
    Some(parts.as_path())
}
