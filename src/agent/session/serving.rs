//! The loop that takes commands, between turns and while one runs.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::agent::commands::{changes, conversations, export, models, permissions, sharing, usage};
use crate::agent::context::compaction;
use crate::agent::models::Models;
use crate::agent::{mcp, planning, turn, undoing};
use crate::protocol::{Answer, Command, Event, Level, ReviewRequest, Switch};
use crate::tools::job::running::JobNews;

/// What the model hears from the user when an override starts a turn. It consents to nothing.
const AFTER_OVERRIDE: &str = "Go on.";

/// What reaches the core from outside.
struct Inbox {
    commands: UnboundedReceiver<Command>,
    news: UnboundedReceiver<JobNews>,
    servers_changed: Arc<Notify>,
    /// How many `Command::Settle`s have no answer yet.
    unsettled: usize,
}

enum Arrival {
    Command(Command),
    News(JobNews),
    /// An MCP server may have other prompts now.
    ServersChanged,
    /// The front end has gone.
    Closed,
}

impl Inbox {
    async fn next(&mut self) -> Arrival {
        tokio::select! {
            command = self.commands.recv() => {
                self.unsettled += usize::from(command == Some(Command::Settle));
                command.map_or(Arrival::Closed, Arrival::Command)
            }
            Some(news) = self.news.recv() => Arrival::News(news),
            () = self.servers_changed.notified() => Arrival::ServersChanged,
        }
    }
}

impl Session {
    pub async fn serve(
        self,
        earlier: Vec<Event>,
        greeting: Option<String>,
        commands: UnboundedReceiver<Command>,
        news: UnboundedReceiver<JobNews>,
    ) -> Models {
        self.extensions.unheard_start.set(Some(if earlier.is_empty() {
            "startup"
        } else {
            "resume"
        }));
        for event in earlier {
            self.log.history.borrow_mut().apply(&event);
            if self.attached {
                self.log.show(event).await;
            }
        }
        if let Some(greeting) = greeting {
            self.tell(Level::Info, greeting).await;
        }
        let servers_changed = self.servers().changed.clone();
        let mut inbox = Inbox { commands, news, servers_changed, unsettled: 0 };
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
                    let turn = async {
                        if turn::run(&self, prompt, false).await {
                            planning::offer_after_turn(&self).await;
                        }
                    };
                    self.attend(&mut inbox, turn).await
                }
                Some(Command::Rehearse(prompt)) => {
                    self.attend(&mut inbox, turn::run(&self, prompt, true).map(drop)).await
                }
                Some(Command::Override) => {
                    let overriding = async {
                        if self.runner.offer_override(&self.caller()).await {
                            turn::run(&self, AFTER_OVERRIDE.into(), false).await;
                        }
                    };
                    self.attend(&mut inbox, overriding).await
                }
                Some(command) => self.attend(&mut inbox, self.between_turns(command)).await,
                None if inbox.unsettled > 0 => {
                    inbox.unsettled -= 1;
                    self.log.show(Event::Settled).await
                }
                None => self.handle(inbox.next().await).await,
            }
        }
        self.stop_scanning();
        self.bearings.take();
        undoing::close(&self).await;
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
            Command::Context => usage::show_context(self).await,
            Command::Export(file) => export::run(self, &file).await,
            Command::Resume => conversations::resume(self).await,
            Command::Fork => conversations::fork(self).await,
            Command::Worktree(name) => {
                let switch = Switch { worktree: Some(name), ..Switch::default() };
                return self.log.show(Event::Switch(switch)).await;
            }
            Command::New => return self.log.show(Event::Switch(Switch::default())).await,
            Command::Permissions => {
                permissions::manage(self).await;
                Ok(())
            }
            Command::Trust => return permissions::trust(self).await,
            other => {
                changes::run(self, other).await;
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
        self.kill.replace(CancellationToken::new());
        let events = self.log.events.clone();
        let tell = move |text| drop(events.try_send(Event::Notice { level: Level::Info, text }));
        self.runner.tools.undo.waits.attend(self.stop(), tell);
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
            Arrival::Command(Command::Review {
                review,
                request: request @ (ReviewRequest::Count(_) | ReviewRequest::Open(_)),
            }) => changes::answer(self, review, request).await,
            Arrival::Command(
                command @ (Command::Prompt(_)
                | Command::Rehearse(_)
                | Command::Undo(_)
                | Command::Redo
                | Command::Rewind
                | Command::Diff(_)
                | Command::Review { .. }
                | Command::Trust
                | Command::Permissions
                | Command::Compact(_)
                | Command::Export(_)
                | Command::New
                | Command::Resume
                | Command::Fork
                | Command::Worktree(_)
                | Command::Model(_)
                | Command::Effort(_)
                | Command::Context
                | Command::Override),
            ) => self.queue(command),
            Arrival::Command(Command::Background) => {
                if !self.runner.tools.jobs.release_running() {
                    let text = "no running command can go on as a job: a hook cannot, nor a package install, nor a command with a secret or outside the sandbox";
                    self.tell(Level::Info, text.to_owned()).await;
                }
            }
            Arrival::Command(Command::Share { command, output }) => {
                sharing::share(self, &command, output)
            }
            Arrival::Command(Command::Attach(all)) => drop(self.attachments.replace(all)),
            Arrival::Command(Command::ListModels) => models::list(self).await,
            // The inbox has counted it.
            Arrival::Command(Command::Settle) => {}
            Arrival::Command(Command::PasteImage) => sharing::paste_image(self).await,
            Arrival::Command(Command::Status) => self.tell_status().await,
            Arrival::Command(Command::Interrupt) | Arrival::Closed => {
                self.closed.set(self.closed.get() || matches!(arrival, Arrival::Closed));
                self.waiting.take();
                self.steering.take();
                if self.stop().is_cancelled() && !self.closed.get() {
                    self.kill().cancel();
                }
                self.stop().cancel();
            }
            Arrival::Command(Command::Answer { question, allow, note }) => self.questions.answer(
                question,
                Answer {
                    allow,
                    note: note.filter(|note| !note.trim().is_empty()),
                    ..Answer::default()
                },
            ),
            Arrival::Command(Command::Choose { question, key }) => self
                .questions
                .answer(question, Answer { allow: true, choice: Some(key), ..Answer::default() }),
            Arrival::Command(Command::Pick { question, option }) => self.questions.answer(
                question,
                Answer { allow: true, option: Some(option), ..Answer::default() },
            ),
            Arrival::Command(Command::SetMode(mode)) => {
                self.planning.user_went_on.notify_waiters();
                self.set_mode(mode).await
            }
            Arrival::Command(Command::FindFiles(query)) => self.file_finder.find(
                query,
                mcp::prompts::resources(self),
                self.runner.tools.clone(),
                self.log.events.clone(),
            ),
            Arrival::Command(Command::Job(action)) => {
                let answer = self.with_tools(move |tools| tools.jobs.act(&action)).await;
                self.log.show(Event::Job(answer.unwrap_or_else(|problem| problem.message))).await;
            }
            Arrival::Command(Command::Cost) => self.log.show(Event::Job(usage::cost(self))).await,
            Arrival::Command(Command::Mcp) => self.log.show(Event::Job(mcp::listing(self))).await,
            Arrival::Command(Command::Ports(action)) => {
                let answer =
                    self.with_tools(move |tools| tools.sandbox.ports(action)).await.flatten();
                self.log
                    .show(Event::Job(answer.unwrap_or_else(|problem| problem.to_string())))
                    .await;
            }
            Arrival::ServersChanged if self.attached => self.show_status().await,
            Arrival::ServersChanged => {}
            Arrival::News(news) => {
                let toolbox = self.runner.tools.clone();
                tokio::task::spawn_blocking(move || {
                    toolbox.unpublish_if_idle();
                    (!toolbox.has_jobs()).then(|| toolbox.undo.jobs_ended())
                });
                if let Some(text) = news.text {
                    self.tell(if news.is_fault { Level::Warning } else { Level::Info }, text).await;
                }
                self.show_status().await;
            }
        }
    }

    /// Whether the user has asked to override a refusal since the last look.
    pub fn wants_override(&self) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        let before = waiting.len();
        waiting.retain(|command| *command != Command::Override);
        waiting.len() < before
    }
}
