//! The one path of a call: policy, then the user, then the tool. No tool has a way round it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::protocol::{Call, CallResult, Event, Mode};
use super::session::Session;
use super::{exits, undoing};
use crate::model::ToolCall;
use crate::policy::exit::ExitKind;
use crate::tools::{Context, Outcome, Request};

pub struct Pending {
    call: Call,
    request: Result<Arc<Request>, String>,
}

impl Pending {
    pub fn new(call: &ToolCall) -> Self {
        let arguments = match call.arguments.trim() {
            "" => Value::Object(Default::default()),
            written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
        };
        let request = Request::parse(&call.name, &arguments).map(Arc::new);
        let title = request.as_ref().map_or_else(|_| call.name.clone(), |request| request.title());
        Self {
            call: Call { id: call.id.clone(), tool: call.name.clone(), arguments, title },
            request,
        }
    }

    pub fn runs_alongside(&self) -> bool {
        self.request.as_ref().is_ok_and(|request| request.runs_alongside())
    }
}

/// What a turn's calls could get at.
#[derive(Default)]
pub struct Reach {
    ran_contained: bool,
    ran_outside: bool,
    folders: BTreeSet<String>,
    hosts: BTreeSet<String>,
}

impl Reach {
    pub fn extend(&mut self, other: Self) {
        self.ran_contained |= other.ran_contained;
        self.ran_outside |= other.ran_outside;
        self.folders.extend(other.folders);
        self.hosts.extend(other.hosts);
    }

    /// The line that ends a turn which ran commands.
    pub fn line(&self) -> Option<String> {
        let list = |items: &BTreeSet<String>| items.iter().cloned().collect::<Vec<_>>().join(", ");
        let folders = if self.folders.is_empty() {
            "only $SCRATCH and /tmp".to_owned()
        } else {
            format!("{}, $SCRATCH and /tmp", list(&self.folders))
        };
        let network = if self.hosts.is_empty() {
            "no network".to_owned()
        } else {
            format!("network: {}", list(&self.hosts))
        };
        let parts = [
            (self.ran_contained, format!("sandbox could write {folders} · {network}")),
            (
                self.ran_outside,
                "a command ran outside the sandbox, with your full rights".to_owned(),
            ),
        ];
        let parts: Vec<String> =
            parts.into_iter().filter(|(applies, _)| *applies).map(|(_, part)| part).collect();
        (!parts.is_empty()).then(|| parts.join(" · "))
    }
}

pub async fn run(session: &Session, pending: &Pending) -> Reach {
    let (log, call) = (&session.log, &pending.call);
    let mut reach = Reach::default();
    // The history already answers a call that never began.
    if session.stop().is_cancelled() || log.check().is_err() {
        return reach;
    }
    log.record(Event::Call(call.clone())).await;
    let mut started = Instant::now();
    let outcome = match &pending.request {
        Ok(request) => settle_and_run(session, call, request, &mut started, &mut reach)
            .await
            .unwrap_or_else(|outcome| *outcome),
        Err(why) => Outcome::failed(why),
    };
    if let Some((folders, hosts)) = outcome.reach {
        reach.ran_contained = true;
        reach.folders.extend(folders);
        reach.hosts.extend(hosts);
    }
    let result = CallResult {
        id: call.id.clone(),
        status: outcome.status,
        output: outcome.output,
        summary: outcome.summary,
        exit_code: outcome.exit_code,
        duration_ms: started.elapsed().as_millis() as u64,
        diffs: outcome.diffs,
    };
    log.record(Event::Result(result)).await;
    undoing::pass_on_notices(session).await;
    reach
}

async fn settle_and_run(
    session: &Session,
    call: &Call,
    request: &Arc<Request>,
    started: &mut Instant,
    reach: &mut Reach,
) -> Result<Outcome, Box<Outcome>> {
    let failed = |problem: crate::problem::Problem| Box::new(Outcome::from(problem));
    let (mode, events, id) = (session.mode(), session.log.events.clone(), call.id.clone());
    let mut context = Context {
        site: session.site(),
        // In cautious mode, the kernel holds a command that went unasked to its word.
        read_only: mode == Mode::Plan
            || (mode == Mode::Cautious && request.is_read_only() && request.has_no_needs()),
        contained: session.is_contained(),
        granted: Vec::new(),
        turn: session.log.history.borrow().turns,
        stop: session.stop(),
        live: Arc::new(move |text| drop(events.try_send(Event::Output { call: id.clone(), text }))),
        doorman: crate::sandbox::Doorman::new().0,
    };
    let first_line = call.title.lines().next().unwrap_or_default();
    let activity =
        Event::Activity(format!("running: {}", &first_line[..first_line.floor_char_boundary(200)]));
    session.log.show(activity.clone()).await;

    let (asked, asking) = (request.clone(), context.clone());
    let prepared =
        session.with_tools(move |tools| tools.prepare(&asked, &asking)).await.map_err(failed)??;
    let consent = exits::settle(session, call, request, prepared, mode).await;
    // The time that the user takes is not the call's.
    *started = Instant::now();
    let consent = consent?;
    session.log.check().map_err(failed)?;
    if context.stop.is_cancelled() {
        return Err(Box::new(Outcome::interrupted()));
    }
    if consent.was_asked {
        session.log.show(activity).await;
    }

    context.granted = consent.granted;
    reach.ran_outside = context.granted.iter().any(|exit| exit.kind == ExitKind::Outside);
    let running = request.clone();
    let mut outcome =
        session.with_tools(move |tools| tools.run(&running, &context)).await.map_err(failed)?;
    for sentence in
        undoing::settle_quarantine(session, std::mem::take(&mut outcome.quarantined)).await
    {
        outcome.output.push_str(&format!("\n[{sentence}]"));
    }
    if let Some(note) = consent.note {
        outcome.output.push_str(&format!("\n[the user allowed this, and added: {note}]"));
    }
    Ok(outcome)
}
