//! Opens a wrapped assistant's own folders, which are secrets to any other command.
//!
//! Its state is mounted like a cache, so neither undo nor the search for masks looks into it. What in it
//! would run later stays read-only, or is replaced by a private folder.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Region};
use crate::workspace::wrapped::Wrapped;

pub fn add(plan: &mut Plan, wrapped: &Wrapped) {
    for folder in &wrapped.state {
        let region = Region::new(Access::Write, Reason::WrappedState);
        replace(plan, folder, region.backed(Backing::Private(folder.clone())));
    }
    for (path, own) in &wrapped.private {
        let region = Region::new(Access::Write, Reason::WrappedPrivate);
        let region = region.backed(Backing::Private(own.clone()));
        // Within its state, the mount rests on a real file that the user may replace.
        let is_in_state = plan.above(path).reason == Reason::WrappedState;
        replace(plan, path, if is_in_state { region.found(files::identity(path)) } else { region });
    }
    let mut links = wrapped.links.clone();
    for (real, way) in wrapped.floors.iter().filter_map(|floor| files::locate(floor)) {
        let region = Region::new(Access::Floor, "the wrapped assistant runs code from it");
        // A link to one of the user's keys must not bring that into view.
        let (start, around) = plan.at(&real);
        if start == real || !around.access.is_hidden() {
            replace(plan, &real, region.found(files::identity(&real)));
            plan.closure.open(&real);
        }
        links.extend(way);
    }
    let closed = links.iter().filter(|link| plan.is_closed(link));
    let shown: Vec<_> =
        closed.filter_map(|link| Some((link.clone(), link.read_link().ok()?))).collect();
    plan.closure.links.extend(shown);
    plan.pin_links(links);
}

/// What the user has masked there stays so.
fn replace(plan: &mut Plan, path: &Path, region: Region) {
    let below = plan.within(path).filter(|(_, it)| it.reason != Reason::UserMask && !it.own);
    for old in below.map(|(old, _)| old.to_owned()).collect::<Vec<PathBuf>>() {
        plan.remove(&old);
    }
    plan.closure.unmark_within(path);
    if plan.at(path).0 != path {
        plan.set(path, region);
    }
}
