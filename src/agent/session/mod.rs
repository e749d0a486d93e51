//! A conversation's state, and the loop that takes commands while a turn runs.

mod opening;
mod status;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::file_finder::FileFinder;
use super::log::Log;
use super::protocol::{Command, Event, Level, Mode, Pick, Question, Switch};
use super::veil::Veil;
use super::{Budget, Models, Setup, compaction, conversations, exits, export, mcp, models};
use crate::config::Settings;
use crate::model::ToolSpec;
use crate::problem::Problem;
use crate::sandbox::Site;
use crate::tools::knowledge::Library;
use crate::tools::{JobNews, Toolbox};

pub struct Session {
    pub log: Log,
    pub models: RefCell<Models>,
    pub budget: Budget,
    /// What the user has said during the turn, and the model has yet to hear.
    pub steering: RefCell<Vec<String>>,
    pub exits: exits::Memory,
    pub mcp: mcp::Memory,
    /// Chosen at the first turn, and then kept, so that providers can cache them.
    tools: OnceCell<Vec<ToolSpec>>,
    pub attached: bool,
    pub rehearsal: RefCell<Option<super::rehearsing::Running>>,
    /// The exits that the rehearsal would have needed.
    pub withheld: RefCell<Vec<super::protocol::ExitRecord>>,
    /// The Markdown commands, for the menu.
    commands: RefCell<Vec<(String, String)>>,
    toolbox: Arc<Toolbox>,
    scratch: PathBuf,
    reload: Box<dyn Fn() -> Result<Settings, Problem> + Send>,
    site: RefCell<Arc<Site>>,
    chosen_mode: Cell<Mode>,
    /// Why there is no sandbox, if there is none.
    uncontained: RefCell<Option<Problem>>,
    /// Ends the running turn.
    stop: RefCell<CancellationToken>,
    /// Calls that run side by side ask one at a time.
    asking: tokio::sync::Mutex<()>,
    questions_asked: Cell<u64>,
    open_question: RefCell<Option<oneshot::Sender<Answer>>>,
    /// Prompts, and what else must wait until no turn runs.
    waiting: RefCell<VecDeque<Command>>,
    /// Ends the scan that runs in the background.
    scanning: RefCell<Option<DropGuard>>,
    file_finder: FileFinder,
    closed: Cell<bool>,
}

#[derive(Default)]
pub struct Answer {
    pub allow: bool,
    pub choice: Option<char>,
    pub note: Option<String>,
    pub option: Option<usize>,
}

/// What reaches the core from outside.
struct Inbox {
    commands: UnboundedReceiver<Command>,
    news: UnboundedReceiver<JobNews>,
}

impl Session {
    pub fn new(setup: Setup, log: Log, toolbox: Toolbox, scratch: PathBuf) -> Self {
        log.history.borrow_mut().veil = Veil::of(&setup.site, &scratch);
        Self {
            log,
            models: RefCell::new(setup.models),
            budget: setup.budget,
            steering: RefCell::default(),
            exits: exits::Memory::default(),
            mcp: mcp::Memory::default(),
            tools: OnceCell::new(),
            attached: setup.attached,
            rehearsal: RefCell::default(),
            withheld: RefCell::default(),
            commands: RefCell::default(),
            toolbox: Arc::new(toolbox),
            scratch,
            reload: setup.reload,
            chosen_mode: Cell::new(setup.site.settings.permissions.mode),
            site: RefCell::new(Arc::new(setup.site)),
            uncontained: RefCell::default(),
            stop: RefCell::default(),
            asking: tokio::sync::Mutex::default(),
            questions_asked: Cell::new(0),
            open_question: RefCell::default(),
            waiting: RefCell::default(),
            scanning: RefCell::default(),
            file_finder: FileFinder::default(),
            closed: Cell::new(false),
        }
    }

    pub async fn serve(
        self,
        earlier: Vec<Event>,
        greeting: Option<String>,
        commands: UnboundedReceiver<Command>,
        news: UnboundedReceiver<JobNews>,
    ) -> Models {
        for event in earlier {
            self.log.history.borrow_mut().apply(&event);
            if self.attached {
                self.log.show(event).await;
            }
        }
        if let Some(greeting) = greeting {
            self.tell(Level::Info, greeting).await;
        }
        let mut inbox = Inbox { commands, news };
        self.attend(&mut inbox, self.open()).await;
        while !self.closed.get() {
            // What came too late for its turn starts the next.
            let unheard = Some(self.steering.take()).filter(|said| !said.is_empty());
            for text in unheard.into_iter().flatten().rev() {
                self.waiting.borrow_mut().push_front(Command::Prompt(text));
            }
            let next = self.waiting.borrow_mut().pop_front();
            match next {
                Some(Command::Prompt(prompt)) => {
                    self.attend(&mut inbox, super::turn::run(&self, prompt, false)).await
                }
                Some(Command::Rehearse(prompt)) => {
                    self.attend(&mut inbox, super::turn::run(&self, prompt, true)).await
                }
                Some(Command::Override) => {
                    let overriding = async {
                        if exits::overrides::offer(&self).await {
                            super::turn::run(&self, exits::overrides::PROMPT.into(), false).await;
                        }
                    };
                    self.attend(&mut inbox, overriding).await
                }
                Some(command) => self.attend(&mut inbox, self.between_turns(command)).await,
                None => self.handle(inbox.next().await).await,
            }
        }
        self.stop_scanning();
        super::undoing::close(&self).await;
        self.models.into_inner()
    }

    async fn between_turns(&self, command: Command) {
        let busy = async |doing: &str| self.log.show(Event::Busy(Some(doing.to_owned()))).await;
        let done = match command {
            Command::Compact(focus) => {
                busy("compacting the conversation").await;
                compaction::on_request(self, &focus).await
            }
            Command::Model(wanted) => {
                busy("asking for the list of models").await;
                models::choose(self, &wanted).await
            }
            Command::Effort(wanted) => models::choose_effort(self, &wanted).await,
            Command::Export(file) => export::run(self, &file).await,
            Command::Resume => conversations::resume(self).await,
            Command::Fork => conversations::fork(self).await,
            Command::New => return self.log.show(Event::Switch(Switch::default())).await,
            Command::Trust => return super::screening::trust(self).await,
            other => {
                super::undoing::run(self, other).await;
                Ok(())
            }
        };
        self.log.show(Event::Busy(None)).await;
        if let Err(problem) = done {
            self.log.complain(problem).await;
        }
        self.show_status().await;
    }

    /// Runs `work` to its end, and takes commands meanwhile.
    async fn attend(&self, inbox: &mut Inbox, work: impl Future<Output = ()>) {
        self.stop.replace(CancellationToken::new());
        let mut work = pin!(work);
        loop {
            let arrival = tokio::select! {
                biased;
                arrival = inbox.next(), if !self.closed.get() => arrival,
                () = &mut work => return,
            };
            // Both go on: each may be waiting for room in the queue of events.
            let mut handling = pin!(self.handle(arrival));
            tokio::select! {
                biased;
                () = &mut handling => {}
                () = &mut work => return handling.await,
            }
        }
    }

    async fn handle(&self, arrival: Arrival) {
        match arrival {
            Arrival::Command(Command::Prompt(text) | Command::Steer(text))
                if text.trim().is_empty() => {}
            Arrival::Command(Command::Steer(text)) => self.steering.borrow_mut().push(text),
            Arrival::Command(
                command @ (Command::Prompt(_)
                | Command::Rehearse(_)
                | Command::Undo
                | Command::Redo
                | Command::Diff
                | Command::Trust
                | Command::Compact(_)
                | Command::Export(_)
                | Command::New
                | Command::Resume
                | Command::Fork
                | Command::Model(_)
                | Command::Effort(_)
                | Command::Override),
            ) => self.waiting.borrow_mut().push_back(command),
            Arrival::Command(Command::Interrupt) | Arrival::Closed => {
                self.closed.set(self.closed.get() || matches!(arrival, Arrival::Closed));
                self.waiting.take();
                self.steering.take();
                self.stop().cancel();
            }
            Arrival::Command(Command::Answer { question, allow, note }) => self.answer(
                question,
                Answer {
                    allow,
                    note: note.filter(|note| !note.trim().is_empty()),
                    ..Answer::default()
                },
            ),
            Arrival::Command(Command::Choose { question, key }) => self
                .answer(question, Answer { allow: true, choice: Some(key), ..Answer::default() }),
            Arrival::Command(Command::Pick { question, option }) => self.answer(
                question,
                Answer { allow: true, option: Some(option), ..Answer::default() },
            ),
            Arrival::Command(Command::SetMode(mode)) => {
                self.chosen_mode.set(mode);
                if self.mode() != mode {
                    let why = if self.is_contained() {
                        "this is not a project folder"
                    } else {
                        "there is no sandbox"
                    };
                    self.tell(Level::Info, format!("the mode stays cautious, since {why}")).await;
                }
                self.show_status().await;
            }
            Arrival::Command(Command::FindFiles(query)) => {
                self.file_finder.find(query, self.toolbox.clone(), self.log.events.clone())
            }
            Arrival::Command(Command::Job(action)) => {
                let answer = self.with_tools(move |tools| tools.jobs.act(&action)).await;
                self.log.show(Event::Job(answer.unwrap_or_else(|problem| problem.message))).await;
            }
            Arrival::Command(Command::Mcp) => self.log.show(Event::Job(mcp::listing(self))).await,
            Arrival::Command(Command::Ports(action)) => {
                let answer =
                    self.with_tools(move |tools| tools.sandbox.ports(action)).await.flatten();
                self.log
                    .show(Event::Job(answer.unwrap_or_else(|problem| problem.to_string())))
                    .await;
            }
            Arrival::News(news) => {
                let toolbox = self.toolbox.clone();
                tokio::task::spawn_blocking(move || {
                    (!toolbox.has_jobs()).then(|| toolbox.oversight.undo.jobs_ended())
                });
                self.tell(if news.is_fault { Level::Warning } else { Level::Info }, news.text)
                    .await;
                self.show_status().await;
            }
        }
    }

    /// Takes in changes to the config and to the registered projects.
    pub async fn refresh(&self) -> Result<(), Problem> {
        let old = self.site();
        let settings = match (self.reload)() {
            Ok(settings) => settings,
            Err(problem) => {
                self.log
                    .notice(Level::Warning, format!("the settings stay as they were: {problem}"))
                    .await;
                old.settings.clone()
            }
        };
        let found = Site::find(old.dirs.clone(), settings, &old.folder, &self.log.store)?;
        let site = Site { variables: old.variables.clone(), policy: old.policy.clone(), ..found };
        let has_hit = self.log.history.borrow().has_hit();
        self.move_to(if has_hit { site.wary() } else { site }).await
    }

    /// Makes approvals as strict as the injection hits call for.
    pub async fn heed_hits(&self) -> Result<(), Problem> {
        let has_hit = self.log.history.borrow().has_hit();
        if has_hit == self.site().is_wary { Ok(()) } else { self.refresh().await }
    }

    async fn move_to(&self, site: Site) -> Result<(), Problem> {
        let moved = site.clone();
        self.with_tools(move |tools| tools.sandbox.move_to(moved)).await??;
        self.log.history.borrow_mut().veil = Veil::of(&site, &self.scratch);
        self.site.replace(Arc::new(site));
        Ok(())
    }

    /// Searches the project and takes its snapshot, while the user types or the model thinks.
    pub fn scan_ahead(&self) {
        let (stop, toolbox, read_only) =
            (CancellationToken::new(), self.toolbox.clone(), self.mode() == Mode::Plan);
        self.scanning.replace(Some(stop.clone().drop_guard()));
        tokio::task::spawn_blocking(move || {
            toolbox.oversight.prepare(&toolbox.sandbox, read_only, &stop)
        });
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
        let toolbox = self.toolbox.clone();
        tokio::task::spawn_blocking(move || work(&toolbox))
            .await
            .map_err(|error| Problem::caused("a tool failed", &error))
    }

    pub async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let site = self.site();
        self.with_tools(move |toolbox| work(&Library { toolbox, site: &site })).await
    }

    /// Those that the model is offered.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let mut tools = self.tools.get().cloned().unwrap_or_default();
        let by_name = || super::prompt::knows_patches(self.models.borrow().model.name());
        let patches = self.site().settings.model.apply_patch.unwrap_or_else(by_name);
        tools.retain(|tool| patches || tool.name != "apply_patch");
        tools.extend(self.mcp.tools.borrow().iter().cloned());
        tools
    }

    pub fn servers(&self) -> &crate::tools::mcp::Servers {
        &self.toolbox.mcp
    }

    /// Whether the user has asked to override a refusal since the last look.
    pub fn wants_override(&self) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        let before = waiting.len();
        waiting.retain(|command| *command != Command::Override);
        waiting.len() < before
    }

    /// `None` if the turn was interrupted first.
    pub async fn ask(&self, question: Question) -> Option<Answer> {
        let _alone = self.asking.lock().await;
        if self.stop().is_cancelled() {
            return None;
        }
        let (reply, answer) = oneshot::channel();
        self.open_question.replace(Some(reply));
        self.questions_asked.update(|count| count + 1);
        self.log
            .show(Event::Question(Question { id: self.questions_asked.get(), ..question }))
            .await;
        self.stop().run_until_cancelled(answer).await?.ok()
    }

    /// Asks which of these, and gives its place.
    pub async fn pick(&self, title: &str, options: Vec<Pick>) -> Option<usize> {
        let count = options.len();
        let question = Question { title: title.to_owned(), options, ..Question::default() };
        self.ask(question).await?.option.filter(|at| *at < count)
    }

    fn answer(&self, question: u64, answer: Answer) {
        if let Some(waiting) =
            self.open_question.borrow_mut().take_if(|_| question == self.questions_asked.get())
        {
            let _ = waiting.send(answer);
        }
    }

    /// A notice that belongs to no turn, and is not stored.
    pub async fn tell(&self, level: Level, text: String) {
        self.log.show(Event::Notice { level, text }).await;
    }

    pub fn site(&self) -> Arc<Site> {
        self.site.borrow().clone()
    }

    pub fn stop(&self) -> CancellationToken {
        self.stop.borrow().clone()
    }

    pub fn is_rehearsing(&self) -> bool {
        self.rehearsal.borrow().is_some()
    }

    pub fn is_contained(&self) -> bool {
        self.uncontained.borrow().is_none()
    }

    pub fn mode(&self) -> Mode {
        self.site().mode_in_force(self.chosen_mode.get(), self.is_contained())
    }
}

enum Arrival {
    Command(Command),
    News(JobNews),
    /// The front end has gone.
    Closed,
}

impl Inbox {
    async fn next(&mut self) -> Arrival {
        tokio::select! {
            command = self.commands.recv() => command.map_or(Arrival::Closed, Arrival::Command),
            Some(news) = self.news.recv() => Arrival::News(news),
        }
    }
}
