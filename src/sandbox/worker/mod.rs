//! The thread that plans and starts every command. It outlives them all, which matters because the
//! kernel ends a sandbox with the thread that started it.

mod contained;

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::activity::Activities;
use super::docker::Dock;
use super::followers::Followers;
use super::holder::Holder;
use super::mediator::{Lift, Opening};
use super::open_masks::OpenMasks;
use super::origins::Exposure;
use super::planner::Planner;
use super::ports::Ports;
use super::process::{self, Invocation, Process};
use super::rehearsal::Rehearsal;
use super::site::Site;
use super::spare::Spare;
use super::unheld::Start;
use super::view::View;
use super::watch::Watched;
use super::{Role, Scope, bash, diagnose, launch, null_streams};
use crate::config::Backend;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::problem::Problem;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub type Task = Box<dyn FnOnce(&mut Worker) + Send>;

pub struct Worker {
    // Dropped in this order: the holder's mounts go before the folder that they stand on.
    watched: Vec<Watched>,
    spare: Option<Spare>,
    holder: Option<Holder>,
    dock: Option<Dock>,
    /// Kept apart from the holder's, so that losing the holder does not end it.
    rehearsal: Option<Arc<Rehearsal>>,
    pub planner: Planner,
    /// Whether a command has started since the last failure or change of settings.
    proven: bool,
    pub has_journal: bool,
    /// The layers are not measured again before this, so that the cost stays a small share.
    next_measure: Instant,
    pub notices: Vec<String>,
    pub activities: Arc<Activities>,
    pub jobs_started: usize,
    /// Its own queue, by which a running command has a floor lifted.
    tasks: Weak<mpsc::Sender<Task>>,
    warned_of_watches: bool,
}

impl Worker {
    pub fn new(planner: Planner, tasks: Weak<mpsc::Sender<Task>>) -> Self {
        Self {
            activities: Arc::default(),
            jobs_started: 0,
            tasks,
            watched: Vec::new(),
            spare: None,
            holder: None,
            dock: None,
            planner,
            proven: false,
            has_journal: false,
            next_measure: Instant::now(),
            notices: Vec::new(),
            warned_of_watches: false,
            rehearsal: None,
        }
    }

    pub fn serve(mut self, tasks: &Receiver<Task>) {
        let mut looked = Instant::now();
        loop {
            // With nothing running there is nothing to wake for.
            let task = if self.watched.is_empty() {
                tasks.recv().map_err(Into::into)
            } else {
                tasks.recv_timeout(LOOK_EVERY)
            };
            match task {
                Ok(task) => task(&mut self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if looked.elapsed() >= LOOK_EVERY {
                self.look();
                looked = Instant::now();
            }
        }
    }

    fn look(&mut self) {
        self.watched.extract_if(.., |it| !it.is_running()).for_each(launch::drop_aside);
        let looked = Instant::now();
        self.planner.index.drain();
        // A failure shows again in the next plan.
        let _ = self.planner.settle_origins(looked);
        for watched in &mut self.watched {
            watched.look(&mut self.planner, self.holder.as_ref());
        }
    }

    /// Says whether any job runs.
    pub fn protect_new_floors(&mut self) -> bool {
        let jobs = self.watched.iter_mut().filter(|watched| watched.is_job && watched.is_running());
        jobs.map(|job| job.protect_new_floors(&mut self.planner, self.holder.as_ref())).count() > 0
    }

    /// `asker` stands for the command that changes the floor. To all the others it may vanish.
    fn open_floor(
        &mut self,
        asker: &Weak<OnceLock<String>>,
        floor: &Path,
        opening: Opening,
    ) -> Result<(), String> {
        self.watched.iter_mut().for_each(|watched| watched.let_vanish(floor));
        match (self.watched.iter_mut().find(|watched| watched.is_of(asker)), &self.holder) {
            (Some(own), Some(holder)) => own.open_floor(floor, opening, &mut self.planner, holder),
            _ => Ok(()),
        }
    }

    /// What follows a command's changes to the real files.
    fn followers(&self, process: &Process, view: &View, exposure: Exposure) -> Followers {
        let (tasks, asker) = (self.tasks.clone(), Arc::downgrade(&process.fault));
        let lift: Lift = Box::new(move |floor, opening| {
            let (reply, answer) = mpsc::channel();
            let (asker, floor) = (asker.clone(), floor.to_owned());
            let task = move |worker: &mut Worker| {
                drop(reply.send(worker.open_floor(&asker, &floor, opening)))
            };
            tasks.upgrade().map(|tasks| tasks.send(Box::new(task)));
            answer.recv().unwrap_or_else(|_| Err("the sandbox's worker has stopped".into()))
        });
        Followers::new(view, self.activities.clone(), self.planner.origins.clone(), exposure, lift)
    }

    pub fn holder(&self) -> Option<&Holder> {
        self.holder.as_ref()
    }

    pub fn move_to(&mut self, site: Site) -> Result<(), Problem> {
        let of_holder = |site: &Site| {
            let sandbox = &site.settings.sandbox;
            (
                sandbox.backend,
                sandbox.bwrap.clone(),
                sandbox.caches.clone(),
                sandbox.cache_mode,
                sandbox.limits.tmp_mb,
            )
        };
        if of_holder(&site) != of_holder(&self.planner.site) {
            self.holder = None;
        }
        let old = &self.planner.site.settings;
        if (&site.settings.docker, site.settings.sandbox.backend)
            != (&old.docker, old.sandbox.backend)
        {
            (self.dock, self.proven) = (None, false);
        }
        self.proven &= site.settings.sandbox == old.sandbox && site.settings.undo == old.undo;
        self.planner.move_to(site)
    }

    /// Makes the conversation's namespaces, unless they are there.
    pub fn hold(&mut self) -> Result<(), Problem> {
        let site = &self.planner.site;
        diagnose::check_backend(site.settings.sandbox.backend)?;
        let backend = site.settings.sandbox.backend;
        if backend == Backend::Docker && self.dock.is_none() {
            self.dock = Some(Dock::open(site, &self.planner.folder)?);
            self.planner.folder.expire_others(site.settings.sandbox.cache_days);
        } else if backend == Backend::Landlock {
            diagnose::check_landlock()?;
        } else if self.holder.is_none() && matches!(backend, Backend::Auto | Backend::Bwrap) {
            let bwrap = diagnose::find_bwrap(site)?;
            diagnose::check_landlock()?;
            let holder = Holder::start(bwrap.clone(), site, &self.planner.folder)
                .map_err(|failure| diagnose::explain(&bwrap, &failure.message))?;
            (self.holder, self.spare) = (Some(holder), None);
            self.planner.folder.expire_others(site.settings.sandbox.cache_days);
        }
        Ok(())
    }

    /// Starts a real sandbox, unless one has been seen to start.
    pub fn probe(&mut self) -> Result<(), Problem> {
        self.hold()?;
        if matches!(self.planner.site.settings.sandbox.backend, Backend::Docker | Backend::Landlock)
            && !self.proven
        {
            return self.probe_elsewhere();
        }
        let (false, Some(holder)) = (self.proven, &self.holder) else { return Ok(()) };
        let plan = self.planner.bare(Some(holder))?.plan;
        let arguments = vec![bash()?.into(), "-c".into(), ":".into()];
        let failure = match process::capture(
            plan,
            &self.planner.site,
            holder,
            &self.planner.folder,
            arguments,
            b"",
        ) {
            Ok(Some((_, has_journal))) => {
                (self.proven, self.has_journal) = (true, has_journal);
                self.planner.has_journal = has_journal;
                return Ok(());
            }
            Ok(None) => "bash does not run in it".to_owned(),
            Err(failure) => failure.message,
        };
        let problem = diagnose::explain(&holder.bwrap, &failure);
        // Without a sandbox, the file tools must not go on seeing its /tmp.
        self.holder = None;
        Err(problem)
    }

    fn probe_elsewhere(&mut self) -> Result<(), Problem> {
        let invocation = Invocation {
            arguments: vec![bash()?.into(), "-c".into(), ":".into()],
            folder: "/".into(),
            streams: null_streams()?,
        };
        let site = self.planner.site.clone();
        let scope = Scope {
            read_only: site.settings.permissions.mode == crate::config::Mode::Plan,
            ..Scope::default()
        };
        let (process, _) = self.launch(&scope, (&invocation, None), &Role::Alone, &|_| {})?;
        let finished =
            process.wait(None, Some(Duration::from_secs(60)), &Default::default(), &mut |_| {});
        self.proven = finished.status == 0;
        self.proven.then_some(()).ok_or_else(|| {
            Problem::failed(format!("the {} sandbox cannot start: bash ended with status {} in it", site.settings.sandbox.backend.name(), finished.status))
                .fix("`backstay sandbox check` tests it; an image must be for this machine's architecture")
        })
    }

    pub fn begin_rehearsal(&mut self) -> Result<Arc<Rehearsal>, Problem> {
        if !matches!(self.planner.site.settings.sandbox.backend, Backend::Auto | Backend::Bwrap) {
            return Err(Problem::failed(
                "cannot rehearse, since only the bwrap sandbox has overlays",
            )
            .fix("use --sandbox bwrap"));
        }
        self.probe()?;
        let holder =
            self.holder.as_mut().ok_or_else(|| Problem::failed("the sandbox is not running"))?;
        let rehearsal = Arc::new(Rehearsal::new(&self.planner.site, holder)?);
        (holder.rehearsal, self.rehearsal) = (Some(rehearsal.clone()), Some(rehearsal.clone()));
        self.view(&Scope::default()).map(|_| rehearsal).inspect_err(|_| self.end_rehearsal())
    }

    pub fn end_rehearsal(&mut self) {
        self.rehearsal = None;
        self.holder.iter_mut().for_each(|holder| holder.rehearsal = None);
    }

    pub fn is_rehearsing(&self) -> bool {
        self.rehearsal.is_some()
    }

    pub fn view(&mut self, scope: &Scope) -> Result<View, Problem> {
        let call = self.planner.folder.for_call();
        self.plan(scope, &call.path)
    }

    fn plan(&mut self, scope: &Scope, call: &Path) -> Result<View, Problem> {
        let mut view = self.planner.view(scope, self.holder.as_ref(), call)?;
        if let Some(rehearsal) = &self.rehearsal {
            if !scope.grants.is_empty() {
                return Err(Problem::failed("a rehearsal grants no exit"));
            }
            rehearsal.cover(&mut view.plan, &view.site, self.holder.as_ref())?;
            view.rehearsal = Some(rehearsal.clone());
        }
        if self.planner.index.is_partly_unwatched()
            && !std::mem::replace(&mut self.warned_of_watches, true)
        {
            self.notices.push("inotify's limits are reached, so each call searches some folders again; raise fs.inotify.max_user_watches and max_user_instances".into());
        }
        Ok(view)
    }

    pub fn launch(
        &mut self,
        scope: &Scope,
        command: (&Invocation, Option<&str>),
        role: &Role,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<(Process, View), Problem> {
        let masks = self.planner.open_masks(&scope.grants)?;
        let open_masks = (!masks.is_empty()).then(|| Arc::new(OpenMasks::new(&masks)));
        let adjust_and_watch = |plan: &mut Plan| {
            adjust(plan);
            open_masks.iter().for_each(|masks| masks.watch(plan));
        };
        let may_write = self.rehearsal.is_none() && !(scope.read_only && scope.grants.is_empty());
        let writing = may_write.then(|| self.planner.begin_writing(scope)).transpose()?;
        let (mut process, view) = self.start(scope, command, role, &adjust_and_watch)?;
        writing.inspect(|()| self.planner.writers.push(Arc::downgrade(&process.fault)));
        self.planner.has_journal = process.has_journal();
        self.jobs_started += usize::from(matches!(role, Role::Job));
        let has_secret = scope.grants.iter().filter_map(Grant::secret).any(|used| !used.is_bound());
        let exposure = Exposure { open_masks, has_secret };
        if view.rehearsal.is_none() {
            process.follow(self.followers(&process, &view, exposure));
        }
        Ok((process, view))
    }

    fn start(
        &mut self,
        scope: &Scope,
        (invocation, cue): (&Invocation, Option<&str>),
        role: &Role,
        adjust: &dyn Fn(&mut Plan),
    ) -> Result<(Process, View), Problem> {
        self.hold()?;
        if self.holder.is_none() {
            let call = self.planner.folder.for_call();
            let mut view = self.plan(scope, &call.path)?;
            let start = Start { folder: &self.planner.folder, scope, invocation, role, adjust };
            let mut process = match (&mut self.dock, view.site.settings.sandbox.backend) {
                (Some(dock), _) => start.in_container(&mut view, dock, call)?,
                (None, Backend::Landlock) => start.under_landlock(&mut view, call)?,
                (None, Backend::Local) => start.on_host(&mut view)?,
                _ => return Err(Problem::failed("the sandbox is not running")),
            };
            (self.has_journal, process.names_blocks) =
                (process.has_journal(), matches!(role, Role::Job));
            return Ok((process, view));
        }
        self.launch_contained(scope, (invocation, cue), role, adjust)
    }

    /// Starts the porter, unless it runs.
    pub fn ports(&mut self) -> Result<&mut Ports, Problem> {
        self.hold()?;
        let holder = self
            .holder
            .as_mut()
            .ok_or_else(|| Problem::failed("only the bwrap sandbox has ports to publish"))?;
        let ports = match holder.ports.take() {
            Some(ports) => ports,
            None => Ports::start(&holder.namespaces())
                .map_err(|failure| Problem::failed(failure.message))?,
        };
        Ok(holder.ports.insert(ports))
    }

    pub fn stop_serving(&mut self) {
        self.holder.iter_mut().flat_map(|holder| &mut holder.ports).for_each(Ports::stop_serving);
    }

    /// Drops the cache layers when they have outgrown their cap, and nothing is using them.
    fn cap_layers(&mut self) {
        let Some(holder) = self.holder.as_mut().filter(|_| Instant::now() >= self.next_measure)
        else {
            return;
        };
        let (started, cap) = (Instant::now(), self.planner.site.settings.sandbox.cache_max_mb);
        let size = holder.caches.size() >> 20;
        let cost = started.elapsed();
        self.next_measure = Instant::now()
            + if cost > Duration::from_millis(20) { cost * 200 } else { Duration::ZERO };
        if size <= cap {
            return;
        }
        self.watched.retain(Watched::is_running);
        let grown = format!(
            "the sandbox's tool caches grew to {size} MB, past sandbox.cache_max_mb ({cap})"
        );
        if !self.watched.is_empty() {
            self.notices.push(format!("{grown}; they are dropped once no job runs"));
            return;
        }
        self.spare = None;
        holder.caches.drop_layers();
        self.notices.push(format!("{grown}, and were dropped; tools will download again"));
        if holder.mount_caches_afresh().is_err() {
            self.holder = None;
            let _ = self.hold();
        }
    }
}
