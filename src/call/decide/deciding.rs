//! Carries out a route: refuses, asks the reviewer or the user, and records each exit's decision.

use std::time::Instant;

use super::asking::Doubt;
use super::judging::Decider;
use super::{foresight, permits, reviewing, words};
use crate::call::client::Client;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::{Exit, Grant};
use crate::policy::route::{Basis, Route};
use crate::policy::why::Denial;
use crate::protocol::{Judge, Level};
use crate::tools::{Context, Failure};

const NOBODY: &str = "it needs the user's consent, and nobody is attached";
const UNCHECKED: &str = "not checked: it runs code on the host that the command policy cannot read";

/// A yes to a whole batch.
pub struct Consent {
    /// Who was asked, or else whose earlier answer covered it.
    pub judge: Judge,
    pub was_asked: bool,
    /// What the user wrote with their answer.
    pub note: Option<String>,
}

impl Consent {
    /// For the model.
    pub fn remark(&self) -> Option<String> {
        self.note.as_ref().map(|note| format!("the user allowed this, and added: {note}"))
    }
}

impl<C: Client> Decider<'_, C> {
    pub async fn before_call(&self) -> Result<Consent, Denial> {
        self.decide(&ExitBatch::before_call(self.assessed.found.exits.clone())).await
    }

    /// The context in which the call runs, now that it may.
    pub async fn grant(&self, consent: &Consent, mut context: Context) -> Result<Context, Failure> {
        let assessed = &self.assessed;
        self.client.check_stored()?;
        if context.stop.is_cancelled() {
            return Err(Failure::Interrupted);
        }
        self.client.show(words::activity("running", &assessed.call)).await;
        if assessed.found.is_unchecked && !context.workspace.is_disposable() {
            self.client.notice(Level::Info, UNCHECKED).await;
        }
        let conditions = self.client.conditions();
        let standing = permits::standing_exits(assessed, &conditions);
        let is_asked = |exit: &Exit| assessed.found.exits.iter().any(|it| it.grant == exit.grant);
        context.workspace = conditions.workspace;
        if consent.was_asked {
            context.began = Instant::now();
        }
        context.lasting = standing.iter().map(|exit| exit.grant.clone()).collect();
        context.granted = assessed.found.exits.clone();
        context.granted.extend(standing.into_iter().filter(|exit| !is_asked(exit)));
        context.is_users_choice = !(consent.was_asked && consent.judge == Judge::Reviewer);
        context.exit_requests.install_pass =
            assessed.install.as_ref().map(|install| install.pass.clone());
        Ok(context)
    }

    pub async fn decide(&self, batch: &ExitBatch) -> Result<Consent, Denial> {
        if self.client.conditions().is_rehearsal && !batch.exits.is_empty() {
            return Err(foresight::withhold(self, batch).await);
        }
        let routing = self.route(batch);
        let routed = || batch.exits.iter().zip(&routing.exits);
        if let Some(Route::Barred(_)) = routing.open {
            let barred = routed().filter_map(|(exit, route)| match route {
                Route::Barred(why) => Some((exit, why.to_string())),
                _ => None,
            });
            return Err(self.refuse(barred.collect()).await);
        }
        let workspace = self.client.conditions().workspace;
        let mut settled = Vec::new();
        let mut open = ExitBatch { exits: Vec::new(), ..batch.clone() };
        for (exit, route) in routed() {
            match route {
                Route::Allowed(basis) => {
                    settled.push((exit, route.judge(), words::allowed_by(*basis, exit, &workspace)))
                }
                _ => open.exits.push(exit.clone()),
            }
        }
        let consent = match routing.open {
            Some(route) => match self.put_to_judge(&open, route).await? {
                Some(consent) => consent,
                None => return Box::pin(self.decide(batch)).await,
            },
            None => {
                let judge = settled.last().map_or(Judge::Rule, |(_, judge, _)| *judge);
                Consent { judge, was_asked: false, note: None }
            }
        };
        for (exit, _) in
            routed().filter(|(_, route)| matches!(route, Route::Allowed(Basis::Late(_))))
        {
            self.runner.memory.state.borrow_mut().use_retry(exit);
        }
        permits::open_reads(self.client).await;
        for (exit, judge, summary) in settled {
            self.record(exit, judge, true, summary).await;
        }
        Ok(consent)
    }

    /// The reviewer has the first word on what is routed to it, and the user gets what it leaves open.
    /// `None` if an answer to another call's question has changed the route meanwhile.
    async fn put_to_judge(
        &self,
        open: &ExitBatch,
        route: Route,
    ) -> Result<Option<Consent>, Denial> {
        let routed = self.route(open).exits;
        let doubt = match route {
            Route::User(why) => Doubt::Routed(why),
            _ => match reviewing::review(self, open).await? {
                Some(doubt) => Doubt::Reviewer(doubt),
                None => {
                    return Ok(Some(Consent {
                        judge: Judge::Reviewer,
                        was_asked: true,
                        note: None,
                    }));
                }
            },
        };
        let conditions = self.client.conditions();
        if conditions.is_attached {
            let phrase = |exit| words::phrase(exit, &conditions.workspace);
            let phrases: Vec<String> = open.exits.iter().map(phrase).collect();
            match self.client.before_question(&self.assessed.call, &phrases).await {
                Some(why) if open.exits.is_empty() => {
                    return Err(Denial::Because(format!("refused: {why}")));
                }
                Some(why) => {
                    return Err(self
                        .refuse(open.exits.iter().map(|exit| (exit, why.clone())).collect())
                        .await);
                }
                None => {}
            }
            let _alone = self.runner.memory.asking.lock().await;
            let is_settled = |route: &Route| matches!(route, Route::Allowed(_) | Route::Barred(_));
            let now = self.route(open).exits;
            if now != routed && now.iter().any(is_settled) {
                return Ok(None);
            }
            let note = super::asking::ask(self, open, &doubt).await?;
            return Ok(Some(Consent { judge: Judge::User, was_asked: true, note }));
        }
        if open.exits.is_empty() {
            return Err(Denial::Because(format!("refused: in cautious mode {NOBODY}")));
        }
        // For these, the exit's own words do not tell why it needs a consent.
        let is_unobvious = conditions.workspace.tainted
            || open.exits.iter().any(|it| matches!(it.grant, Grant::Consent(_)));
        let why = match doubt {
            Doubt::Reviewer(said) | Doubt::Refusal(said) => format!("{NOBODY} (reviewer {said})"),
            Doubt::Routed(why) if is_unobvious => format!("{NOBODY} ({why})"),
            Doubt::Routed(_) => NOBODY.to_owned(),
        };
        Err(self.refuse(open.exits.iter().map(|exit| (exit, why.clone())).collect()).await)
    }

    /// A refusal with no judge. Each exit comes with its cause.
    async fn refuse(&self, exits: Vec<(&Exit, String)>) -> Denial {
        let workspace = self.client.conditions().workspace;
        let has_way_on = exits.iter().all(|(exit, _)| exit.has_way_on);
        let mut lines = Vec::new();
        // A way on for one exit is none while another is refused for good.
        for (exit, why) in exits.into_iter().filter(|(exit, _)| has_way_on || !exit.has_way_on) {
            let protected = exit.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let line = format!("refused {}{protected}: {why}", words::phrase(exit, &workspace));
            self.record(exit, Judge::Nobody, false, line.clone()).await;
            lines.push(line);
        }
        if has_way_on {
            Denial::WithWayOn(lines.join("\n"))
        } else {
            Denial::Naming(lines.join("\n"))
        }
    }
}
