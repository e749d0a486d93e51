//! Makes the `Plan` of a call: what it can read, write and reach, given the disk as it is now. The
//! planner reads a `Workspace` and the call's `Scope`, and enforces nothing. The sandbox turns the
//! plan into mounts, and the file tools follow it through a `View`.
//!
//! A plan gives each path one of these:
//!
//! | Word | A command can |
//! |---|---|
//! | write root | read and write it, as it can the project |
//! | floor | only read it, since it runs later with the user's rights, as `.git/hooks` does |
//! | mask | not read its secrets, as those of `.env`, unless a grant opens it |
//! | secret | never read it, as `~/.ssh` |
//! | closed | not see it until something opens it, as most of a home folder |
//!
//! Start at `Planner::real_view`, which lays these over each other in order: `roots`,
//! `protections`, `home`, `masks`, `version_control`, and last `grants` or a `policy_file`. `index`
//! keeps the search of the disk current between calls. `tests` shows the outcome as tables.

pub mod closed_credentials;
#[cfg(test)]
pub mod fixture;
pub mod git_logins;
mod grants;
mod home;
pub mod index;
pub mod layers;
mod mask_values;
mod masks;
mod moved_masks;
mod namespaces;
pub mod open_masks;
mod openings;
pub mod origins;
mod overlays;
mod policy_file;
pub mod protections;
mod recent;
mod roots;
mod scope;
mod second_names;
mod settled;
mod survey;
#[cfg(test)]
mod tests;
mod tracked;
pub mod version_control;
mod view;
pub mod worktrees;
mod wrapped;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

pub use home::closed_credential;
use index::Index;
use moved_masks::MovedMasks;
pub use namespaces::Namespaces;
use origins::Origins;
pub use overlays::{OverlayUse, Overlays};
pub use scope::Scope;
use tracked::Tracked;
pub use view::{Node, View};

use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files;
use crate::policy::exit::Grant;
use crate::policy::names::Names;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::policy::tables::{self, TABLES};
use crate::problem::Problem;
use crate::store::Store;
use crate::workspace::capabilities::TemporaryFolder;
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::{Folder, Workspace, repository, worktree};

/// One conversation's maker of plans. It keeps what it has learnt of the disk, so that a plan costs
/// only what has changed.
pub struct Planner {
    pub workspace: Arc<Workspace>,
    /// While it is set, every plan has throw-away write roots. It outlasts the namespaces that hold its
    /// layers, so that losing those fails the next plan and does not open the real files.
    /// It is dropped before `folder`, which can then remove the folders above them both.
    pub overlays: Option<Arc<Overlays>>,
    pub folder: Arc<Folder>,
    pub index: Index,
    /// False once a command has been seen to start without one.
    pub has_journal: bool,
    pub origins: Arc<Origins>,
    /// The commands that could write since the last plan. One that has ended counts once more.
    pub writers: Vec<Weak<OnceLock<String>>>,
    /// What the user should be told.
    pub notices: Vec<String>,
    has_warned_of_watches: bool,
    /// Whether a file tool has written since the last plan.
    has_tool_written: bool,
    home: home::Home,
    second_names: second_names::SecondNames,
    moved_masks: MovedMasks,
    tracked: Tracked,
    protections: protections::Protections,
    recent: recent::Recent,
}

impl Planner {
    pub fn new(workspace: Workspace, folder: Folder, store: Store) -> Result<Self, Problem> {
        // A command may have left a copy of their values anywhere.
        let opened = store.opened_masks()?;
        let is_here = |mask: &&std::path::PathBuf| mask.starts_with(&workspace.project.path);
        opened.iter().filter(is_here).for_each(|mask| mask_values::scrub_values_of(mask));
        let workspace = Arc::new(workspace);
        let mut index = index_for(&workspace, &folder)?;
        index
            .contents
            .once_masked
            .extend(store.masks("/".as_ref())?.into_iter().map(|(_, mask)| mask.path));
        Ok(Self {
            index,
            origins: Arc::default(),
            writers: Vec::new(),
            overlays: None,
            notices: Vec::new(),
            has_warned_of_watches: false,
            has_tool_written: false,
            home: home::Home::new(&workspace),
            second_names: Default::default(),
            workspace,
            folder: Arc::new(folder),
            has_journal: true,
            moved_masks: MovedMasks::new(store),
            tracked: Tracked::default(),
            protections: Default::default(),
            recent: Default::default(),
        })
    }

    pub fn move_to(&mut self, workspace: Workspace) -> Result<(), Problem> {
        let old = &self.workspace.settings.sandbox;
        let new = &workspace.settings.sandbox;
        if workspace.policy.is_some() && old.backend != new.backend {
            return Err(Problem::usage("the back end cannot change under a policy file")
                .fix("put sandbox.backend back, or start Backstay again"));
        }
        if (&old.mask, &old.unmask) != (&new.mask, &new.unmask)
            || self.workspace.settings.blanks_all() != workspace.settings.blanks_all()
        {
            self.index = index_for(&workspace, &self.folder)?;
            self.moved_masks.reset();
        }
        self.workspace = Arc::new(workspace);
        Ok(())
    }

    /// Keeps the secret values of the masks that these grants open out of all output, now and later.
    /// Gives those masks.
    pub fn open_masks(&self, grants: &[Grant]) -> Result<Vec<std::path::PathBuf>, Problem> {
        let held = self.moved_masks.current();
        let is_mask = |path: &&PathBuf| {
            held.contains_key(*path)
                || self.index.masks().contains_key(*path)
                || self.home.redacts(path)
                || (!self.workspace.is_in_root(path)
                    && closed_credential(path, &self.index.names, &self.workspace).is_some())
        };
        let mut opened = Vec::new();
        for grant in grants {
            let path = match grant {
                Grant::Read(path) => Some(path),
                Grant::Write(path) => Some(path).filter(is_mask),
                _ => None,
            };
            if let Some(path) = path {
                mask_values::scrub_values_of(path);
                self.moved_masks.store.remember_opened(path)?;
                opened.push(path.clone());
            }
        }
        Ok(opened)
    }

    /// For text from outside the sandbox, where every mask can be read.
    pub fn scrub_masks(&self) {
        let held = self.moved_masks.current();
        let masks = self.index.masks();
        masks.keys().chain(held.keys()).for_each(|mask| mask_values::scrub_values_of(mask));
    }

    /// Must come before a call with this scope can write, so that a kill leaves word of it.
    pub fn begin_writing(&mut self, scope: &Scope) -> Result<(), Problem> {
        if self.workspace.policy.is_none() {
            self.cover(&self.roots(scope)?, scope)?;
        }
        self.home.begin_writing(&self.index, &scope.grants)
    }

    /// For a file that a file tool has written, which may be a manifest.
    pub fn note_written(&mut self, path: PathBuf) {
        self.has_tool_written = true;
        // After a failure, the file tool's own record in the data folder has failed too, and said so.
        self.begin_writing(&Scope { grants: vec![Grant::Write(path)], ..Scope::default() })
            .or_warn();
    }

    /// For when a command has run so long that the watches, if they were put off, can be set meanwhile.
    pub fn begin_watching(&mut self) {
        if !std::mem::replace(&mut self.index.wants_watches, true) {
            self.index.refresh();
        }
    }

    /// If one command is all that will run, makes a plan while its namespaces are made. The search of the
    /// disk and the compiled patterns then serve its real plan.
    pub fn look_ahead(&mut self) {
        // A plan of the real files leaves their masks in the store, and a rehearsal leaves nothing.
        if !self.index.wants_watches && self.folder.may_leave_traces {
            let call = self.folder.for_call();
            self.real_view(&Scope::default(), None, &call.path).or_log();
            self.recent.note_search();
        }
    }

    /// Whether a call may have written in a write root since the last plan.
    fn was_busy(&self) -> bool {
        self.has_tool_written || !self.writers.is_empty()
    }

    /// The system's part of a plan: no project, and so no walk.
    pub fn bare(&self, namespaces: Option<&dyn Namespaces>) -> Result<View, Problem> {
        let workspace = &self.workspace;
        let mut plan = Plan::new(
            self.index.names.clone(),
            workspace.variables.contained(&workspace.settings.sandbox),
        );
        for (path, reason) in [
            ("/proc", "commands see only their own processes"),
            ("/dev", "commands see only a few harmless devices"),
            ("/run", "it holds the host's sockets and runtime secrets"),
        ] {
            plan.set(path, Region::new(Access::Read, reason).backed(Backing::Empty));
        }
        let temporary = match workspace.capabilities.temporary_folder {
            TemporaryFolder::InNamespaces => {
                namespaces.map(Namespaces::temporary_folders).unwrap_or_default()
            }
            TemporaryFolder::MountedAtTmp => {
                vec![(Path::new("/tmp"), self.folder.temporary_files())]
            }
            TemporaryFolder::Hosts => vec![(Path::new("/tmp"), "/tmp".into())],
            TemporaryFolder::InVariable => Vec::new(),
        };
        for (path, stand_in) in &temporary {
            let region =
                Region::new(Access::Write, "it is the conversation's private temporary folder");
            plan.set(path, region.backed(Backing::Private(stand_in.clone())));
        }
        let shell = Region::new(Access::Write, "the shell keeps its state there");
        plan.set(
            Path::new(OWN_FOLDER).join("shell"),
            shell.backed(Backing::Private(self.folder.shell())),
        );
        let host =
            Arc::new(files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?);
        let home_layer = namespaces.and_then(Namespaces::home_layer);
        let holder =
            namespaces.map_or_else(|| host.clone(), |namespaces| namespaces.root().clone());
        Ok(View {
            plan,
            workspace: workspace.clone(),
            scratch: self.folder.scratch(),
            host,
            holder,
            overlays: None,
            home_layer,
        })
    }

    /// The plan of a call, and the files as it shows them. `call` names a folder for what ends with the call.
    pub fn view(
        &mut self,
        scope: &Scope,
        namespaces: Option<&dyn Namespaces>,
        call: &Path,
    ) -> Result<View, Problem> {
        self.view_since(None, scope, namespaces, call)
    }

    /// Like `view`, and it may give a plan that was made a moment ago, though after `since`.
    pub fn view_since(
        &mut self,
        since: Option<Instant>,
        scope: &Scope,
        namespaces: Option<&dyn Namespaces>,
        call: &Path,
    ) -> Result<View, Problem> {
        let mut view = self.recent_view(since, scope, namespaces, call)?;
        if let Some(overlays) = &self.overlays {
            if !scope.grants.iter().all(|grant| overlays.used_for.takes(grant)) {
                return Err(Problem::failed(format!("{} grants no such exit", overlays.used_for)));
            }
            overlays.cover(&mut view.plan, &view.workspace, namespaces)?;
            view.overlays = Some(overlays.clone());
        }
        if self.index.wants_watches
            && self.index.is_partly_unwatched()
            && !std::mem::replace(&mut self.has_warned_of_watches, true)
        {
            self.notices.push("inotify's limits are reached, so each call searches some folders again; raise fs.inotify.max_user_watches and max_user_instances".into());
        }
        Ok(view)
    }

    /// Like `real_view`.
    fn recent_view(
        &mut self,
        since: Option<Instant>,
        scope: &Scope,
        namespaces: Option<&dyn Namespaces>,
        call: &Path,
    ) -> Result<View, Problem> {
        let conditions = |planner: &Self| recent::Conditions {
            index_looks: planner.index.looks,
            has_tool_written: planner.has_tool_written,
            has_journal: planner.has_journal,
            has_overlays: planner.overlays.is_some(),
            has_namespaces: namespaces.is_some(),
        };
        if self.recent.keep_if_fit(since, scope, &self.workspace, namespaces) {
            self.index.drain();
            if let Some(view) = self.recent.view(&conditions(self)) {
                return Ok(view);
            }
        }
        let begun = Instant::now();
        let view = self.real_view(scope, namespaces, call)?;
        // A plan that keeps something in its call's folder is that call's alone.
        if !call.exists() {
            self.recent.remember(view.clone(), scope.clone(), begun, conditions(self));
        }
        Ok(view)
    }

    /// Like `view`, with no overlays.
    pub fn real_view(
        &mut self,
        scope: &Scope,
        namespaces: Option<&dyn Namespaces>,
        call: &Path,
    ) -> Result<View, Problem> {
        let workspace = self.workspace.clone();
        let mut roots = self.roots(scope)?;
        let places =
            workspace.policy.as_ref().map(|policy| policy.places(&workspace, scope.read_only));
        if let Some(places) = &places {
            let is_searched = |(path, region): &Root| {
                *path == workspace.folder || (region.writes_through() && path.is_dir())
            };
            roots = places.clone().into_iter().filter(is_searched).collect();
        }
        let looked = Instant::now();
        let was_busy = self.was_busy();
        self.has_tool_written = false;
        self.writers.retain(|writer| writer.strong_count() > 0);
        let global = repository::Config::global(&workspace);
        let closure = self.home.refresh(&workspace, &global).clone();
        self.refresh(&roots, scope, &closure)?;
        self.home.judge_leads(&mut self.index, was_busy);
        let opened = self.home.openings(scope, &mut self.index)?;
        roots = places.map_or(roots, Vec::from_iter);
        let mut view = self.bare(namespaces)?;
        let plan = &mut view.plan;
        plan.indexed = self.index.writable_roots().map(Path::to_owned).collect();
        plan.is_mediated = self.has_journal
            && workspace.policy.is_none()
            && workspace.settings.undo.journal
            && self.overlays.is_none()
            && workspace.capabilities.has_supervisor;
        let paths: Vec<&Path> = roots.iter().map(|(path, _)| path.as_path()).collect();
        show_surroundings(plan, paths.iter().copied().chain([workspace.dirs.home.as_path()]));
        if let (Some(namespaces), None) = (namespaces, &workspace.policy) {
            namespaces
                .add_caches(plan, &paths, call)
                .map_err(|error| Problem::caused("cannot make the private caches", &error))?;
        }
        for (path, region) in &roots {
            // A root within another needs no mount, and one would stand in the way of renames.
            if path.parent().is_some()
                && !(region.writes_through() && plan.at(path).1.writes_through())
            {
                plan.set(path, region.clone());
            }
        }
        let granted: Vec<PathBuf> = scope.granted_folders().cloned().collect();
        self.protections.add(plan, &workspace, &self.index, &global, &granted);
        for folder in
            self.moved_masks.locked.iter().filter(|folder| crate::fs::folders::is_locked(folder))
        {
            protections::add_locked(plan, folder, files::identity(folder));
        }
        self.open_up(plan);
        openings::add_toolchains(plan, &workspace);
        self.home.close(plan, opened);
        let copies = self.folder.live().join("git-configs");
        git_logins::hide(plan, &self.index, &workspace, namespaces.map(|_| copies.as_path()))
            .map_err(|error| Problem::caused("cannot copy git's config", &error))?;
        let masks = self.add_masks(
            &mut view,
            namespaces.filter(|_| !workspace.settings.blanks_all()),
            looked,
        )?;
        let is_granted = |path: &Path| {
            let origin =
                view.plan.copies.iter().find(|(copy, _)| copy == path).map(|(_, origin)| &**origin);
            let mut masks = [path].into_iter().chain(origin);
            masks.any(|mask| scope.grants.iter().any(|grant| grant.opens_mask(mask)))
        };
        let (open, shut): (Vec<_>, Vec<_>) =
            masks.into_iter().partition(|(path, _)| is_granted(path));
        version_control::shield(&mut view, &shut, &open, &global);
        workspace.wrapped.iter().for_each(|it| wrapped::add(&mut view.plan, it));
        // Git tidies up in the background after a commit or a merge, and the call's end would kill that half way.
        view.plan.environment.set_git("gc.autoDetach", "false");
        match &workspace.policy {
            Some(policy) => policy
                .close(&mut view.plan, &workspace)
                .map_err(|error| Problem::caused("cannot list /", &error))?,
            None => grants::add(&mut view.plan, &workspace, &scope.grants)?,
        }
        let repositories =
            self.index.found().filter(|(_, found)| **found == index::Found::Repository);
        let is_writable = |top: &&Path| {
            worktree::git_dir(top).is_some_and(|dir| view.plan.at(&dir).1.writes_through())
        };
        view.plan.repositories = repositories
            .filter_map(|(path, _)| path.parent())
            .filter(is_writable)
            .map(Path::to_owned)
            .collect();
        if view.plan.is_mediated {
            worktrees::keep_whole(&mut view);
        }
        Ok(view)
    }

    /// Adds what shows through hidden folders, and the variables that go with it.
    fn open_up(&self, plan: &mut Plan) {
        let workspace = &self.workspace;
        for (path, reason) in
            tables::locate(&TABLES.openings, &workspace.dirs, &workspace.variables)
        {
            let Some(at) = path
                .parent()
                .and_then(files::locate)
                .zip(path.file_name())
                .map(|((folder, _), name)| folder.join(name))
            else {
                continue;
            };
            let Ok(real) = path.canonicalize() else { continue };
            // A link there must not bring a masked file into view.
            let is_same_file = real == at || (real.file_name() == at.file_name() && real.is_file());
            if plan.at(&at).1.backing == Backing::Empty
                && (is_same_file || plan.at(&real).1.backing == Backing::Host)
            {
                let backing = if real == at { Backing::Host } else { Backing::Private(real) };
                plan.set(at, Region::new(Access::Read, reason).backed(backing));
            }
        }
        let scratch = self.folder.scratch();
        plan.set(
            &scratch,
            Region::new(Access::Write, "it is the conversation's scratch folder")
                .backed(Backing::Private(scratch.clone())),
        );
        if workspace.capabilities.temporary_folder == TemporaryFolder::InVariable {
            let own_tmp = self.folder.temporary_files();
            plan.set(
                &own_tmp,
                Region::new(Access::Write, "it is the conversation's $TMPDIR")
                    .backed(Backing::Private(own_tmp.clone())),
            );
        }
        let environment = &mut plan.environment;
        environment.set("SCRATCH", scratch);
        environment.set("BACKSTAY_CONTAINED", "1");
        for name in ["TMPDIR", "TMP", "TEMP"] {
            if environment.get(name).is_some() {
                environment.set(name, "/tmp");
            }
        }
        // Its cache lies on another mount than the project, where hard links cannot reach.
        environment.0.entry("UV_LINK_MODE".into()).or_insert_with(|| "copy".into());
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        let was_busy = self.was_busy();
        self.home.end(&mut self.index, was_busy);
    }
}

fn index_for(workspace: &Workspace, folder: &Folder) -> Result<Index, Problem> {
    let names = Names::new(&workspace.settings.sandbox, &workspace.dirs).map_err(|error| {
        Problem::usage(format!("sandbox.mask or sandbox.unmask holds a bad glob: {error}"))
            .fix("correct it in the config")
    })?;
    let Workspace { settings, dirs, .. } = workspace;
    let names = if settings.blanks_all() { names.without_samples() } else { names };
    let cache = std::fs::metadata("/proc/self/exe").or_log().map(|binary| {
        let globs = (&settings.sandbox.mask, &settings.sandbox.unmask, settings.blanks_all());
        index::Cache {
            folder: dirs.data.join("index"),
            rules: format!("{:?} {globs:?} {:?}", Stamp::of(&binary), dirs.home),
            is_writable: folder.may_leave_traces,
        }
    });
    Ok(Index::new(Arc::new(names), &dirs.home, cache))
}

/// A project or home under `/tmp` would vanish behind the private one, so its top folder shows through.
fn show_surroundings<'a>(plan: &mut Plan, places: impl Iterator<Item = &'a Path>) {
    for place in places {
        let (start, region) = plan.at(place);
        if let (Backing::Private(_), Some(top)) =
            (&region.backing, place.ancestors().find(|folder| folder.parent() == Some(start)))
            && top.is_dir()
        {
            plan.set(top, Region::new(Access::Read, "it lies outside every write root"));
        }
    }
}

/// A folder that commands work in, and how.
type Root = (PathBuf, Region);
