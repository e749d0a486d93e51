//! Names what the sandbox blocked, and the `needs` that would open it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::launcher::listeners;
use super::launcher::wire::BlockedWrite;
use super::{Finished, View};
use crate::policy::exit::Exit;
use crate::policy::plan::{Access, Backing, Plan, Presence, Region};

const MAX_NAMED: usize = 5;

/// Something that stood in a command's way, and the `needs` that would open it.
pub struct Block {
    pub what: String,
    /// For the user's one line, such as `write ~/.config/app`.
    pub brief: String,
    pub remedy: Option<String>,
}

impl Block {
    fn needing(what: String, field: &str, value: &str) -> Self {
        let brief = format!("{} {value}", field.trim_end_matches('s'));
        Self { what, brief, remedy: Some(format!("needs.{field} = [{value:?}]")) }
    }

    /// For the model.
    pub fn advice(&self, is_read_only: bool) -> String {
        let advice = match &self.remedy {
            Some(remedy) if is_read_only && remedy.starts_with("needs.write") => {
                "In this mode the project is read-only".to_owned()
            }
            Some(remedy) => format!("If the task needs it, call shell again with {remedy}"),
            None => "It cannot be opened".to_owned(),
        };
        format!("blocked by the sandbox: {}. {advice}", self.what)
    }
}

/// What the sandbox blocked, as the journal saw it, or else as far as the command's own words tell.
pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let needing = Block::needing;
    let mut blocks = Vec::from_iter(finished.blocked_losses.iter().map(|(path, why)| Block {
        what: format!("a change to {path} that undo could not take back: {why}"),
        brief: format!("the loss of {path}"),
        remedy: None,
    }));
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
    let seen: Vec<(PathBuf, Block)> = finished
        .blocked_writes
        .iter()
        .flatten()
        .filter_map(|write| seen_write(view, write))
        .collect();
    let is_seen = |path: &Path| seen.iter().any(|(start, _)| start == path);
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
            && !is_seen(path)
            && (blamed
                || (region.access.is_hidden()
                    && names(command)
                    && !names_opening(view, path, command)))
        {
            blocks.push(protected(&shown, region, blamed));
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
    if blocks.len() == before && said(&read_only) {
        blocks.push(match complaints.lines().find_map(|line| read_only_path(view, line)) {
            Some(path) => needing(format!("a write to {path}"), "write", &path),
            None => Block {
                what: "a write to a read-only path".into(),
                brief: "a write".into(),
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

/// A write that the journal saw, with the start of the region that stopped it. `None` if it would fail anywhere.
pub(super) fn seen_write(view: &View, write: &BlockedWrite) -> Option<(PathBuf, Block)> {
    let (path, site) = (Path::new(&write.path), &view.site);
    let (start, region) = view.plan.enforced_at(path);
    if region.access.is_protected() {
        return Some((start.to_owned(), protected(&site.show(start), region, true)));
    }
    let shown = site.show(path);
    if start == Path::new("/dev") {
        let is_device = path.exists() && !super::is_own_device(path);
        return is_device.then(|| {
            (start.to_owned(), Block::needing(format!("the use of {shown}"), "devices", &shown))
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
        if write.is_exclusive { final_name(path, &site.dirs.home) } else { path.to_owned() };
    let mut block = Block::needing(format!("a write to {shown}"), "write", &site.show(&wanted));
    if let Some(why) =
        Exit::to_write(&view.plan, &wanted, &site.dirs.home).and_then(|exit| exit.barred)
    {
        (block.what, block.remedy) = (format!("a write to {shown}: {why}"), None);
    }
    Some((start.to_owned(), block))
}

/// What to ask for in place of a lock or a temporary file: the file that it stands for, or else its folder.
pub(super) fn final_name(path: &Path, home: &Path) -> PathBuf {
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
        brief: format!("{} {shown}", if changed { "write" } else { "read" }),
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
