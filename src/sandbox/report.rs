//! Puts into words what the sandbox did to a command.

use std::collections::BTreeSet;
use std::path::Path;

use super::launcher::porter;
use super::launcher::wire::Limit;
pub use super::traffic::notes as network;
use super::{Cut, Finished, Node, Site, TEMPORARY, View, process};
use crate::policy::host::Host;
use crate::policy::plan::{Access, Backing, Plan, Presence, Region};

const MAX_NAMED: usize = 5;

/// Why the command was ended, naming the setting.
pub fn cut(cut: &Cut, site: &Site) -> String {
    let limits = site.settings.sandbox.limits;
    match cut {
        Cut::Stopped => "interrupted by the user".to_owned(),
        Cut::Time(limit) => format!("timed out: ended at its time limit of {} s", limit.as_secs()),
        Cut::Limit(Limit::Processes) => format!(
            "ended at the limit of {} processes and threads (sandbox.limits.processes)",
            limits.processes
        ),
        Cut::Limit(Limit::Memory) => format!(
            "ended at the limit of {} MB of memory (sandbox.limits.memory_mb)",
            process::memory_limit_mb(site)
        ),
        Cut::Fault(why) => format!("stopped: {why}"),
    }
}

/// A line for each temporary folder that is full.
pub fn full_folders(view: &View) -> Vec<String> {
    let is_full = |folder: &&&str| match view.open(Path::new(folder)) {
        Ok(Node::File(handle)) => {
            nix::sys::statvfs::fstatvfs(&handle).is_ok_and(|space| space.blocks_available() == 0)
        }
        _ => false,
    };
    let size = view.site.settings.sandbox.limits.tmp_mb;
    TEMPORARY
        .iter()
        .filter(is_full)
        .map(|folder| {
            format!("{folder} is full, at its limit of {size} MB (sandbox.limits.tmp_mb)")
        })
        .collect()
}

/// Something that stood in a command's way, and the `needs` that would open it.
pub struct Block {
    pub what: String,
    pub remedy: Option<String>,
}

/// What the sandbox blocked, as far as the launcher saw it or the command's own words tell.
pub fn blocks(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let needing = |what: String, field: &str, value: &str| Block {
        what,
        remedy: Some(format!("needs.{field} = [{value:?}]")),
    };
    let mut blocks = Vec::new();
    for socket in &finished.blocked_sockets {
        blocks.push(needing(
            format!("a connection to {socket}, on which nothing in the sandbox listens"),
            "sockets",
            socket,
        ));
    }
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let (read_only, busy) =
        (["Read-only file system", "read-only file system", "EROFS"], ["resource busy", "EBUSY"]);
    let complaints: Vec<&str> = output
        .lines()
        .filter(|line| read_only.iter().chain(&busy).any(|phrase| line.contains(phrase)))
        .collect();
    let complaints = complaints.join("\n");

    let before = blocks.len();
    for (path, region) in view
        .plan
        .regions()
        .filter(|(_, region)| region.access.is_protected() && region.presence != Presence::Absent)
    {
        let shown = view.site.show(path);
        let forms = [shown.clone(), view.site.dirs.show(path), path.to_string_lossy().into_owned()];
        let names = |text: &str| forms.iter().any(|form| mentions(text, form));
        // A folder above a floor cannot be moved either.
        let is_pinned = matches!(region.presence, Presence::Fixed(_)) && said(&busy);
        let above =
            path.ancestors().skip(1).take_while(|folder| view.plan.above(folder).writes_through());
        let blamed = names(&complaints)
            || (is_pinned
                && above
                    .into_iter()
                    .any(|folder| mentions_whole(&complaints, &view.site.show(folder))));
        if blocks.len() - before < MAX_NAMED
            && (blamed
                || (region.access.is_hidden()
                    && names(command)
                    && !names_opening(view, path, command)))
        {
            blocks.push(protected(&shown, region, blamed));
        }
    }
    if blocks.len() == before && said(&read_only) {
        blocks.push(match complaints.lines().find_map(|line| read_only_path(view, line)) {
            Some(path) => needing(format!("a write to {path}"), "write", &path),
            None => Block {
                what: "a write to a read-only path".into(),
                remedy: Some("needs.write naming that path".into()),
            },
        });
    }
    if said(&["onnection refused", "ECONNREFUSED", "t connect to server"]) {
        for port in host_ports_named(&view.plan, [command, output]).into_iter().take(MAX_NAMED) {
            let host = format!("localhost:{port}");
            let what =
                format!("the host's server on {host}, since the sandbox has its own loopback");
            blocks.push(needing(what, "hosts", &host));
        }
    }
    blocks
}

/// The numbers in the texts that are ports on which the host listens, and that a grant would forward.
fn host_ports_named(plan: &Plan, texts: [&str; 2]) -> BTreeSet<u16> {
    let listening = porter::listening();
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
    (view.plan.at(&path).1.access != Access::Write).then(|| view.site.dirs.show(&path))
}

fn protected(shown: &str, region: &Region, changed: bool) -> Block {
    let reason = region.reason;
    let what = match (region.access, &region.backing) {
        (Access::Floor | Access::Redacted, _) => {
            format!("a change to {shown} or a folder above it, which is protected: {reason}")
        }
        _ if changed => {
            format!("a change to {shown}, which is masked and was left in place: {reason}")
        }
        (_, Backing::Content { .. }) => format!(
            "{shown} is masked ({reason}); it shows git's version, which says nothing about its real contents"
        ),
        _ => format!(
            "{shown} is masked ({reason}); it reads as empty, which says nothing about its contents"
        ),
    };
    let opens = !region.own && matches!(region.access, Access::Floor | Access::Mask);
    Block {
        what,
        remedy: opens
            .then(|| format!("needs.{} = [{shown:?}]", if changed { "write" } else { "read" })),
    }
}

/// Whether the command is after something that shows through the masked folder, such as `$SCRATCH`.
fn names_opening(view: &View, mask: &Path, command: &str) -> bool {
    let mut openings = view.plan.within(mask).filter(|(_, region)| !region.access.is_protected());
    openings.any(|(path, _)| {
        command.contains(&view.site.show(path)) || command.contains(&*path.to_string_lossy())
    })
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || "._-".contains(character)
}

/// Whether `text` holds the path, or one below it, and not merely a longer name or a namesake in
/// another folder.
fn mentions(text: &str, path: &str) -> bool {
    text.match_indices(path).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + path.len()..]);
        let folder = before.strip_suffix('/').filter(|_| !path.starts_with('/'));
        let is_elsewhere = folder.is_some_and(|folder| {
            let parent = folder.trim_end_matches(is_name_part);
            !(matches!(&folder[parent.len()..], "" | "." | "..") || parent.ends_with('$'))
        });
        !(is_elsewhere || before.ends_with(is_name_part) || after.starts_with(is_name_part))
    })
}

fn mentions_whole(text: &str, path: &str) -> bool {
    mentions(&text.replace(&format!("{path}/"), "_"), path)
}

/// The user's folders that a plan can write, and these hosts.
pub fn reach<'a>(
    plan: &Plan,
    site: &Site,
    hosts: impl IntoIterator<Item = &'a Host>,
) -> (Vec<String>, Vec<String>) {
    (
        plan.write_roots().map(|root| site.dirs.show(root)).collect(),
        hosts.into_iter().map(ToString::to_string).collect(),
    )
}
