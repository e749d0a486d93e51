//! Names the writes that the journal saw the sandbox refuse, each with the narrowest grant that would
//! open it. The command's words only decide whether a write is worth a mention.

use std::path::{Path, PathBuf};

use super::block::{Block, Need, WayOn};
use super::differences::lacks_its_start;
use super::from_output::Complaints;
use super::worktrees;
use crate::planner::View;
use crate::policy::exit::Exit;
use crate::policy::region::Backing;
use crate::sandbox::jail::wire::BlockedWrite;
use crate::sandbox::process::finished::Finished;

/// The blocked writes that mattered to the command, each with the start of the region that stopped
/// it.
pub fn blocked_writes(
    view: &View,
    finished: &Finished,
    command: &str,
    output: &str,
    complaints: &Complaints,
) -> Vec<(PathBuf, Block)> {
    let matters = |write: &&BlockedWrite| {
        let path = Path::new(&write.path);
        let shown = view.workspace.show(path);
        match write.was_readable {
            _ if !complaints.is_empty() => true,
            true => output.contains("Bad file descriptor") || output.contains("EBADF"),
            false => {
                finished.has_failed()
                    || output.contains(&shown)
                    || command.contains(&shown)
                    || is_users_work(view, path)
            }
        }
    };
    let writes = finished.blocked_writes.iter().flatten().filter(matters);
    writes
        .filter(|write| !lacks_its_start(view, command, write.path.as_ref()))
        .filter_map(|write| seen_write(view, write))
        .collect()
}

/// Whether the path is one that people write, and no program's own state or probe.
fn is_users_work(view: &View, path: &Path) -> bool {
    let has_dot = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
    let in_home = path
        .strip_prefix(&view.workspace.dirs.home)
        .is_ok_and(|inside| !inside.iter().any(has_dot));
    in_home || view.plan.write_roots().any(|root| path.starts_with(root))
}

/// A write that the journal saw, with the start of the region that stopped it. `None` if it would fail anywhere.
pub fn seen_write(view: &View, write: &BlockedWrite) -> Option<(PathBuf, Block)> {
    let path = worktrees::to_open_for(view, write.path.as_ref());
    let workspace = &view.workspace;
    let (start, region) = view.plan.enforced_at(path);
    if region.access.is_protected() {
        return Some((start.to_owned(), Block::protected(&workspace.show(start), region)));
    }
    let shown = workspace.show(path);
    if start == Path::new("/dev") {
        let is_device = path.exists() && !crate::workspace::locations::is_own_device(path);
        return is_device.then(|| {
            (start.to_owned(), Block::needing(format!("the use of {shown}"), Need::Devices, &shown))
        });
    }
    let nearest = path.ancestors().find(|above| above.symlink_metadata().is_ok())?;
    let may_write = |path: &Path| nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok();
    if region.backing != Backing::Host
        || !(may_write(nearest) || nearest.parent().is_some_and(may_write) && nearest == path)
    {
        return None;
    }
    let wanted =
        if write.is_exclusive { final_name(path, &workspace.dirs.home) } else { path.to_owned() };
    let mut block =
        Block::needing(format!("a write to {shown}"), Need::Write, &workspace.show(&wanted));
    if let Some(why) =
        Exit::to_write(&view.plan, &wanted, &workspace.dirs.home).and_then(|exit| exit.barred)
    {
        (block.what, block.way_on) = (format!("a write to {shown}: {why}"), WayOn::None);
    }
    Some((start.to_owned(), block))
}

/// What to ask for in place of a lock or a temporary file: the file that it stands for, or else its folder.
pub fn final_name(path: &Path, home: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if let Some(stem) =
        [".lock", ".tmp", ".new", ".part"].iter().find_map(|ending| name.strip_suffix(ending))
    {
        let meant = path.with_file_name(stem);
        if !stem.is_empty() && meant.is_file() {
            return meant;
        }
    }
    let looks_random = |part: &str| {
        let has = |test: fn(&char) -> bool| part.chars().skip(1).any(|character| test(&character));
        part.len() >= 6 && (has(char::is_ascii_digit) || has(char::is_ascii_uppercase))
    };
    let is_temporary = name.contains("tmp")
        || name.starts_with("sed")
        || name.rsplit(['.', '-']).next().is_some_and(looks_random);
    path.parent()
        .filter(|folder| is_temporary && !home.starts_with(folder))
        .unwrap_or(path)
        .to_owned()
}
