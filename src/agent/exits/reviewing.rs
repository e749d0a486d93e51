//! Puts exits before the reviewer.

use super::{Docket, Refusal, words};
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, Judge, Level};
use crate::review::{Case, Fitness, Opening, Reviewer, Verdict};

/// Why the user decides what is otherwise the reviewer's.
pub(super) fn stands_aside(session: &Session, docket: &Docket) -> Option<&'static str> {
    let memory = session.exits.state.borrow();
    [
        (memory.is_paused(), "the reviewer is paused, after too many refusals"),
        (
            docket.exits.iter().any(|exit| memory.was_denied(exit)),
            "you denied it earlier in this turn",
        ),
    ]
    .into_iter()
    .find_map(|(applies, why)| applies.then_some(why))
}

pub(super) async fn verdict(
    session: &Session,
    docket: &Docket,
) -> Result<Result<Verdict, Problem>, Refusal> {
    if let Some(verdict) = session.exits.state.borrow().verdict(docket) {
        return Ok(Ok(verdict));
    }
    let reviewer = session.models.borrow().reviewer.clone();
    if let Err(problem) = check_fitness(session, &reviewer).await? {
        return Ok(Err(problem));
    }
    let (site, matter) = (session.site(), &docket.matter);
    session.log.show(words::activity("reviewing", &matter.call)).await;
    let veil = session.log.history.borrow().veil.clone();
    let messages: Vec<String> =
        session.log.history.borrow().user_words().into_iter().map(|it| veil.cover(it)).collect();
    let project = format!("the project is {}", site.dirs.show(&site.project.path));
    let facts = words::circumstances(docket, &site)
        .into_iter()
        .map(|(label, fact)| format!("{label}: {fact}"));
    let case = Case {
        user_messages: messages.iter().map(String::as_str).collect(),
        action: &veil.cover_strings(matter.action()),
        exits: docket
            .exits
            .iter()
            .map(|exit| Opening {
                kind: exit.kind,
                opens: veil.cover(&words::opens(exit, matter, &site)),
            })
            .collect(),
        facts: [project].into_iter().chain(facts).map(|fact| veil.cover(&fact)).collect(),
    };
    let answer = session.stop().run_until_cancelled(reviewer.judge(&case)).await;
    session.log.spend(reviewer.name(), reviewer.take_spent()).await;
    let answer = answer.ok_or(Refusal::Interrupted)?;
    let has_paused = answer.as_ref().is_ok_and(|verdict| {
        let mut memory = session.exits.state.borrow_mut();
        memory.keep(docket, verdict);
        memory.is_paused()
    });
    if has_paused {
        let effect = if session.attached { "you decide" } else { "what no rule allows is refused" };
        session.log.notice(Level::Warning, format!("the reviewer has refused too often, and pauses: {effect} for the rest of this turn")).await;
    }
    Ok(answer)
}

/// Has a reviewer take its test, if that is due. The problem says why it may not judge.
async fn check_fitness(
    session: &Session,
    reviewer: &Reviewer,
) -> Result<Result<(), Problem>, Refusal> {
    let site = session.site();
    let name = reviewer.name();
    let mut fitness = reviewer.fitness(&site.dirs.data);
    if fitness == Fitness::Untested {
        let text = format!(
            "{name} takes a short test before it judges exits, once for this server and model"
        );
        session.log.notice(Level::Info, text).await;
        let on_case = async |number, count| {
            let doing = format!("testing the reviewer: case {number} of {count}");
            session.log.show(Event::Activity(doing)).await;
        };
        let taken =
            session.stop().run_until_cancelled(reviewer.take_test(&site.dirs.data, on_case)).await;
        session.log.spend(name, reviewer.take_spent()).await;
        fitness = match taken.ok_or(Refusal::Interrupted)? {
            Ok(fitness) => fitness,
            Err(problem) => {
                let message = format!(
                    "its test did not finish, and goes on at the next exit: {}",
                    problem.message
                );
                return Ok(Err(Problem { message, ..problem }));
            }
        };
        let level = if fitness.may_judge() { Level::Info } else { Level::Warning };
        session.log.notice(level, format!("the reviewer is {name}: {fitness}")).await;
    }
    Ok(if fitness.may_judge() { Ok(()) } else { Err(Problem::failed(fitness.to_string())) })
}

pub(super) async fn refuse(session: &Session, docket: Docket, grounds: String) -> Refusal {
    let (site, mut lines) = (session.site(), Vec::new());
    for (at, exit) in docket.exits.iter().enumerate() {
        let line = format!("reviewer refused {} ({grounds})", words::phrase(exit, &site));
        let hint = if session.attached && at + 1 == docket.exits.len() {
            " · /allow overrides"
        } else {
            ""
        };
        docket.log(session, exit, Judge::Reviewer, false, format!("{line}{hint}")).await;
        lines.push(line);
    }
    session.exits.refused.replace(Some((docket, grounds)));
    Refusal::Because(lines.join("\n"))
}
