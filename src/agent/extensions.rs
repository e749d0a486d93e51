//! Reads the skills, commands, hooks and imported rules for a turn, and has the user trust a project's hooks.

use std::path::Path;
use std::rc::Rc;

use super::session::Session;
use crate::config::Distrust;
use crate::problem::Problem;
use crate::protocol::Confirm;
use crate::tools::extensions::Extensions;
use crate::tools::finding::Finding;
use crate::tools::hooks::catalog::{Hold, HookFile};

pub async fn read(session: &Session) -> Result<(), Problem> {
    let found = session.with_library(Extensions::read).await?;
    session.extensions.found.replace(Rc::new(found));
    session.extensions.just_trusted.take();
    Ok(())
}

pub async fn begin_turn(session: &Session) -> Result<(), Problem> {
    read(session).await?;
    offer_trust(session).await?;
    let found = session.extensions.found.borrow().clone();
    let unfit = found.hook_files.iter().flat_map(HookFile::unfit);
    let findings = found.shelf.findings.iter().chain(&found.rule_findings).chain(unfit);
    for complaint in findings.flat_map(Finding::complaints) {
        session.warn_once(complaint).await;
    }
    for file in found.hook_files.iter().filter(|it| !it.has_owner && !runs(session, it)) {
        if let Some(why) = file.complaint() {
            session.warn_once(format!("the hooks of {} do not run: {why}", file.source)).await;
        }
    }
    Ok(())
}

/// Takes away what held for one turn only.
pub fn end_turn(session: &Session) {
    session.extensions.turn_limits.take();
    session.extensions.inline_calls.take();
    session.extensions.halted.take();
    session.tasks.numbered.take();
    session.tasks.snapshot.take();
}

/// A skill's hooks are asked about when it is to run.
pub async fn offer_trust(session: &Session) -> Result<(), Problem> {
    let found = session.extensions.found.borrow().clone();
    for file in found.hook_files.iter().filter(|file| !file.has_owner) {
        offer_trust_in(session, file).await?;
    }
    Ok(())
}

pub async fn offer_trust_in(session: &Session, file: &HookFile) -> Result<(), Problem> {
    let (Some(Hold::Distrust(distrust)), Some((path, fingerprint))) = (&file.hold, &file.trust)
    else {
        return Ok(());
    };
    let workspace = session.workspace();
    let place = match workspace.capabilities.confines {
        true => "in the sandbox, and can change what a command can",
        false => "with no sandbox, and your full rights",
    };
    let facts =
        [("run", place), ("can", "block a call or a prompt, and add context; never allow an exit")];
    let question = Confirm {
        title: format!("Trust this project's hooks, in {}?", file.source),
        action: file.hooks.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        facts: facts.map(|(label, fact)| (label.to_owned(), fact.to_owned())).into(),
        warning: (*distrust == Distrust::Changed)
            .then(|| "They have changed since you trusted them.".into()),
        yes: "trust them".into(),
        no: "not now".into(),
        ..Confirm::default()
    };
    if session.asks_trust(format!("{path} {fingerprint}"), question).await {
        file.set_trust(&workspace, true)?;
        session.extensions.just_trusted.borrow_mut().insert(file.source.clone());
    }
    Ok(())
}

pub fn runs(session: &Session, file: &HookFile) -> bool {
    file.hold.is_none() || session.extensions.just_trusted.borrow().contains(&file.source)
}

/// The hooks of a skill, command or agent may be all that makes it safe, so it does not run without them.
pub async fn require_hooks(
    session: &Session,
    title: &str,
    file: Option<&Path>,
) -> Result<(), Problem> {
    let found = session.extensions.found.borrow().clone();
    let source = file.map(|file| session.workspace().show(file));
    let Some(file) = found.hook_files.iter().find(|it| Some(&it.source) == source.as_ref()) else {
        return Ok(());
    };
    offer_trust_in(session, file).await?;
    match file.complaint().filter(|_| !runs(session, file)) {
        Some(why) => Err(Problem::failed(format!("{title} cannot run without its hooks: {why}"))),
        None => Ok(()),
    }
}
