//! In a rehearsal nobody is asked and nothing opens: each exit is only recorded, with who would decide it.

use super::{Matter, Refusal, is_listed, words};
use crate::agent::protocol::{Call, Event, ExitRecord, FORESEEN, Judge, Mode};
use crate::agent::session::Session;
use crate::policy::exit::{Exit, Grant};
use crate::policy::judge::Decider;
use crate::sandbox::{Site, rules};

/// `is_ruled` says whether a standing answer covers it. `said` are the user's own messages.
fn record(
    exit: &Exit,
    call: &Call,
    site: &Site,
    mode: Mode,
    said: &[&str],
    is_ruled: bool,
) -> ExitRecord {
    let open = &site.settings.network.allow;
    let (judge, who) = match site.decider(exit, said, mode) {
        Decider::Nobody(why) => (Judge::Nobody, format!("nobody can allow it: {why}")),
        _ if is_ruled
            || exit.grant.secret().is_some_and(|used| used.allowance.is_some())
            || matches!(&exit.grant, Grant::Host(host) if is_listed(host, open)) =>
        {
            (Judge::Rule, "a rule would allow it".into())
        }
        Decider::User(why) => (Judge::User, format!("the user would decide: {why}")),
        Decider::Reviewer => (Judge::Reviewer, "the reviewer would decide".into()),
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
pub fn of_command(exit: &Exit, line: &str, site: &Site) -> ExitRecord {
    let call = Call {
        id: String::new(),
        tool: "shell".into(),
        arguments: Default::default(),
        title: line.into(),
        task: None,
    };
    let is_ruled = rules::matching(exit, site).is_some();
    record(exit, &call, site, site.settings.permissions.mode, &[line], is_ruled)
}

/// Records the exits that this call has not had yet, and gives the words for the model.
pub async fn withhold(
    session: &Session,
    matter: &Matter,
    exits: &[Exit],
    is_install: bool,
) -> Refusal {
    let (site, mut lines) = (session.site(), Vec::new());
    for exit in exits {
        let is_ruled = is_install
            || (matter.rules_apply() && rules::matching(exit, &site).is_some())
            || matches!(&exit.grant, Grant::Host(host) if matter.is_mirror(host, &site));
        let record = {
            let history = session.log.history.borrow();
            record(exit, &matter.call, &site, matter.mode, &history.user_words(), is_ruled)
        };
        lines.push(format!("this is a rehearsal, which grants no exit: it {}", record.summary));
        keep(session, record).await;
    }
    Refusal::Because(lines.join("\n"))
}

/// A job reaches only the hosts that the config names, and can be granted nothing.
pub async fn withhold_from_jobs(session: &Session, exits: &[Exit]) {
    let site = session.site();
    for exit in exits {
        let mut record = of_command(exit, "", &site);
        if !(record.judge == Judge::Rule && matches!(exit.grant, Grant::Host(_))) {
            record.judge = Judge::Nobody;
            record.summary =
                format!("{FORESEEN} {}; nobody can allow it to a job", words::phrase(exit, &site));
        }
        keep(session, record).await;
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
