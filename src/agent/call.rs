//! The one path of a call: policy, then a rule, the reviewer or the user, then the tool. No tool has a way round it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use super::exits::{self, Matter, live, words};
use super::session::Session;
use super::{screening, task, undoing};
use crate::config::TOOLS;
use crate::net::Doorman;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{
    Call, CallResult, CallStatus, Event, Hit, HitAction, Level, Mode, PlanStep, Question,
    StepStatus, Tally, TerminalPrompt, ToolCall,
};
use crate::screen::scrub;
use crate::tools::{Context, Outcome, Prompt, Request};

const UNCHECKED: &str = "not checked: it runs code on the host that the command policy cannot read";

pub struct Pending {
    pub call: Call,
    request: Result<Arc<Request>, String>,
    /// A remark for the model.
    pub if_it_fails: Option<&'static str>,
}

pub struct Ended {
    pub result: CallResult,
    pub reach: Reach,
    pub folder: Option<PathBuf>,
    pub edited: Vec<PathBuf>,
}

impl Pending {
    pub fn new(call: &ToolCall, task: Option<&str>, session: &Session) -> Self {
        let arguments = match call.arguments.trim() {
            "" => Value::Object(Default::default()),
            written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
        };
        let site = session.site();
        let has = |tool: &str| {
            let is_offered = || session.mcp.tools.borrow().iter().any(|it| it.name == tool);
            (TOOLS.contains(&tool) || is_offered())
                && site.settings.tools.has(tool)
                && (tool != "apply_patch" || site.settings.model.apply_patch != Some(false))
                && !(task.is_some() && task::WITHHELD.contains(&tool))
        };
        let request = if has(&call.name) {
            Request::parse(&call.name, &arguments).map(Arc::new)
        } else {
            let offered = session.tools().into_iter().map(|tool| tool.name);
            let names = offered.filter(|name| has(name)).collect::<Vec<_>>().join(", ");
            Err(format!("there is no tool called {}; the tools are {names}", call.name))
        };
        let title = request.as_ref().map_or_else(|_| call.name.clone(), |request| request.title());
        let call =
            Call { id: call.id.clone(), tool: call.name.clone(), arguments, title, task: None };
        Self::within(task, call, request)
    }

    pub fn of_hook(request: Request, id: &str, task: Option<&str>) -> Self {
        let (tool, title) = (request.tool().to_owned(), request.title());
        let arguments = serde_json::json!({"command": title.strip_prefix("hook: ")});
        let call = Call { id: id.to_owned(), tool, arguments, title, task: None };
        Self::within(task, call, Ok(Arc::new(request)))
    }

    fn within(task: Option<&str>, call: Call, request: Result<Arc<Request>, String>) -> Self {
        // A task's model may pick an id that the conversation has used.
        let id = task.map_or(call.id.clone(), |task| format!("{task}/{}", call.id));
        Self {
            call: Call { id, task: task.map(str::to_owned), ..call },
            request,
            if_it_fails: None,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.request.as_ref().is_ok_and(|request| request.is_read_only())
    }

    pub fn runs_alongside(&self) -> bool {
        self.request.as_ref().is_ok_and(|request| request.runs_alongside())
    }
}

/// What a turn's calls could get at.
#[derive(Default)]
pub struct Reach {
    ran_outside: bool,
    folders: BTreeSet<String>,
    hosts: BTreeSet<String>,
    /// The files that their results show as changed.
    pub changed: BTreeSet<PathBuf>,
}

impl Reach {
    pub fn extend(&mut self, other: Self) {
        self.ran_outside |= other.ran_outside;
        self.folders.extend(other.folders);
        self.hosts.extend(other.hosts);
        self.changed.extend(other.changed);
    }

    /// Adds it to what the turn's end says.
    pub fn add_to(self, tally: &mut Tally) {
        tally.ran_outside = self.ran_outside;
        tally.writable = self.folders.into_iter().collect();
        tally.hosts = self.hosts.into_iter().collect();
    }
}

/// `None` if it never began.
pub async fn run(session: &Session, pending: &Pending) -> Option<Ended> {
    let (log, call) = (&session.log, &pending.call);
    let mut reach = Reach::default();
    // The history already answers a call that never began.
    if session.stop().is_cancelled() || log.check().is_err() {
        return None;
    }
    log.record(Event::Call(call.clone())).await;
    let mut started = Instant::now();
    let outcome = match &pending.request {
        Ok(request) => settle_and_run(session, call, request, &mut started, &mut reach)
            .await
            .unwrap_or_else(|outcome| *outcome),
        Err(why) => Outcome::failed(why),
    };
    let mut outcome = super::scrubbing::outcome(outcome);
    let site = session.site();
    reach
        .changed
        .extend(outcome.diffs.iter().map(|it| site.folder.join(site.dirs.expand(&it.path))));
    let is_local = !site.capabilities.confines;
    reach.ran_outside |= is_local && outcome.reach.is_some();
    if let Some((folders, hosts)) = outcome.reach.filter(|_| !is_local) {
        reach.folders.extend(folders);
        reach.hosts.extend(hosts);
    }
    reach.hosts.extend(outcome.fetched_from);
    // A refusal is all in our own words, and a skill is meant to instruct.
    let is_foreign = outcome.status != CallStatus::Refused && call.tool != "skill";
    let finding =
        is_foreign.then(|| screening::screen(&mut outcome.output, call, session)).flatten();
    let has_failed = outcome.status != CallStatus::Ok;
    // The model did not write a hook's line, and so does not know it.
    outcome.remarks.extend((call.tool == "hook" && has_failed).then(|| call.title.clone()));
    outcome.remarks.extend(pending.if_it_fails.filter(|_| has_failed).map(str::to_owned));
    // One can hold the user's note, and a task's model gets this very result, not the stored one.
    let remarks = outcome.remarks.iter().map(|remark| scrub::values(remark));
    outcome.output.extend(remarks.map(|remark| format!("\n[{remark}]")));
    let (hit, warning) = finding.map(|found| (found.hit, found.warning)).unzip();
    let is_shown = hit.as_ref().is_none_or(|hit: &Hit| hit.action == HitAction::Mark);
    let result = CallResult {
        id: call.id.clone(),
        status: outcome.status,
        output: log.history.borrow().veil.cover(&outcome.output),
        summary: outcome.summary,
        exit_code: outcome.exit_code,
        duration_ms: started.elapsed().as_millis() as u64,
        blocked: outcome.blocked,
        diffs: outcome.diffs,
        // Text that was kept from the model could be in them too.
        images: if is_shown { outcome.images } else { Vec::new() },
        hit,
        seen: outcome.seen,
    };
    log.record(Event::Result(result.clone())).await;
    if let Some(warning) = warning {
        log.notice(Level::Warning, warning).await;
        session.show_status().await;
    }
    undoing::pass_on_notices(session).await;
    Some(Ended { result, reach, folder: outcome.folder, edited: outcome.edited })
}

async fn settle_and_run(
    session: &Session,
    call: &Call,
    request: &Arc<Request>,
    started: &mut Instant,
    reach: &mut Reach,
) -> Result<Outcome, Box<Outcome>> {
    let failed = |problem: crate::problem::Problem| Box::new(Outcome::from(problem));
    session.heed_hits().await.map_err(failed)?;
    let (mode, events, id) = (session.mode(), session.log.events.clone(), call.id.clone());
    let (doorman, knocks) = Doorman::new();
    let (prompter, prompts) = tokio::sync::mpsc::unbounded_channel();
    let mut context = Context {
        site: session.site(),
        // In cautious mode, the kernel holds a command that went unasked to its word.
        read_only: mode == Mode::Plan
            || (mode == Mode::Cautious && request.is_read_only() && request.has_no_needs()),
        contained: session.is_contained(),
        is_rehearsal: session.is_rehearsing(),
        granted: Vec::new(),
        lasting: Vec::new(),
        is_users_choice: false,
        install: None,
        turn: session.log.history.borrow().turns,
        seen: session.log.history.borrow().seen.clone(),
        stop: session.stop(),
        kill: session.kill(),
        live: Arc::new(move |text| drop(events.try_send(Event::Output { call: id.clone(), text }))),
        doorman,
        prompts: session.attached.then_some(prompter),
    };
    session.log.show(words::activity("running", call)).await;

    let (asked, asking) = (request.clone(), context.clone());
    let prepared =
        session.with_tools(move |tools| tools.prepare(&asked, &asking)).await.map_err(failed)??;
    let matter = Rc::new(Matter { call: call.clone(), request: request.clone(), prepared, mode });
    let consent = exits::settle(session, &matter).await;
    // The time that a decision takes is not the call's.
    *started = Instant::now();
    let consent = consent?;
    session.log.check().map_err(failed)?;
    if context.stop.is_cancelled() {
        return Err(Box::new(Outcome::interrupted()));
    }
    session.log.show(words::activity("running", call)).await;

    match &**request {
        Request::Task(it) => return Ok(Box::pin(task::run(session, call, &it.prompt, reach)).await),
        Request::Plan(plan) => return Ok(show_plan(session, &plan.steps).await),
        _ => {}
    }
    if matter.prepared.is_unchecked {
        session.log.notice(Level::Info, UNCHECKED).await;
    }
    (context.granted, context.site) = (consent.granted, session.site());
    let standing = exits::permits::standing_exits(session, &matter);
    context.lasting = standing.iter().map(|exit| exit.grant.clone()).collect();
    let is_asked = |exit: &Exit| matter.prepared.exits.iter().any(|it| it.grant == exit.grant);
    context.granted.extend(standing.into_iter().filter(|exit| !is_asked(exit)));
    context.is_users_choice = !consent.is_reviewers;
    context.install.clone_from(&matter.prepared.install);
    reach.ran_outside = context.granted.iter().any(|exit| exit.grant == Grant::Outside);
    let request = request.clone();
    let running = session.with_tools(move |tools| tools.run(&request, &context));
    let running = async {
        tokio::select! {
            outcome = running => outcome,
            never = hand_over(session, call, prompts) => never,
        }
    };
    let (outcome, notes) = live::attend(session, &matter, knocks, running).await;
    let mut outcome = outcome.map_err(failed)?;
    if !outcome.wanted.is_empty() {
        exits::foreseeing::withhold_wanted(session, &matter, outcome.wanted.clone()).await;
        let remark = "this is a rehearsal, which grants no exit, so do not ask for these";
        outcome.remarks.push(remark.into());
    }
    let quarantines =
        undoing::settle_quarantine(session, std::mem::take(&mut outcome.quarantined)).await;
    let note = consent.note.map(|note| format!("the user allowed this, and added: {note}"));
    outcome.remarks.extend(notes.into_iter().chain(quarantines).chain(note));
    Ok(outcome)
}

async fn show_plan(session: &Session, steps: &[PlanStep]) -> Outcome {
    session.log.record(Event::Plan { steps: steps.to_vec() }).await;
    session.show_status().await;
    let done = steps.iter().filter(|step| step.status == StepStatus::Completed).count();
    Outcome::ok("the user sees the plan", format!("{done} of {} done", steps.len()))
}

/// Puts what a run outside asks on its terminal before the user. It never ends by itself.
async fn hand_over<T>(session: &Session, call: &Call, mut prompts: UnboundedReceiver<Prompt>) -> T {
    while let Some(Prompt { text, echoes, line }) = prompts.recv().await {
        let prompt = Some(TerminalPrompt { text, echoes });
        let question = Question { action: call.title.clone(), prompt, ..Question::default() };
        if let Some(answer) = session.ask(question).await.filter(|answer| answer.allow) {
            let _ = line.send(answer.note.unwrap_or_default());
        }
    }
    std::future::pending().await
}
