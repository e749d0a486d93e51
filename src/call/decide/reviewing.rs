//! Puts exits before the reviewer. It gets the user's words and the facts that our code found, and nothing else.

use super::judging::Decider;
use super::memory::Refused;
use super::words;
use crate::call::assess::assessed::Assessed;
use crate::call::client::{Client, Conditions};
use crate::policy::assessment::ExitBatch;
use crate::policy::why::Denial;
use crate::problem::Problem;
use crate::protocol::{Event, ExitKind, Judge, Level, Permit, Purpose, Usage};
use crate::review::{Case, Fitness, Opening, Reviewer, Ruling, Verdict};

/// `None` if it allowed them. Otherwise the user is to decide, and this says why.
pub async fn review<C: Client>(
    decider: &Decider<'_, C>,
    batch: &ExitBatch,
) -> Result<Option<String>, Denial> {
    let stop = decider.client.conditions().stop;
    let reviewer = decider.client.reviewer();
    let verdict = stop.run_until_cancelled(verdict(decider, batch, reviewer.as_ref())).await;
    if let Some(reviewer) = reviewer {
        record_spent(decider.client, &reviewer).await;
    }
    let verdict = match verdict.ok_or(Denial::Interrupted)? {
        Ok(verdict) => verdict,
        Err(problem) => return Ok(Some(format!("gave no verdict: {}", problem.message))),
    };
    let grounds = verdict.grounds();
    match verdict.ruling() {
        Ruling::Allow => allow(decider, batch, &grounds).await,
        Ruling::Refuse => return Err(refuse(decider, batch, grounds).await),
        Ruling::Unsure if verdict.verdict == Ruling::Allow => {
            return Ok(Some(format!("may not allow it, at {grounds}")));
        }
        Ruling::Unsure => return Ok(Some(format!("unsure, at {grounds}"))),
    }
    Ok(None)
}

async fn verdict<C: Client>(
    decider: &Decider<'_, C>,
    batch: &ExitBatch,
    reviewer: Option<&Reviewer>,
) -> Result<Verdict, Problem> {
    let Decider { runner, client, assessed } = decider;
    let memory = &runner.memory.state;
    if let Some(verdict) = memory.borrow().verdict(&batch.exits, assessed) {
        return Ok(verdict);
    }
    let reviewer = reviewer.ok_or_else(|| Problem::failed("there is no reviewer"))?;
    check_fitness(*client, reviewer).await?;
    client.show(words::activity("reviewing", &assessed.call)).await;
    let conditions = client.conditions();
    let verdict =
        reviewer.judge(&case(batch, assessed, &conditions, &client.answers().said)).await?;
    memory.borrow_mut().keep(&batch.exits, assessed, &verdict);
    if memory.borrow().is_paused() {
        let effect =
            if conditions.is_attached { "you decide" } else { "what no rule allows is refused" };
        let text = format!(
            "the reviewer has refused too often, and pauses: {effect} for the rest of this turn"
        );
        client.notice(Level::Warning, text).await;
    }
    Ok(verdict)
}

fn case(batch: &ExitBatch, assessed: &Assessed, conditions: &Conditions, said: &[String]) -> Case {
    let Conditions { workspace, path_aliases, .. } = conditions;
    let project = format!("the project is {}", workspace.dirs.show(&workspace.project.path));
    let facts = words::circumstances(batch, assessed, workspace)
        .into_iter()
        .map(|(label, fact)| format!("{label}: {fact}"));
    let opening = |exit: &crate::policy::exit::Exit| Opening {
        kind: exit.kind,
        opens: path_aliases.cover(&words::opens(exit, assessed, workspace)),
    };
    Case {
        user_messages: said.iter().map(|message| path_aliases.cover(message)).collect(),
        action: path_aliases.cover_strings(assessed.action()),
        exits: batch.exits.iter().map(opening).collect(),
        facts: [project].into_iter().chain(facts).map(|fact| path_aliases.cover(&fact)).collect(),
    }
}

async fn record_spent(client: &impl Client, reviewer: &Reviewer) {
    let usage = reviewer.take_spent();
    if usage != Usage::default() {
        client
            .record(Event::Spent {
                model: reviewer.name().to_owned(),
                usage,
                purpose: Purpose::Review,
            })
            .await;
    }
}

/// Has a reviewer take its test, if that is due. The problem says why it may not judge.
async fn check_fitness(client: &impl Client, reviewer: &Reviewer) -> Result<(), Problem> {
    let data = &client.conditions().workspace.dirs.data;
    let name = reviewer.name();
    let mut fitness = reviewer.fitness(data);
    if fitness == Fitness::Untested {
        let text = format!(
            "{name} takes a short test before it judges exits, once for this server and model"
        );
        client.notice(Level::Info, text).await;
        let on_case = async |number, count| {
            client
                .show(Event::Activity(format!("testing the reviewer: case {number} of {count}")))
                .await;
        };
        fitness = reviewer.take_test(data, on_case).await.map_err(|problem| Problem {
            message: format!(
                "its test did not finish, and goes on at the next exit: {}",
                problem.message
            ),
            ..problem
        })?;
        let level = if fitness.may_judge() { Level::Info } else { Level::Warning };
        client.notice(level, format!("the reviewer is {name}: {fitness}")).await;
    }
    if fitness.may_judge() { Ok(()) } else { Err(Problem::failed(fitness.to_string())) }
}

async fn allow<C: Client>(decider: &Decider<'_, C>, batch: &ExitBatch, grounds: &str) {
    let workspace = decider.client.conditions().workspace;
    for exit in &batch.exits {
        // A read lasts for the conversation, since what was read is in it from then on.
        let lasts = exit.kind == ExitKind::Read;
        let span = if lasts { "for this conversation" } else { words::span(&decider.assessed) };
        let summary =
            format!("reviewer allowed {}, {span} ({grounds})", words::phrase(exit, &workspace));
        decider.record(exit, Judge::Reviewer, true, summary).await;
        if let Some(permit) = Permit::of(exit, None).filter(|_| lasts) {
            decider.client.record(Event::Permitted { permit }).await;
        }
    }
}

async fn refuse<C: Client>(decider: &Decider<'_, C>, batch: &ExitBatch, grounds: String) -> Denial {
    let Conditions { workspace, is_attached, .. } = decider.client.conditions();
    let mut lines = Vec::new();
    for (at, exit) in batch.exits.iter().enumerate() {
        let line = format!("reviewer refused {} ({grounds})", words::phrase(exit, &workspace));
        let hint =
            if is_attached && at + 1 == batch.exits.len() { " · /allow overrides" } else { "" };
        decider.record(exit, Judge::Reviewer, false, format!("{line}{hint}")).await;
        lines.push(line);
    }
    let refused = Refused { assessed: decider.assessed.clone(), batch: batch.clone(), grounds };
    decider.runner.memory.refused.replace(Some(refused));
    Denial::Naming(lines.join("\n"))
}
