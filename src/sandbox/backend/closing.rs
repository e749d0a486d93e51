//! Turns a plan's closure into regions that a launch can enforce.
//!
//! With the project `~/code/app`, a command finds this in the home folder:
//!
//! ```text
//! ~                 an empty folder of ours, or the private layer
//! ~/.gitconfig      opened: a copy of the real one
//! ~/.dbt            nothing, since programs take "Permission denied" for a fault in their own state
//! ~/notes           a stub that nobody can enter
//! ~/code            an empty folder of ours, as it is on the way to something open
//! ~/code/other      a stub
//! ~/code/app        the real one
//! ```

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::fs::folders;
use crate::policy::closure::{Mark, has_dot, is_in_dot_entry};
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence, Region};

/// A folder gets this many stubs. Its other entries seem not to exist, and a result names them all the same.
const MAX_STUBS: usize = 64;

fn hidden_folder() -> Region {
    Region::new(Access::Read, Reason::Closed).backed(Backing::Empty)
}

/// Hides the closed folders in `plan`. `judged` is the same plan before any folder was staged.
pub fn hide(plan: &mut Plan, judged: &Plan) {
    replace_closed_regions(plan, judged);
    set_marks(plan, judged);
}

/// A floor, a mask or a stage's entry in a closed folder would show the host's file, so it gets a stub or goes.
fn replace_closed_regions(plan: &mut Plan, judged: &Plan) {
    let closed = plan.regions().filter(|(path, region)| {
        // A mask that is opened by itself has no real folder around it to be mounted in.
        region.access != Access::Write
            && (judged.is_closed(path) || (region.access.is_hidden() && judged.is_in_closed(path)))
    });
    for (path, region) in
        closed.map(|(path, region)| (path.to_owned(), region.clone())).collect::<Vec<_>>()
    {
        let is_state = judged.closure.around(&path).is_some_and(|top| is_in_dot_entry(&path, top));
        let is_dir = region.presence != Presence::Absent && path.is_dir();
        let stub = |mode| Region {
            presence: Presence::Made,
            ..region.clone().backed(Backing::Stub { is_dir, mode })
        };
        match region.access {
            // It lies beside a granted file.
            Access::Read if is_state => plan.set(&path, stub(if is_dir { 0o755 } else { 0o644 })),
            Access::Read => plan.set(&path, stub(0)),
            _ if !is_state && judged.is_closed(&path) => plan.remove(&path),
            _ if region.presence == Presence::Absent => {}
            // A write to Backstay's own config is refused by name, which takes a folder to write in.
            _ if region.own && is_dir => plan.set(&path, stub(0o755)),
            _ if region.is_redacted_mask() && !judged.is_closed(&path) => {
                plan.set(&path, Region { presence: Presence::Made, ..region })
            }
            Access::Secret | Access::Mask => {
                plan.set(&path, stub(if is_dir { 0o755 } else { 0o600 }))
            }
            // The journal still refuses a write there, which would pass for a real one.
            _ => plan.set(&path, region.backed(Backing::Host).found(None)),
        }
    }
}

/// Hides each closed folder, and shows what is opened in it.
fn set_marks(plan: &mut Plan, judged: &Plan) {
    for (path, mark) in judged.closure.marks() {
        let (start, region) = plan.enforced_at(path);
        let planned = judged.at(path).1;
        let is_own_region = start == path;
        match mark {
            Mark::Closed(_) if judged.is_closed(path) && region.access != Access::Write => {
                plan.set(path, hidden_folder())
            }
            Mark::Closed(_) => {}
            _ if planned.backing != Backing::Host || planned.access == Access::Write => {}
            Mark::Snapshot(bytes) => {
                plan.set(path, Region::new(planned.access, planned.reason).showing(bytes.clone()))
            }
            Mark::Open if is_own_region => {}
            Mark::Open => plan.set(
                path,
                Region::new(
                    planned.access,
                    if planned.access == Access::Read { Reason::Opened } else { planned.reason },
                ),
            ),
        }
    }
}

/// Like `hide`, for the `landlock` back end. It can mount no copy, so settings are read where they
/// lie.
pub fn hide_without_mounts(plan: &mut Plan) {
    let mut judged = plan.clone();
    for (path, _) in plan.closure.marks().filter(|(_, mark)| matches!(mark, Mark::Snapshot(_))) {
        judged.closure.mark(path, Mark::Open);
    }
    hide(plan, &judged);
}

/// Gives the hidden folders their links and stubs, so that a closed path fails with "Permission denied".
pub fn add_stubs(plan: &mut Plan, judged: &Plan) {
    for (link, text) in &judged.closure.links {
        // A stage has its folder's links already.
        let above = plan.above(link);
        let is_ours = above.reason == Reason::Closed
            || matches!(above.backing, Backing::Stub { is_dir: true, .. });
        if is_ours && plan.at(link).0 != link {
            plan.set(
                link,
                Region::new(Access::Read, Reason::Closed).backed(Backing::Link(text.clone())),
            );
        }
    }
    let shown = plan.regions().filter(|(_, region)| region.presence != Presence::Absent);
    let above = shown
        .flat_map(|(path, _)| path.ancestors().skip(1).take_while(|above| judged.is_closed(above)));
    let tops = judged.closure.marks().map(|(path, _)| path).filter(|path| judged.is_closed(path));
    let ways: BTreeSet<PathBuf> = above.chain(tops).map(Path::to_owned).collect();
    for way in &ways {
        let Some(top) = judged.closure.around(way).filter(|top| !is_in_dot_entry(way, top)) else {
            continue;
        };
        // The private layer is writable, and the user's folders in it must not be.
        let is_stub = matches!(plan.at(way).1.backing, Backing::Stub { .. });
        if way.parent() == Some(top) && (plan.at(way).0 != way || is_stub) {
            plan.set(way, hidden_folder());
        }
        if plan.at(way).1.backing != Backing::Empty {
            continue;
        }
        let entries = folders::list(way).into_iter().flatten().flatten().take(16 * MAX_STUBS);
        let is_free =
            |path: &PathBuf| !has_dot(path, way) && !ways.contains(path) && plan.at(path).0 != path;
        let mut stubs: Vec<(bool, PathBuf, Backing)> = entries
            .filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
            .filter(|(path, _)| is_free(path))
            .map(|(path, kind)| {
                let link = kind.is_symlink().then(|| path.read_link().ok()).flatten();
                (
                    kind.is_file(),
                    path,
                    link.map_or(Backing::Stub { is_dir: kind.is_dir(), mode: 0 }, Backing::Link),
                )
            })
            .collect();
        // Folders first, since more lies behind them.
        stubs.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        for (_, path, backing) in stubs.into_iter().take(MAX_STUBS) {
            plan.set(path, Region::new(Access::Read, Reason::Closed).backed(backing));
        }
    }
}
