//! A conversation's state.
//!
//! It lives on the agent's one thread, so its parts are cells, and none is borrowed across an `await`.
//! `opening` fills it in, and `serving` is the loop that drives it.

mod asking;
pub mod ongoing;
mod opening;
mod serving;
mod status;
pub mod tasks;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use asking::Questions;

use super::budget::Budget;
use super::checks::record::TurnRecord;
use super::file_finder::FileFinder;
use super::log::Log;
use super::models::Models;
use super::output_schema::OutputSchema;
use super::piped::Piped;
use super::setup::Setup;
use crate::call::Runner;
use crate::call::filter::path_aliases::PathAliases;
use crate::config::{PeerSettings, Settings};
use crate::planner::Scope;
use crate::problem::Problem;
use crate::protocol::{
    Answer, Ask, Command, Confirm, Event, Level, Mode, Permit, Pick, PickList, ToolCall, ToolSpec,
};
use crate::sandbox::backend;
use crate::sandbox::jail::trim_memory;
use crate::tools::Toolbox;
use crate::tools::given::Given;
use crate::tools::knowledge::Library;
use crate::tools::peers::limits;
use crate::workspace::Workspace;

pub struct Session {
    pub log: Log,
    pub models: RefCell<Models>,
    pub budget: Budget,
    /// What the user has said during the turn, and the model has yet to hear.
    pub steering: RefCell<Vec<String>>,
    /// `None` once the model has all of it.
    pub piped: RefCell<Option<Piped>>,
    /// The output that the user has shared, and that the model has yet to get.
    pub shared: RefCell<Vec<Given>>,
    /// What an editor has sent with a prompt, and the model has yet to get.
    pub attachments: RefCell<Vec<crate::protocol::Attachment>>,
    pub record: RefCell<TurnRecord>,
    pub bearings: RefCell<ongoing::Bearings>,
    pub planning: ongoing::Planning,
    /// During `/review`, calls find the project read-only whatever the mode.
    pub is_reviewing: Cell<bool>,
    pub output_schema: Option<Arc<OutputSchema>>,
    pub runner: Runner,
    pub tasks: tasks::Tasks,
    pub mcp: ongoing::Memory,
    pub extensions: ongoing::InForce,
    /// Chosen at the first turn, and then kept, so that providers can cache them.
    tools: OnceCell<Vec<ToolSpec>>,
    pub attached: bool,
    pub review: RefCell<ongoing::OpenReview>,
    pub rehearsal: RefCell<Option<ongoing::Running>>,
    warned: RefCell<BTreeSet<String>>,
    /// The fingerprints of the project's servers and hooks that the user has been asked about.
    asked_to_trust: RefCell<BTreeSet<String>>,
    pub scratch: PathBuf,
    reload: Box<dyn Fn() -> Result<Settings, Problem> + Send>,
    workspace: RefCell<Arc<Workspace>>,
    chosen_mode: Cell<Mode>,
    /// Why there is no sandbox, if there is none.
    uncontained: RefCell<Option<Problem>>,
    /// Ends the running turn.
    stop: RefCell<CancellationToken>,
    /// Cancelled by a second interrupt, which kills the turn's commands at once.
    kill: RefCell<CancellationToken>,
    questions: Questions,
    /// Prompts, and what else must wait until no turn runs.
    waiting: RefCell<VecDeque<Command>>,
    /// Ends the scan that runs in the background.
    scanning: RefCell<Option<DropGuard>>,
    file_finder: FileFinder,
    closed: Cell<bool>,
}

impl Session {
    pub fn new(setup: Setup, log: Log, toolbox: Toolbox, scratch: PathBuf) -> Self {
        log.history.borrow_mut().path_aliases = PathAliases::of(&setup.workspace, &scratch);
        Self {
            log,
            models: RefCell::new(setup.models),
            budget: setup.budget,
            steering: RefCell::default(),
            piped: RefCell::new(setup.script.piped),
            shared: RefCell::default(),
            attachments: RefCell::default(),
            record: RefCell::default(),
            bearings: RefCell::default(),
            planning: ongoing::Planning::default(),
            is_reviewing: Cell::new(false),
            output_schema: setup.script.output_schema,
            runner: Runner::new(toolbox),
            tasks: tasks::Tasks::default(),
            mcp: ongoing::Memory::default(),
            extensions: ongoing::InForce::default(),
            warned: RefCell::default(),
            asked_to_trust: RefCell::default(),
            tools: OnceCell::new(),
            attached: setup.attached,
            review: RefCell::default(),
            rehearsal: RefCell::default(),

            scratch,
            reload: setup.reload,
            chosen_mode: Cell::new(setup.workspace.settings.permissions.mode),
            workspace: RefCell::new(Arc::new(setup.workspace)),
            uncontained: RefCell::default(),
            stop: RefCell::default(),
            kill: RefCell::default(),
            questions: Questions::default(),
            waiting: RefCell::default(),
            scanning: RefCell::default(),
            file_finder: FileFinder::default(),
            closed: Cell::new(false),
        }
    }

    /// Takes in changes to the config and to the registered projects.
    pub async fn refresh(&self) -> Result<(), Problem> {
        let old = self.workspace();
        let settings = match (self.reload)() {
            Ok(settings) => settings,
            Err(problem) => {
                self.log
                    .notice(Level::Warning, format!("the settings stay as they were: {problem}"))
                    .await;
                old.settings.clone()
            }
        };
        let capabilities = backend::capabilities(&settings);
        let mut found = Workspace::find(
            old.dirs.clone(),
            settings,
            capabilities,
            &old.folder,
            &self.log.store,
        )?;
        let peers = PeerSettings::read(&found.dirs.home, &found.project.path, &found.folder);
        let mut limits = limits::of_settings(&peers, &found).0;
        limits.extend(self.extensions.turn_limits.borrow().iter().cloned());
        found.settings.tools.rules.extend(limits::for_searches(&limits));
        let has_hit = self.log.history.borrow().has_hit();
        let opened = {
            let history = self.log.history.borrow();
            let allowed =
                history.permits.iter().filter(|_| !has_hit).filter_map(|permit| match permit {
                    Permit::Read { path } => Some(path.clone()),
                    _ => None,
                });
            super::context::mentions::named_paths(&history.user_words(), &found)
                .into_iter()
                .chain(allowed)
                .collect()
        };
        let workspace = Workspace {
            variables: old.variables.clone(),
            policy: old.policy.clone(),
            opened,
            tainted: has_hit,
            ..found
        };
        self.move_to(workspace).await
    }

    /// Makes approvals as strict as the injection hits call for.
    pub async fn heed_hits(&self) -> Result<(), Problem> {
        let has_hit = self.log.history.borrow().has_hit();
        if has_hit == self.workspace().tainted { Ok(()) } else { self.refresh().await }
    }

    async fn move_to(&self, workspace: Workspace) -> Result<(), Problem> {
        let moved = workspace.clone();
        self.with_tools(move |tools| tools.sandbox.move_to(moved)).await??;
        self.log.history.borrow_mut().path_aliases = PathAliases::of(&workspace, &self.scratch);
        self.workspace.replace(Arc::new(workspace));
        self.models.borrow().endpoint.iter().for_each(|it| it.follow(self.workspace()));
        Ok(())
    }

    /// Searches the project and takes its snapshot, while the user types or the model thinks.
    pub fn scan_ahead(&self) {
        let stop = CancellationToken::new();
        let recorder = self.runner.recorder.clone();
        let read_only = self.mode() == Mode::Plan;
        self.scanning.replace(Some(stop.clone().drop_guard()));
        tokio::task::spawn_blocking(move || {
            recorder.prepare(read_only, &stop);
            trim_memory();
        });
    }

    /// While the model thinks.
    pub fn start_spares(&self) {
        // A task's copy takes no spare.
        let has_copies = self.tasks.running.borrow().values().any(|it| it.is_beside_others());
        if self.workspace().settings.tools.has("shell") && !has_copies {
            let read_only = self.mode_of_calls() == Mode::Plan;
            self.runner.tools.sandbox.start_spares(Scope { read_only, ..Scope::default() });
        }
    }

    /// What the scan has stored so far is not stored again by the next.
    pub fn stop_scanning(&self) {
        self.scanning.take();
    }

    /// Runs blocking work on the tools.
    pub async fn with_tools<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Toolbox) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        self.runner.with_tools(work).await
    }

    /// `None` if the turn was interrupted first.
    pub async fn ask(&self, ask: Ask) -> Option<Answer> {
        self.questions.ask(ask, &self.log.events, self.stop()).await
    }

    /// Asks which of these, and gives its place.
    pub async fn pick(&self, title: &str, options: Vec<Pick>) -> Option<usize> {
        self.pick_from(PickList { title: title.to_owned(), verb: None, options }).await
    }

    pub async fn pick_from(&self, list: PickList) -> Option<usize> {
        let count = list.options.len();
        self.ask(Ask::Pick(list)).await?.option.filter(|at| *at < count)
    }

    /// Asks once in a conversation about each thing that a project brings.
    pub async fn asks_trust(&self, fingerprint: String, question: Confirm) -> bool {
        let is_new = self.attached && self.asked_to_trust.borrow_mut().insert(fingerprint);
        is_new && self.ask(Ask::Confirm(question)).await.is_some_and(|answer| answer.allow)
    }

    pub async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library, &Workspace) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let workspace = self.workspace();
        self.with_tools(move |toolbox| work(&Library::new(toolbox, &workspace), &workspace)).await
    }

    /// Our own tools that the model is offered.
    pub fn built_in_tools(&self) -> Vec<ToolSpec> {
        let mut tools = self.tools.get().cloned().unwrap_or_default();
        let by_name = || super::context::prompt::knows_patches(self.models.borrow().model.name());
        let patches = self.workspace().settings.model.apply_patch.unwrap_or_else(by_name);
        tools.retain(|tool| patches || tool.name != "apply_patch");
        tools
    }

    /// Those that a new context is offered.
    pub fn current_tools(&self) -> Vec<ToolSpec> {
        let for_mcp =
            self.mcp.has_servers.get().then(super::context::mcp_tools::own).unwrap_or_default();
        [self.built_in_tools(), for_mcp, self.mcp.sent_whole.borrow().clone()].concat()
    }

    /// Those that the conversation's requests declare. `context::mcp_tools` says why they differ.
    pub fn declared_tools(&self) -> Vec<ToolSpec> {
        let mut tools = self.built_in_tools();
        if self.mcp.has_servers.get() {
            let history = self.log.history.borrow();
            let current = self.mcp.sent_whole.borrow();
            let declared = history.thread.mcp_tools.declared().unwrap_or(&current);
            let workspace = self.workspace();
            tools.extend(super::context::mcp_tools::own());
            tools.extend(
                declared.iter().filter(|it| workspace.settings.tools.has(&it.name)).cloned(),
            );
        }
        tools
    }

    /// The calls that a skill or command has asked for, within a task or else in the conversation.
    pub fn with_inline_calls<T>(
        &self,
        task: Option<&str>,
        work: impl FnOnce(&mut Vec<ToolCall>) -> T,
    ) -> T {
        match self.tasks.find(task) {
            Some(task) => work(&mut task.inline_calls.borrow_mut()),
            None => work(&mut self.extensions.inline_calls.borrow_mut()),
        }
    }

    /// Whether the user has already said what comes next.
    pub fn has_waiting(&self) -> bool {
        !self.waiting.borrow().is_empty() || !self.steering.borrow().is_empty()
    }

    pub fn queue(&self, command: Command) {
        self.waiting.borrow_mut().push_back(command);
        self.planning.user_went_on.notify_waiters();
    }

    pub fn has_jobs(&self) -> bool {
        self.runner.tools.jobs.running() > 0
    }

    pub fn servers(&self) -> &crate::tools::mcp::servers::Servers {
        &self.runner.tools.mcp
    }

    /// A notice that belongs to no turn, and is not stored.
    pub async fn tell(&self, level: Level, text: String) {
        self.log.show(Event::Notice { level, text }).await;
    }

    /// For a fault in the set-up, which would come up again in every turn.
    pub async fn warn_once(&self, text: String) {
        if self.warned.borrow_mut().insert(text.clone()) {
            self.log.notice(Level::Warning, text).await;
        }
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.workspace.borrow().clone()
    }

    pub fn stop(&self) -> CancellationToken {
        self.stop.borrow().clone()
    }

    pub fn kill(&self) -> CancellationToken {
        self.kill.borrow().clone()
    }

    pub fn is_rehearsing(&self) -> bool {
        self.rehearsal.borrow().is_some()
    }

    pub fn is_contained(&self) -> bool {
        self.uncontained.borrow().is_none()
    }

    pub fn mode(&self) -> Mode {
        self.workspace().mode_in_force(self.chosen_mode.get(), self.is_contained())
    }

    /// That of a task's calls, which its agent may narrow.
    pub fn mode_within(&self, task: Option<&str>) -> Mode {
        if self.tasks.find(task).is_some_and(|it| it.is_read_only()) {
            Mode::Plan
        } else {
            self.mode_of_calls()
        }
    }

    pub fn mode_of_calls(&self) -> Mode {
        if self.is_reviewing.get() { Mode::Plan } else { self.mode() }
    }

    /// What the model is told of its surroundings now.
    pub fn context(&self, task: Option<&str>) -> String {
        super::context::prompt::context(
            &self.workspace(),
            self.mode_within(task),
            self.is_contained(),
            self.attached,
        )
    }
}
