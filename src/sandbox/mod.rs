//! The kernel sandbox: what it shows, how it starts, and how host-side code sees the same files.

mod activity;
pub mod backend;
pub mod blocks;
mod caches;
pub mod capabilities;
mod certificates;
mod closing;
mod command_text;
pub mod diagnose;
mod differences;
mod docker;
mod folder;
mod followers;
mod git;
mod git_logins;
pub mod guard;
pub mod hard_links;
pub mod helper;
mod holder;
mod index;
pub mod journal;
mod launch;
pub mod launcher;
mod layers;
mod ledger;
mod lender;
mod mediator;
mod mirror;
mod mounts;
mod named;
mod network;
mod node;
mod notifier;
mod open_masks;
mod origins;
mod packages;
mod planner;
pub mod policy_file;
mod ports;
mod process;
mod protections;
pub mod registries;
pub mod rehearsal;
pub mod report;
pub mod rules;
pub mod selftest;
mod site;
mod spare;
mod ssh;
mod stage;
mod survey;
mod tracked;
pub mod traffic;
mod trusted;
mod unheld;
mod unshared;
mod version_control;
mod view;
mod watch;
pub mod web;
mod worker;
mod worktrees;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

pub use certificates::Trust;
pub use differences::closed_paths_met;
pub use folder::Folder;
pub use git::{git_dir, ignore_rules, repository, worktree_of};
pub use mounts::{is_own_device, shows_own};
pub use notifier::Notifier;
pub use planner::closed_credential;
pub use ports::PortSummary;
pub use process::{Cut, Finished, Invocation, Process};
pub use rehearsal::Rehearsal;
pub use site::{Site, Standing, describe_project, real_folder};
pub use spare::{COMMAND_VARIABLE, CuedShell};
pub use ssh::{UserSsh, has_any_key_file};
pub use view::{Node, View};
pub use web::web;
use worker::{Task, Worker};

use crate::diagnostics::OrLog;
use crate::net::Doorman;
use crate::policy::environment::Variables;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::protocol::PortAction;
use crate::store::Store;

pub const MIN_LANDLOCK_ABI: i32 = 2;
/// Where a sandbox finds the few files that Backstay gives it.
pub const OWN_FOLDER: &str = "/run/backstay";
/// Where a container finds the files that are made for one command.
const GIVEN_FOLDER: &str = "/run/backstay/given";
/// They hold the proxy's address and password. Yarn 2 and later read only their own.
pub const PROXY_VARIABLES: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
];
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Whether the path lies in a folder of which the sandbox has a private one.
pub fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|folder| path.starts_with(folder) && path != Path::new(folder))
}

/// Where Backstay looks for bash, bubblewrap and the other programs that it needs itself.
const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"];

pub fn system_program(name: &str) -> Option<PathBuf> {
    SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
}

pub fn bash() -> Result<PathBuf, Problem> {
    system_program("bash").ok_or_else(|| {
        Problem::failed("bash is not installed").fix("install your distribution's bash package")
    })
}

/// The streams of a command that runs only to show that the sandbox starts.
fn null_streams() -> Result<[OwnedFd; 3], Problem> {
    let null = || {
        let opened = std::fs::File::open("/dev/null").map(OwnedFd::from);
        opened.map_err(|error| Problem::caused("cannot open /dev/null", &error))
    };
    Ok([null()?, null()?, null()?])
}

/// What makes one call's plan differ from another's.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub read_only: bool,
    /// The paths that the call names, which may lie in other registered projects.
    pub named: Vec<PathBuf>,
    /// The closed paths that the user's own line names: that of a hook, an MCP server or `sandbox run`.
    pub opened: Vec<PathBuf>,
    pub grants: Vec<Grant>,
}

/// What a command is to the conversation.
pub enum Role {
    /// It can ask for hosts and logins as it runs.
    Call(Doorman),
    Job,
    /// No turn is there to judge its exits.
    Alone,
}

/// A command to start in the sandbox.
pub struct Launch {
    pub scope: Scope,
    pub invocation: Invocation,
    /// With a cue, a shell that stands by in the spare sandbox does what the invocation would.
    pub cue: Option<String>,
    pub role: Role,
    /// Adds the caller's own variables and files to the plan.
    pub adjust: Box<dyn Fn(&mut Plan) + Send>,
}

impl Launch {
    pub fn new(scope: Scope, invocation: Invocation, role: Role) -> Self {
        Self { scope, invocation, cue: None, role, adjust: Box::new(|_| {}) }
    }

    /// Also changes the plan in this way, after the earlier ones.
    pub fn adjusting(self, more: impl Fn(&mut Plan) + Send + 'static) -> Self {
        let earlier = self.adjust;
        let adjust = Box::new(move |plan: &mut Plan| {
            earlier(plan);
            more(plan);
        });
        Self { adjust, ..self }
    }

    pub fn is_job(&self) -> bool {
        matches!(self.role, Role::Job)
    }
}

/// A conversation's sandbox. Its methods block until the worker thread has answered.
pub struct Sandbox {
    /// Running commands hold it weakly, so that the worker ends with this value.
    tasks: Option<Arc<mpsc::Sender<Task>>>,
    activities: Arc<activity::Activities>,
    origins: Arc<origins::Origins>,
    thread: Option<JoinHandle<()>>,
}

impl Sandbox {
    pub fn start(site: Site, folder: Folder, store: Store) -> Result<Self, Problem> {
        let planner = planner::Planner::new(site, folder, store)?;
        let (tasks, queue) = mpsc::channel();
        let (tasks, origins) = (Arc::new(tasks), planner.origins.clone());
        let worker = Worker::new(planner, Arc::downgrade(&tasks));
        let activities = worker.activities.clone();
        let thread =
            std::thread::Builder::new().name("sandbox".into()).spawn(move || worker.serve(&queue));
        Ok(Self {
            tasks: Some(tasks),
            activities,
            origins,
            thread: Some(thread.map_err(|error| Problem::caused("cannot start a thread", &error))?),
        })
    }

    /// One that has no conversation's folder, and goes when it is dropped.
    pub fn passing(site: Site) -> Result<Self, Problem> {
        let (folder, store) = (Folder::passing(&site.dirs.data)?, Store::open(&site.dirs.data)?);
        Self::start(site, folder, store)
    }

    fn post(&self, task: Task) {
        if let Some(tasks) = &self.tasks {
            let _ = tasks.send(task);
        }
    }

    fn ask<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Worker) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (reply, answer) = mpsc::channel();
        self.post(Box::new(move |worker| drop(reply.send(task(worker)))));
        answer.recv().unwrap_or_else(|_| Err(worker::stopped()))
    }

    /// Whether commands can be contained. It costs a launch only while that is in doubt.
    pub fn probe(&self) -> Result<(), Problem> {
        self.ask(Worker::probe)
    }

    /// How many jobs have been launched so far.
    pub fn jobs_started(&self) -> usize {
        self.ask(|worker| Ok(worker.jobs_started)).unwrap_or(0)
    }

    /// Whether the last command that started had a journal.
    pub fn has_journal(&self) -> bool {
        self.ask(|worker| Ok(worker.has_journal)).unwrap_or(false)
    }

    /// Sets up what the conversation's commands share, and starts no command to prove it.
    pub fn open(&self) -> Result<(), Problem> {
        self.ask(Worker::open)
    }

    /// From here on, every view and launch has throw-away write roots.
    pub fn begin_rehearsal(&self) -> Result<std::sync::Arc<Rehearsal>, Problem> {
        self.ask(Worker::begin_rehearsal)
    }

    /// Its layers go with the last `Rehearsal` or `View` that holds them.
    pub fn end_rehearsal(&self) {
        self.post(Box::new(Worker::end_rehearsal));
    }

    /// For when the settings or the project's standing have changed.
    pub fn move_to(&self, site: Site) -> Result<(), Problem> {
        self.ask(move |worker| worker.move_to(site))
    }

    pub fn view(&self, scope: Scope) -> Result<View, Problem> {
        self.ask(move |worker| worker.view(&scope))
    }

    pub fn launch(&self, launch: Launch) -> Result<(Process, View), Problem> {
        self.ask(move |worker| worker.launch(launch))
    }

    /// Starts the next call's sandbox ahead of need, and does not wait.
    pub fn start_spare(&self, scope: Scope, role: Role, shell: Option<CuedShell>) {
        self.post(Box::new(move |worker| {
            worker.backend.start_spare(&mut worker.planner, &scope, &role, shell)
        }));
    }

    pub fn drop_spare(&self) {
        self.post(Box::new(|worker| worker.backend.drop_spare()));
    }

    /// Makes the floors that have appeared since read-only for running jobs. Says whether any job runs.
    pub fn protect_new_floors(&self) -> bool {
        self.ask(|worker| Ok(worker.protect_new_floors())).unwrap_or(true)
    }

    /// Takes what now lies at `path` for the user's own, also where a running job has a floor lifted.
    pub fn accept_floors(&self, path: &Path, plan: &Plan) {
        self.activities.accept(path, plan);
    }

    /// For a file that a file tool wrote, and that is therefore no secret, whatever its name.
    pub fn note_written(&self, path: &Path) {
        self.origins.note_written(path);
        let path = path.to_owned();
        self.post(Box::new(move |worker| worker.planner.note_written(path)));
    }

    /// The answer is for the user.
    pub fn ports(&self, action: PortAction) -> Result<String, Problem> {
        self.ask(move |worker| worker.ports()?.act(action))
    }

    /// Empty where the back end has no ports of its own.
    pub fn port_summary(&self) -> PortSummary {
        self.ask(|worker| worker.ports()?.summary()).unwrap_or_default()
    }

    /// Closes the ports that were published for as long as a job runs.
    pub fn stop_serving(&self) {
        // A worker that has stopped has closed them all.
        self.ask(Worker::stop_serving).or_log();
    }

    /// Runs a command with the user's full rights.
    pub fn launch_outside(
        &self,
        invocation: Invocation,
        environment: Variables,
    ) -> Result<Process, Problem> {
        self.ask(move |worker| {
            if worker.planner.rehearsal.is_some() {
                return Err(Problem::failed("a rehearsal runs nothing outside the sandbox"));
            }
            Ok(Process::outside(&invocation, &environment)?)
        })
    }

    /// What the user should be told since the last time.
    pub fn notices(&self) -> Vec<String> {
        self.ask(|worker| Ok(std::mem::take(&mut worker.planner.notices))).unwrap_or_default()
    }

    /// The caches that are private for want of an overlay, and why.
    pub fn private_caches(&self) -> Vec<(PathBuf, String)> {
        self.ask(|worker| Ok(worker.backend.private_caches())).unwrap_or_default()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.tasks = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
