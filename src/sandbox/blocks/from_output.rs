//! Guesses from a command's error messages what the sandbox refused. It is the fallback for what
//! the journal cannot hear, since any program can print such words:
//!
//! | The journal misses | So the output is read |
//! |---|---|
//! | every write, where a command has no journal | for any protected path that it names |
//! | a change of times, owner or attributes | likewise, if the journal has named no write |
//! | the rename of a pinned folder, which only the kernel refuses | for `EBUSY` at that folder |
//! | a connection to a port of the sandbox's own loopback | for a port on which the host listens |

use std::collections::BTreeSet;
use std::path::Path;

use super::block::{Block, MAX_NAMED, Need, WayOn};
use super::mentions::{mentions, mentions_whole};
use crate::planner::View;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Presence, Region};
use crate::sandbox::jail::listeners;
use crate::sandbox::process::finished::Finished;

const READ_ONLY: [&str; 3] = ["Read-only file system", "read-only file system", "EROFS"];
const BUSY: [&str; 2] = ["resource busy", "EBUSY"];
const REFUSED: [&str; 3] = ["onnection refused", "ECONNREFUSED", "t connect to server"];

fn says(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The lines of an output that hold one of the errors with which a mount refuses a change.
pub struct Complaints(String);

impl Complaints {
    pub fn in_output(output: &str) -> Self {
        let lines = output.lines().filter(|line| says(line, &READ_ONLY) || says(line, &BUSY));
        Self(Vec::from_iter(lines).join("\n"))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The floors and masks that these lines point to. `heard_at` are the starts of the regions in
    /// which the journal has named a write. With any of those, only a pinned folder is left to find.
    pub fn blamed_regions(&self, view: &View, heard_at: &[&Path]) -> Vec<Block> {
        let is_blamed = |path: &Path, region: &Region| {
            (heard_at.is_empty() && self.names(view, path))
                || (!heard_at.contains(&path) && self.names_pin_above(view, path, region))
        };
        view.plan
            .regions()
            .filter(|(_, region)| {
                region.access.is_protected() && region.presence != Presence::Absent
            })
            .filter(|(path, region)| is_blamed(path, region))
            .take(MAX_NAMED)
            .map(|(path, region)| Block::protected(&view.workspace.show(path), region))
            .collect()
    }

    fn names(&self, view: &View, path: &Path) -> bool {
        let workspace = &view.workspace;
        let forms =
            [workspace.show(path), workspace.dirs.show(path), path.to_string_lossy().into_owned()];
        forms.iter().any(|form| mentions(&self.0, form))
    }

    /// A folder above a floor cannot be moved either, or the floor's path would come free.
    fn names_pin_above(&self, view: &View, path: &Path, region: &Region) -> bool {
        let mut pins =
            path.ancestors().skip(1).take_while(|folder| view.plan.above(folder).writes_through());
        matches!(region.presence, Presence::Fixed(_))
            && says(&self.0, &BUSY)
            && pins.any(|folder| mentions_whole(&self.0, &view.workspace.show(folder)))
    }

    /// The last resort, for when nothing else explains a complaint of a read-only file system.
    pub fn read_only_write(&self, view: &View) -> Option<Block> {
        if !says(&self.0, &READ_ONLY) {
            return None;
        }
        Some(match self.0.lines().find_map(|line| read_only_path(view, line)) {
            Some(path) => Block::needing(format!("a write to {path}"), Need::Write, &path),
            None => Block::new(
                "a write to a read-only path".into(),
                "a write".into(),
                WayOn::NeedsNaming(Need::Write, "that path"),
            ),
        })
    }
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

/// Whether the command tried to write what it may not. Only without a journal do its own words tell.
pub fn has_refused_write(finished: &Finished, output: &str) -> bool {
    match &finished.blocked_writes {
        Some(writes) => !writes.is_empty(),
        None => output.contains("Read-only file system"),
    }
}

/// The host's servers that a command which was refused a connection may have meant.
pub fn host_servers(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    if !says(output, &REFUSED) {
        return Vec::new();
    }
    let is_named_by_proxy = |port: u16| {
        let mut wanted = finished.traffic.troubles.iter().map(|trouble| &trouble.wanted);
        wanted.any(|grant| matches!(grant, Grant::Host(it) if it.is_loopback() && it.port == port))
    };
    let block = |port| {
        let host = format!("localhost:{port}");
        let what = format!("the host's server on {host}, since the sandbox has its own loopback");
        Block::needing(what, Need::Hosts, &host)
    };
    let ports = host_ports_named(&view.plan, [command, output]).into_iter().take(MAX_NAMED);
    ports.filter(|port| !is_named_by_proxy(*port)).map(block).collect()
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
