//! In a rehearsal nobody is asked and nothing opens: each exit is only recorded, with who would decide it.

use std::rc::Rc;

use super::{Docket, Matter, Refusal, words};
use crate::agent::session::Session;
use crate::policy::exit::Exit;
use crate::policy::route::{Assessment, Basis, Route, route};
use crate::protocol::call::FORESEEN;
use crate::protocol::{Call, Event, ExitRecord, Judge};
use crate::sandbox::{Site, rules};

fn record(exit: &Exit, call: &Call, site: &Site, route: Route) -> ExitRecord {
    let (judge, who) = match route {
        Route::Barred(why) => (Judge::Nobody, format!("nobody can allow it: {why}")),
        Route::Allowed(Basis::Permit) => {
            (Judge::User, "you have allowed it for this conversation".into())
        }
        Route::Allowed(_) => (Judge::Rule, "a rule would allow it".into()),
        Route::User(why) => (Judge::User, format!("the user would decide: {why}")),
        Route::Reviewer => (Judge::Reviewer, "the reviewer would decide".into()),
    };
    ExitRecord {
        call: call.id.clone(),
        kind: exit.kind,
        resource: words::resource(exit, call, site),
        judge,
        allowed: false,
        summary: format!("{FORESEEN} {}; {who}", words::phrase(exit, site)),
        note: None,
        overrides: false,
    }
}

/// For a command that no model chose: the user's words are the line itself.
pub fn foresee_exit(exit: &Exit, line: &str, site: &Site) -> ExitRecord {
    let call = Call {
        id: String::new(),
        tool: "shell".into(),
        arguments: Default::default(),
        title: line.into(),
        task: None,
    };
    let (said, rules) = ([line], rules::active(site));
    let standing = site.routing(site.settings.permissions.mode, &said, &rules);
    record(exit, &call, site, route(exit, &Assessment::default(), &standing))
}

/// For the exits that would have opened what blocked a command.
pub async fn withhold_wanted(session: &Session, matter: &Rc<Matter>, exits: Vec<Exit>) {
    withhold(session, &Docket::before_call(matter, exits)).await;
}

/// Records the exits that this call has not had yet, and gives the words for the model.
pub(super) async fn withhold(session: &Session, docket: &Docket) -> Refusal {
    let (site, mut lines) = (session.site(), Vec::new());
    for (exit, route) in docket.exits.iter().zip(docket.routes(session)) {
        let record = record(exit, &docket.matter.call, &site, route);
        lines.push(format!("this is a rehearsal, which grants no exit: it {}", record.summary));
        keep(session, record).await;
    }
    Refusal::Because(lines.join("\n"))
}

/// What a job was blocked from, as if it had named that when it started.
pub async fn withhold_from_jobs(session: &Session, exits: &[Exit]) {
    for exit in exits {
        keep(session, foresee_exit(exit, "", &session.site())).await;
    }
}

async fn keep(session: &Session, record: ExitRecord) {
    let is_it = |known: &ExitRecord| {
        (&known.call, known.kind, &known.resource) == (&record.call, record.kind, &record.resource)
    };
    if !session.withheld.borrow().iter().any(is_it) {
        session.withheld.borrow_mut().push(record.clone());
        session.log.record(Event::Exit(record)).await;
    }
}
