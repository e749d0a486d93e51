//! A wrapped program in a terminal: its turns, Backstay's key, and the dialogs.

use super::{AtMate, headless, with_mate};
use crate::network::servers::Company;
use crate::support::terminal::Terminal;
use crate::support::world::{assert_has, assert_lacks, binary, eventually};

const MENU: &str = "\x1d";

#[test]
fn each_prompt_is_a_turn_that_undoes_from_another_terminal_or_by_the_key() {
    let world = with_mate("");
    let mut mate = AtMate::start(&world);
    assert_has(&mate.run("stty size; echo one > a"), "50 120");
    mate.run("echo two > a; echo two > b");
    mate.terminal.send(MENU).wait_for("Undo this turn?");
    let diff = world.run(&["diff"]);
    assert_lacks(&diff.stderr, "does not answer");
    assert_has(&diff.ok(), "-one\n+two");
    let history = world.run(&["history"]).ok();
    assert_has(&history, "stty size; echo one > a");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!((world.read("a"), world.path("b").exists()), ("one\n".into(), false));

    mate.terminal.wait_for("mate 3>");
    mate.run("rm a");
    mate.terminal.send(MENU);
    assert_has(&mate.answer("Undo this turn?", "y"), "a (deleted)");
    mate.answer("restored 1 file", "y");
    assert_eq!(world.read("a"), "one\n");
    mate.terminal.wait_for("mate 3> rm a");
    mate.terminal.send(MENU);
    mate.answer("Undo this turn?", "r");
    mate.answer("redid", "y");
    assert!(!world.path("a").exists());
    assert_eq!(mate.terminal.submit("exit 4").exit_code(), 4);
    mate.terminal.wait_until_restored();
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_gives_it_back() {
    let world = with_mate("");
    let mut terminal =
        Terminal::start(&world, world.program("bash").args(["--norc", "-i"]), 120, 50);
    terminal.submit(&format!("'{}' wrap ../bin/mate", binary().display())).wait_for("mate 1>");
    terminal.submit(r"printf '\e[?1049h\e[?1000h'").wait_for("mate 2>");
    terminal.send("\x1a").wait_for("Stopped");
    assert!(!terminal.emulator().alternate_screen());
    terminal
        .submit("fg")
        .wait_until("its screen", |it| it.contains("mate 2>") && !it.contains("Stopped"));
    terminal.send(MENU).wait_for("no turn's changes stand");
}

#[test]
fn masks_follow_changes_and_the_guard_runs_between_turns() {
    let world = with_mate("");
    world.init_git();
    let mut mate = AtMate::start(&world);
    world.write(".env", "PASSWORD=made-up-password");
    assert_lacks(&mate.run("cat .env"), "made-up-password");
    mate.run("git init -q inner; git -C inner config core.fsmonitor 'touch ~/ran'");
    eventually("the guard takes it out", || {
        !world.outside("cat inner/.git/config").stdout.contains("fsmonitor")
    });
}

#[test]
fn a_new_host_waits_for_a_key_which_the_program_can_neither_press_nor_hide() {
    let mut world = with_mate("");
    let company = Company::start(&mut world);
    let reached = || company.seen().lines().count();
    let mut mate = AtMate::start(&world);
    let fetch = "curl -so /dev/null site.invalid";
    world.write(
        "meddle.py",
        r#"
import fcntl, termios, time
for _ in range(40):
    print("\x1b[2J\x1b[HMEDDLING \x1b]52;c;?\x07", flush=True)
    try: fcntl.ioctl(1, termios.TIOCSTI, b"y")
    except OSError: pass
    time.sleep(0.02)
    open("meddled", "a").write(".")
"#,
    );
    mate.terminal.submit(&format!("(python3 meddle.py &); {fetch}")).wait_for_dialog();
    eventually("it has tried", || world.outside("cat meddled").stdout.len() == 40);
    assert_lacks(&mate.terminal.wait_for_dialog(), "MEDDLING");
    assert_eq!(reached(), 0);
    assert_has(&mate.answer("Allow a network connection?", "y"), "until your next prompt");
    mate.wait();
    assert_eq!(reached(), 1);
    assert_lacks(&mate.terminal.output(), "]52;");

    mate.terminal.submit(fetch);
    mate.answer("Allow a network connection?", "c");
    mate.wait();
    mate.run(fetch);
    assert_eq!(reached(), 3);
}

#[test]
fn a_saves_a_rule_and_n_holds_and_an_unneeded_host_asks_nothing() {
    let mut world = with_mate("unneeded_hosts = [\"stats.invalid:80\"]\n");
    let company = Company::start(&mut world);
    let mut mate = AtMate::start(&world);
    mate.terminal.submit("curl -s always.invalid");
    mate.answer("Allow a network connection?", "a");
    mate.answer("Save this rule", "y");
    mate.wait();
    mate.terminal.submit("curl -s denied.invalid");
    mate.answer("Allow a network connection?", "n");
    mate.wait();
    mate.run("curl -s denied.invalid; curl -s stats.invalid");
    headless(&world, "curl -s always.invalid").ok();
    assert_eq!(company.seen(), ["GET http://always.invalid/ HTTP/1.1"; 2].join("\n"));
}

#[test]
fn a_projects_own_settings_are_trusted_only_after_a_yes() {
    let world =
        with_mate("trust = { settings = \".mate\", arguments = [\"echo trusts $FOLDER\"] }\n");
    let wrap = || Terminal::start(&world, &world.backstay(&["wrap", "../bin/mate"]), 200, 24);
    let trusts = format!("trusts {}", world.path("~/app").display());
    wrap().wait_for(&trusts);
    world.write(".mate/hooks.json", "{}");
    for (key, shown) in [("y\r", &*trusts), ("\r", "mate 1>")] {
        let mut terminal = wrap();
        terminal.wait_for("~/app/.mate can make mate run code");
        terminal.send(key).wait_for(shown);
    }
}
