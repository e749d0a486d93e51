//! Exits in words. The dialog and the reviewer get the same facts.

use crate::call::assess::assessed::Assessed;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::{Exit, Grant};
use crate::policy::route::Basis;
use crate::policy::rules::in_words;
use crate::protocol::{Call, Event, ExitKind, ExitRecord, Judge};
use crate::workspace::Workspace;

pub fn activity(doing: &str, call: &Call) -> Event {
    let first_line = call.title.lines().next().unwrap_or_default();
    Event::Activity(format!("{doing}: {}", &first_line[..first_line.floor_char_boundary(200)]))
}

pub fn resource(exit: &Exit, call: &Call, workspace: &Workspace) -> String {
    exit.grant.resource(|path| workspace.dirs.show(path)).unwrap_or_else(|| call.title.clone())
}

/// The event of one exit's decision. `summary` is its line in the transcript.
pub fn record(
    exit: &Exit,
    call: &Call,
    workspace: &Workspace,
    judge: Judge,
    allowed: bool,
    summary: String,
) -> ExitRecord {
    ExitRecord {
        call: call.id.clone(),
        kind: exit.kind,
        resource: resource(exit, call, workspace),
        judge,
        allowed,
        summary,
        note: None,
        overrides: false,
        foreseen: false,
    }
}

pub fn phrase(exit: &Exit, workspace: &Workspace) -> String {
    match (&exit.grant, exit.kind) {
        // With a reason and no folder to take, it is a plain write to a folder above the project.
        (Grant::Write(path), ExitKind::AboveRoot) if exit.takes_folder || exit.reason.is_none() => {
            format!("a delete or move of {}", workspace.dirs.show(path))
        }
        (Grant::Write(path), _) => format!("a write to {}", workspace.dirs.show(path)),
        (Grant::Read(path) | Grant::Open(path), _) => {
            format!("a read of {}", workspace.dirs.show(path))
        }
        (Grant::Hooks(path), _) => format!("installing git hooks in {}", workspace.dirs.show(path)),
        (Grant::Publish(port), _) => format!("serving port {port} on this machine"),
        (Grant::Host(host), _) => format!("a connection to {host}"),
        (Grant::Socket(path), _) => format!("a connection to {}", workspace.dirs.show(path)),
        (Grant::Device(path), _) => format!("the use of {}", path.display()),
        (Grant::Loss(what), _) => {
            format!("a delete or overwrite that undo cannot take back, of {what}")
        }
        (Grant::Consent(what), _) => what.clone(),
        (Grant::Upload(what), _) => format!("an upload of {what}"),
        (Grant::Login(login), _) => format!("the use of {login}"),
        (Grant::Secret(used), _) => format!("the use of the secret {}", used.name),
        (Grant::Outside, ExitKind::Privilege) => "a privileged run outside the sandbox".to_owned(),
        (Grant::Outside, _) => "a run outside the sandbox".to_owned(),
    }
}

/// How long a plain yes lasts.
pub fn span(assessed: &Assessed) -> &'static str {
    if assessed.request.traits().starts_server {
        "while this server runs"
    } else if assessed.request.traits().spans_turns {
        "until your next prompt"
    } else if assessed.is_job() {
        "while this job runs"
    } else {
        "this call only"
    }
}

/// The judge and the line for an exit that is allowed with no question.
pub fn allowed_by(basis: Basis, exit: &Exit, workspace: &Workspace) -> String {
    let phrase = phrase(exit, workspace);
    let resource = exit.grant.resource(|path| workspace.dirs.show(path)).unwrap_or_default();
    match basis {
        Basis::Permit => format!("you have allowed {phrase} for this conversation"),
        Basis::Override => format!("you allowed {phrase}, over the reviewer"),
        Basis::Late(_) => {
            format!("{phrase} was allowed too late for the last call, and covers this one")
        }
        Basis::Rule(number) => {
            format!(
                "rule {number} allowed {phrase} ({})",
                in_words(&workspace.settings.sandbox.allow[number - 1], &workspace.dirs)
            )
        }
        Basis::OpenHost => format!("network.allow allowed {phrase}"),
        Basis::Disposable => format!("the profile allowed {phrase}"),
        Basis::Mirror => format!("an install may reach your package index, {resource}"),
        Basis::Install => format!("the installer reached {resource}"),
        Basis::HookSetting => "your config runs this hook outside the sandbox".into(),
        Basis::SecretSetting => {
            let allowed = exit.grant.secret().and_then(|used| used.allowance.as_deref());
            format!("secrets.use allowed {phrase} ({})", allowed.unwrap_or_default())
        }
    }
}

/// What a yes does.
pub fn opens(exit: &Exit, assessed: &Assessed, workspace: &Workspace) -> String {
    let call = &assessed.call;
    let what = match &exit.grant {
        Grant::Loss(what) => return format!("{what}: {}", exit.reason_in_words()),
        Grant::Consent(what) => return what.clone(),
        Grant::Upload(what) => return format!("{what}; undo cannot take it back"),
        Grant::Write(path) if path.is_dir() => {
            format!("{} and all in it, for writing", workspace.dirs.show(path))
        }
        Grant::Write(path) => format!("{}, for writing", workspace.dirs.show(path)),
        Grant::Read(path) => format!("{}, for reading", workspace.dirs.show(path)),
        // The reviewer's yes lasts for the conversation, and the user's as long as their key says.
        Grant::Open(path) => {
            return format!(
                "{}, for reading, less the credentials in it",
                workspace.dirs.show(path)
            );
        }
        Grant::Hooks(path) => format!("{}, and git's setting for it", workspace.dirs.show(path)),
        Grant::Publish(port) => {
            return format!("port {port}, to every user of this machine, until no job runs");
        }
        Grant::Secret(used) => used.reach(),
        Grant::Outside => "every file, secret and host that you can reach".to_owned(),
        Grant::Host(host) if host.is_loopback() => format!("{host}, a server on this machine"),
        _ => resource(exit, call, workspace),
    };
    let undo = match (&exit.grant, exit.kind) {
        (Grant::Write(_), ExitKind::MaskedRead) => "; undo never covers a mask",
        (Grant::Read(_), ExitKind::MaskedRead) => "; its secret values stay out of output",
        (Grant::Write(_) | Grant::Hooks(_), _) => "; saved first for undo",
        (Grant::Outside, _) => "; undo covers only the project",
        _ => "",
    };
    format!("{what}, {}{undo}", span(assessed))
}

/// Labelled facts about the call.
pub fn circumstances(
    batch: &ExitBatch,
    assessed: &Assessed,
    workspace: &Workspace,
) -> Vec<(&'static str, String)> {
    let found = &assessed.found;
    let mut facts = Vec::new();
    let reasons = batch.exits.iter().filter(|exit| !matches!(exit.grant, Grant::Loss(_)));
    facts.extend(reasons.filter_map(|exit| Some(("because", exit.reason?.to_string()))));
    facts.dedup();
    if let Some(name) = &batch.leads_from {
        facts.push(("because", format!("{name} resolves to this private address")));
    } else if batch.is_live {
        facts.push(("because", "the running command asked for it, and is waiting".into()));
    }
    if let Some(folder) =
        found.outside_folder.as_ref().filter(|folder| **folder != workspace.folder)
    {
        facts.push(("starts in", workspace.dirs.show(folder)));
    }
    for program in &found.programs {
        let place = program
            .path
            .as_ref()
            .map_or_else(|| "not found yet".to_owned(), |path| workspace.dirs.show(path));
        let mark = if program.untrusted { " UNTRUSTED: the sandbox can write it" } else { "" };
        facts.push(("program", format!("{} ({place}){mark}", program.name)));
    }
    if found.opaque && !batch.exits.is_empty() {
        facts.push(("also runs", "code that the line does not show".into()));
    }
    facts
}
