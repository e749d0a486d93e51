//! The thread that plans and starts every command. It outlives them all, which matters because the
//! kernel ends a sandbox with the thread that started it. All that is the same for every back end is here.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::backend::{self, Backend};
use super::egress::ports::Ports;
use super::evidence::activities::Activities;
use super::journal::followers::Followers;
use super::journal::mediator::Lift;
use super::launch::{Launch, Role};
use super::process::Process;
use crate::planner::open_masks::OpenMasks;
use crate::planner::origins::Exposure;
use crate::planner::{OverlayUse, Overlays, Planner, Scope, View};
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::workspace::Workspace;

const MEND_EVERY: Duration = Duration::from_millis(50);

pub type Task = Box<dyn FnOnce(&mut Worker) + Send>;

pub struct Worker {
    // Dropped in this order: a back end's mounts go before the planner's folder, on which they stand.
    pub backend: Box<dyn Backend>,
    /// The back ends that the settings no longer name, for as long as a job runs in one.
    retired: Vec<Box<dyn Backend>>,
    pub planner: Planner,
    /// Whether a command has started since the last failure or change of settings.
    is_proven: bool,
    /// Whether the last command that started had a journal.
    pub has_journal: bool,
    pub activities: Arc<Activities>,
    pub jobs_started: usize,
    /// The worker's own queue, by which a running command has a floor lifted.
    tasks: Weak<mpsc::Sender<Task>>,
}

/// For a task that the worker will never take.
pub fn stopped() -> Problem {
    Problem::failed("the sandbox's worker has stopped").fix("start Backstay again")
}

impl Worker {
    pub fn new(planner: Planner, tasks: Weak<mpsc::Sender<Task>>) -> Self {
        Self {
            backend: backend::choose(&planner.workspace.settings),
            retired: Vec::new(),
            planner,
            is_proven: false,
            has_journal: false,
            activities: Arc::default(),
            jobs_started: 0,
            tasks,
        }
    }

    pub fn serve(mut self, tasks: &Receiver<Task>) {
        let mut mended = Instant::now();
        loop {
            // With nothing running there is nothing to wake for.
            let task = if self.backend.has_mounts_to_mend() || !self.retired.is_empty() {
                tasks.recv_timeout(MEND_EVERY)
            } else {
                tasks.recv().map_err(Into::into)
            };
            match task {
                Ok(task) => task(&mut self),
                Err(RecvTimeoutError::Timeout) => self.planner.begin_watching(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if mended.elapsed() >= MEND_EVERY {
                self.mend();
                mended = Instant::now();
            }
        }
    }

    pub fn mend(&mut self) {
        self.retired.retain(|backend| backend.has_mounts_to_mend());
        for backend in self.retired.iter_mut().chain([&mut self.backend]) {
            backend.mend(&mut self.planner);
        }
    }

    /// Says whether any job runs.
    pub fn protect_new_floors(&mut self) -> bool {
        let backends = self.retired.iter_mut().chain([&mut self.backend]);
        backends.fold(false, |has_jobs, it| it.protect_new_floors(&mut self.planner) | has_jobs)
    }

    pub fn move_to(&mut self, workspace: Workspace) -> Result<(), Problem> {
        let before = self.planner.workspace.clone();
        self.planner.move_to(workspace)?;
        let old = &before.settings;
        let new = &self.planner.workspace.settings;
        self.backend.reconfigure(old, new);
        if old.sandbox.backend != new.sandbox.backend {
            self.retired.push(std::mem::replace(&mut self.backend, backend::choose(new)));
        }
        self.is_proven &=
            old.sandbox == new.sandbox && old.docker == new.docker && old.undo == new.undo;
        Ok(())
    }

    pub fn open(&mut self) -> Result<(), Problem> {
        self.backend.open(&mut self.planner)
    }

    /// Starts a real sandbox, unless one has been seen to start.
    pub fn probe(&mut self) -> Result<(), Problem> {
        self.open()?;
        if !self.is_proven {
            let has_journal = self.backend.probe(&mut self.planner)?;
            self.note_started(has_journal);
        }
        Ok(())
    }

    fn note_started(&mut self, has_journal: bool) {
        self.is_proven = true;
        self.has_journal = has_journal;
        self.planner.has_journal = has_journal;
    }

    /// Mounts new overlays, which no plan uses yet.
    pub fn make_overlays(&mut self, used_for: OverlayUse) -> Result<Arc<Overlays>, Problem> {
        if !self.planner.workspace.capabilities.overlays_host {
            return Err(Problem::failed(
                "cannot rehearse, since only the bwrap sandbox has overlays",
            )
            .fix("use --sandbox bwrap"));
        }
        self.probe()?;
        let namespaces = self
            .backend
            .namespaces()
            .ok_or_else(|| Problem::failed("the sandbox is not running"))?;
        let overlays = Arc::new(Overlays::new(used_for, &self.planner.workspace, namespaces)?);
        self.on(overlays.clone(), |worker| worker.view(&Scope::default()))?;
        Ok(overlays)
    }

    /// Does one piece of work with these overlays in every plan.
    pub fn on<T>(&mut self, overlays: Arc<Overlays>, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.planner.overlays.replace(overlays);
        let done = work(self);
        self.planner.overlays = before;
        done
    }

    pub fn view(&mut self, scope: &Scope) -> Result<View, Problem> {
        self.view_since(None, scope)
    }

    pub fn view_since(&mut self, since: Option<Instant>, scope: &Scope) -> Result<View, Problem> {
        let call = self.planner.folder.for_call();
        self.planner.view_since(since, scope, self.backend.namespaces(), &call.path)
    }

    pub fn launch(&mut self, mut launch: Launch) -> Result<(Process, View), Problem> {
        let masks = self.planner.open_masks(&launch.scope.grants)?;
        let open_masks = (!masks.is_empty()).then(|| Arc::new(OpenMasks::new(&masks)));
        if let Some(masks) = open_masks.clone() {
            launch = launch.adjusting(move |plan| masks.watch(plan));
        }
        let scope = &launch.scope;
        let has_secret = scope.grants.iter().filter_map(Grant::secret).any(|used| !used.is_bound());
        let may_write =
            self.planner.overlays.is_none() && !(scope.read_only && scope.grants.is_empty());
        if may_write {
            self.planner.begin_writing(scope)?;
        }
        self.open()?;
        let is_job = launch.is_job();
        let is_observer = matches!(launch.role, Role::Observer);
        let launched = self.backend.launch(&mut self.planner, launch);
        let (mut process, view) = launched.inspect_err(|_| self.is_proven = false)?;
        self.note_started(process.has_journal());
        process.names_blocks = is_job;
        self.jobs_started += usize::from(is_job && !is_observer);
        if may_write {
            self.planner.writers.push(Arc::downgrade(&process.fault));
        }
        if view.overlays.is_none() {
            process.follow(self.followers(&process, &view, Exposure { open_masks, has_secret }));
        }
        Ok((process, view))
    }

    /// What follows a command's changes to the real files.
    fn followers(&self, process: &Process, view: &View, exposure: Exposure) -> Followers {
        let tasks = self.tasks.clone();
        let asker = Arc::downgrade(&process.fault);
        let lift: Lift = Box::new(move |floor, opening| {
            let (reply, answer) = mpsc::channel();
            let asker = asker.clone();
            let floor = floor.to_owned();
            let task = move |worker: &mut Worker| {
                let mut backends = worker.retired.iter_mut().chain([&mut worker.backend]);
                let opened = backends
                    .try_for_each(|it| it.open_floor(&mut worker.planner, &asker, &floor, opening));
                drop(reply.send(opened))
            };
            tasks.upgrade().map(|tasks| tasks.send(Box::new(task)));
            answer.recv().unwrap_or_else(|_| Err(stopped()))
        });
        Followers::new(view, self.activities.clone(), self.planner.origins.clone(), exposure, lift)
    }

    pub fn ports(&mut self) -> Result<&mut Ports, Problem> {
        self.open()?;
        self.backend
            .ports(true)?
            .ok_or_else(|| Problem::failed("only the bwrap sandbox has ports to publish"))
    }

    pub fn stop_serving(&mut self) -> Result<(), Problem> {
        self.backend.ports(false)?.into_iter().for_each(Ports::stop_serving);
        Ok(())
    }
}
