//! Decides a call's exits: nobody, then a rule, then the reviewer or the user.

mod asking;
pub mod foreseeing;
pub mod live;
mod memory;
pub mod overrides;
mod reviewing;
mod words;

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

pub use memory::Memory;

use super::protocol::{Call, CallStatus, Event, ExitKind, ExitRecord, Judge, Mode};
use super::session::Session;
use crate::config::NetworkMode;
use crate::policy::exit::{Exit, Grant};
use crate::policy::host::Host;
use crate::policy::judge::Decider;
use crate::policy::rules::in_words;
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
    /// For the model.
    Because(String),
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
}

impl From<Refusal> for Box<Outcome> {
    fn from(refusal: Refusal) -> Self {
        Box::new(match refusal {
            Refusal::Interrupted => Outcome::interrupted(),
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

    fn is_mirror(&self, host: &Host, site: &Site) -> bool {
        self.prepared.install.iter().flatten().any(|mirror| mirror == host)
            && may_install_from(host, site)
    }
}

fn may_install_from(host: &Host, site: &Site) -> bool {
    let only = site.settings.network.install_hosts.as_ref();
    !site.is_wary && only.is_none_or(|only| is_listed(host, only))
}

fn is_listed(host: &Host, entries: &[String]) -> bool {
    entries.iter().any(|entry| Host::parse(entry, 443).as_ref() == Some(host))
}

/// Before the call runs.
pub async fn settle(session: &Session, matter: &Rc<Matter>) -> Result<Consent, Refusal> {
    let site = session.site();
    let mut exits = matter.prepared.exits.clone();
    if site.settings.network.mode == NetworkMode::Proxy && !matter.is_background() {
        // Granted ahead, since one on the host's loopback needs its port forwarded.
        let is_open = |host: &Host| is_listed(host, &site.settings.network.allow);
        let mirrors = matter.prepared.install.iter().flatten().filter(|mirror| !is_open(mirror));
        exits.extend(mirrors.map(|mirror| Exit::new(ExitKind::Host, Grant::Host(mirror.clone()))));
    }
    decide(session, Docket { matter: matter.clone(), exits, is_live: false, leads_from: None })
        .await
}

async fn decide(session: &Session, mut docket: Docket) -> Result<Consent, Refusal> {
    let (site, matter) = (session.site(), docket.matter.clone());
    if session.is_rehearsing() && !docket.exits.is_empty() {
        return Err(foreseeing::withhold(session, &matter, &docket.exits, false).await);
    }
    for exit in &mut docket.exits {
        exit.for_user = exit.for_user.or(super::secrets::why_user(&matter.prepared));
    }
    let deciders: Vec<Decider> = {
        let history = session.log.history.borrow();
        let words = history.user_words();
        docket.exits.iter().map(|exit| site.decider(exit, &words, matter.mode)).collect()
    };
    let barred = docket.exits.iter().zip(&deciders).filter_map(|(exit, decider)| match decider {
        Decider::Nobody(why) => Some((exit, (*why).to_owned())),
        _ => None,
    });
    let barred: Vec<_> = barred.collect();
    if !barred.is_empty() {
        return Err(docket.refuse(session, barred).await);
    }

    let (mut settled, mut open, mut for_user) = (Vec::new(), Vec::new(), None);
    for (exit, decider) in docket.exits.iter().zip(deciders) {
        match (docket.standing_answer(session, exit), decider) {
            (Some(answer), _) => settled.push((exit, answer)),
            (None, decider) => {
                if let Decider::User(why) = decider {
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
        Some(why) => ("why you", why.to_owned()),
        None => match reviewing::verdict(session, &docket).await? {
            Ok(verdict) => {
                let grounds = verdict.grounds();
                match verdict.ruling() {
                    Ruling::Allow => {
                        for exit in &docket.exits {
                            let summary = format!(
                                "reviewer allowed {}, this call only ({grounds})",
                                words::phrase(exit, &site)
                            );
                            docket.log(session, exit, Judge::Reviewer, true, summary).await;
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
    /// An allow that needs no new decision: its judge, and its line.
    fn standing_answer(&self, session: &Session, exit: &Exit) -> Option<(Judge, String)> {
        let site = session.site();
        let phrase = words::phrase(exit, &site);
        if let Some((number, rule)) =
            rules::matching(exit, &site).filter(|_| self.matter.rules_apply())
        {
            return Some((
                Judge::Rule,
                format!("rule {number} allowed {phrase} ({})", in_words(rule, &site.dirs)),
            ));
        }
        if let Grant::Host(host) = &exit.grant
            && self.matter.is_mirror(self.leads_from.as_ref().unwrap_or(host), &site)
        {
            return Some((
                Judge::Rule,
                format!("a lone package install may reach your mirror, {host}"),
            ));
        }
        if let (Request::Hook(hook), Grant::Outside) = (&*self.matter.request, &exit.grant)
            && hook.needs.outside == Some(true)
            && !site.is_wary
        {
            return Some((Judge::Rule, "your config runs this hook outside the sandbox".into()));
        }
        if let Some(answer) = super::secrets::allowance(exit, &phrase) {
            return Some(answer);
        }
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
        for (exit, why) in exits {
            let protected = exit.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let line = format!("refused {}{protected}: {why}", words::phrase(exit, &site));
            self.log(session, exit, Judge::Nobody, false, line.clone()).await;
            lines.push(line);
        }
        Refusal::Because(lines.join("\n"))
    }
}
