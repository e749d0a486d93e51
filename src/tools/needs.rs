//! Turns a command's `needs`, and deletes that undo does not cover, into exits.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::request::Needs;
use super::{Context, Failure, Toolbox};
use crate::config::NetworkMode;
use crate::policy::command::Line;
use crate::policy::deletes::{self, Delete, Reach, Unsaved};
use crate::policy::exit::{Exit, ExitKind, Grant};
use crate::policy::host::Host;
use crate::policy::plan::Presence;
use crate::problem::Problem;
use crate::sandbox::{Sandbox, Scope, Site, View, files};
use crate::undo::{Undo, listed};

pub fn shredding() -> Exit {
    Exit {
        reason: Some("shred destroys a file for good, yet undo may keep a copy"),
        ..Exit::new(ExitKind::Destructive, Grant::Loss("the files that it shreds".into()))
    }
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
    let exit = |what: String| Exit::new(ExitKind::Destructive, Grant::Loss(what));
    if deletes.is_empty() {
        return None;
    } else if deletes.iter().any(|delete| delete.reach == Reach::Shred) {
        return Some(shredding());
    } else if context.is_rehearsal {
        return None;
    }
    let Some(unsaved) =
        toolbox.oversight.undo.unsaved(view, toolbox.jobs.running() > 0, &context.stop)
    else {
        return (!context.stop.is_cancelled()).then(|| Exit {
            reason: Some("this turn has no snapshot"),
            ..exit("whatever it removes".into())
        });
    };
    // The journal keeps the rest as it goes, and asks then if it cannot.
    if toolbox.sandbox.has_journal() && !is_unseen {
        return None;
    }
    let names = reached(&deletes, &unsaved, view);
    (!names.is_empty()).then(|| Exit {
        reason: Some("too large for the snapshot, or unreadable"),
        ..exit(listed(&names))
    })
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

fn in_write_roots(deletes: &[Delete], view: &View) -> Vec<Delete> {
    // A link in the project may lead into what is unsaved.
    let followed = |delete: &Delete| {
        Some(Delete {
            target: view.resolve(delete.target.parent()?).ok()?.join(delete.target.file_name()?),
            ..*delete
        })
    };
    let deletes = deletes.iter().map(|delete| followed(delete).unwrap_or_else(|| delete.clone()));
    deletes.filter(|delete| view.plan.write_roots().any(|root| delete.meets(root))).collect()
}

/// The names of the unsaved things that these deletes can touch.
fn reached(deletes: &[Delete], unsaved: &[Unsaved], view: &View) -> Vec<String> {
    let touched = unsaved.iter().filter(|item| {
        deletes.iter().any(|delete| delete.touches(item, &|path| path.symlink_metadata().is_ok()))
    });
    touched
        .map(|item| {
            format!("{}{}", view.site.show(&item.path), if item.is_folder { "/" } else { "" })
        })
        .collect()
}

pub fn exits(needs: &Needs, view: &View, folder: &Path) -> Result<Vec<Exit>, Failure> {
    let (plan, site) = (&view.plan, &view.site);
    let resolve = |path: &String| {
        let is_relative = !path.starts_with(['~', '$']);
        view.resolve(&if is_relative { folder.join(path) } else { path.into() })
            .map_err(|error| format!("cannot resolve {path} in needs: {error}"))
    };
    let mut exits = Vec::new();
    for path in &needs.write {
        let path = resolve(path)?;
        let exit = Exit::to_write(plan, &path, &site.dirs.home);
        // To name a folder of the project is to ask for what in it stands in the way.
        let is_inner = exit.is_none() && plan.at(&path).0 != path;
        let inside = plan.within(&path).filter(|(_, region)| {
            is_inner && region.access.is_protected() && region.presence != Presence::Absent
        });
        exits.extend(
            exit.into_iter()
                .chain(inside.filter_map(|(path, _)| Exit::to_write(plan, path, &site.dirs.home))),
        );
    }
    for path in &needs.read {
        exits.extend(Exit::to_read(plan, &resolve(path)?));
    }
    // Sockets and devices lie where the sandbox shows nothing, so their links are the host's.
    let on_host = |path: &String| {
        let found = files::locate(&folder.join(site.dirs.expand(path)))
            .map(|(real, _)| real)
            .filter(|real| real.exists());
        found.ok_or_else(|| format!("{path}, named in needs, does not exist"))
    };
    for path in &needs.sockets {
        let socket = on_host(path)?;
        let agent =
            site.variables.paths("SSH_AUTH_SOCK").pop().and_then(|agent| agent.canonicalize().ok());
        exits.push(Exit::to_connect(plan, &socket, agent.as_deref()));
    }
    for path in &needs.devices {
        let device = on_host(path)?;
        if !device.starts_with("/dev")
            || device == Path::new("/dev")
            || ["/dev/shm", "/dev/pts"].iter().any(|own| device.starts_with(own))
        {
            return Err(format!(
                "{path} is not a device that can be opened; name one under /dev, such as /dev/kvm"
            )
            .into());
        }
        exits.push(Exit::new(ExitKind::Device, Grant::Device(device)));
    }
    for text in &needs.hosts {
        let host = Host::parse(text, 443).ok_or_else(|| {
            format!("{text:?} in needs.hosts is not a host:port, such as example.com:443")
        })?;
        if !plan.hosts.contains(&host) {
            exits.push(Exit::to_reach(host, site.settings.network.mode == NetworkMode::None));
        }
    }
    exits.dedup();
    Ok(exits)
}
