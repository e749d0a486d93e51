//! Finishes the guard's work for a Backstay that was killed while a call or a job ran.
//!
//! Its baselines are read back, and enforced as usual. The one difference is that the user has had
//! time to work since, so file times decide what its commands can have written.
//!
//! A file that a command made is still the command's after the user appends to it or changes its
//! mode. The record stays until the user has been told, so a second kill loses nothing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::baseline::{Baseline, Since};
use super::lifetime::Lifetime;
use super::offence::Offence;
use super::quarantine::{self, Quarantined};
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::planner::Scope;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Region};
use crate::problem::Problem;
use crate::sandbox::evidence::activity::Activity;
use crate::sandbox::evidence::record::{BASELINE, END, FOLDER, Record};
use crate::sandbox::evidence::stored::{self, Header, Line, Was};
use crate::sandbox::evidence::tips::{OfRepository, Tips};
use crate::sandbox::handle::Sandbox;
use crate::workspace::Workspace;

/// A child that a killed process had just forked holds its lock for a moment longer.
const LOCK_TRIES: usize = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// What killed processes had left. Until `close`, the next start would find and name it again.
#[derive(Default)]
pub struct Recovered {
    pub quarantined: Vec<Quarantined>,
    folders: Vec<(PathBuf, File)>,
}

impl Recovered {
    pub const NOTICE: &str =
        "an earlier Backstay was killed here while a command ran, so the guard has looked now";

    /// For once the user has been told.
    pub fn close(self) {
        self.folders.iter().for_each(|(folder, _lock)| folders::remove_tree(folder));
    }
}

/// Quarantines what the commands of killed processes planted in and around this project.
pub fn recover(sandbox: &Sandbox, workspace: &Workspace) -> Result<Recovered, Problem> {
    let mut recovered = Recovered::default();
    for entry in fs::read_dir(workspace.dirs.data.join(FOLDER)).into_iter().flatten().flatten() {
        let folder = entry.path();
        let Some(lock) = lock_if_abandoned(&folder) else { continue };
        let unread = |error: std::io::Error| {
            let what = format!(
                "cannot read what a killed Backstay left in {}",
                workspace.dirs.show(&folder)
            );
            Problem::caused(what, &error)
                .fix("look over the project's floors, then remove that folder")
        };
        let Some(baselines) = read_baselines(&folder).map_err(unread)? else { continue };
        let is_here = |root: &Path| {
            root.starts_with(&workspace.project.path) || workspace.project.path.starts_with(root)
        };
        if !baselines.is_empty() && !baselines.iter().any(|it| it.write_roots().any(is_here)) {
            continue;
        }
        for stored in baselines {
            let lifetime = Lifetime::of(&folder, stored.header.began_at).map_err(unread)?;
            let record = Record::of_killed(&stored.path).map_err(unread)?;
            recovered.quarantined.extend(stored.enforce(sandbox, lifetime, record)?);
        }
        recovered.folders.push((folder, lock));
    }
    Ok(recovered)
}

fn lock_if_abandoned(folder: &Path) -> Option<File> {
    let owner: u32 = folder.file_name()?.to_str()?.split('-').next()?.parse().ok()?;
    let lock = File::open(folder).or_log()?;
    for _ in 0..LOCK_TRIES {
        if lock.try_lock().is_ok() {
            return folder.exists().then_some(lock);
        }
        if Path::new(&format!("/proc/{owner}")).exists() && !folder.join(END).exists() {
            return None;
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    None
}

struct StoredBaseline {
    path: PathBuf,
    header: Header,
    lines: Vec<Line>,
}

/// `None` if a newer Backstay wrote them.
fn read_baselines(folder: &Path) -> std::io::Result<Option<Vec<StoredBaseline>>> {
    let entries = fs::read_dir(folder)?.flatten();
    let entries = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(BASELINE));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let mut baselines = Vec::new();
    for path in paths {
        let bytes = fs::read(&path)?;
        let mut lines = bytes.split(|byte| *byte == b'\n');
        // No command starts under a baseline before its first line is whole.
        let first = lines.next().map(serde_json::from_slice::<serde_json::Value>);
        let Some(Ok(first)) = first else { continue };
        if first["version"].as_u64() > Some(stored::VERSION.into()) {
            return Ok(None);
        }
        let lines = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        baselines.push(StoredBaseline { path, header: serde_json::from_value(first)?, lines });
    }
    Ok(Some(baselines))
}

impl StoredBaseline {
    fn write_roots(&self) -> impl Iterator<Item = &Path> {
        let roots = self.header.regions.iter().filter(|(_, was)| *was == Was::Writable);
        roots.map(|(path, _)| Path::new(path))
    }

    fn enforce(
        &self,
        sandbox: &Sandbox,
        lifetime: Lifetime,
        record: Record,
    ) -> Result<Vec<Quarantined>, Problem> {
        let header = &self.header;
        let scope = self.scope(&sandbox.view(Scope::default())?.plan);
        let view = sandbox.view(scope.clone())?;
        let mut granted: Vec<PathBuf> = header.granted.iter().map(Into::into).collect();
        let mut activity = Activity::default();
        let mut found = Vec::new();
        for line in &self.lines {
            match line {
                Line::Lifted(floor, files) => {
                    activity.lifted.insert(floor.into(), Arc::new(stored::contents(files)));
                }
                Line::Accepted(floor) => activity.accepted.push(floor.into()),
                Line::Granted(path) => granted.push(path.into()),
                Line::MovedRefs => activity.has_moved_refs = true,
                Line::Fetched => activity.has_fetched = true,
                Line::Taking { path, reason, replaced_mask, kept_at } => {
                    let reason = if *replaced_mask {
                        Offence::LostValues
                    } else {
                        Offence::AtFloor(reason.clone())
                    };
                    let path = Path::new(path);
                    let configs = header.configs.iter().map(|(_, files)| stored::contents(files));
                    let lifted = activity.lifted.values().map(|contents| (**contents).clone());
                    let earlier = configs.chain(lifted).find_map(|mut it| it.remove(path));
                    found.extend(quarantine::resume(
                        path,
                        reason,
                        kept_at.as_ref(),
                        earlier,
                        &view,
                    ));
                }
            }
        }
        let configs = header.configs.iter();
        let baseline = Baseline {
            with_secret_values: Vec::new(),
            plan: self.plan(&view.plan),
            scope,
            granted,
            configs: configs.map(|(path, files)| (path.into(), stored::contents(files))).collect(),
            tips: self.tips(),
            record: Ok(Some(Arc::new(record))),
            killed: Some(lifetime),
        };
        // The user may have moved refs since, so the journal's word counts where there was one.
        let since = if header.is_mediated { Since::Jobs } else { Since::Call };
        let (moved, view) = baseline.enforce_with(sandbox, since, &|_| false, || activity);
        found.extend(moved);
        view.map(|_| found)
    }

    /// A scope under which the floors of all its write roots are found, whatever this start may
    /// write.
    fn scope(&self, usual: &Plan) -> Scope {
        let grants = self.header.write_grants.iter().map(Path::new);
        let others = self.write_roots().filter(|root| !usual.enforced_at(root).1.writes_through());
        let mut roots: Vec<&Path> = grants.chain(others).filter(|root| root.exists()).collect();
        roots.sort();
        roots.dedup();
        let grants = roots.into_iter().map(|root| Grant::Write(root.to_owned())).collect();
        Scope { grants, ..Scope::default() }
    }

    fn plan(&self, now: &Plan) -> Plan {
        let region = |access| Region::new(access, "it was so when Backstay was killed");
        let mut plan = Plan::new(now.names.clone(), now.environment.clone());
        for (path, was) in &self.header.regions {
            let access = match was {
                Was::Writable => Access::Write,
                Was::Floor(..) => Access::Floor,
                Was::Closed => Access::Read,
            };
            plan.set(path, region(access));
        }
        plan.pin_links(self.header.links.iter().map(Into::into));
        // A command moves a floor only by way of a lift. Any other that has moved was moved by the user.
        let is_lifted = |path: &Path| {
            self.lines
                .iter()
                .any(|line| matches!(line, Line::Lifted(floor, _) if path.starts_with(floor)))
        };
        for (path, found) in now.regions().filter(|(_, found)| found.access == Access::Floor) {
            let Some(file) = found.presence.identity().filter(|file| file.born != 0) else {
                continue;
            };
            let earlier = self
                .header
                .regions
                .iter()
                .find(|(_, was)| *was == Was::Floor(file.inode, file.born));
            if earlier.is_some_and(|(earlier, _)| !is_lifted(earlier.as_ref())) {
                plan.set(path, region(Access::Floor));
            }
        }
        plan
    }

    fn tips(&self) -> Tips {
        let read = |name: &String| {
            let text = fs::read(self.path.with_file_name(name)).or_warn().unwrap_or_default();
            Arc::new(crate::sandbox::evidence::tips::ids_in(&text, 0))
        };
        let repositories = self.header.repositories.iter().map(|stored| {
            let tips = OfRepository {
                top: (&stored.top).into(),
                packed: Arc::default(),
                former: stored.lists.iter().map(read).collect(),
                loose: stored.loose.iter().cloned().collect(),
            };
            (PathBuf::from(&stored.common), tips)
        });
        Tips(BTreeMap::from_iter(repositories))
    }
}
