//! The exits that would have opened what a command ran into.

use std::path::Path;

use crate::config::NetworkMode;
use crate::planner::View;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::ExitKind;
use crate::sandbox::blocks;
use crate::sandbox::process::finished::Finished;

pub fn wanted_exits(view: &View, finished: &Finished) -> Vec<Exit> {
    let home = &view.workspace.dirs.home;
    let writes = finished.blocked_writes.iter().flatten().filter_map(|write| {
        let (start, _) = blocks::seen_write(view, write)?;
        let path = Path::new(&write.path);
        if start == Path::new("/dev") {
            return Some(Exit::new(ExitKind::Device, Grant::Device(path.to_owned())));
        }
        let path = if write.is_exclusive { blocks::final_name(path, home) } else { path.into() };
        Exit::to_write(&view.plan, &path, home)
    });
    let sockets = (finished.blocked_sockets.iter())
        .map(|socket| Exit::new(ExitKind::Socket, Grant::Socket(socket.into())));
    let is_offline = view.workspace.settings.network.mode == NetworkMode::None;
    let traffic = finished.traffic.troubles.iter().filter_map(|trouble| match &trouble.wanted {
        Grant::Host(host) => Some(Exit::to_reach(host.clone(), is_offline)),
        Grant::Login(login) => Some(Exit::to_borrow(login.clone())),
        _ => None,
    });
    writes.chain(sockets).chain(traffic).collect()
}
