//! The fourth step of a call: asks the user about each file that the guard has taken out of the project.

use super::client::Client;
use super::runner::Runner;
use crate::problem::Problem;
use crate::protocol::{Ask, Confirm, Level};
use crate::sandbox::guard::{self, Quarantined};
use crate::workspace::Workspace;

/// Asks whether to keep each, and gives what the model should be told.
pub async fn settle(
    runner: &Runner,
    planted: Vec<Quarantined>,
    client: &impl Client,
) -> Vec<String> {
    let mut sentences = Vec::new();
    for item in planted {
        let (level, sentence) = settle_one(runner, item, client).await;
        client.notice(level, &sentence).await;
        sentences.push(sentence);
    }
    sentences
}

async fn settle_one(runner: &Runner, item: Quarantined, client: &impl Client) -> (Level, String) {
    let conditions = client.conditions();
    let workspace = &conditions.workspace;
    let is_wanted = conditions.is_attached
        && item.kept_at.is_ok()
        && client
            .ask(Ask::Confirm(question(&item, workspace)))
            .await
            .is_some_and(|answer| answer.allow);
    if !is_wanted {
        return (Level::Warning, item.describe(workspace));
    }
    let how = if item.replaced_mask() {
        "without its secret values"
    } else {
        "and is read-only for commands from now on"
    };
    let kept = format!("{} is kept, {how}", workspace.show(&item.path));
    match runner.with_recorder(move |recorder| recorder.release(&item)).await.flatten() {
        Ok(()) => (Level::Info, kept),
        Err(problem) => (Level::Warning, problem.to_string()),
    }
}

fn question(item: &Quarantined, workspace: &Workspace) -> Confirm {
    let (title, warning) = match item.replaced_mask() {
        true => (
            "Keep this version, which lacks the file's secrets?",
            "If you keep it, those values are gone, and undo cannot bring them back.",
        ),
        false => (
            "Keep this file, which a command planted?",
            "If you keep it, it can run later with your full rights.",
        ),
    };
    Confirm {
        title: title.into(),
        action: workspace.show(&item.path),
        facts: vec![
            ("moved out".into(), item.reason.to_string()),
            ("holds".into(), item.excerpt.trim_end().to_owned()),
        ],
        warning: Some(warning.into()),
        yes: "keep it".into(),
        no: "leave it in quarantine".into(),
        ..Confirm::default()
    }
}

/// Finishes the guard's work for any Backstay that was killed in this project.
pub async fn recover(runner: &Runner, client: &impl Client) -> Result<(), Problem> {
    let workspace = client.conditions().workspace;
    let mut recovered =
        runner.with_tools(move |tools| guard::recover(&tools.sandbox, &workspace)).await??;
    let planted = std::mem::take(&mut recovered.quarantined);
    if !planted.is_empty() {
        client.notice(Level::Warning, guard::Recovered::NOTICE).await;
    }
    settle(runner, planted, client).await;
    recovered.close();
    Ok(())
}
