//! Decides a call's exits: nobody, then a rule, then the reviewer or the user.

mod asking;
pub mod foreseeing;
pub mod live;
mod memory;
pub mod overrides;
pub mod permits;
mod reviewing;
pub mod words;

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

pub use memory::Memory;

use super::session::Session;
use crate::config::NetworkMode;
use crate::policy::exit::{Exit, Grant};
use crate::policy::route::{self, Assessment, Route};
use crate::protocol::{Call, CallStatus, Event, ExitKind, ExitRecord, Host, Judge, Mode};
use crate::review::Ruling;
use crate::sandbox::{Site, rules};
use crate::tools::{Outcome, Prepared, Request};

const NOBODY: &str = "it needs the user's consent, and nobody is attached";
const CARRY_ON: &str = "Do not work around this; do what you can without it, and say what remains.";

/// A call, with all that our code found out about it.
pub struct Matter {
    pub call: Call,
    pub request: Arc<Request>,
    pub prepared: Prepared,
    pub mode: Mode,
}

#[derive(Default)]
pub struct Consent {
    pub granted: Vec<Exit>,
    pub note: Option<String>,
    pub is_reviewers: bool,
}

pub enum Refusal {
    Interrupted,
    /// For the model, which is to go on without it.
    Because(String),
    /// For the model, and it tells how to ask in another form.
    WithWayOn(String),
}

/// What must be decided at one time, for a call that is about to run or is running.
#[derive(Clone)]
struct Docket {
    matter: Rc<Matter>,
    exits: Vec<Exit>,
    /// Whether a running command is waiting for it.
    is_live: bool,
    /// The name that resolved to the exit's address.
    leads_from: Option<Host>,
    /// Whether an install's pass covers the host.
    is_by_pass: bool,
}

impl From<Refusal> for Box<Outcome> {
    fn from(refusal: Refusal) -> Self {
        Box::new(match refusal {
            Refusal::Interrupted => Outcome::interrupted(),
            Refusal::WithWayOn(why) => Outcome::with_status(CallStatus::Refused, why),
            Refusal::Because(why) => {
                Outcome::with_status(CallStatus::Refused, format!("{why}\n{CARRY_ON}"))
            }
        })
    }
}

impl Matter {
    /// The call, whole, less the model's own reason.
    fn action(&self) -> Value {
        match &*self.request {
            Request::Shell(shell) | Request::Hook(shell) => {
                serde_json::json!({"tool": self.call.tool, "command": shell.command})
            }
            _ => {
                let known =
                    ["path", "content", "old", "new", "all", "edits", "input", "patch", "url"];
                let arguments = known
                    .into_iter()
                    .filter_map(|key| Some((key, self.call.arguments.get(key)?.clone())));
                [("tool", self.call.tool.as_str().into())].into_iter().chain(arguments).collect()
            }
        }
    }

    fn is_background(&self) -> bool {
        matches!(&*self.request, Request::Shell(shell) if shell.is_background())
    }

    fn rules_apply(&self) -> bool {
        matches!(*self.request, Request::Shell(_) | Request::Fetch(_) | Request::Hook(_))
    }
}

/// Before the call runs.
pub async fn settle(session: &Session, matter: &Rc<Matter>) -> Result<Consent, Refusal> {
    let site = session.site();
    let mut exits = matter.prepared.exits.clone();
    if site.settings.network.mode == NetworkMode::Proxy && !matter.is_background() {
        // Granted ahead, since one on the host's loopback needs its port forwarded.
        let open = site.open_hosts();
        let mirrors = matter.prepared.install.iter().flat_map(|install| &install.mirrors);
        let mirrors = mirrors.filter(|mirror| !open.contains(mirror));
        exits.extend(mirrors.map(|mirror| Exit::new(ExitKind::Host, Grant::Host(mirror.clone()))));
    }
    decide(session, Docket::before_call(matter, exits)).await
}

async fn decide(session: &Session, docket: Docket) -> Result<Consent, Refusal> {
    let matter = docket.matter.clone();
    if session.is_rehearsing() && !docket.exits.is_empty() {
        return Err(foreseeing::withhold(session, &docket).await);
    }
    let routed: Vec<(&Exit, Route)> = docket.exits.iter().zip(docket.routes(session)).collect();
    let barred = routed.iter().filter_map(|(exit, route)| match route {
        Route::Barred(why) => Some((*exit, (*why).to_owned())),
        _ => None,
    });
    let barred: Vec<_> = barred.collect();
    if !barred.is_empty() {
        return Err(docket.refuse(session, barred).await);
    }
    let (mut settled, mut open, mut for_user) = (Vec::new(), Vec::new(), None);
    for (exit, route) in routed {
        let answer = match route {
            Route::Allowed(basis) => Some(words::allowed_by(basis, exit, &session.site())),
            _ => docket.earlier_answer(session, exit),
        };
        match (answer, route) {
            (Some(answer), _) => settled.push((exit, answer)),
            (None, route) => {
                if let Route::User(why) = route {
                    for_user.get_or_insert(why);
                }
                open.push(exit.clone());
            }
        }
    }
    let always_asks = matter.mode == Mode::Cautious
        && !docket.is_live
        && !matter.request.is_read_only()
        && !matches!(*matter.request, Request::Hook(_));
    let consent = if open.is_empty() && !always_asks {
        Consent::default()
    } else {
        judge_open(session, Docket { exits: open, ..docket.clone() }, for_user).await?
    };
    permits::open_reads(session).await;
    for (exit, (judge, summary)) in settled {
        docket.log(session, exit, judge, true, summary).await;
    }
    Ok(Consent { granted: docket.exits, ..consent })
}

/// One decision covers them all, so if any is the user's, the reviewer is not troubled.
async fn judge_open(
    session: &Session,
    docket: Docket,
    for_user: Option<&'static str>,
) -> Result<Consent, Refusal> {
    let site = session.site();
    let cautious = docket.exits.is_empty().then_some("the mode is cautious");
    let doubt = match for_user.or(cautious).or_else(|| reviewing::stands_aside(session, &docket)) {
        Some(why) => ("you decide", why.to_owned()),
        None => match reviewing::verdict(session, &docket).await? {
            Ok(verdict) => {
                let grounds = verdict.grounds();
                match verdict.ruling() {
                    Ruling::Allow => {
                        for exit in &docket.exits {
                            let summary = format!(
                                "reviewer allowed {}, {} ({grounds})",
                                words::phrase(exit, &site),
                                permits::span_of_review(exit, &docket.matter)
                            );
                            docket.log(session, exit, Judge::Reviewer, true, summary).await;
                            permits::keep_if_read(session, exit).await;
                        }
                        return Ok(Consent { is_reviewers: true, ..Consent::default() });
                    }
                    Ruling::Refuse => return Err(reviewing::refuse(session, docket, grounds).await),
                    Ruling::Unsure if verdict.verdict == Ruling::Allow => {
                        ("reviewer", format!("may not allow it, at {grounds}"))
                    }
                    Ruling::Unsure => ("reviewer", format!("unsure, at {grounds}")),
                }
            }
            Err(problem) => ("reviewer", format!("gave no verdict: {}", problem.message)),
        },
    };
    if session.attached {
        let note = asking::ask(session, &docket, doubt, false).await?;
        return Ok(Consent { note, ..Consent::default() });
    }
    if docket.exits.is_empty() {
        return Err(Refusal::Because(format!("refused: in cautious mode {NOBODY}")));
    }
    let why = match doubt {
        ("reviewer", said) => format!("{NOBODY} (reviewer {said})"),
        (_, why)
            if site.is_wary
                || docket.exits.iter().any(|it| matches!(it.grant, Grant::Consent(_))) =>
        {
            format!("{NOBODY} ({why})")
        }
        _ => NOBODY.to_owned(),
    };
    Err(docket.refuse(session, docket.exits.iter().map(|exit| (exit, why.clone())).collect()).await)
}

impl Docket {
    fn before_call(matter: &Rc<Matter>, exits: Vec<Exit>) -> Self {
        Self { matter: matter.clone(), exits, is_live: false, leads_from: None, is_by_pass: false }
    }

    fn assessment(&self) -> Assessment<'_> {
        let (matter, prepared) = (&self.matter, &self.matter.prepared);
        let mut secrets = prepared.exits.iter().filter_map(|exit| exit.grant.secret());
        Assessment {
            is_beyond_rules: !matter.rules_apply(),
            outside_run: prepared.outside_run.as_ref(),
            is_outside_hook: matches!(&*matter.request, Request::Hook(hook) if hook.needs.outside == Some(true)),
            install: prepared.install.as_ref().map(|install| install.mirrors.as_slice()),
            leads_from: self.leads_from.as_ref(),
            is_by_pass: self.is_by_pass,
            holds_secret_value: secrets.any(|used| !used.is_bound()),
            opens_mask: prepared.exits.iter().any(|exit| exit.kind == ExitKind::MaskedRead),
        }
    }

    fn routes(&self, session: &Session) -> Vec<Route> {
        if self.exits.is_empty() {
            return Vec::new();
        }
        let (site, history) = (session.site(), session.log.history.borrow());
        let (said, rules) = (history.user_words(), rules::active(&site));
        let standing = route::Standing {
            permits: &history.permits,
            job_has_mask: session.job_has_mask(),
            known_hosts: &history.known_hosts,
            ..site.routing(self.matter.mode, &said, &rules)
        };
        self.exits.iter().map(|exit| route::route(exit, &self.assessment(), &standing)).collect()
    }

    /// An allow from earlier in the turn: its judge, and its line.
    fn earlier_answer(&self, session: &Session, exit: &Exit) -> Option<(Judge, String)> {
        let site = session.site();
        let phrase = words::phrase(exit, &site);
        let mut memory = session.exits.state.borrow_mut();
        if memory.is_overridden(exit, &self.matter) {
            return Some((Judge::User, format!("you allowed {phrase}, over the reviewer")));
        }
        let judge =
            memory.take_retry(exit).filter(|judge| !site.is_wary || *judge == Judge::User)?;
        Some((
            judge,
            format!("{phrase} was allowed too late for the last call, and covers this one"),
        ))
    }

    fn record(
        &self,
        site: &Site,
        exit: &Exit,
        judge: Judge,
        allowed: bool,
        summary: String,
    ) -> ExitRecord {
        ExitRecord {
            call: self.matter.call.id.clone(),
            kind: exit.kind,
            resource: words::resource(exit, &self.matter.call, site),
            judge,
            allowed,
            summary,
            note: None,
            overrides: false,
        }
    }

    async fn log(
        &self,
        session: &Session,
        exit: &Exit,
        judge: Judge,
        allowed: bool,
        summary: String,
    ) {
        let record = self.record(&session.site(), exit, judge, allowed, summary);
        session.log.record(Event::Exit(record)).await;
    }

    /// A refusal with no judge.
    async fn refuse(&self, session: &Session, exits: Vec<(&Exit, String)>) -> Refusal {
        let (site, mut lines) = (session.site(), Vec::new());
        let has_way_on = exits.iter().all(|(exit, _)| exit.has_way_on);
        // A way on for one exit is none while another is refused for good.
        let exits = exits.into_iter().filter(|(exit, _)| has_way_on || !exit.has_way_on);
        for (exit, why) in exits {
            let protected = exit.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let line = format!("refused {}{protected}: {why}", words::phrase(exit, &site));
            self.log(session, exit, Judge::Nobody, false, line.clone()).await;
            lines.push(line);
        }
        if has_way_on {
            Refusal::WithWayOn(lines.join("\n"))
        } else {
            Refusal::Because(lines.join("\n"))
        }
    }
}
