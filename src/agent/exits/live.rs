//! Exits that come up while a command runs. Its connection waits for the answer.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::UnboundedReceiver;

pub use super::words::activity;
use super::{Docket, Matter, Refusal, decide, may_install_from, words};
use crate::agent::protocol::Judge;
use crate::agent::session::Session;
use crate::policy::exit::Grant;
use crate::sandbox::{Knock, rules};

const HTTPS: u16 = 443;

/// Answers knocks until `running` has ended and each open one is decided. Also gives sentences for the model.
pub async fn attend<T>(
    session: &Session,
    matter: &Rc<Matter>,
    mut knocks: UnboundedReceiver<Knock>,
    running: impl Future<Output = T>,
) -> (T, Vec<String>) {
    let porter =
        Porter { session, matter, one_at_a_time: Default::default(), notes: RefCell::default() };
    let (mut running, mut open) = (pin!(running), FuturesUnordered::new());
    let value = loop {
        tokio::select! {
            biased;
            Some(knock) = knocks.recv() => open.push(porter.answer(knock)),
            Some(()) = open.next() => {}
            value = &mut running => break value,
        }
    };
    open.count().await;
    (value, porter.notes.take())
}

struct Porter<'a> {
    session: &'a Session,
    matter: &'a Rc<Matter>,
    one_at_a_time: tokio::sync::Mutex<()>,
    notes: RefCell<Vec<String>>,
}

impl Porter<'_> {
    async fn answer(&self, knock: Knock) {
        let (session, site) = (self.session, self.session.site());
        let exit = &knock.exit;
        let docket = Docket {
            matter: self.matter.clone(),
            exits: vec![exit.clone()],
            is_live: true,
            leads_from: knock.leads_from.clone(),
        };
        let answered = if session.is_rehearsing() {
            let is_install = self.is_install_host(&knock);
            Err(super::foreseeing::withhold(session, self.matter, &docket.exits, is_install).await)
        } else if self.is_install_host(&knock) {
            let summary = format!(
                "a lone package install reached {}",
                words::resource(exit, &self.matter.call, &site)
            );
            docket.log(session, exit, Judge::Rule, true, summary).await;
            Ok(None)
        } else if rules::matching(exit, &site).is_some() {
            decide(session, docket).await.map(|consent| consent.note)
        } else {
            let _alone = self.one_at_a_time.lock().await;
            if knock.answer.is_closed() {
                return;
            }
            let decided = decide(session, docket).await.map(|consent| consent.note);
            session.log.show(activity("running", &self.matter.call)).await;
            decided
        };
        let note = |note: String| self.notes.borrow_mut().push(note);
        let answer = match answered {
            Ok(said) => {
                said.into_iter().for_each(|said| {
                    note(format!(
                        "the user allowed {}, and added: {said}",
                        words::phrase(exit, &site)
                    ))
                });
                // Nothing may happen that the store does not know of.
                session.log.check().map_err(|problem| problem.message)
            }
            Err(Refusal::Interrupted) => Err("the turn was interrupted".to_owned()),
            Err(Refusal::Because(why)) => Err(why),
        };
        match knock.answer.send(answer) {
            Ok(()) => {}
            Err(Ok(())) => {
                let judge = session.log.history.borrow().last_judge.unwrap_or(Judge::User);
                session.exits.state.borrow_mut().owe_retry(exit, judge);
                note(format!(
                    "{} was allowed after the command had given up; that covers one more try",
                    words::phrase(exit, &site)
                ));
            }
            Err(Err(why)) => note(format!(
                "the command gave up waiting for {}; then {why}",
                words::phrase(exit, &site)
            )),
        }
    }

    /// A public host over HTTPS. A private address behind its name knocks again.
    fn is_install_host(&self, knock: &Knock) -> bool {
        let Grant::Host(host) = &knock.exit.grant else { return false };
        let is_name = host.name.contains('.')
            && host.name.parse::<std::net::IpAddr>().is_err()
            && !host.is_loopback();
        self.matter.prepared.install.is_some()
            && knock.exit.barred.is_none()
            && knock.is_tunnel
            && knock.leads_from.is_none()
            && is_name
            && host.port == HTTPS
            && may_install_from(host, &self.session.site())
    }
}
