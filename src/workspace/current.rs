//! The `Workspace`: the project, whether it is registered, and the settings in force. It also
//! says how a path is shown to the user and the model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::capabilities::Capabilities;
use super::fit_roots::{Unfit, is_disposable_root, unfit_as_root};
use super::inheritance::{self, Heir};
use super::policy_file::Policy;
use super::worktree;
use super::wrapped::Wrapped;
use crate::config::{Dirs, NamedProvider, Settings};
use crate::diagnostics::OrLog;
use crate::policy::environment::Variables;
use crate::policy::rules;
use crate::policy::tables::{CacheEntry, TABLES, expand};
use crate::problem::Problem;
use crate::protocol::{Host, Mode};
use crate::store::{Project, Store};

#[derive(Clone)]
pub struct Workspace {
    pub dirs: Dirs,
    pub settings: Settings,
    /// The capabilities of the back end that the settings name.
    pub capabilities: Capabilities,
    /// The user's own environment.
    pub variables: Variables,
    /// Where commands start: the project, or a folder in it.
    pub folder: PathBuf,
    pub project: Project,
    pub registration: Registration,
    /// Set if the project is a worktree that has its registration from another.
    pub heir: Option<Heir>,
    pub other_projects: Vec<Project>,
    /// Where the registered projects have their linked worktrees, in which conversations can write too.
    pub worktrees: Vec<PathBuf>,
    /// A policy file, which takes the place of the write roots and the allowed hosts.
    pub policy: Option<Arc<Policy>>,
    /// Set under `backstay wrap`.
    pub wrapped: Option<Arc<Wrapped>>,
    /// Text with an injection hit is in the model's context.
    pub tainted: bool,
    /// The paths that the user's messages name, and that `read` exits have opened for the conversation.
    pub opened: Vec<PathBuf>,
}

/// Whether the user has made the folder a project, and so a write root.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Registration {
    Registered,
    Unregistered,
    /// The home folder or one above it, which is never a write root.
    Home,
}

impl Workspace {
    /// The nearest registered project that holds `folder`, or else `folder` itself.
    pub fn find(
        dirs: Dirs,
        settings: Settings,
        capabilities: Capabilities,
        folder: &Path,
        store: &Store,
    ) -> Result<Self, Problem> {
        let folder = real_folder(folder)?;
        let mut other_projects = store.projects()?;
        other_projects.retain(|project| !dirs.home.starts_with(&project.path));
        let mut worktrees = inheritance::all_worktrees(&other_projects);
        worktrees.retain(|top| !dirs.home.starts_with(top));
        let mut variables = Variables(std::env::vars_os().collect());
        let heir = inheritance::heir_at(&folder, &other_projects)
            .filter(|heir| unfit_as_root(&heir.top, &dirs, &variables).is_none());
        let nearest = other_projects.iter().rposition(|project| folder.starts_with(&project.path));
        let unregistered = || Project { path: folder.clone(), git_dirs: Vec::new() };
        let (project, registration) = match nearest {
            _ if let Some(heir) = &heir => (heir.project.clone(), Registration::Registered),
            Some(index) => (other_projects.remove(index), Registration::Registered),
            // The store does not hear of this, so the folder stays read-only in other profiles.
            None if settings.sandbox.is_disposable && is_disposable_root(&folder, &dirs) => {
                let git_dirs = describe_project(&folder, &dirs, &variables).map(|it| it.git_dirs);
                let git_dirs = git_dirs.unwrap_or_default();
                (Project { path: folder.clone(), git_dirs }, Registration::Registered)
            }
            None if dirs.home.starts_with(&folder) => (unregistered(), Registration::Home),
            None => (unregistered(), Registration::Unregistered),
        };
        // Their names need not look secret.
        for name in settings.model.providers.iter().flat_map(NamedProvider::variables) {
            variables.0.remove(std::ffi::OsStr::new(name));
        }
        Ok(Self {
            dirs,
            settings,
            capabilities,
            variables,
            folder,
            project,
            registration,
            heir,
            other_projects,
            worktrees,
            policy: None,
            wrapped: None,
            tainted: false,
            opened: Vec::new(),
        })
    }

    /// A made-up project that knows of no other.
    pub fn alone(
        dirs: Dirs,
        settings: Settings,
        capabilities: Capabilities,
        variables: Variables,
        folder: PathBuf,
    ) -> Self {
        let project = Project { path: folder.clone(), git_dirs: Vec::new() };
        Self {
            dirs,
            settings,
            capabilities,
            variables,
            folder,
            project,
            registration: Registration::Registered,
            heir: None,
            other_projects: Vec::new(),
            worktrees: Vec::new(),
            policy: None,
            wrapped: None,
            tainted: false,
            opened: Vec::new(),
        }
    }

    /// `folder`, and each above it up to the project's top.
    pub fn folders_up_from<'a>(&self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        folder.ancestors().take_while(|it| it.starts_with(&self.project.path))
    }

    /// The project whose rules and trust hold here.
    pub fn origin(&self) -> &Path {
        self.heir.as_ref().map_or(&self.project.path, |heir| &heir.origin)
    }

    /// Whether this is another checkout of a worktree's repository, or a folder around it or in it.
    pub fn is_sibling(&self, path: &Path) -> bool {
        self.heir.as_ref().is_some_and(|heir| {
            heir.origin.starts_with(path) || inheritance::are_siblings(path, &heir.top)
        })
    }

    /// The hosts that every command reaches with no exit. After an injection hit there are none.
    pub fn open_hosts(&self) -> Vec<Host> {
        if self.tainted { Vec::new() } else { rules::open_hosts(&self.settings) }
    }

    /// The hosts that the config names, and that are exits all the same: those of rules, and after an
    /// injection hit those that were open.
    pub fn ruled_hosts(&self) -> Vec<Host> {
        let suspended = if self.tainted { rules::open_hosts(&self.settings) } else { Vec::new() };
        [rules::hosts(&self.settings), suspended].concat()
    }

    /// The top of the worktree of which the project is only a subfolder. A home folder that is kept in git is none.
    pub fn repository_around(&self) -> Option<&Path> {
        worktree::worktree_of(&self.project.path)
            .filter(|top| *top != self.project.path && !self.dirs.home.starts_with(top))
    }

    /// With `workspace.expose_paths = false`: the variables that stand for the write roots.
    pub fn aliases(&self) -> Vec<(String, PathBuf)> {
        if self.settings.workspace.expose_paths {
            return Vec::new();
        }
        let own = Some(&self.project).filter(|_| self.registration != Registration::Home);
        let others = self.other_projects.iter().map(|project| project.path.clone());
        let roots = (self.project.git_dirs.iter().cloned())
            .chain(self.configured_roots().or_log().unwrap_or_default())
            .chain(others);
        let numbered = (1..).zip(roots).map(|(number, root)| (format!("ROOT_{number}"), root));
        own.map(|own| ("WORKSPACE".to_owned(), own.path.clone()))
            .into_iter()
            .chain(numbered)
            .collect()
    }

    /// The folder of each project, and of the working one unless it holds the home folder.
    pub fn project_paths(&self) -> impl Iterator<Item = &Path> {
        let own = (self.registration != Registration::Home).then_some(&self.project);
        self.other_projects
            .iter()
            .chain(own)
            .map(|project| &project.path)
            .chain(&self.worktrees)
            .map(PathBuf::as_path)
    }

    /// Each project, its git folders and its worktrees, whatever the mode. The home folder is never among them.
    pub fn project_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.registered_folders().chain(self.worktrees.iter().cloned())
    }

    /// The same, less the worktrees that this conversation is not in.
    pub fn registered_folders(&self) -> impl Iterator<Item = PathBuf> {
        let projects = self.other_projects.iter().chain([&self.project]);
        projects
            .filter(|project| !self.dirs.home.starts_with(&project.path))
            .flat_map(|project| project.git_dirs.iter().chain([&project.path]).cloned())
    }

    /// Whether it lies in a write root, or in another project that a call can make one by naming it.
    pub fn is_writable_when_named(&self, path: &Path) -> bool {
        let others = self.other_projects.iter().filter(|project| !self.is_sibling(&project.path));
        let projects =
            others.chain([&self.project]).flat_map(|it| it.git_dirs.iter().chain([&it.path]));
        let configured = self.configured_roots().unwrap_or_default();
        projects.chain(&configured).any(|root| path.starts_with(root))
    }

    /// The folders of `sandbox.write_roots` that exist.
    pub fn configured_roots(&self) -> Result<Vec<PathBuf>, Problem> {
        let checked = |entry: &String| {
            let path = self.dirs.expand(entry).canonicalize().ok()?;
            Some(
                match unfit_as_root(&path, &self.dirs, &self.variables)
                    .or_else(|| (!path.is_dir()).then_some(Unfit::NoFolder))
                {
                    Some(why) => Err(Problem::usage(format!(
                        "sandbox.write_roots cannot hold {entry}: {why}"
                    ))
                    .fix("take it out of the config, or name a narrower folder")),
                    None => Ok(path),
                },
            )
        };
        self.settings.sandbox.write_roots.iter().filter_map(checked).collect()
    }

    /// Whether a command of some conversation can write there with no grant.
    pub fn could_write(&self, path: &Path) -> bool {
        self.is_in_root(path) || self.worktrees.iter().any(|top| path.starts_with(top))
    }

    /// Whether it lies in a project or a configured write root. Those are searched for masks, and need no opening.
    pub fn is_in_root(&self, path: &Path) -> bool {
        let configured =
            self.settings.sandbox.write_roots.iter().map(|root| self.dirs.expand(root));
        self.registered_folders().chain(configured).any(|root| path.starts_with(root))
    }

    /// `sandbox.read_roots`, as they are written.
    pub fn read_roots(&self) -> Result<Vec<PathBuf>, Problem> {
        let checked = |entry: &String| {
            let path = self.dirs.expand(entry);
            match path.canonicalize().is_ok_and(|real| self.dirs.home.starts_with(real)) {
                true => Err(Problem::usage(format!(
                    "sandbox.read_roots cannot hold {entry}: a home folder never opens whole"
                ))
                .fix("name the folders in it that commands need")),
                false => Ok(path),
            }
        };
        self.settings.sandbox.read_roots.iter().map(checked).collect()
    }

    /// The folders that `sandbox.caches` names, there or not. A built-in one comes with its entry.
    pub fn caches(&self) -> Vec<(PathBuf, Option<&'static CacheEntry>)> {
        let mut caches = Vec::new();
        for name in &self.settings.sandbox.caches {
            if name != "default" {
                caches.push((self.dirs.expand(name), None));
                continue;
            }
            for entry in &TABLES.caches {
                let moved =
                    entry.variable.iter().flat_map(|variable| self.variables.paths(variable));
                let usual = expand(&entry.path, &self.dirs, &self.variables);
                caches.extend(moved.chain(usual).next().map(|path| (path, Some(entry))));
            }
        }
        caches
    }

    /// Makes the working folder the project, registered or not.
    pub fn adopt_folder(&mut self) -> Result<(), Problem> {
        if self.registration != Registration::Registered || self.project.path != self.folder {
            self.project = describe_project(&self.folder, &self.dirs, &self.variables)?;
            self.registration = Registration::Registered;
        }
        Ok(())
    }

    /// Makes the repository around the working folder the project, since git needs all of it. Where there is
    /// none that can be a write root, it is the folder itself.
    pub fn adopt_repository(&mut self) -> Result<(), Problem> {
        self.adopt_folder()?;
        let whole =
            self.repository_around().map(|top| describe_project(top, &self.dirs, &self.variables));
        if let Some(Ok(whole)) = whole {
            self.project = whole;
        }
        Ok(())
    }

    /// A path as the user and the model see it: relative within the working folder.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.folder) {
            Ok(inside)
                if !inside.as_os_str().is_empty() && self.registration != Registration::Home =>
            {
                inside.display().to_string()
            }
            _ => self.dirs.show(path),
        }
    }

    /// A path as a turn's end lists it: relative within the project.
    pub fn show_in_project(&self, path: &Path) -> String {
        let inside = path.strip_prefix(&self.project.path);
        inside.map_or_else(|_| self.dirs.show(path), |inside| inside.display().to_string())
    }

    /// Where commands find a path of the host. In a container, the project has another place.
    pub fn inside(&self, path: &Path) -> PathBuf {
        self.project_in_image()
            .and_then(|inside| moved(path, &self.project.path, inside))
            .unwrap_or_else(|| path.to_owned())
    }

    /// The reverse of `inside`.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        let inside = self.project_in_image().filter(|_| !path.starts_with(&self.project.path));
        inside
            .and_then(|inside| moved(path, inside, &self.project.path))
            .unwrap_or_else(|| path.to_owned())
    }

    fn project_in_image(&self) -> Option<&Path> {
        self.capabilities.image.as_ref().map(|image| image.project.as_path())
    }

    /// Whether the machine itself is the sandbox, as the `disposable` profile declares.
    pub fn is_disposable(&self) -> bool {
        self.settings.sandbox.is_disposable
    }

    /// `auto` needs a sandbox, and a folder that could be a project.
    pub fn mode_in_force(&self, chosen: Mode, contained: bool) -> Mode {
        let lacks_project = self.registration == Registration::Home && !self.is_disposable();
        if chosen == Mode::Auto && (!contained || lacks_project) { Mode::Cautious } else { chosen }
    }

    pub fn branch(&self) -> Option<String> {
        worktree::branch(&self.folder)
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.join(path.strip_prefix(from).ok()?).components().collect())
}

pub fn real_folder(folder: &Path) -> Result<PathBuf, Problem> {
    let found = folder.canonicalize().and_then(|real| real.read_dir().map(|_| real));
    found.map_err(|error| {
        Problem::usage(format!("cannot use the folder {}: {error}", folder.display()))
            .fix("name a folder that exists and that you can read")
    })
}

/// What registering `folder` would record, if it can be a write root at all.
pub fn describe_project(
    folder: &Path,
    dirs: &Dirs,
    variables: &Variables,
) -> Result<Project, Problem> {
    let refuse = |why: Unfit| {
        Problem::usage(format!("{} cannot be a project: {why}", dirs.show(folder)))
            .fix("change to the folder of the code that you are working on")
    };
    if let Some(why) = unfit_as_root(folder, dirs, variables) {
        return Err(refuse(why));
    }
    let mut git_dirs = worktree::linked_dirs(folder);
    git_dirs.retain(|dir| unfit_as_root(dir, dirs, variables).is_none());
    Ok(Project { path: folder.to_owned(), git_dirs })
}
