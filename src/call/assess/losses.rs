//! The exit for a delete or overwrite, within the write roots, of what undo does not hold.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::fs::observer::LossCause;
use crate::planner::{Scope, View};
use crate::policy::command::Line;
use crate::policy::deletes::{self, Delete, Reach, Unsaved};
use crate::policy::exit::Exit;
use crate::policy::reason::Reason;
use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::text::listed;
use crate::tools::{Context, Toolbox};
use crate::undo::Undo;
use crate::workspace::Workspace;

/// Why a call is assessed.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    /// It will not run, so no snapshot is taken to find out what undo would lack.
    Foresee,
}

/// For a call as a whole, where undo lacks a snapshot or the room for it.
pub fn unsaved(why: LossCause) -> Exit {
    Exit::loss("whatever it changes", why)
}

/// For a command with no judge: fails where nothing would hold a change that has no way back.
pub fn refuse_unsaved(sandbox: &Sandbox, undo: &Undo) -> Result<(), Problem> {
    if undo.shortfall().is_none() || sandbox.probe().map(|()| sandbox.has_journal())? {
        return Ok(());
    }
    Err(Problem::failed(
        "not run: there is no journal and no whole snapshot, so undo could not take it back",
    )
    .fix("mend what kept the snapshot from being taken, as said above"))
}

fn shredding() -> Exit {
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
    purpose: Purpose,
    is_unseen: bool,
) -> Option<Exit> {
    let deletes = in_write_roots(deletes, view);
    if deletes.is_empty() {
        return None;
    } else if deletes.iter().any(|delete| delete.reach == Reach::Shred) {
        return Some(shredding());
    } else if view.overlays.is_some() || purpose == Purpose::Foresee {
        return None;
    }
    let undo = &toolbox.undo;
    let Some(left_out) = undo.unsaved(view, toolbox.has_jobs(), &context.stop) else {
        return (!context.stop.is_cancelled()).then(|| unsaved(LossCause::NoSnapshot));
    };
    let is_out_of_room = undo.is_out_of_room();
    // The journal keeps the rest as it goes, and asks then if it cannot.
    if toolbox.sandbox.has_journal() && !is_unseen && !is_out_of_room {
        return None;
    }
    let names = reached(&deletes, &left_out, view);
    let reason = if is_out_of_room {
        Reason::Loss(LossCause::DiskFull)
    } else {
        "too large for the snapshot, or unreadable".into()
    };
    (!names.is_empty()).then(|| Exit::loss(listed(&names), reason))
}

/// For a command with no judge: fails if it has no journal, and spells out a delete of what the snapshot lacks.
pub fn refuse_loss(
    line: &str,
    sandbox: &Sandbox,
    workspace: &Workspace,
    undo: &Undo,
    scope: &Scope,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let deletes = deletes::find(&Line::read(line), &workspace.folder, &workspace.dirs.home);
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
            format!("{}{}", view.workspace.show(&item.path), if item.is_folder { "/" } else { "" })
        })
        .collect()
}
