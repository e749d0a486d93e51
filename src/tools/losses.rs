//! The exit for a delete or overwrite, within the write roots, of what undo does not hold.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::request::Request;
use super::{Context, Toolbox};
use crate::policy::command::Line;
use crate::policy::deletes::{self, Delete, Reach, Unsaved};
use crate::policy::exit::{Exit, Grant};
use crate::problem::Problem;
use crate::sandbox::{Sandbox, Scope, Site, View};
use crate::text::listed;
use crate::undo::{DISK_FULL, NO_SNAPSHOT, Undo};

/// For a call as a whole, where undo lacks a snapshot or the room for it.
fn unsaved(why: &'static str) -> Exit {
    Exit::loss("whatever it changes", why)
}

/// Has an exit decided while its call runs. `Err` says why it was refused.
pub fn decide(exit: Exit, context: &Context) -> Result<(), String> {
    tokio::runtime::Handle::current().block_on(context.doorman.knock(exit, None))
}

/// Comes between a call's snapshot and its start. A journal holds each change that has no way back.
/// Without one, the whole call waits for the decision.
pub fn settle_shortfall(
    toolbox: &Toolbox,
    request: &Request,
    context: &Context,
) -> Result<(), String> {
    let undo = &toolbox.oversight.undo;
    let is_about_room = |exit: &Exit| matches!(exit.reason, Some(NO_SNAPSHOT | DISK_FULL));
    let mut is_allowed = context.granted.iter().any(is_about_room);
    let is_command =
        !request.is_read_only() && !matches!(request, Request::File(_) | Request::Job(_));
    if let Some(why) = undo.shortfall().filter(|_| is_command && !is_allowed) {
        let is_outside = context.granted.iter().any(|exit| exit.grant == Grant::Outside);
        if is_outside || matches!(request, Request::Python(_)) || !toolbox.sandbox.has_journal() {
            decide(unsaved(why), context)?;
            is_allowed = true;
        }
    }
    undo.journal.book().may_go_unsaved = is_allowed;
    Ok(())
}

/// The same for a command with no judge.
pub fn refuse_unsaved(sandbox: &Sandbox, undo: &Undo) -> Result<(), Problem> {
    if undo.shortfall().is_none() || sandbox.probe().map(|()| sandbox.has_journal())? {
        return Ok(());
    }
    Err(Problem::failed(
        "not run: there is no journal and no whole snapshot, so undo could not take it back",
    )
    .fix("mend what kept the snapshot from being taken, as said above"))
}

pub fn shredding() -> Exit {
    Exit::loss(
        "the files that it shreds",
        "shred destroys a file for good, yet undo may keep a copy",
    )
}

/// The exit for deletes that undo could not take back. The journal sees neither into a stage nor a run outside.
pub fn loss(
    toolbox: &Toolbox,
    deletes: &[Delete],
    view: &View,
    context: &Context,
    is_unseen: bool,
) -> Option<Exit> {
    let deletes = in_write_roots(deletes, view);
    if deletes.is_empty() {
        return None;
    } else if deletes.iter().any(|delete| delete.reach == Reach::Shred) {
        return Some(shredding());
    } else if context.is_rehearsal {
        return None;
    }
    let undo = &toolbox.oversight.undo;
    let Some(left_out) = undo.unsaved(view, toolbox.has_jobs(), &context.stop) else {
        return (!context.stop.is_cancelled()).then(|| unsaved(NO_SNAPSHOT));
    };
    let is_out_of_room = undo.is_out_of_room();
    // The journal keeps the rest as it goes, and asks then if it cannot.
    if toolbox.sandbox.has_journal() && !is_unseen && !is_out_of_room {
        return None;
    }
    let names = reached(&deletes, &left_out, view);
    let reason =
        if is_out_of_room { DISK_FULL } else { "too large for the snapshot, or unreadable" };
    (!names.is_empty()).then(|| Exit::loss(listed(&names), reason))
}

/// For a command with no judge: fails if it has no journal, and spells out a delete of what the snapshot lacks.
pub fn refuse_loss(
    line: &str,
    sandbox: &Sandbox,
    site: &Site,
    undo: &Undo,
    scope: &Scope,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let deletes = deletes::find(&Line::read(line), &site.folder, &site.dirs.home);
    if deletes.is_empty() {
        return Ok(());
    }
    sandbox.probe()?;
    if sandbox.has_journal() {
        return Ok(());
    }
    let view = sandbox.view(scope.clone())?;
    let unsaved = undo.unsaved(&view, false, stop).unwrap_or_default();
    let names = reached(&in_write_roots(&deletes, &view), &unsaved, &view);
    if names.is_empty() {
        return Ok(());
    }
    let what = listed(&names);
    Err(Problem::failed(format!("not run: there is no journal, so undo could not take back a delete of {what}"))
        .fix("delete that yourself, or raise undo.file_mb and undo.ignored_mb; `backstay sandbox check` says why there is no journal"))
}

pub fn in_write_roots(deletes: &[Delete], view: &View) -> Vec<Delete> {
    // A link in the project may lead into what is unsaved.
    let deletes = deletes.iter().map(|delete| followed(delete, &|path| view.resolve(path).ok()));
    deletes.filter(|delete| view.plan.write_roots().any(|root| delete.meets(root))).collect()
}

/// A delete takes a link itself, and an overwrite what it leads to.
pub fn followed(delete: &Delete, resolve: &dyn Fn(&Path) -> Option<PathBuf>) -> Delete {
    let target = match (delete.reach, delete.target.parent().zip(delete.target.file_name())) {
        (Reach::Content, _) | (_, None) => resolve(&delete.target),
        (_, Some((folder, name))) => resolve(folder).map(|folder| folder.join(name)),
    };
    Delete { target: target.unwrap_or_else(|| delete.target.clone()), ..*delete }
}

/// Whether there is something at `path` that such a delete would take.
pub fn would_take(reach: Reach, path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| reach != Reach::Content || !found.is_dir())
}

/// The names of the unsaved things that these deletes can touch.
pub fn reached(deletes: &[Delete], unsaved: &[Unsaved], view: &View) -> Vec<String> {
    let touched = unsaved.iter().filter(|item| {
        deletes.iter().any(|delete| delete.touches(item, &|path| would_take(delete.reach, path)))
    });
    touched
        .map(|item| {
            format!("{}{}", view.site.show(&item.path), if item.is_folder { "/" } else { "" })
        })
        .collect()
}
