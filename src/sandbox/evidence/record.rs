//! Keeps each baseline on disk for as long as it is in force, so that `recovery` can finish the
//! guard's work after a kill. Nothing is flushed: a kill loses no write that has returned.
//!
//! A process has one folder in `guard/` of the data folder, and holds a lock on it while it lives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

use serde::Serialize;

use super::activity::{Activity, Contents};
use super::stored::{self, Header, Line, Repository, Was};
use super::tips::{Ids, Tips};
use crate::diagnostics::OrLog;
use crate::fs::ctime::coarse_now;
use crate::fs::files;
use crate::fs::folders;
use crate::planner::Scope;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Presence};
use crate::sync::lock;
use crate::workspace::locations::bash;

pub const FOLDER: &str = "guard";
/// How the name of a baseline's file starts.
pub const BASELINE: &str = "baseline-";
/// An empty file, made at the moment when the folder's owner died.
pub const END: &str = "end";

/// The part of a baseline that goes on disk.
pub struct Noted<'a> {
    pub plan: &'a Plan,
    pub scope: &'a Scope,
    pub granted: &'a [PathBuf],
    pub configs: &'a [(PathBuf, Contents)],
    pub tips: &'a Tips,
}

/// The baselines of one sandbox.
#[derive(Default)]
pub struct Records(Mutex<State>);

#[derive(Default)]
struct State {
    folder: Option<Arc<Folder>>,
    files_made: u64,
    /// The lists of tips that are on disk, each with its file's name.
    lists: Vec<(Arc<Ids>, String)>,
    in_force: Vec<Weak<Record>>,
}

struct Folder {
    path: PathBuf,
    _lock: File,
    timekeeper: Child,
}

/// One baseline's file.
pub struct Record {
    path: PathBuf,
    file: File,
    written: Mutex<Activity>,
    /// `None` for the record of a killed process, which stays until its findings have been told.
    owner: Option<Arc<Folder>>,
}

impl Records {
    /// `None` where commands can write nothing of the user's.
    pub fn begin(&self, baseline: &Noted, data: &Path) -> io::Result<Option<Arc<Record>>> {
        if baseline.plan.is_overlaid || baseline.plan.write_roots().next().is_none() {
            return Ok(None);
        }
        let mut state = lock(&self.0);
        let folder = match state.folder.take().filter(|folder| folder.path.exists()) {
            Some(folder) => folder,
            None => {
                state.lists.clear();
                Arc::new(Folder::make(data)?)
            }
        };
        state.folder = Some(folder.clone());
        let header = state.header(baseline, &folder.path)?;
        let path = folder.path.join(state.new_name(BASELINE));
        let file = File::options().append(true).create_new(true).open(&path)?;
        let record =
            Arc::new(Record { path, file, written: Mutex::default(), owner: Some(folder) });
        record.add(&header)?;
        state.in_force.retain(|record| record.strong_count() > 0);
        state.in_force.push(Arc::downgrade(&record));
        Ok(Some(record))
    }

    /// Adds what is new in `activity` to each record.
    pub fn add(&self, activity: &Activity) -> io::Result<()> {
        let state = lock(&self.0);
        state.in_force.iter().filter_map(Weak::upgrade).try_for_each(|it| it.catch_up(activity))
    }
}

impl State {
    fn new_name(&mut self, start: &str) -> String {
        self.files_made += 1;
        format!("{start}{:010}", self.files_made)
    }

    fn header(&mut self, baseline: &Noted, folder: &Path) -> io::Result<Header> {
        for (_, name) in self.lists.extract_if(.., |(ids, _)| Arc::strong_count(ids) == 1) {
            fs::remove_file(folder.join(name)).or_log();
        }
        let mut repositories = Vec::new();
        for (common, tips) in &baseline.tips.0 {
            let lists =
                tips.lists().filter(|ids| !ids.is_empty()).map(|ids| self.list(ids, folder));
            repositories.push(Repository {
                common: common.into(),
                top: (&tips.top).into(),
                loose: tips.loose.iter().cloned().collect(),
                lists: lists.collect::<io::Result<_>>()?,
            });
        }
        let write_grants = baseline.scope.grants.iter().filter_map(|grant| match grant {
            Grant::Write(path) => Some(path),
            _ => None,
        });
        let configs = baseline.configs.iter();
        Ok(Header {
            version: stored::VERSION,
            began_at: coarse_now(),
            regions: regions(baseline.plan).map(|(path, was)| (path.into(), was)).collect(),
            links: stored::paths(baseline.plan.links()),
            is_mediated: baseline.plan.is_mediated,
            write_grants: stored::paths(write_grants),
            granted: stored::paths(baseline.granted),
            configs: configs.map(|(path, before)| (path.into(), stored::files(before))).collect(),
            repositories,
        })
    }

    fn list(&mut self, ids: &Arc<Ids>, folder: &Path) -> io::Result<String> {
        if let Some((_, name)) = self.lists.iter().find(|(known, _)| Arc::ptr_eq(known, ids)) {
            return Ok(name.clone());
        }
        let name = self.new_name("tips-");
        fs::write(folder.join(&name), ids.iter().flat_map(|id| [id, "\n"]).collect::<String>())?;
        self.lists.push((ids.clone(), name.clone()));
        Ok(name)
    }
}

/// All that the guard asks of a plan.
fn regions(plan: &Plan) -> impl Iterator<Item = (&Path, Was)> {
    plan.regions().filter_map(|(path, region)| {
        let was = match (region.access, region.presence) {
            (_, Presence::Absent) => return None,
            _ if region.writes_through() => Was::Writable,
            _ if !plan.above(path).writes_through() => return None,
            (Access::Floor, Presence::Fixed(file)) => Was::Floor(file.inode, file.born),
            _ => Was::Closed,
        };
        Some((path, was))
    })
}

impl Folder {
    fn make(data: &Path) -> io::Result<Self> {
        let name = format!("{}-{:016x}", std::process::id(), fastrand::u64(..));
        let path = data.join(FOLDER).join(&name);
        // Until it is locked, another Backstay would take it for a killed one's.
        let unlisted = path.with_file_name(format!(".{name}"));
        files::create_private_folder(&unlisted)?;
        let lock = File::open(&unlisted)?;
        lock.lock()?;
        fs::rename(&unlisted, &path)?;
        Ok(Self { timekeeper: start_timekeeper(&path.join(END))?, path, _lock: lock })
    }
}

/// A process that makes `end` when we die, which closes its input. A heartbeat of our own would not
/// do: it would stop with Ctrl-Z, and the commands run on.
fn start_timekeeper(end: &Path) -> io::Result<Child> {
    let mut command = Command::new(bash().map_err(|problem| io::Error::other(problem.message))?);
    command.args(["--norc", "-c", r#"read -r _; : >> "$1""#, "timekeeper"]).arg(end);
    command.env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.timekeeper.kill().or_log();
        self.timekeeper.wait().or_log();
        folders::remove_tree(&self.path);
    }
}

impl Record {
    pub fn of_killed(path: &Path) -> io::Result<Self> {
        let mut file = File::options().append(true).open(path)?;
        // The kill may have cut its last line short.
        file.write_all(b"\n")?;
        Ok(Self { path: path.to_owned(), file, written: Mutex::default(), owner: None })
    }

    pub fn add(&self, line: &impl Serialize) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        (&self.file).write_all(&bytes)
    }

    fn catch_up(&self, now: &Activity) -> io::Result<()> {
        let mut written = lock(&self.written);
        let is_new = |known: &BTreeMap<_, _>, floor, contents| {
            known.get(floor).is_none_or(|known| !Arc::ptr_eq(known, contents))
        };
        for (floor, contents) in &now.lifted {
            if is_new(&written.lifted, floor, contents) {
                self.add(&Line::Lifted(floor.into(), stored::files(contents)))?;
                written.lifted.insert(floor.clone(), contents.clone());
            }
        }
        for floor in &now.accepted {
            if !written.accepted.contains(floor) {
                self.add(&Line::Accepted(floor.into()))?;
                written.accepted.push(floor.clone());
            }
        }
        if now.has_moved_refs && !written.has_moved_refs {
            self.add(&Line::MovedRefs)?;
            written.has_moved_refs = true;
        }
        if now.has_fetched && !written.has_fetched {
            self.add(&Line::Fetched)?;
            written.has_fetched = true;
        }
        Ok(())
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.owner.is_some() {
            fs::remove_file(&self.path).or_warn();
        }
    }
}
