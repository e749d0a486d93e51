//! Decides whether a call may run: by refusing it, or by one question to the user.

use super::protocol::{Call, CallStatus, Event, ExitKind, ExitRecord, Judge, Mode, Question};
use super::session::Session;
use crate::policy::exit::{Exit, Grant};
use crate::sandbox::Site;
use crate::tools::{Outcome, Prepared, Request};

const NOBODY: &str = "it needs the user's consent, and nobody is attached";
const CARRY_ON: &str = "Do not work around this; do what you can without it, and say what remains.";

#[derive(Default)]
pub struct Consent {
    pub granted: Vec<Exit>,
    pub was_asked: bool,
    pub note: Option<String>,
}

pub async fn settle(
    session: &Session,
    call: &Call,
    request: &Request,
    prepared: Prepared,
    mode: Mode,
) -> Result<Consent, Box<Outcome>> {
    let site = session.site();
    let changes_things = |exit: &Exit| matches!(exit.grant, Grant::Write(_) | Grant::Outside);
    let in_mode = |exit: Exit| {
        if mode == Mode::Plan && changes_things(&exit) {
            exit.barred("plan mode changes nothing")
        } else {
            exit
        }
    };
    let exits: Vec<Exit> = prepared.exits.iter().cloned().map(in_mode).collect();
    if exits.is_empty() && (mode != Mode::Cautious || request.is_read_only()) {
        return Ok(Consent::default());
    }
    let record = async |exit: &Exit, judge, allowed, summary| {
        let resource = resource(exit, call, &site);
        session
            .log
            .record(Event::Exit(ExitRecord {
                call: call.id.clone(),
                kind: exit.kind,
                resource,
                judge,
                allowed,
                summary,
            }))
            .await;
    };
    let refused = |why: String| Err(Box::new(Outcome::with_status(CallStatus::Refused, why)));

    let is_barred = exits.iter().any(|exit| exit.barred.is_some());
    if is_barred || !session.attached {
        let mut reasons = Vec::new();
        for exit in exits.iter().filter(|exit| exit.barred.is_some() || !is_barred) {
            let protected = exit.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let reason = format!(
                "refused {}{protected}: {}",
                phrase(exit, &site),
                exit.barred.unwrap_or(NOBODY)
            );
            record(exit, Judge::Nobody, false, reason.clone()).await;
            reasons.push(reason);
        }
        if reasons.is_empty() {
            reasons.push(format!("refused: in cautious mode {NOBODY}"));
        }
        return refused(format!("{}\n{CARRY_ON}", reasons.join("\n")));
    }

    session.log.show(Event::Activity("waiting for your answer".into())).await;
    let answer =
        session.ask(question(call, request, &exits, prepared, &site, session.is_contained())).await;
    let allowed = answer.as_ref().is_some_and(|answer| answer.allow);
    for exit in &exits {
        let phrase = phrase(exit, &site);
        record(
            exit,
            Judge::User,
            allowed,
            if allowed {
                format!("you allowed {phrase}, this call only")
            } else {
                format!("you denied {phrase}")
            },
        )
        .await;
    }
    match answer {
        None => Err(Box::new(Outcome::interrupted())),
        Some(answer) if allowed => {
            Ok(Consent { granted: exits, was_asked: true, note: answer.note })
        }
        Some(answer) => refused(match answer.note {
            Some(note) => format!("the user denied this call, and said: {note}"),
            None => format!("the user denied this call. {CARRY_ON}"),
        }),
    }
}

fn resource(exit: &Exit, call: &Call, site: &Site) -> String {
    match &exit.grant {
        Grant::Write(path) | Grant::Read(path) | Grant::Socket(path) | Grant::Device(path) => {
            site.dirs.show(path)
        }
        Grant::Host(host) => host.to_string(),
        Grant::Loss(what) | Grant::Upload(what) => what.clone(),
        Grant::Login(login) => login.to_string(),
        Grant::Outside => call.title.clone(),
    }
}

fn phrase(exit: &Exit, site: &Site) -> String {
    match &exit.grant {
        Grant::Write(path) => format!("a write to {}", site.dirs.show(path)),
        Grant::Read(path) => format!("a read of {}", site.dirs.show(path)),
        Grant::Host(host) => format!("a connection to {host}"),
        Grant::Socket(path) => format!("a connection to {}", site.dirs.show(path)),
        Grant::Device(path) => format!("the use of {}", path.display()),
        Grant::Loss(what) => format!("a delete that undo cannot take back, of {what}"),
        Grant::Upload(what) => format!("an upload of {what}"),
        Grant::Login(login) => format!("the use of {login}"),
        Grant::Outside => "a run outside the sandbox".to_owned(),
    }
}

fn question(
    call: &Call,
    request: &Request,
    exits: &[Exit],
    prepared: Prepared,
    site: &Site,
    contained: bool,
) -> Question {
    let title = match exits {
        [] if matches!(request, Request::File(_)) => "Make this edit?",
        [] => "Run this in the sandbox?",
        [first, rest @ ..] if rest.iter().all(|other| other.kind == first.kind) => match first.kind
        {
            ExitKind::Write => "Allow a write outside the project?",
            ExitKind::Persistence => "Allow a write to something that runs later?",
            ExitKind::Destructive => "Allow a delete that undo cannot take back?",
            ExitKind::Host => "Allow a network connection?",
            ExitKind::Socket => "Allow a connection to a program on this machine?",
            ExitKind::Device => "Allow the use of a device?",

            ExitKind::MaskedRead | ExitKind::Secret | ExitKind::Config => {
                "Let this command see a masked file?"
            }
            _ => "Run this outside the sandbox?",
        },
        _ => "Open the sandbox for this call?",
    };
    let mut facts = Vec::new();
    for exit in exits {
        if let Grant::Loss(what) = &exit.grant {
            facts.push((
                "may lose".to_owned(),
                format!("{what}: {}", exit.reason.unwrap_or_default()),
            ));
            continue;
        }
        let opens = match &exit.grant {
            Grant::Write(path) if path.is_dir() => {
                format!("{} and all in it, for writing", site.dirs.show(path))
            }
            Grant::Write(path) => format!("{}, for writing", site.dirs.show(path)),
            Grant::Read(path) => format!("{}, for reading", site.dirs.show(path)),
            Grant::Outside => "every file, secret and host that you can reach".to_owned(),
            _ => resource(exit, call, site),
        };
        let undo = match (&exit.grant, exit.kind) {
            (Grant::Write(_), ExitKind::MaskedRead) => "; undo never covers a mask",
            (Grant::Write(_), _) => "; saved first for undo",
            _ => "",
        };
        facts.push(("opens".to_owned(), format!("{opens}, this call only{undo}")));
        facts.extend(exit.reason.map(|reason| ("protected".to_owned(), reason.to_owned())));
    }
    facts.extend((!prepared.programs.is_empty()).then(|| {
        (
            "programs".to_owned(),
            prepared
                .programs
                .iter()
                .map(|program| match &program.path {
                    Some(path) => format!("{} ({})", program.name, site.dirs.show(path)),
                    None => program.name.clone(),
                })
                .collect::<Vec<_>>()
                .join(", "),
        )
    }));
    let warnings = [
        (
            ExitKind::Outside,
            if contained {
                "It runs with your full rights."
            } else {
                "There is no sandbox: it runs with your full rights."
            },
        ),
        (ExitKind::MaskedRead, "Whatever it prints of the file goes to the model's provider."),
        (
            ExitKind::Socket,
            "The program behind a socket acts with its own rights, outside the sandbox.",
        ),
    ];
    let warnings: Vec<&str> = warnings
        .into_iter()
        .filter(|(kind, _)| exits.iter().any(|exit| exit.kind == *kind))
        .map(|(_, text)| text)
        .collect();
    Question {
        title: title.to_owned(),
        action: call.title.clone(),
        facts,
        claim: request.claim(),
        warning: (!warnings.is_empty()).then(|| warnings.join(" ")),
        diffs: prepared.diff.into_iter().collect(),
        yes: "allow".into(),
        no: "deny".into(),
        takes_note: true,
        ..Question::default()
    }
}
