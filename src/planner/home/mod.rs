//! Closes the home folders, and opens what a command needs in them.
//!
//! `closed` says what starts closed. `always_open` finds what opens for every command, and `leads` where the
//! project leads. `opener` adds what the user and the exits have named, and has all of it searched for masks.
//!
//! Start at `Home::openings`, which the planner calls for each plan. `sandbox::backend::closing`
//! then turns the result into mounts.

mod always_open;
mod closed;
mod dependencies;
mod leads;
mod opener;
mod path_sources;
mod toolchains;
mod verdicts;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use always_open::AlwaysOpen;
use dependencies::Reader;
use leads::Leads;
pub use opener::closed_credential;
use opener::{MAX_ENTRIES, NamedBy, Opener, Openings};

use super::index::{Index, Search};
use super::scope::Scope;
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::git::index as git_index;
use crate::policy::closure::{Closure, Mark};
use crate::policy::exit::Grant;
use crate::policy::home_tables;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::workspace::locations::is_temporary;
use crate::workspace::{Workspace, repository, worktree};

/// Other registered projects open at the start while they have fewer entries than this in all. A larger one
/// opens when a call names it.
const PROJECTS_AT_START: usize = 10_000;

/// What the planner keeps of the closed folders from one plan to the next.
pub struct Home {
    known: Known,
    leads: Leads,
    /// What earlier calls could write, and the other projects that are searched. To read these needs no exit.
    already_open: BTreeSet<PathBuf>,
    project_entries_left: usize,
}

/// What holds for as long as the workspace does, and the disk is as the survey saw it.
struct Known {
    workspace: Arc<Workspace>,
    /// `None` before the first plan.
    global: Option<repository::Config>,
    /// What is closed where anything is, with nothing open. Leads are judged by it also with no sandbox,
    /// since what a command leaves then counts in a later conversation that has one.
    usual: Closure,
    /// `usual`, or empty where the workspace closes nothing.
    closure: Closure,
    always_open: AlwaysOpen,
    outside_sources: Vec<PathBuf>,
}

impl Known {
    fn nothing(workspace: &Arc<Workspace>) -> Self {
        Self {
            workspace: workspace.clone(),
            global: None,
            usual: Closure::default(),
            closure: Closure::default(),
            always_open: AlwaysOpen::default(),
            outside_sources: Vec::new(),
        }
    }

    fn find(workspace: &Arc<Workspace>, global: &repository::Config) -> Self {
        let mut known = Self {
            global: Some(global.clone()),
            usual: closed::closure(workspace),
            outside_sources: path_sources::outside(workspace),
            ..Self::nothing(workspace)
        };
        if closed::closes_anything(workspace) {
            known.closure = known.usual.clone();
            if !workspace.settings.sandbox.is_for_python {
                known.always_open = AlwaysOpen::find(workspace, &known.closure, global);
            }
        }
        known
    }
}

impl Home {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self {
            known: Known::nothing(workspace),
            leads: Leads::new(&workspace.dirs.data),
            already_open: BTreeSet::new(),
            project_entries_left: PROJECTS_AT_START,
        }
    }

    /// Looks at the disk again, and gives the closure with nothing open yet.
    pub fn refresh(&mut self, workspace: &Arc<Workspace>, global: &repository::Config) -> &Closure {
        let known = &self.known;
        if !(Arc::ptr_eq(&known.workspace, workspace)
            && known.global.as_ref() == Some(global)
            && known.always_open.survey.holds())
        {
            self.known = Known::find(workspace, global);
        }
        &self.known.closure
    }

    /// `was_busy` says that a call may have written in a write root since the last time.
    pub fn judge_leads(&mut self, index: &mut Index, was_busy: bool) {
        let reader = Reader { workspace: &self.known.workspace, closure: &self.known.usual };
        self.leads.update(index, &reader, &self.known.outside_sources, was_busy);
    }

    /// Whether it is a file of settings that commands see less its credentials.
    pub fn redacts(&self, path: &Path) -> bool {
        self.known.always_open.settings.get(path).is_some_and(|file| file.is_redacted)
    }

    /// Must come before a call can write in the index's write roots, or at these granted paths.
    pub fn begin_writing(&mut self, index: &Index, grants: &[Grant]) -> Result<(), Problem> {
        for grant in grants {
            if let Grant::Write(path) = grant
                && !self.known.workspace.is_in_root(path)
                && self.known.closure.top_of(path).is_some()
            {
                self.already_open.insert(path.clone());
            }
        }
        self.leads.verdicts.begin(index.writable_roots()).map_err(|error| {
            Problem::caused("cannot keep a record in Backstay's data folder", &error)
                .fix("check that its disk has room")
        })
    }

    /// For when no command runs any more.
    pub fn end(&mut self, index: &mut Index, was_busy: bool) {
        if self.leads.verdicts.has_begun() {
            if was_busy {
                index.refresh();
                self.judge_leads(index, was_busy);
            }
            self.leads.verdicts.end();
        }
    }

    /// Finds what opens for this call, and has the index search it. What is too large for that stays
    /// closed, and only a grant for it is an error.
    pub fn openings(&mut self, scope: &Scope, index: &mut Index) -> Result<Openings, Problem> {
        self.search_other_projects(scope, index);
        let Known { workspace, closure, always_open, .. } = &self.known;
        if workspace.policy.is_some() || workspace.settings.sandbox.is_for_python {
            return Ok(Openings::default());
        }
        let mut opener =
            Opener { workspace, closure, always_open, index, found: Openings::default() };
        opener.add_always_open();
        let own: Vec<PathBuf> = worktree::repository_of(&workspace.project.path)
            .into_iter()
            .chain([workspace.project.path.clone()])
            .chain(self.known.outside_sources.iter().cloned())
            .collect();
        for lead in self.leads.within(&own) {
            opener.add(&lead.target, lead.search, MAX_ENTRIES).or_log();
            opener.found.links.extend(lead.links.iter().cloned());
        }
        for path in
            self.already_open.iter().map(PathBuf::as_path).chain(workspace.repository_around())
        {
            opener.add(path, Search::Opened, usize::MAX).or_log();
        }
        let read_roots = workspace.read_roots()?;
        let named = [
            (&read_roots, NamedBy::ReadRoots),
            (&workspace.opened, NamedBy::Conversation),
            (&scope.opened, NamedBy::Line),
        ];
        for (paths, by) in named {
            for path in paths {
                opener.add_named(path, by).or_log();
            }
        }
        for grant in &scope.grants {
            if let Grant::Open(path) | Grant::Read(path) = grant {
                opener.add_granted(path)?;
            }
        }
        Ok(opener.finish())
    }

    fn search_other_projects(&mut self, scope: &Scope, index: &mut Index) {
        let Known { workspace, closure, .. } = &self.known;
        for project in
            workspace.other_projects.iter().filter(|_| !workspace.settings.sandbox.is_for_python)
        {
            if closure.top_of(&project.path).is_none() || self.already_open.contains(&project.path)
            {
                continue;
            }
            let is_named = scope.named.iter().any(|path| path.starts_with(&project.path));
            let limit = if is_named { MAX_ENTRIES } else { self.project_entries_left };
            if !is_named && (limit == 0 || tracks_more_than(&project.path, limit)) {
                continue;
            }
            let read = index
                .cover_up_to(&project.path, Search::Opened, limit)
                .map(Option::unwrap_or_default)
                .or_log();
            self.project_entries_left =
                self.project_entries_left.saturating_sub(read.unwrap_or(limit));
            if read.is_some() {
                self.already_open.extend(project.git_dirs.iter().chain([&project.path]).cloned());
            }
        }
    }

    /// Adds the closure to a plan that has its secrets and floors, and has yet to get its masks.
    pub fn close(&self, plan: &mut Plan, openings: Openings) {
        plan.closure = self.known.closure.clone();
        for (path, opening) in openings.paths {
            let (start, region) = plan.at(&path);
            // It is open already, as `known_hosts` is in a folder with a mask's name.
            if start == path && region.access == Access::Read {
                continue;
            }
            let is_extension = region.access == Access::Secret
                && home_tables::is_users_extension(&path, start)
                && self.is_peers_folder(start);
            let is_plain = region.access == Access::Read && region.backing == Backing::Host;
            let is_behind_private = is_temporary(&path)
                && !is_temporary(start)
                && matches!(region.backing, Backing::Private(_));
            if opening.is_named && (is_plain || is_behind_private) {
                plan.set(&path, Region::new(Access::Read, Reason::Opened));
            }
            if is_extension {
                plan.set(
                    &path,
                    Region::new(Access::Floor, Reason::from("an assistant runs code from it"))
                        .found(files::identity(&path)),
                );
            }
            plan.closure.open(&path);
            if let Some(reason) = opening.mask {
                let identity = files::identity(&path);
                plan.protect(path, Region::new(Access::Mask, reason).found(identity));
            }
        }
        self.show_settings(plan);
        let links: BTreeSet<PathBuf> =
            openings.links.into_iter().chain(plan.links().iter().cloned()).collect();
        let closed_links = links.into_iter().filter(|link| plan.is_closed(link));
        plan.closure.links =
            closed_links.filter_map(|link| Some((link.clone(), link.read_link().ok()?))).collect();
    }

    /// `folder` is free of links.
    fn is_peers_folder(&self, folder: &Path) -> bool {
        let home = &self.known.workspace.dirs.home;
        let is_it = |name: &&str| home.join(name).canonicalize().is_ok_and(|it| it == folder);
        home_tables::PEER_FOLDERS.iter().any(is_it)
    }

    fn show_settings(&self, plan: &mut Plan) {
        for (path, file) in &self.known.always_open.settings {
            let region = plan.at(path).1;
            if file.is_redacted && region.backing == Backing::Host {
                let reason =
                    if region.access == Access::Floor { region.reason } else { Reason::ToolConfig };
                let floor = Region { own: region.own, ..Region::new(Access::Floor, reason) };
                let content =
                    Backing::Content { bytes: file.shown.clone(), executable: file.is_executable };
                plan.set(path, floor.backed(content).found(Some(file.identity)));
            }
            if plan.closure.top_of(path).is_some() {
                plan.closure.mark(path, Mark::Snapshot(file.shown.clone()));
            }
        }
    }
}

/// Git's index tells this at once, where a search would first read that many entries.
fn tracks_more_than(project: &Path, count: usize) -> bool {
    let start =
        worktree::git_dir(project).and_then(|it| files::read_start(&it.join("index"), 12).ok());
    start.and_then(|start| git_index::count(&start)).is_some_and(|tracked| tracked > count as u64)
}
