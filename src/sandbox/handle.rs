//! A conversation's sandbox, as the rest of Backstay holds it. The work is done on the thread of `worker`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use super::egress::ports::PortSummary;
use super::evidence::activities;
use super::launch::{Invocation, Launch};
use super::process::Process;
use super::worker::{self, Task, Worker};
use crate::diagnostics::OrLog;
use crate::planner::{self, OverlayUse, Overlays, Scope, View, origins};
use crate::policy::environment::Variables;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::protocol::PortAction;
use crate::store::Store;
use crate::workspace::{Folder, Workspace};

/// A conversation's sandbox. Its methods block until the worker thread has answered.
pub struct Sandbox {
    /// Running commands hold it weakly, so that the worker ends with this value.
    tasks: Option<Arc<mpsc::Sender<Task>>>,
    pub activities: Arc<activities::Activities>,
    origins: Arc<origins::Origins>,
    /// Set in a task's handle, whose every view and launch has these in the place of the write roots.
    pub copy: Option<Arc<Overlays>>,
    /// `None` in a task's handle, which must go before the conversation's.
    thread: Option<JoinHandle<()>>,
}

impl Sandbox {
    pub fn start(workspace: Workspace, folder: Folder, store: Store) -> Result<Self, Problem> {
        let planner = planner::Planner::new(workspace, folder, store)?;
        let (tasks, queue) = mpsc::channel();
        let tasks = Arc::new(tasks);
        let origins = planner.origins.clone();
        let worker = Worker::new(planner, Arc::downgrade(&tasks));
        let activities = worker.activities.clone();
        let thread =
            std::thread::Builder::new().name("sandbox".into()).spawn(move || worker.serve(&queue));
        Ok(Self {
            tasks: Some(tasks),
            activities,
            origins,
            copy: None,
            thread: Some(thread.map_err(|error| Problem::caused("cannot start a thread", &error))?),
        })
    }

    /// A sandbox that has no conversation's folder, and goes when it is dropped.
    pub fn passing(workspace: Workspace) -> Result<Self, Problem> {
        let folder = Folder::passing(&workspace.dirs.data)?;
        let store = Store::open(&workspace.dirs.data)?;
        Self::start(workspace, folder, store)
    }

    fn post(&self, task: Task) {
        let task: Task = match self.copy.clone() {
            Some(copy) => Box::new(move |worker| worker.on(copy, task)),
            None => task,
        };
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

    /// For a process that runs one command. If that is quick, checking each folder twice costs less than watching it.
    pub fn put_off_watching(&self) {
        self.post(Box::new(|worker| worker.planner.index.wants_watches = false));
    }

    /// How many jobs have been launched so far.
    pub fn jobs_started(&self) -> usize {
        self.ask(|worker| Ok(worker.jobs_started)).or_warn().unwrap_or(0)
    }

    /// Whether the last command that started had a journal.
    pub fn has_journal(&self) -> bool {
        self.ask(|worker| Ok(worker.has_journal)).or_warn().unwrap_or(false)
    }

    /// Sets up what the conversation's commands share, and starts no command to prove it.
    pub fn open(&self) -> Result<(), Problem> {
        self.ask(Worker::open)
    }

    /// From here on, every view and launch has throw-away write roots.
    pub fn begin_rehearsal(&self) -> Result<Arc<Overlays>, Problem> {
        self.ask(|worker| {
            let overlays = worker.make_overlays(OverlayUse::Rehearsal)?;
            Ok(worker.planner.overlays.insert(overlays).clone())
        })
    }

    /// The rehearsal's layers go with the last `Overlays` or `View` that holds them.
    pub fn end_rehearsal(&self) {
        self.post(Box::new(|worker| worker.planner.overlays = None));
    }

    /// A task's handle: the same sandbox, on a copy-on-write view of the write roots.
    pub fn on_copy(&self) -> Result<Self, Problem> {
        Ok(Self {
            tasks: self.tasks.clone(),
            activities: self.activities.clone(),
            origins: self.origins.clone(),
            copy: Some(self.ask(|worker| worker.make_overlays(OverlayUse::Task))?),
            thread: None,
        })
    }

    /// For a task's handle, after the real files have changed.
    pub fn refresh_copy(&self) -> Result<(), Problem> {
        self.ask(|worker| {
            worker
                .planner
                .overlays
                .iter()
                .try_for_each(|it| it.refresh(worker.backend.namespaces()))
        })
    }

    /// For as long as the result is held, what appears in the write roots counts as a command's work. So
    /// a link that Backstay brings over from an overlay opens no closed folder.
    pub fn write_as_command(&self, scope: Scope) -> Result<Arc<OnceLock<String>>, Problem> {
        self.ask(move |worker| {
            worker.planner.begin_writing(&scope)?;
            let writer = Arc::new(OnceLock::new());
            worker.planner.writers.push(Arc::downgrade(&writer));
            Ok(writer)
        })
    }

    /// For when the settings or the project's standing have changed.
    pub fn move_to(&self, workspace: Workspace) -> Result<(), Problem> {
        self.ask(move |worker| worker.move_to(workspace))
    }

    pub fn view(&self, scope: Scope) -> Result<View, Problem> {
        self.ask(move |worker| worker.view(&scope))
    }

    /// Like `view`, and it may be a plan that was made a moment ago, though after `since`.
    pub fn view_since(&self, since: Option<Instant>, scope: Scope) -> Result<View, Problem> {
        self.ask(move |worker| worker.view_since(since, &scope))
    }

    pub fn launch(&self, launch: Launch) -> Result<(Process, View), Problem> {
        self.ask(move |worker| worker.launch(launch))
    }

    /// Lets a call's running command go on as a job.
    pub fn make_job(&self, process: &mut Process) {
        process.become_job();
        let fault = Arc::downgrade(&process.fault);
        let made = self.ask(move |worker| {
            worker.jobs_started += 1;
            worker.backend.make_job(&fault);
            Ok(())
        });
        made.or_warn();
    }

    /// Keeps the secret values of the project's masks out of all output from now on.
    pub fn scrub_masks(&self) -> Result<(), Problem> {
        self.ask(|worker| worker.view(&Scope::default()).map(|_| worker.planner.scrub_masks()))
    }

    /// Starts the next calls' sandboxes ahead of need, and does not wait. A call with no exit has this scope.
    pub fn start_spares(&self, plain: Scope) {
        self.post(Box::new(move |worker| worker.backend.start_spares(&mut worker.planner, &plain)));
    }

    pub fn drop_spares(&self) {
        self.post(Box::new(|worker| worker.backend.drop_spares()));
    }

    /// Makes the floors that have appeared since read-only for running jobs. Says whether any job runs.
    pub fn protect_new_floors(&self) -> bool {
        self.ask(|worker| Ok(worker.protect_new_floors())).or_warn().unwrap_or(true)
    }

    /// Brings the masks and floors of what runs up to date now, and not at the next of its regular looks.
    pub fn mend(&self) -> Result<(), Problem> {
        self.ask(|worker| {
            worker.mend();
            Ok(())
        })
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
        self.ask(|worker| worker.ports()?.summary()).or_log().unwrap_or_default()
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
            if let Some(overlays) = &worker.planner.overlays {
                return Err(Problem::failed(format!(
                    "{} runs nothing outside the sandbox",
                    overlays.used_for
                )));
            }
            Ok(Process::outside(&invocation, &environment)?)
        })
    }

    /// What the user should be told since the last time.
    pub fn notices(&self) -> Vec<String> {
        self.ask(|worker| Ok(std::mem::take(&mut worker.planner.notices)))
            .or_warn()
            .unwrap_or_default()
    }

    /// The caches that are private for want of an overlay, and why.
    pub fn private_caches(&self) -> Vec<(PathBuf, String)> {
        self.ask(|worker| Ok(worker.backend.private_caches())).or_warn().unwrap_or_default()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.tasks = None;
        if let Some(thread) = self.thread.take() {
            thread.join().or_warn();
        }
    }
}
