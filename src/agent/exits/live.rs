//! Exits that come up while a command runs. Its connection waits for the answer.

use std::cell::Cell;
use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::UnboundedReceiver;

pub use super::words::activity;
use super::{Docket, Matter, Refusal, decide, words};
use crate::agent::protocol::Judge;
use crate::agent::session::Session;
use crate::policy::exit::Exit;
use crate::policy::exit::Grant;
use crate::policy::route::{Route, is_public_https};
use crate::sandbox::Knock;

const ALL_HOSTS: &str = "a package install reaches it; a yes also covers the other public HTTPS hosts that this call reaches";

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
        install_judge: Cell::new(None),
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
    /// Who has allowed the public hosts of this call, which installs packages.
    install_judge: Cell<Option<Judge>>,
}

impl Porter<'_> {
    async fn answer(&self, knock: Knock) {
        let (session, site) = (self.session, self.session.site());
        let exit = &knock.exit;
        let mut docket = Docket {
            matter: self.matter.clone(),
            exits: vec![exit.clone()],
            is_live: true,
            leads_from: knock.leads_from.clone(),
            is_tunnel: knock.is_tunnel,
        };
        let answered = if session.is_rehearsing()
            || matches!(docket.routes(session)[..], [Route::Allowed(_)])
        {
            decide(session, docket).await.map(|consent| consent.note)
        } else {
            let _alone = self.one_at_a_time.lock().await;
            if knock.answer.is_closed() {
                return;
            }
            let is_install_host = self.matter.prepared.only_installs
                && site.settings.network.install_hosts.is_none()
                && matches!(&exit.grant, Grant::Host(host) if is_public_https(host, &docket.assessment()))
                && docket.routes(session) == [Route::Reviewer];
            match self.install_judge.get().filter(|_| is_install_host) {
                Some(judge) => {
                    let summary = format!(
                        "the install also reached {}",
                        words::resource(exit, &self.matter.call, &site)
                    );
                    docket.log(session, exit, judge, true, summary).await;
                    Ok(None)
                }
                None => {
                    docket.exits[0].reason = is_install_host.then_some(ALL_HOSTS).or(exit.reason);
                    let decided = decide(session, docket).await.map(|consent| consent.note);
                    if is_install_host && decided.is_ok() {
                        self.install_judge.set(session.log.history.borrow().last_judge);
                    }
                    session.log.show(activity("running", &self.matter.call)).await;
                    decided
                }
            }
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
