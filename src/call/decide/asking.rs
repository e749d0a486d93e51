//! Puts exits before the user, and records what they answer. `/allow` comes here too.

use super::judging::Decider;
use super::memory::Refused;
use super::{dialog, saving, words};
use crate::call::client::Client;
use crate::call::runner::Runner;
use crate::config::Rule;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::Exit;
use crate::policy::why::{Denial, Why};
use crate::protocol::{Answer, Ask, Confirm, Event, ExitRecord, ExitView, Judge, Level, Permit};

const ALWAYS: char = 'a';
const CONVERSATION: char = 'c';
const TRUST: char = 't';

/// Why the user is asked.
pub enum Doubt {
    Routed(Why),
    /// What the reviewer made of it, such as `unsure, at high risk: …`.
    Reviewer(String),
    /// The same for a refusal, which a yes overrides.
    Refusal(String),
}

/// Gives the user's note.
pub async fn ask<C: Client>(
    decider: &Decider<'_, C>,
    batch: &ExitBatch,
    doubt: &Doubt,
) -> Result<Option<String>, Denial> {
    let client = decider.client;
    let workspace = client.conditions().workspace;
    let call = &decider.assessed.call;
    let proposed = saving::proposals(&batch.exits, &decider.assessed, &workspace);
    let dialog = dialog_with_choices(decider, batch, doubt, &proposed);
    let view = |exit: &Exit| ExitView {
        kind: exit.kind,
        resource: words::resource(exit, call, &workspace),
    };
    let is_offered = |key| dialog.choices.iter().any(|(known, _)| *known == key);
    client.show(Event::Activity("waiting for your answer".into())).await;
    let answer = loop {
        let exits = batch.exits.iter().map(view).collect();
        let answer = client
            .ask(Ask::Permission { call: call.id.clone(), exits, dialog: dialog.clone() })
            .await;
        match answer.as_ref().and_then(|answer| answer.choice) {
            Some(key) if !is_offered(key) => {}
            // A rule that is not saved leads back to the first question.
            Some(ALWAYS) if !saving::save(client, proposed.clone()).await => {}
            _ => break answer,
        }
    };
    let was_interrupted = answer.is_none();
    let answer = answer.unwrap_or_default();
    record(decider, batch, &answer, matches!(doubt, Doubt::Refusal(_))).await;
    if answer.choice == Some(TRUST) {
        client.trust().await;
    }
    if was_interrupted {
        return Err(Denial::Interrupted);
    } else if answer.allow {
        return Ok(answer.note);
    }
    decider.runner.memory.state.borrow_mut().deny(&batch.exits);
    let what = if batch.is_live { "it" } else { "this call" };
    let said = answer.note.map(|note| format!(", and said: {note}")).unwrap_or_default();
    Err(Denial::Because(format!("the user denied {what}{said}")))
}

/// What `c` would make of the exit, if it can last.
fn permit<C: Client>(decider: &Decider<'_, C>, exit: &Exit) -> Option<Permit> {
    Permit::of(exit, decider.assessed.found.outside_run.as_ref())
        .filter(|_| !decider.client.conditions().workspace.tainted)
}

fn dialog_with_choices<C: Client>(
    decider: &Decider<'_, C>,
    batch: &ExitBatch,
    doubt: &Doubt,
    proposed: &[Rule],
) -> Confirm {
    let conditions = decider.client.conditions();
    let workspace = &conditions.workspace;
    let mut dialog = dialog::dialog(batch, &decider.assessed, workspace, conditions.is_contained);
    if !batch.exits.is_empty() {
        dialog.facts.push(match doubt {
            Doubt::Routed(why) => ("you decide".into(), why.to_string()),
            Doubt::Reviewer(said) | Doubt::Refusal(said) => ("reviewer".into(), said.clone()),
        });
    }
    dialog.facts.extend(
        dialog::lasting_setting(batch, proposed, workspace).map(|it| ("for good".to_owned(), it)),
    );
    if batch.exits.iter().any(|exit| permit(decider, exit).is_some()) {
        dialog.choices.push((CONVERSATION, "for this conversation".into()));
    }
    if workspace.tainted {
        dialog.choices.push((TRUST, "allow, and clear the injection hit".into()));
    }
    if !proposed.is_empty() {
        let named: Vec<String> = proposed.iter().map(saving::subject).collect();
        dialog.choices.push((ALWAYS, format!("always for {}", named.join(", "))));
    }
    dialog
}

async fn record<C: Client>(
    decider: &Decider<'_, C>,
    batch: &ExitBatch,
    answer: &Answer,
    overrides: bool,
) {
    let Decider { client, assessed, .. } = decider;
    let workspace = client.conditions().workspace;
    for (at, exit) in batch.exits.iter().enumerate() {
        let phrase = words::phrase(exit, &workspace);
        let permit = permit(decider, exit).filter(|_| answer.choice == Some(CONVERSATION));
        let summary = match answer.allow {
            true if answer.choice == Some(ALWAYS) => {
                format!("you allowed {phrase}, and saved a rule")
            }
            true if permit.is_some() => {
                format!("you allowed {phrase} for this conversation · /permissions")
            }
            true if overrides => format!("you allowed {phrase}, over the reviewer"),
            true => format!("you allowed {phrase}, {}", words::span(assessed)),
            false => format!("you denied {phrase}"),
        };
        let record = ExitRecord {
            note: answer.note.clone().filter(|_| at == 0),
            overrides: overrides && answer.allow,
            ..words::record(exit, &assessed.call, &workspace, Judge::User, answer.allow, summary)
        };
        client.record(Event::Exit(record)).await;
        if let Some(permit) = permit {
            client.record(Event::Permitted { permit }).await;
        }
    }
}

impl Runner {
    /// `/allow`: asks about the reviewer's last refusal, and says whether the user overrode it. That holds
    /// until the running turn ends, or else the next.
    pub async fn offer_override(&self, client: &impl Client) -> bool {
        let Some(Refused { assessed, batch, grounds }) = self.memory.refused.take() else {
            let text = "the reviewer has refused nothing that is still open".into();
            client.show(Event::Notice { level: Level::Info, text }).await;
            return false;
        };
        let decider = Decider::new(self, client, assessed);
        let batch = ExitBatch { is_live: false, ..batch };
        let allowed =
            ask(&decider, &batch, &Doubt::Refusal(format!("refused, at {grounds}"))).await.is_ok();
        if allowed {
            self.memory.state.borrow_mut().override_for(&batch.exits, &decider.assessed);
        }
        allowed
    }
}
