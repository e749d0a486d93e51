//! The text of a question about exits: its title, its facts and its warnings.

use super::words;
use crate::call::assess::assessed::Assessed;
use crate::config::Rule;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{Confirm, ExitKind};
use crate::workspace::Workspace;

const VALUE_WARNING: &str =
    "Any program in this call can keep the value, or print it in a form that is not scrubbed.";

pub fn dialog(
    batch: &ExitBatch,
    assessed: &Assessed,
    workspace: &Workspace,
    contained: bool,
) -> Confirm {
    let exits = &batch.exits;
    let opens = exits.iter().map(|exit| {
        let label = match exit.grant {
            Grant::Loss(_) => "may lose",
            Grant::Upload(_) => "sends",
            Grant::Login(_) | Grant::Secret(_) => "lends",
            Grant::Consent(_) => "allows",
            _ => "opens",
        };
        (label, words::opens(exit, assessed, workspace))
    });
    let mut opens: Vec<_> = opens.collect();
    // A run outside is one grant, however many exits it stands for.
    opens.dedup();
    let facts = opens.into_iter().chain(words::circumstances(batch, assessed, workspace));
    let outside = if contained {
        "It runs with your full rights."
    } else {
        "There is no sandbox: it runs with your full rights."
    };
    let mut warnings: Vec<&str> = (exits.iter())
        .filter_map(|exit| match (&exit.grant, exit.kind) {
            (Grant::Outside, _) => Some(outside),
            (Grant::Socket(_), _) => {
                Some("The program behind a socket acts with its own rights, outside the sandbox.")
            }
            (Grant::Login(_), _) => {
                Some("While it is lent, any program that runs can act as you with that login.")
            }
            (Grant::Secret(used), _) if !used.is_bound() => Some(VALUE_WARNING),
            (_, ExitKind::MaskedRead) => {
                Some("Whatever else a program prints of the file goes to the model's provider.")
            }
            _ => None,
        })
        .collect();
    warnings.sort_unstable();
    warnings.dedup();
    Confirm {
        title: title_for_mask(batch, workspace)
            .unwrap_or_else(|| title(batch, assessed).to_owned()),
        action: assessed.call.title.clone(),
        facts: facts.map(|(label, fact)| (label.to_owned(), fact)).collect(),
        claim: assessed.request.shell_line().and_then(|shell| shell.claim()),
        warning: (!warnings.is_empty()).then(|| warnings.join(" ")),
        diffs: assessed.found.diffs.clone(),
        yes: "allow".into(),
        no: "deny".into(),
        takes_note: true,
        ..Confirm::default()
    }
}

/// For an app's `.env`, with or without the local servers that it names.
fn title_for_mask(batch: &ExitBatch, workspace: &Workspace) -> Option<String> {
    let is_local_server = |exit: &&Exit| match &exit.grant {
        Grant::Host(host) => host.is_loopback(),
        grant => matches!(grant, Grant::Publish(_)),
    };
    match batch.exits.iter().filter(|exit| !is_local_server(exit)).collect::<Vec<_>>()[..] {
        [Exit { kind: ExitKind::MaskedRead, grant: Grant::Read(path), .. }] => {
            Some(format!("Let programs read {}?", workspace.show(path)))
        }
        _ => None,
    }
}

fn title(batch: &ExitBatch, assessed: &Assessed) -> &'static str {
    let has = |kind| batch.exits.iter().find(|exit| exit.kind == kind);
    // The rest only serve these.
    let leading =
        [ExitKind::Privilege, ExitKind::Destructive, ExitKind::Upload, ExitKind::SecretUse];
    let first = match (leading.into_iter().find_map(has), batch.exits.as_slice()) {
        (Some(exit), _) => exit,
        (_, []) => return assessed.request.traits().question,
        (_, [first, rest @ ..]) if rest.iter().all(|other| other.kind == first.kind) => first,
        _ => return "Open the sandbox for this call?",
    };
    let is_write = |exit: &Exit| matches!(exit.grant, Grant::Write(_));
    // Where the grant says more than the kind.
    match (first.kind, &first.grant) {
        (_, Grant::Hooks(_)) => "Let this command install git hooks?",
        (ExitKind::Persistence, Grant::Outside) => "Allow setting up something that runs later?",
        (ExitKind::Destructive, Grant::Consent(_)) => "Allow what undo cannot take back?",
        (ExitKind::Socket, Grant::Login(_)) => "Lend your login to this call?",
        (ExitKind::MaskedRead, _) if batch.exits.iter().any(is_write) => {
            "Let this command read and change a masked file?"
        }
        (kind, _) => kind.facts().question,
    }
}

/// The setting that would answer this question in every conversation.
pub fn lasting_setting(
    batch: &ExitBatch,
    proposed: &[Rule],
    workspace: &Workspace,
) -> Option<String> {
    if !proposed.is_empty() {
        return Some("a [[sandbox.allow]] rule in your config".into());
    }
    if let [Exit { grant: Grant::Open(path), .. }] = batch.exits.as_slice() {
        return Some(format!("sandbox.read_roots = [{:?}]", workspace.dirs.show(path)));
    }
    let masks = batch.exits.iter().filter_map(|exit| match (&exit.grant, exit.kind) {
        (Grant::Read(path), ExitKind::MaskedRead) => {
            Some(format!("{:?}", workspace.dirs.show(path)))
        }
        _ => None,
    });
    let masks: Vec<String> = masks.collect();
    (!masks.is_empty()).then(|| {
        format!("sandbox.unmask = [{}], and then the model can read it too", masks.join(", "))
    })
}
