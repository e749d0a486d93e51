//! Sets the config's `sandbox.allow` rules against the disk: where their paths lead, and whether
//! they may apply. A rule that would open a floor, or that a command could redirect, stays
//! inactive.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::current::Workspace;
use crate::config::{Rule, SandboxSettings};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::policy::exit::{Exit, Grant};
use crate::policy::names::Names;
use crate::policy::reason::Reason;
use crate::policy::rules::{self, Capability};
use crate::policy::tables::{TABLES, locate};

/// Why a rule opens nothing. Paths are as the user sees them.
#[derive(Debug, thiserror::Error)]
pub enum Inactive {
    #[error("it names no host")]
    NoHost,
    #[error("it names nothing under /dev")]
    NoDevice,
    #[error("its links form a loop")]
    LinkLoop,
    #[error("it leads through {link}, a link that a command could replace; name {target} instead")]
    ReplaceableLink { link: String, target: String },
    #[error("it holds the home folder, and so its floors")]
    HoldsHome,
    #[error("it overlaps the floor {floor} ({reason})")]
    OverlapsFloor { floor: String, reason: &'static str },
}

/// What the rule opens, or why it is inactive.
pub fn load(rule: &Rule, workspace: &Workspace) -> Result<Capability, Inactive> {
    match rule {
        Rule::Host { .. } => rules::host_of(rule).map(Capability::Host).ok_or(Inactive::NoHost),
        Rule::Socket { path } => real(path, workspace).map(Capability::Socket),
        Rule::Device { path } => match real(path, workspace)? {
            device if device.starts_with("/dev") => Ok(Capability::Device(device)),
            _ => Err(Inactive::NoDevice),
        },
        Rule::Write { under, project } => {
            let under = real(under, workspace)?;
            if let Some(why) = overlap(&under, workspace) {
                return Err(why);
            }
            let project = project.as_ref().map(|project| real(project, workspace)).transpose()?;
            Ok(Capability::Write { under, project })
        }
    }
}

/// The active rules, with their numbers in `backstay sandbox allow`.
pub fn active(workspace: &Workspace) -> Vec<(usize, Capability)> {
    let numbered = (1..).zip(&workspace.settings.sandbox.allow);
    numbered.filter_map(|(number, rule)| Some((number, load(rule, workspace).ok()?))).collect()
}

/// The rule that `a` would save for the exit. It is active, and matches the exit.
pub fn proposal(exit: &Exit, workspace: &Workspace) -> Option<Rule> {
    let written = |path: &Path| path.to_str().map(|_| workspace.dirs.show(path));
    let candidates = match &exit.grant {
        Grant::Host(host) => vec![Rule::Host { host: host.name.clone(), port: host.port }],
        Grant::Device(path) => vec![Rule::Device { path: written(path)? }],
        Grant::Socket(path) => vec![Rule::Socket { path: written(path)? }],
        Grant::Write(path) => {
            let project = Some(written(workspace.origin())?);
            // Where a file's folder is too wide, as the home folder is, the rule names the file.
            let places = [path.parent().filter(|_| !path.is_dir()), Some(path)];
            let places = places.into_iter().flatten().filter_map(written);
            places.map(|under| Rule::Write { under, project: project.clone() }).collect()
        }
        _ => Vec::new(),
    };
    candidates.into_iter().find(|rule| {
        rule.check().is_ok()
            && load(rule, workspace).is_ok_and(|opens| opens.allows(exit, workspace.origin()))
    })
}

/// A link that a command can replace would let it choose what the rule opens.
fn real(written: &str, workspace: &Workspace) -> Result<PathBuf, Inactive> {
    let (path, links) = files::locate(&workspace.dirs.expand(written)).ok_or(Inactive::LinkLoop)?;
    let ruled = workspace.settings.sandbox.allow.iter().filter_map(|rule| match rule {
        Rule::Write { under, .. } => Some(workspace.dirs.expand(under)),
        _ => None,
    });
    let writable: Vec<PathBuf> = (workspace.project_paths().map(Path::to_owned))
        .chain(workspace.configured_roots().or_log().unwrap_or_default())
        .chain(ruled.filter(|under| !workspace.dirs.home.starts_with(under)))
        .collect();
    match links.iter().find(|link| writable.iter().any(|root| link.starts_with(root))) {
        Some(link) => Err(Inactive::ReplaceableLink {
            link: workspace.dirs.show(link),
            target: workspace.dirs.show(&path),
        }),
        None => Ok(path),
    }
}

fn overlap(under: &Path, workspace: &Workspace) -> Option<Inactive> {
    let dirs = &workspace.dirs;
    if dirs.home.starts_with(under) {
        return Some(Inactive::HoldsHome);
    }
    let own = [dirs.config.clone(), dirs.config_file(), dirs.data.clone()]
        .into_iter()
        .chain(std::env::current_exe());
    let tables = [&TABLES.floors, &TABLES.secrets, &TABLES.redacted];
    let floors = own
        .map(|path| (path, "it is Backstay's own"))
        .chain(tables.into_iter().flat_map(|table| locate(table, dirs, &workspace.variables)));
    // Hundreds of floors lie in a few folders, and each call with an exit comes here.
    let mut links: HashMap<OsString, io::Result<PathBuf>> = HashMap::default();
    let mut floors = floors.flat_map(|(path, reason)| {
        let link_at = |step: &Path| {
            let above = step.parent().and_then(|folder| links.get(folder.as_os_str()));
            if matches!(above, Some(Err(error)) if error.kind() == io::ErrorKind::NotFound) {
                return None;
            }
            links.entry(step.into()).or_insert_with(|| step.read_link()).as_ref().ok().cloned()
        };
        let real = files::resolve(Path::new("/"), &path, link_at).ok();
        [Some(path), real].into_iter().flatten().map(move |path| (path, reason))
    });
    let by_path = floors.find(|(floor, _)| floor.starts_with(under) || under.starts_with(floor));
    let by_name = || {
        let names = Names::new(&SandboxSettings::default(), dirs).ok()?;
        under.ancestors().find_map(|part| {
            let name = Path::new(part.file_name()?);
            let git = (name == ".git").then_some(Reason::GitControl.text());
            Some((part.to_owned(), git.or_else(|| names.floor(name, true))?))
        })
    };
    let (floor, reason) = by_path.or_else(by_name)?;
    Some(Inactive::OverlapsFloor { floor: dirs.show(&floor), reason })
}
