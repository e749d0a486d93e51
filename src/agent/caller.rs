//! The conversation as a client of the path of a call.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use super::commands::permissions;
use super::session::Session;
use super::session::tasks::RunningTask;
use super::{hooks, invoking};
use crate::call::{Answers, Client, Conditions, Ended, Pending};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Answer, Ask, Call, Confirm, Event, Level, Mode, PlanStep, StepStatus};
use crate::review::Reviewer;
use crate::tools::{Brief, Delegated, Failure, Outcome};

/// Runs a `task` call. The turn supplies it, and a task's own calls have none.
pub type RunTask = for<'a> fn(&'a Session, &'a Call, &'a Brief) -> LocalBoxFuture<'a, Outcome>;

pub struct Caller<'a> {
    session: &'a Session,
    /// The one within which the call is made.
    task: Option<Rc<RunningTask>>,
    run_task: Option<RunTask>,
    /// Whether an interrupt lets the call go on.
    must_finish: bool,
}

impl Session {
    pub fn caller(&self) -> Caller<'_> {
        Caller { session: self, task: None, run_task: None, must_finish: false }
    }

    pub fn caller_of(&self, call: &Call, run_task: Option<RunTask>) -> Caller<'_> {
        Caller { task: self.tasks.find(call.task.as_deref()), run_task, ..self.caller() }
    }

    /// Makes a call on the real files, whatever copy its task has. `None` if it never began.
    pub async fn call_as(&self, caller: &Caller<'_>, pending: &Pending) -> Option<Ended> {
        let ended = self.runner.run(pending, caller).await?;
        self.record.borrow_mut().note(pending, &ended, caller.mode() == Mode::Plan);
        Some(ended)
    }
}

impl Caller<'_> {
    pub fn finishing(self) -> Self {
        Self { must_finish: true, ..self }
    }

    fn mode(&self) -> Mode {
        self.session.mode_within(self.task.as_ref().map(|task| &*task.call.id))
    }
}

impl Client for Caller<'_> {
    fn conditions(&self) -> Conditions {
        let session = self.session;
        let history = session.log.history.borrow();
        Conditions {
            workspace: session.workspace(),
            mode: self.mode(),
            is_cautious: session.mode_of_calls() == Mode::Cautious,
            is_contained: session.is_contained(),
            is_rehearsal: session.is_rehearsing(),
            is_attached: session.attached,
            turn: history.turns,
            seen: history.seen.clone(),
            permits: history.permits.clone(),
            path_aliases: history.path_aliases.clone(),
            stop: if self.must_finish { CancellationToken::new() } else { session.stop() },
            kill: session.kill(),
        }
    }

    fn answers(&self) -> Answers {
        let history = self.session.log.history.borrow();
        let unheard = self.session.extensions.unheard_prompt.borrow();
        let heard = history.user_words().into_iter().filter(|it| Some(*it) != unheard.as_deref());
        Answers {
            said: heard.map(str::to_owned).collect(),
            known_hosts: history.known_hosts.clone(),
        }
    }

    async fn record(&self, mut event: Event) {
        if let (Event::Call(call), Some(task)) = (&mut event, &self.task) {
            call.task_number = task.call.task_number;
        }
        let has_hit = matches!(&event, Event::Result(result) if result.hit.is_some());
        self.session.log.record(event).await;
        if has_hit {
            self.session.show_status().await;
        }
    }

    async fn show(&self, event: Event) {
        let event = match (event, &self.task) {
            (Event::Activity(text), Some(task)) if task.is_beside_others() => {
                Event::TaskActivity { task: task.call.id.clone(), text }
            }
            (event, _) => event,
        };
        self.session.log.show(event).await;
    }

    fn output_sink(&self, call: &Call) -> Arc<dyn Fn(String) + Send + Sync> {
        let events = self.session.log.events.clone();
        let id = call.id.clone();
        // Live output may have gaps, and must never hold the command up.
        Arc::new(move |text| drop(events.try_send(Event::Output { call: id.clone(), text })))
    }

    fn check_stored(&self) -> Result<(), Problem> {
        self.session.log.check()
    }

    async fn ask(&self, mut ask: Ask) -> Option<Answer> {
        match (&mut ask, self.task.as_ref().map(|task| task.call.task_label())) {
            (Ask::Permission { dialog, .. } | Ask::Confirm(dialog), Some(label)) => {
                dialog.facts.insert(0, ("asked by".into(), label))
            }
            (Ask::Terminal(prompt), Some(label)) => prompt.command += &format!(" ({label})"),
            _ => {}
        }
        self.session.ask(ask).await
    }

    async fn before_question(&self, call: &Call, exits: &[String]) -> Option<String> {
        hooks::events::at_question(self.session, call, exits).await
    }

    fn reviewer(&self) -> Option<Reviewer> {
        Some(self.session.models.borrow().reviewer.clone())
    }

    async fn refresh(&self) -> Result<(), Problem> {
        self.session.refresh().await
    }

    async fn heed_hits(&self) -> Result<(), Problem> {
        self.session.heed_hits().await
    }

    async fn trust(&self) {
        permissions::trust(self.session).await;
        if let Err(problem) = self.heed_hits().await {
            self.notice(Level::Warning, problem.to_string()).await;
        }
        self.session.show_status().await;
    }

    async fn delegate(&self, call: &Call, work: Delegated<'_>) -> Option<Outcome> {
        Some(match work {
            Delegated::Task(brief) => self.run_task?(self.session, call, brief).await,
            Delegated::Skill { name, arguments } => {
                invoking::by_model(self.session, name, arguments, call.task.as_deref()).await
            }
            Delegated::Question { question, choices } => {
                ask_user(self.session, question, choices).await
            }
            Delegated::Plan(steps) => show_plan(self.session, steps).await,
        })
    }
}

async fn show_plan(session: &Session, steps: &[PlanStep]) -> Outcome {
    session.log.record(Event::Plan { steps: steps.to_vec() }).await;
    session.show_status().await;
    let done = steps.iter().filter(|step| step.status == StepStatus::Completed).count();
    Outcome::ok("the user sees the plan", format!("{done} of {} done", steps.len()))
}

async fn ask_user(session: &Session, question: &str, choices: &[String]) -> Outcome {
    const DECIDE: &str = "Decide for yourself, take the choice that is easiest to reverse, and say in your report what you assumed.";
    if !session.attached {
        return Outcome::ok(format!("Nobody is there to answer. {DECIDE}"), "nobody is attached");
    }
    let dialog = Confirm {
        title: "The model asks".into(),
        action: question.to_owned(),
        options: choices.to_vec(),
        input: Some(String::new()),
        yes: "answer".into(),
        no: "let it decide".into(),
        ..Confirm::default()
    };
    session.log.show(Event::Activity("waiting for your answer".into())).await;
    let Some(answer) = session.ask(Ask::Confirm(dialog)).await else {
        return Failure::Interrupted.into();
    };
    match (answer.option.and_then(|at| choices.get(at)), answer.note.filter(|_| answer.allow)) {
        // These are the model's words, so the reviewer never gets them as the user's.
        (Some(choice), _) => Outcome::ok(format!("The user picked: {choice}"), ""),
        (None, Some(typed)) => {
            session.log.record(Event::Answered { text: typed.clone() }).await;
            // It may name a path, which that opens.
            session.refresh().await.or_warn();
            Outcome::ok(format!("The user answered: {typed}"), "")
        }
        (None, None) => Outcome::ok(format!("The user gave no answer. {DECIDE}"), ""),
    }
}
