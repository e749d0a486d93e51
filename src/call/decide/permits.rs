//! What the answers that last for the conversation open to each call.

use crate::call::assess::assessed::Assessed;
use crate::call::client::{Client, Conditions};
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{Level, Mode, Permit};

/// What they open to a contained command, whether or not it asks.
pub fn standing_exits(assessed: &Assessed, conditions: &Conditions) -> Vec<Exit> {
    let workspace = &conditions.workspace;
    let is_contained = assessed.request.traits().takes_permits && !assessed.found.leaves();
    if !is_contained || workspace.tainted || workspace.policy.is_some() || conditions.is_rehearsal {
        return Vec::new();
    }
    // What has since become a link, or is gone, would open something else or stop the launch.
    let is_as_named = |exit: &Exit| match &exit.grant {
        Grant::Write(path) if assessed.mode == Mode::Plan || !path.is_dir() => false,
        Grant::Read(path) | Grant::Write(path) | Grant::Socket(path) | Grant::Device(path) => {
            path.canonicalize().is_ok_and(|real| real == *path)
        }
        _ => true,
    };
    conditions.permits.iter().filter_map(Permit::standing_exit).filter(is_as_named).collect()
}

/// Has the client take in the reads that have just been allowed for the conversation.
pub async fn open_reads(client: &impl Client) {
    let Conditions { workspace, permits, .. } = client.conditions();
    let is_new = |permit: &Permit| matches!(permit, Permit::Read { path } if !workspace.opened.contains(path));
    if !workspace.tainted
        && permits.iter().any(is_new)
        && let Err(problem) = client.refresh().await
    {
        client
            .notice(Level::Warning, format!("the read lasts from the next turn on: {problem}"))
            .await;
    }
}
