//! Exits that come up while a command runs. Its connection waits for the answer.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::UnboundedReceiver;

use super::words::{self, activity};
use super::{Docket, Matter, Refusal, decide};
use crate::agent::session::Session;
use crate::net::Knock;
use crate::policy::exit::Exit;
use crate::policy::route::{Basis, Route};
use crate::protocol::Judge;

/// Answers knocks until `running` has ended and each open one is decided. Also gives sentences for the model.
pub async fn attend<T>(
    session: &Session,
    matter: &Rc<Matter>,
    mut knocks: UnboundedReceiver<Knock>,
    running: impl Future<Output = T>,
) -> (T, Vec<String>) {
    let porter = Porter {
        session,
        matter,
        one_at_a_time: Default::default(),
        notes: RefCell::default(),
        late: RefCell::default(),
    };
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
    // The command may have tried again by itself.
    let unused = porter
        .late
        .take()
        .into_iter()
        .filter(|exit| session.exits.state.borrow().is_owed_retry(exit));
    let late = unused.map(|exit| {
        let phrase = words::phrase(&exit, &session.site());
        format!("{phrase} was allowed after the command had given up; that covers one more try")
    });
    (value, porter.notes.take().into_iter().chain(late).collect())
}

struct Porter<'a> {
    session: &'a Session,
    matter: &'a Rc<Matter>,
    one_at_a_time: tokio::sync::Mutex<()>,
    notes: RefCell<Vec<String>>,
    /// The exits that were allowed after their client had given up.
    late: RefCell<Vec<Exit>>,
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
            is_by_pass: knock.is_by_pass,
        };
        if knock.is_by_pass {
            let is_allowed = !session.is_rehearsing()
                && docket.routes(session) == [Route::Allowed(Basis::Install)]
                && decide(session, docket).await.is_ok();
            if is_allowed {
                let _ = knock.answer.send(session.log.check().map_err(|problem| problem.message));
            }
            return;
        }
        let answered = if session.is_rehearsing()
            || matches!(docket.routes(session)[..], [Route::Allowed(_)])
        {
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
            Err(Refusal::Because(why) | Refusal::WithWayOn(why)) => Err(why),
        };
        match knock.answer.send(answer) {
            Ok(()) => {}
            Err(Ok(())) => {
                let judge = session.log.history.borrow().last_judge.unwrap_or(Judge::User);
                session.exits.state.borrow_mut().owe_retry(exit, judge);
                self.late.borrow_mut().push(exit.clone());
            }
            Err(Err(why)) => note(format!(
                "the command gave up waiting for {}; then {why}",
                words::phrase(exit, &site)
            )),
        }
    }
}
