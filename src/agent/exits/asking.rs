//! The question to the user, and the rules that `a` saves.

use super::{Docket, Refusal, words};
use crate::agent::session::{Answer, Session};
use crate::config::{self, Rule};
use crate::policy::exit::{Exit, Grant};
use crate::policy::rules::in_words;
use crate::protocol::{Event, ExitKind, ExitRecord, Judge, Level, Permit, Question};
use crate::sandbox::{Site, rules};
use crate::tools::Request;

const ALWAYS: char = 'a';
const CONVERSATION: char = 'c';
const TRUST: char = 't';
const EVERYWHERE: char = 'e';

/// `why` is the row that says why the user is asked. Gives their note.
pub(super) async fn ask(
    session: &Session,
    docket: &Docket,
    why: (&str, String),
    overrides: bool,
) -> Result<Option<String>, Refusal> {
    let site = session.site();
    let proposed = proposals(docket, &site);
    let mut question = question(docket, &site, session.is_contained());
    if !docket.exits.is_empty() {
        question.facts.push((why.0.to_owned(), why.1));
    }
    let permit = |exit| {
        Permit::of(exit, docket.matter.prepared.outside_run.as_ref()).filter(|_| !site.is_wary)
    };
    if docket.exits.iter().any(|exit| permit(exit).is_some()) {
        question.choices.push((CONVERSATION, "for this conversation".into()));
    }
    if site.is_wary {
        question.choices.push((TRUST, "allow, and clear the injection hit".into()));
    }
    question
        .facts
        .extend(lasting_setting(docket, &proposed, &site).map(|it| ("for good".to_owned(), it)));
    if !proposed.is_empty() {
        let named: Vec<String> = proposed.iter().map(subject).collect();
        question.choices.push((ALWAYS, format!("always for {}", named.join(", "))));
    }
    session.log.show(Event::Activity("waiting for your answer".into())).await;
    let (answer, is_saved) = loop {
        match session.ask(question.clone()).await {
            Some(Answer { choice: Some(key), .. })
                if !question.choices.iter().any(|(known, _)| *known == key) => {}
            Some(answer) if answer.choice == Some(ALWAYS) => {
                if save(session, proposed.clone()).await {
                    break (Some(answer), true);
                }
            }
            answer => break (answer, false),
        }
    };
    let allowed = answer.as_ref().is_some_and(|answer| answer.allow);
    let note = answer.as_ref().and_then(|answer| answer.note.clone());
    let choice = answer.as_ref().and_then(|answer| answer.choice);
    for (at, exit) in docket.exits.iter().enumerate() {
        let phrase = words::phrase(exit, &site);
        let permit = permit(exit).filter(|_| choice == Some(CONVERSATION));
        let summary = match allowed {
            true if is_saved => format!("you allowed {phrase}, and saved a rule"),
            true if permit.is_some() => {
                format!("you allowed {phrase} for this conversation · /permissions")
            }
            true if overrides => format!("you allowed {phrase}, over the reviewer"),
            true => format!("you allowed {phrase}, {}", words::span(&docket.matter)),
            false => format!("you denied {phrase}"),
        };
        let record = docket.record(&site, exit, Judge::User, allowed, summary);
        let note = note.clone().filter(|_| at == 0);
        session
            .log
            .record(Event::Exit(ExitRecord { note, overrides: overrides && allowed, ..record }))
            .await;
        if let Some(permit) = permit {
            session.log.record(Event::Permitted { permit }).await;
        }
    }
    if choice == Some(TRUST) {
        crate::agent::screening::trust(session).await;
        if let Err(problem) = session.heed_hits().await {
            session.log.notice(Level::Warning, problem.to_string()).await;
        }
        session.show_status().await;
    }
    if answer.is_none() {
        return Err(Refusal::Interrupted);
    } else if allowed {
        return Ok(note);
    }
    session.exits.state.borrow_mut().deny(&docket.exits);
    let what = if docket.is_live { "it" } else { "this call" };
    let said = note.map(|note| format!(", and said: {note}")).unwrap_or_default();
    Err(Refusal::Because(format!("the user denied {what}{said}")))
}

/// None, unless rules would answer the whole question.
fn proposals(docket: &Docket, site: &Site) -> Vec<Rule> {
    let each = docket.exits.iter().map(|exit| {
        rules::proposal(exit, site).filter(|_| docket.matter.rules_apply() && !site.is_wary)
    });
    let mut distinct = Vec::new();
    for rule in each.collect::<Option<Vec<Rule>>>().unwrap_or_default() {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    distinct
}

/// The setting that would answer this question in every conversation.
fn lasting_setting(docket: &Docket, proposed: &[Rule], site: &Site) -> Option<String> {
    if !proposed.is_empty() {
        return Some("a [[sandbox.allow]] rule in your config".into());
    }
    if let [Exit { grant: Grant::Open(path), .. }] = docket.exits.as_slice() {
        return Some(format!("sandbox.read_roots = [{:?}]", site.dirs.show(path)));
    }
    let masks = docket.exits.iter().filter_map(|exit| match (&exit.grant, exit.kind) {
        (Grant::Read(path), ExitKind::MaskedRead) => Some(format!("{:?}", site.dirs.show(path))),
        _ => None,
    });
    let masks: Vec<String> = masks.collect();
    (!masks.is_empty()).then(|| {
        format!("sandbox.unmask = [{}], and then the model can read it too", masks.join(", "))
    })
}

fn subject(rule: &Rule) -> String {
    match rule {
        Rule::Host { .. } => rule.address().unwrap_or_default(),
        Rule::Write { under: path, .. } | Rule::Socket { path } | Rule::Device { path } => {
            path.clone()
        }
    }
}

/// Shows the rules in words and asks once more. False goes back to the first question.
async fn save(session: &Session, mut rules: Vec<Rule>) -> bool {
    let site = session.site();
    let described =
        |rules: &[Rule]| rules.iter().map(|rule| in_words(rule, &site.dirs)).collect::<Vec<_>>();
    let has_scope = rules.iter().any(|rule| matches!(rule, Rule::Write { .. }));
    let facts = [
        ("effect", "any command gets this with no question and no review".to_owned()),
        ("saved in", site.dirs.show(&site.dirs.config_file())),
        ("to remove", "backstay sandbox allow".to_owned()),
    ];
    let question = Question {
        title: if rules.len() == 1 { "Save this rule?" } else { "Save these rules?" }.into(),
        action: described(&rules)
            .iter()
            .map(|rule| format!("always allow {rule}"))
            .collect::<Vec<_>>()
            .join("\n"),
        facts: facts.map(|(label, fact)| (label.to_owned(), fact)).into(),
        choices: has_scope
            .then(|| (EVERYWHERE, "save for every project".to_owned()))
            .into_iter()
            .collect(),
        yes: "save and run".into(),
        no: "go back".into(),
        ..Question::default()
    };
    let Some(answer) = session.ask(question).await.filter(|answer| answer.allow) else {
        return false;
    };
    for rule in &mut rules {
        if let (Rule::Write { project, .. }, Some(EVERYWHERE)) = (rule, answer.choice) {
            *project = None;
        }
    }
    if let Err(problem) = config::add_rules(&site.dirs, &rules) {
        session.log.notice(Level::Warning, format!("the rule was not saved: {problem}")).await;
        return false;
    }
    for rule in described(&rules) {
        session.log.notice(Level::Info, format!("saved a rule: {rule}")).await;
    }
    if let Err(problem) = session.refresh().await {
        session
            .log
            .notice(Level::Warning, format!("the rule applies from the next turn: {problem}"))
            .await;
    }
    true
}

fn question(docket: &Docket, site: &Site, contained: bool) -> Question {
    let (matter, exits) = (&docket.matter, docket.exits.as_slice());
    let opens = exits.iter().map(|exit| {
        let label = match exit.grant {
            Grant::Loss(_) => "may lose",
            Grant::Upload(_) => "sends",
            Grant::Login(_) | Grant::Secret(_) => "lends",
            Grant::Consent(_) => "allows",
            _ => "opens",
        };
        (label, words::opens(exit, matter, site))
    });
    let mut opens: Vec<_> = opens.collect();
    // A run outside is one grant, however many exits it stands for.
    opens.dedup();
    let facts = opens.into_iter().chain(words::circumstances(docket, site));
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
            (Grant::Secret(used), _) if !used.is_bound() => {
 Some("Any program in this call can keep the value, or print it in a form that is not scrubbed.")
}
            (_, ExitKind::MaskedRead) => {
                Some("Whatever else a program prints of the file goes to the model's provider.")
            }
            _ => None,
        })
        .collect();
    warnings.sort_unstable();
    warnings.dedup();
    Question {
        title: title_for_mask(docket, site).unwrap_or_else(|| title(docket).to_owned()),
        action: matter.call.title.clone(),
        facts: facts.map(|(label, fact)| (label.to_owned(), fact)).collect(),
        claim: matter.request.claim(),
        warning: (!warnings.is_empty()).then(|| warnings.join(" ")),
        diffs: matter.prepared.diffs.clone(),
        yes: "allow".into(),
        no: "deny".into(),
        takes_note: true,
        ..Question::default()
    }
}

/// For an app's `.env`, with or without the local servers that it names.
fn title_for_mask(docket: &Docket, site: &Site) -> Option<String> {
    let is_local_server = |exit: &&Exit| match &exit.grant {
        Grant::Host(host) => host.is_loopback(),
        grant => matches!(grant, Grant::Publish(_)),
    };
    match docket.exits.iter().filter(|exit| !is_local_server(exit)).collect::<Vec<_>>()[..] {
        [Exit { kind: ExitKind::MaskedRead, grant: Grant::Read(path), .. }] => {
            Some(format!("Let programs read {}?", site.show(path)))
        }
        _ => None,
    }
}

fn title(docket: &Docket) -> &'static str {
    let has = |kind| docket.exits.iter().find(|exit| exit.kind == kind);
    // The rest only serve these.
    let leading =
        [ExitKind::Privilege, ExitKind::Destructive, ExitKind::Upload, ExitKind::SecretUse];
    let leading = leading.into_iter().find_map(has);
    let first = match (leading, docket.exits.as_slice()) {
        (Some(exit), _) => exit,
        (_, []) if matches!(*docket.matter.request, Request::File(_)) => return "Make this edit?",
        (_, []) if matches!(*docket.matter.request, Request::Mcp(_)) => return "Allow this call?",
        (_, []) => return "Run this in the sandbox?",
        (_, [first, rest @ ..]) if rest.iter().all(|other| other.kind == first.kind) => first,
        _ => return "Open the sandbox for this call?",
    };
    let is_write = |exit: &Exit| matches!(exit.grant, Grant::Write(_));
    match (first.kind, &first.grant) {
        (ExitKind::Privilege, _) => "Allow a command with more rights than yours?",
        (_, Grant::Hooks(_)) => "Let this command install git hooks?",
        (ExitKind::Read, _) => "Allow a read outside the project?",
        (ExitKind::Publish, _) => "Serve this port on your machine?",
        (ExitKind::Persistence, Grant::Outside) => "Allow setting up something that runs later?",
        (ExitKind::Persistence, _) => "Allow a write to something that runs later?",
        (ExitKind::Desktop, _) => "Allow access to your desktop?",
        (ExitKind::Bus, _) => "Allow access to the message bus?",
        (ExitKind::Write, _) => "Allow a write outside the project?",
        (ExitKind::SyncedWrite, _) => "Allow a write to a synced folder?",
        (ExitKind::AboveRoot, _) => "Allow a delete or move outside the project?",
        (ExitKind::Destructive, Grant::Consent(_)) => "Allow what undo cannot take back?",
        (ExitKind::Destructive, _) => "Allow a delete that undo cannot take back?",
        (ExitKind::Gated, _) => "Allow this call?",
        (ExitKind::Upload, _) => "Allow sending this away?",
        (ExitKind::Host, _) => "Allow a network connection?",
        (ExitKind::Socket, Grant::Login(_)) => "Lend your login to this call?",
        (ExitKind::Socket, _) => "Allow a connection to a program on this machine?",
        (ExitKind::Device, _) => "Allow the use of a device?",
        (ExitKind::Outside, _) => "Run this outside the sandbox?",
        (ExitKind::SecretUse, _) => "Let this command use a secret?",
        (ExitKind::MaskedRead, _) if docket.exits.iter().any(is_write) => {
            "Let this command read and change a masked file?"
        }
        (ExitKind::MaskedRead | ExitKind::Secret | ExitKind::Config, _) => {
            "Let this command see a masked file?"
        }
    }
}
