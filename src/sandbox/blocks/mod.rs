//! Names what the sandbox blocked, and the `needs` that would open it.

pub mod block;
pub mod command_text;
pub mod differences;
mod mentions;
pub mod report;
mod worktrees;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use block::Block;
use block::{MAX_NAMED, Need, WayOn};
use differences::lacks_its_start;
use mentions::{mentions, mentions_whole};

use super::jail::listeners;
use super::jail::wire::BlockedWrite;
use super::process::finished::Finished;
use crate::planner::View;
use crate::policy::exit::{Exit, Grant};
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence, Region};

/// All that differed from a run outside, and that the command's caller should hear of.
pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let mut blocks = Vec::from_iter(finished.seen.refused.iter().map(|(exit, why)| {
        let resource =
            exit.grant.resource(|path| view.workspace.dirs.show(path)).unwrap_or_default();
        let (what, brief) = match exit.grant {
            Grant::Loss(_) => (
                format!("a change to {resource} that undo could not take back"),
                format!("the loss of {resource}"),
            ),
            Grant::Hooks(_) => {
                (format!("installing git hooks in {resource}"), format!("write {resource}"))
            }
            _ => (resource.clone(), resource),
        };
        Block::new(
            if why.names_exit() && !matches!(exit.grant, Grant::Loss(_)) {
                why.to_string()
            } else {
                format!("{what}: {why}")
            },
            brief,
            WayOn::Refused,
        )
    }));
    // What a refusal made the program say must not be taken for another block.
    let is_explained = !blocks.is_empty() || !finished.seen.kept_from_commit.is_empty();
    let complaints = if is_explained { "" } else { output };
    blocks.extend(refused_by_kernel(view, finished, command, complaints));
    blocks.extend(worktrees::differences(view, finished, output));
    for difference in differences::find(view, finished, command, output) {
        if !blocks.iter().any(|known| known.covers(&difference)) {
            blocks.push(difference);
        }
    }
    blocks
}

/// As the journal saw it, or else as far as the command's own words tell. Programs try many things
/// that they can do without, so one that succeeded hears only of what it complained about or was meant to do.
fn refused_by_kernel(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let needing = Block::needing;
    let mut blocks = Vec::new();
    let is_at_issue =
        |path: &str| finished.has_failed() || output.contains(path) || command.contains(path);
    for socket in finished.blocked_sockets.iter().filter(|socket| is_at_issue(socket)) {
        blocks.push(needing(
            format!("a connection to {socket}, on which nothing in the sandbox listens"),
            Need::Sockets,
            socket,
        ));
    }
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let read_only = ["Read-only file system", "read-only file system", "EROFS"];
    let busy = ["resource busy", "EBUSY"];
    let complaints: Vec<&str> = output
        .lines()
        .filter(|line| read_only.iter().chain(&busy).any(|phrase| line.contains(phrase)))
        .collect();
    let complaints = complaints.join("\n");

    let before = blocks.len();
    let seen: Vec<(PathBuf, Block)> = finished
        .blocked_writes
        .iter()
        .flatten()
        .filter(|write| {
            let path = Path::new(&write.path);
            match write.was_readable {
                true => !complaints.is_empty() || said(&["Bad file descriptor", "EBADF"]),
                false => {
                    !complaints.is_empty()
                        || is_at_issue(&view.workspace.show(path))
                        || is_users_work(view, path)
                }
            }
        })
        .filter(|write| !lacks_its_start(view, command, write.path.as_ref()))
        .filter_map(|write| seen_write(view, write))
        .collect();
    let is_seen = |path: &Path| seen.iter().any(|(start, _)| start == path);
    for (path, region) in view
        .plan
        .regions()
        .filter(|(_, region)| region.access.is_protected() && region.presence != Presence::Absent)
    {
        let shown = view.workspace.show(path);
        let forms =
            [shown.clone(), view.workspace.dirs.show(path), path.to_string_lossy().into_owned()];
        let names = |text: &str| forms.iter().any(|form| mentions(text, form));
        // A folder above a floor cannot be moved either.
        let is_pinned = matches!(region.presence, Presence::Fixed(_)) && said(&busy);
        let above =
            path.ancestors().skip(1).take_while(|folder| view.plan.above(folder).writes_through());
        let blamed = names(&complaints)
            || (is_pinned
                && above
                    .into_iter()
                    .any(|folder| mentions_whole(&complaints, &view.workspace.show(folder))));
        if blocks.len() - before < MAX_NAMED && !is_seen(path) && blamed {
            blocks.push(protected(&shown, region));
        }
    }
    for (_, block) in seen {
        if blocks.len() - before < 2 * MAX_NAMED
            && !blocks.iter().any(|known| known.brief == block.brief)
        {
            blocks.push(block);
        }
    }
    // The journal does not hear of a change of times or owners.
    let mut writes = finished.blocked_writes.iter().flatten();
    let is_astray = writes.any(|write| lacks_its_start(view, command, write.path.as_ref()));
    if blocks.len() == before && said(&read_only) && !is_astray {
        blocks.push(match complaints.lines().find_map(|line| read_only_path(view, line)) {
            Some(path) => needing(format!("a write to {path}"), Need::Write, &path),
            None => Block::new(
                "a write to a read-only path".into(),
                "a write".into(),
                WayOn::NeedsNaming(Need::Write, "that path"),
            ),
        });
    }
    if said(&["onnection refused", "ECONNREFUSED", "t connect to server"]) {
        for port in host_ports_named(&view.plan, [command, output]).into_iter().take(MAX_NAMED) {
            let host = format!("localhost:{port}");
            if finished.traffic.troubles.iter().any(|trouble| matches!(&trouble.wanted, Grant::Host(it) if it.is_loopback() && it.port == port)) {
continue;
}
            let what =
                format!("the host's server on {host}, since the sandbox has its own loopback");
            blocks.push(needing(what, Need::Hosts, &host));
        }
    }
    blocks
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
        return Some((start.to_owned(), protected(&workspace.show(start), region)));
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

/// The numbers in the texts that are ports on which the host listens, and that a grant would forward.
fn host_ports_named(plan: &Plan, texts: [&str; 2]) -> BTreeSet<u16> {
    let listening = listeners::on_localhost();
    let is_open = |port| plan.hosts.iter().any(|host| host.is_loopback() && host.port == port);
    let numbers = texts.into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    numbers
        .filter_map(|number| number.parse().ok())
        .filter(|port| *port >= 1024 && listening.contains(port) && !is_open(*port))
        .collect()
}

/// The last absolute path in an error message, if the sandbox cannot write it.
fn read_only_path(view: &View, line: &str) -> Option<String> {
    let parts = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
    let named = parts
        .filter_map(|part| {
            if part.starts_with('/') {
                Some(part)
            } else {
                part.find(" /").map(|at| &part[at + 1..])
            }
        })
        .next_back()?;
    let path = view.resolve(named.as_ref()).ok()?;
    (view.plan.at(&path).1.access != Access::Write).then(|| view.workspace.dirs.show(&path))
}

fn protected(shown: &str, region: &Region) -> Block {
    let reason = region.reason;
    let what = match region.access {
        Access::Floor | Access::Redacted => {
            format!("a change to {shown} or a folder above it, which is protected: {reason}")
        }
        _ => format!("a change to {shown}, which is masked and was left in place: {reason}"),
    };
    match region.access {
        _ if reason == Reason::WouldRecordMask => Block {
            way_on: WayOn::NeedsNaming(Need::Read, "the masked files that it tracks"),
            ..Block::closed(what, Need::Write, shown)
        },
        Access::Floor | Access::Mask if !region.own => Block::needing(what, Need::Write, shown),
        _ => Block::closed(what, Need::Write, shown),
    }
}

/// Whether the command tried to write what it may not. Only without a journal do its own words tell.
pub fn has_refused_write(finished: &Finished, output: &str) -> bool {
    match &finished.blocked_writes {
        Some(writes) => !writes.is_empty(),
        None => output.contains("Read-only file system"),
    }
}
