//! Turns a command's `needs` into exits.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::config::NetworkMode;
use crate::fs::files;
use crate::planner::View;
use crate::policy::exit::{Exit, Grant};
use crate::policy::region::Presence;
use crate::protocol::{ExitKind, Host};
use crate::tools::Failure;
use crate::tools::shell::request::Needs;
use crate::workspace::capabilities::Ports;

pub fn exits(needs: &Needs, view: &View, folder: &Path) -> Result<Vec<Exit>, Failure> {
    let plan = &view.plan;
    let workspace = &view.workspace;
    let resolve = |path: &String| {
        let is_relative = !path.starts_with(['~', '$']);
        view.resolve(&if is_relative { folder.join(path) } else { path.into() })
            .map_err(|error| format!("cannot resolve {path} in needs: {error}"))
    };
    let mut exits = Vec::new();
    for path in &needs.write {
        let path = resolve(path)?;
        let exit = Exit::to_write(plan, &path, &workspace.dirs.home);
        // To name a folder of the project is to ask for what in it stands in the way.
        let is_inner = exit.is_none() && plan.at(&path).0 != path;
        let inside = plan.within(&path).filter(|(_, region)| {
            is_inner && region.access.is_protected() && region.presence != Presence::Absent
        });
        exits.extend(exit.into_iter().chain(
            inside.filter_map(|(path, _)| Exit::to_write(plan, path, &workspace.dirs.home)),
        ));
    }
    for path in &needs.read {
        let path = resolve(path)?;
        let closed = || Exit::to_open(plan, &path, &workspace.dirs.home);
        let exit =
            Exit::to_read(plan, &path).or_else(closed).or_else(|| to_read_temporary(view, &path));
        match exit {
            // The reviewer would be asked in vain, and the file may yet become a credential.
            Some(exit) if exit.kind == ExitKind::Read && !path.exists() => {
                return Err(format!(
                    "{}, named in needs, does not exist",
                    workspace.dirs.show(&path)
                )
                .into());
            }
            exit => exits.extend(exit),
        }
    }
    // Sockets and devices lie where the sandbox shows nothing, so their links are the host's.
    let on_host = |path: &String| {
        let found = files::locate(&folder.join(workspace.dirs.expand(path)))
            .map(|(real, _)| real)
            .filter(|real| real.exists());
        found.ok_or_else(|| format!("{path}, named in needs, does not exist"))
    };
    for path in &needs.sockets {
        let socket = on_host(path)?;
        let agent = workspace
            .variables
            .paths("SSH_AUTH_SOCK")
            .pop()
            .and_then(|agent| agent.canonicalize().ok());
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
            exits.push(Exit::to_reach(host, workspace.settings.network.mode == NetworkMode::None));
        }
    }
    for port in &needs.publish {
        match workspace.capabilities.ports {
            Ports::Published => exits.push(Exit::new(ExitKind::Publish, Grant::Publish(*port))),
            Ports::OnHost => {}
            Ports::Unreachable => {
                return Err(Failure::error(
                    "only the bwrap sandbox can publish a port; leave needs.publish out",
                ));
            }
        }
    }
    exits.dedup();
    Ok(exits)
}

/// For a file in the host's own `/tmp`. One that only its owner can read is often a login.
fn to_read_temporary(view: &View, path: &Path) -> Option<Exit> {
    let exit = view
        .hides_temporary(path)
        .then(|| Exit::new(ExitKind::Read, Grant::Open(path.to_owned())))?;
    let is_private = |part: &Path| part.metadata().is_ok_and(|found| found.mode() & 0o004 == 0);
    Some(if path.ancestors().any(is_private) {
        exit.for_user("only you can read it")
    } else {
        exit
    })
}
