//! Turns a command's `needs` into exits.

use std::path::{Path, PathBuf};

use super::request::Shell;
use super::{Context, Failure, Prepared, Program, Toolbox, lock, shell};
use crate::config::NetworkMode;
use crate::policy::deletes::{self, Delete, Reach};
use crate::policy::exit::{Exit, ExitKind, Grant};
use crate::policy::host::Host;
use crate::policy::plan::Presence;
use crate::sandbox::{Scope, View, files};
use crate::undo::listed;

/// More than a user can weigh in one question.
const MAX_NEEDS: usize = 32;
const BUILT_IN: [&str; 8] = ["cd", "echo", "exit", "export", "printf", "set", "source", "."];

pub fn prepare(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Prepared, Failure> {
    let needs = &request.needs;
    if needs.count() > MAX_NEEDS {
        return Err(format!(
            "needs names more than {MAX_NEEDS} things; ask for fewer, or for their folder"
        )
        .into());
    }
    let (folder, search_path) = {
        let state = lock(&toolbox.shell);
        (state.folder(&context.site), state.variable("PATH"))
    };
    let deletes = deletes::find(&request.line, &folder, &context.site.dirs.home);
    if needs.is_empty() && context.contained && deletes.is_empty() {
        return Ok(Prepared::default());
    }
    let view = toolbox.sandbox.view(shell::scope(request, &folder, context))?;
    let outside = needs.outside == Some(true) || !context.contained;
    let mut exits = if outside {
        vec![Exit::new(ExitKind::Outside, Grant::Outside)]
    } else {
        narrow_exits(request, &view, &folder)?
    };
    if request.is_background() {
        exits = exits
            .into_iter()
            .map(|exit| {
                exit.barred("a grant ends with its call, so a background job cannot have one")
            })
            .collect();
    }
    if !outside && !deletes.is_empty() {
        // A delete also reaches into the folders that this call asks for.
        let asked =
            exits.iter().filter(|exit| exit.kind == ExitKind::Write && exit.barred.is_none());
        let scope = Scope {
            grants: asked.map(|exit| exit.grant.clone()).collect(),
            ..shell::scope(request, &folder, context)
        };
        exits.extend(loss(toolbox, &deletes, &toolbox.sandbox.view(scope)?, context));
    }
    let (folder, search_path) =
        if outside { (context.site.folder.clone(), None) } else { (folder, search_path) };
    let search_path = search_path
        .or_else(|| context.site.variables.get("PATH").map(ToOwned::to_owned))
        .unwrap_or_default();
    let places: Vec<PathBuf> = std::env::split_paths(&search_path).collect();
    let programs = request.line.programs().into_iter().filter(|name| !BUILT_IN.contains(name));
    Ok(Prepared {
        exits,
        programs: programs.map(|name| describe_program(name, &places, &folder, &view)).collect(),
        ..Prepared::default()
    })
}

/// The exit for deletes that undo could not take back.
fn loss(toolbox: &Toolbox, deletes: &[Delete], view: &View, context: &Context) -> Option<Exit> {
    // A link in the project may lead into what is unsaved.
    let followed = |delete: &Delete| {
        Some(Delete {
            target: view.resolve(delete.target.parent()?).ok()?.join(delete.target.file_name()?),
            ..*delete
        })
    };
    let deletes = deletes.iter().map(|delete| followed(delete).unwrap_or_else(|| delete.clone()));
    let deletes: Vec<Delete> =
        deletes.filter(|delete| view.plan.write_roots().any(|root| delete.meets(root))).collect();
    let exit = |what: String| Exit::new(ExitKind::Destructive, Grant::Loss(what));
    if deletes.is_empty() {
        return None;
    } else if deletes.iter().any(|delete| delete.reach == Reach::Shred) {
        return Some(Exit {
            reason: Some("shred destroys a file for good, yet undo may keep a copy"),
            ..exit("the files that it shreds".into())
        });
    }
    let Some(unsaved) =
        toolbox.oversight.undo.unsaved(view, toolbox.jobs.running() > 0, &context.stop)
    else {
        return (!context.stop.is_cancelled()).then(|| Exit {
            reason: Some("this turn has no snapshot"),
            ..exit("whatever it removes".into())
        });
    };
    let touched = unsaved.iter().filter(|item| {
        deletes.iter().any(|delete| delete.touches(item, &|path| path.symlink_metadata().is_ok()))
    });
    let names: Vec<String> = touched
        .map(|item| {
            format!("{}{}", view.site.show(&item.path), if item.is_folder { "/" } else { "" })
        })
        .collect();
    (!names.is_empty()).then(|| Exit {
        reason: Some("too large for the snapshot, or unreadable"),
        ..exit(listed(&names))
    })
}

fn narrow_exits(request: &Shell, view: &View, folder: &Path) -> Result<Vec<Exit>, Failure> {
    let (needs, plan, site) = (&request.needs, &view.plan, &view.site);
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
        exits.push(Exit::to_connect(plan, &on_host(path)?));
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
            let exit = Exit::new(ExitKind::Host, Grant::Host(host));
            let is_off = site.settings.network.mode == NetworkMode::None;
            exits.push(if is_off { exit.barred("network.mode is none") } else { exit });
        }
    }
    exits.dedup();
    Ok(exits)
}

fn describe_program(name: &str, places: &[PathBuf], folder: &Path, view: &View) -> Program {
    let candidates = if name.contains('/') {
        vec![view.site.dirs.expand(name)]
    } else {
        places.iter().map(|place| place.join(name)).collect()
    };
    let found = candidates
        .iter()
        .find_map(|path| folder.join(path).canonicalize().ok().filter(|path| path.is_file()));
    let untrusted = found.as_ref().is_some_and(|path| view.plan.at(path).1.writes_through());
    Program { name: name.to_owned(), path: found, untrusted }
}
