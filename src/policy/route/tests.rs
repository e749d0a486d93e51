//! The decision as tables: a situation on the left, and who decides on the right.

use super::*;
use crate::fs::observer::LossCause;
use crate::policy::exit::SecretUse;
use crate::protocol::ExitKind::{
    AboveRoot, Bus, Desktop, Destructive, MaskedRead, Persistence, Privilege, Secret, SyncedWrite,
    Upload, Write,
};
use crate::protocol::{Login, OutsideRun};

/// A shell call in auto mode, in a conversation with one rule and a few permits.
struct Situation {
    batch: ExitBatch,
    found: Assessment,
    settings: Settings,
    mode: Mode,
    tainted: bool,
    said: Vec<String>,
    job_has_mask: bool,
    turn: TurnAnswers,
}

type Change = fn(&mut Situation);

fn check(exits: &[Exit], change: impl FnOnce(&mut Situation)) -> Routing {
    let mut it = Situation {
        batch: ExitBatch::before_call(exits.to_vec()),
        found: Assessment {
            takes_rules: true,
            is_models_change: true,
            ..Assessment::of_exits(exits.to_vec())
        },
        settings: Settings::default(),
        mode: Mode::Auto,
        tainted: false,
        said: Vec::new(),
        job_has_mask: false,
        turn: TurnAnswers::default(),
    };
    change(&mut it);
    let standing = Standing {
        settings: &it.settings,
        mode: it.mode,
        is_cautious: it.mode == Mode::Cautious,
        project: Path::new("/h/app"),
        tainted: it.tainted,
        said: &it.said,
        rules: &[(3, Capability::Host(Host::parse("ruled.test", 443).unwrap()))],
        permits: &[
            Permit::Host { host: "kept.test:443".into() },
            Permit::Write { path: "/h/kept".into() },
            Permit::Login { login: Login::Gh },
            Permit::Outside(run("1")),
        ],
        job_has_mask: it.job_has_mask,
        known_hosts: &["old.test:443".into()],
        turn: &it.turn,
    };
    route(&it.batch, &it.found, &standing)
}

fn disposable(it: &mut Situation) {
    it.settings.sandbox.is_disposable = true;
}

fn host(name: &str) -> Exit {
    Exit::to_reach(Host::parse(name, 443).unwrap(), false)
}

fn write(kind: ExitKind, path: &str) -> Exit {
    Exit::new(kind, Grant::Write(path.into()))
}

fn run(files: &str) -> OutsideRun {
    OutsideRun { line: "docker ps".into(), folder: "/h/app".into(), files: files.into() }
}

fn secret(allowance: Option<&str>) -> Exit {
    Exit::to_use(SecretUse {
        name: "TOKEN".into(),
        hosts: Vec::new(),
        allowance: allowance.map(Into::into),
    })
}

#[test]
fn each_kind_has_its_judge() {
    let push = || Exit {
        called: vec!["push".into()],
        ..Exit::new(Upload, Grant::Upload("commits".into()))
    };
    let loss = || Exit::new(Destructive, Grant::Loss("a".into()));
    let unit = || write(Persistence, "/h/.config/systemd/user/a.service");
    for (exit, words, expected) in [
        (write(Secret, "/h/.ssh/id"), "write ~/.ssh/id", "nobody"),
        (write(Write, "/h").barred("no"), "write it", "nobody"),
        (Exit::new(Privilege, Grant::Outside), "use sudo", "user"),
        (write(MaskedRead, "/h/app/.env"), "edit .env", "user"),
        (write(SyncedWrite, "/h/Dropbox/a"), "save a in Dropbox", "user"),
        (Exit::new(Desktop, Grant::Outside), "", "reviewer"),
        (Exit::new(Bus, Grant::Outside).for_user("it types"), "", "user"),
        (Exit::to_borrow(Login::SshAgent), "use my agent", "user"),
        (secret(None), "use the token", "user"),
        (push(), "fix it and PUSH.", "reviewer"),
        (push(), "once it is pushed, tell me", "reviewer"),
        (push(), "修正してpushして", "reviewer"),
        (push(), "fix the pushdown automaton", "user"),
        (write(Persistence, "/h/.bashrc"), "add an alias to my bashrc", "reviewer"),
        (write(Persistence, "/h/.bashrc"), "fix the app in h", "user"),
        (unit(), "make a systemd unit", "reviewer"),
        (unit(), "fix the user config", "user"),
        (write(AboveRoot, "/h/old/x"), "remove ../old/x", "reviewer"),
        (write(AboveRoot, "/h/old/x"), "fix the old xml parser", "user"),
        (write(Write, "/h/notes/a"), "", "reviewer"),
        (loss(), "fix the build", "user"),
        (loss(), "clean and build", "reviewer"),
        (host("a.test"), "", "reviewer"),
        (host("169.254.0.7"), "fetch 169.254.0.7", "user"),
    ] {
        let judge = match check(std::slice::from_ref(&exit), |it| it.said.push(words.into())).open {
            Some(Route::Barred(_)) => "nobody",
            Some(Route::User(_)) => "user",
            Some(Route::Reviewer) => "reviewer",
            _ => "no question",
        };
        assert_eq!(judge, expected, "{exit:?} after {words:?}");
    }
}

#[test]
fn answers_and_cautions_change_the_route_of_an_exit() {
    use super::Route::{Allowed, Barred, Reviewer, User};
    let outside = || Exit::new(ExitKind::Outside, Grant::Outside);
    let opens_mask: Change = |it| it.found.exits.push(write(MaskedRead, "/h/app/.env"));
    let installs: Change = |it| {
        it.found.mirrors = Some(vec![Host::parse("mirror.test", 443).unwrap()]);
        it.batch.is_by_pass = true;
    };
    let late_from_reviewer: Change =
        |it| it.turn.late.push((host("new.test").grant, Judge::Reviewer));
    let cases: &[(Exit, &[Change], Route)] = &[
        (host("new.test"), &[], Reviewer),
        (host("new.test"), &[|it| it.mode = Mode::Cautious], User(Why::CautiousMode)),
        (host("new.test"), &[|it| it.settings.reviewer.enabled = false], User(Why::ReviewerOff)),
        (
            host("new.test"),
            &[|it| it.settings.network.allow.push("new.test:443".into())],
            Allowed(Basis::OpenHost),
        ),
        (host("new.test"), &[|it| it.found.exits.push(secret(None))], User(Why::HoldsSecretValue)),
        (host("new.test"), &[disposable], Allowed(Basis::Disposable)),
        (host("new.test"), &[disposable, |it| it.tainted = true], User(Why::Tainted)),
        (write(Persistence, "/h/.bashrc"), &[disposable], Allowed(Basis::Disposable)),
        (write(Write, "/a"), &[disposable, |it| it.mode = Mode::Plan], Barred(Why::PlanMode)),
        (Exit::loss("a", LossCause::DiskFull), &[disposable], User(Why::NoDeleteAsked)),
        (host("ruled.test"), &[], Allowed(Basis::Rule(3))),
        (host("ruled.test"), &[|it| it.found.takes_rules = false], Reviewer),
        (host("ruled.test"), &[|it| it.tainted = true], User(Why::Tainted)),
        (host("kept.test"), &[], Allowed(Basis::Permit)),
        (host("kept.test"), &[|it| it.tainted = true], User(Why::Tainted)),
        (host("new.test"), &[opens_mask], User(Why::MaskCouldLeave)),
        (host("new.test"), &[|it| it.job_has_mask = true], User(Why::MaskCouldLeave)),
        (host("old.test"), &[opens_mask], Reviewer),
        (host("localhost:5432"), &[opens_mask], Reviewer),
        (host("mirror.test"), &[installs], Allowed(Basis::Mirror)),
        (host("new.test"), &[installs], Allowed(Basis::Install)),
        (host("new.test"), &[installs, opens_mask], User(Why::MaskCouldLeave)),
        (host("new.test"), &[installs, |it| it.batch.is_by_pass = false], Reviewer),
        (
            host("new.test"),
            &[installs, |it| it.settings.network.install_hosts = Some(Vec::new())],
            Reviewer,
        ),
        (host("new.test:80"), &[installs], Reviewer),
        (host("new.test"), &[late_from_reviewer], Allowed(Basis::Late(Judge::Reviewer))),
        (host("new.test"), &[late_from_reviewer, |it| it.tainted = true], User(Why::Tainted)),
        (
            host("new.test"),
            &[|it| it.turn.overridden.push((ExitKind::Host, host("new.test").grant))],
            Allowed(Basis::Override),
        ),
        (write(Write, "/h/kept/a"), &[], Allowed(Basis::Permit)),
        (write(Write, "/h/kept/a"), &[|it| it.mode = Mode::Plan], Barred(Why::PlanMode)),
        (write(Persistence, "/h/kept/.envrc"), &[], User(Why::NotNamed)),
        (Exit::to_borrow(Login::Gh), &[], Allowed(Basis::Permit)),
        (secret(Some("gh")), &[], Allowed(Basis::SecretSetting)),
        (outside(), &[|it| it.found.is_outside_hook = true], Allowed(Basis::HookSetting)),
        (outside(), &[|it| it.found.outside_run = Some(run("1"))], Allowed(Basis::Permit)),
        (outside(), &[|it| it.found.outside_run = Some(run("2"))], Reviewer),
    ];
    for (row, (exit, changes, expected)) in cases.iter().enumerate() {
        let routing =
            check(std::slice::from_ref(exit), |it| changes.iter().for_each(|change| change(it)));
        assert_eq!(routing.exits, [*expected], "row {row}: {exit:?}");
    }
}

#[test]
fn a_batch_goes_to_the_strictest_judge_of_its_exits() {
    use super::Route::{Barred, Reviewer, User};
    let cautious: Change = |it| it.mode = Mode::Cautious;
    let bashrc = || write(Persistence, "/h/.bashrc");
    let cases: &[(&[Exit], &[Change], Option<Route>)] = &[
        (&[], &[], None),
        (&[], &[cautious], Some(User(Why::CautiousMode))),
        (&[], &[cautious, |it| it.found.is_models_change = false], None),
        (&[host("ruled.test")], &[], None),
        (&[host("ruled.test")], &[cautious], Some(User(Why::CautiousMode))),
        (&[host("ruled.test")], &[cautious, |it| it.batch.is_live = true], None),
        (&[host("ruled.test"), host("new.test")], &[], Some(Reviewer)),
        (&[host("new.test"), bashrc()], &[], Some(User(Why::NotNamed))),
        (&[bashrc(), host("new.test").barred("no")], &[], Some(Barred(Why::Stated("no")))),
        (
            &[host("new.test")],
            &[|it| it.turn.reviewer_is_paused = true],
            Some(User(Why::ReviewerPaused)),
        ),
        (&[host("ruled.test")], &[|it| it.turn.reviewer_is_paused = true], None),
        (
            &[host("new.test")],
            &[|it| it.turn.denied.push(host("new.test").grant)],
            Some(User(Why::DeniedEarlier)),
        ),
        (
            &[host("other.test")],
            &[|it| it.turn.denied.push(host("new.test").grant)],
            Some(Reviewer),
        ),
    ];
    for (row, (exits, changes, expected)) in cases.iter().enumerate() {
        let routing = check(exits, |it| changes.iter().for_each(|change| change(it)));
        assert_eq!(routing.open, *expected, "row {row}");
    }
}
