//! What is left of a shell line's exits in the `disposable` profile, where no sandbox has to be opened.
//!
//! An exit stays for one of two reasons. Some are still judged, such as a force push. Others `route`
//! allows at once, and they stay for what their grant sets off: undo saves a path that is granted for
//! writing, and the values in a mask that is granted are scrubbed.

use std::path::Path;

use nix::unistd::{AccessFlags, access};

use crate::policy::exit::{Exit, Grant};
use crate::policy::plan::Plan;
use crate::protocol::ExitKind;

pub fn remaining(exits: Vec<Exit>, plan: &Plan) -> Vec<Exit> {
    let keep = |exit: Exit| match &exit.grant {
        // Undo's store lies among Backstay's own files.
        Grant::Read(path) | Grant::Write(path) if plan.at(path).1.own => Some(exit),
        Grant::Read(path) | Grant::Write(path) if exit.kind == ExitKind::Secret => {
            let read = Exit::new(ExitKind::MaskedRead, Grant::Read(path.clone()));
            Some(Exit { reason: exit.reason, ..read })
        }
        Grant::Write(path) => {
            let is_saved = exit.barred.is_none() && could_restore(path);
            (is_saved || exit.kind == ExitKind::MaskedRead).then_some(exit)
        }
        Grant::Read(_) | Grant::Host(_) | Grant::Upload(_) => Some(exit),
        _ => None,
    };
    exits.into_iter().filter_map(keep).collect()
}

/// False for what only `sudo` can write, and for a pipe or a socket, which have no content.
fn could_restore(path: &Path) -> bool {
    let nearest = path.ancestors().find_map(|it| Some((it, it.symlink_metadata().ok()?)));
    nearest.is_some_and(|(existing, found)| {
        let is_ours = || access(existing, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
        found.is_symlink() || ((found.is_file() || found.is_dir()) && is_ours())
    })
}
