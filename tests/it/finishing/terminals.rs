//! Commands with a terminal, and what becomes of jobs.

use serde_json::{Value, json};

use super::last_message;
use crate::support::server::Step;
use crate::support::talk::{Talk, is_running, marker};
use crate::support::terminal::Terminal;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, binary, eventually};

fn on_terminal(talk: &mut Talk, command: &str) -> crate::support::talk::Called {
    talk.call("shell", json!({"command": command, "tty": true}))
}

#[track_caller]
fn send(talk: &mut Talk, mut input: Value) -> String {
    input["action"] = "input".into();
    input["id"] = 1.into();
    input["wait_s"] = 120.into();
    talk.call("job", input).ok()
}

#[test]
fn a_debugger_step_is_one_call_and_control_keys_reach_it() {
    for backend in ["bwrap", "landlock", "local"] {
        let mut world = World::new();
        world.write(
            "slow.py",
            "import time\ntotal = 6 * 7\nprint('napping')\nwhile True:\n    time.sleep(0.05)\n",
        );
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        assert_has(
            &on_terminal(&mut talk, "python3 -m pdb slow.py; echo after").ok(),
            "(Pdb)\n[job 1 waits for input]",
        );
        assert_has(&send(&mut talk, json!({"text": "until 3"})), "-> print('napping')");
        assert_eq!(
            send(&mut talk, json!({"text": "p total"})),
            "(Pdb) p total\n42\n(Pdb)\n[job 1 waits for input]"
        );
        let mut screen =
            talk.call("job", json!({"action": "input", "id": 1, "text": "c", "wait_s": 0})).ok();
        while !screen.lines().any(|line| line == "napping") {
            screen = talk.call("job", json!({"action": "output", "id": 1, "wait_s": 120})).ok();
        }
        let stopped = send(&mut talk, json!({"keys": ["ctrl-c"]}));
        ["Program interrupted", "waits for input"].iter().for_each(|it| assert_has(&stopped, it));
        assert_has(&send(&mut talk, json!({"text": "\u{4}"})), "after\n[job 1 ended");
        talk.finish();
    }
}

#[test]
fn a_command_that_needs_no_input_ends_in_its_call_and_one_that_reads_becomes_a_job() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let line = r"tty; stty size; printf 'half\rwhole\033[1;31m.\033[0m'; sleep 0.7; echo >/dev/tty ' done'; exit 3";
    let output = on_terminal(&mut talk, line).is("failed");
    assert_eq!(output, "/dev/pts/0\n40 160\nwhole. done\n[exit status 3]");
    let timed = json!({"command": "sleep 9999", "tty": true, "timeout_s": 1});
    talk.call("shell", timed).is("timed_out");
    assert_has(
        &on_terminal(&mut talk, "echo Name?; read -r name; echo $name > name.txt").ok(),
        "[job 1 waits",
    );
    let unknown = talk.call("job", json!({"action": "input", "id": 1, "keys": ["hyper-x"]}));
    assert_has(&unknown.is("failed"), "is no key");
    let typed = send(&mut talk, json!({"text": "Adx", "keys": ["backspace", "a", "enter"]}));
    assert_has(&typed, "[job 1 ended with exit status 0]");
    let selects = "python3 -c 'import select; select.select([0], [], [])'";
    assert_has(&on_terminal(&mut talk, selects).ok(), "[job 2 is running]");
    assert_eq!(talk.finish()["changed"], json!(["name.txt"]));
    assert_eq!(world.read("name.txt"), "Ada\n");
    assert_lacks(&talk.server.last_request(), "Job 1");
}

#[test]
fn after_a_resume_the_model_hears_once_that_its_jobs_are_gone() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.job("sleep 9999").ok();
    talk.finish();
    for is_told in [true, false] {
        let mut talk = Talk::resumed(&mut world);
        talk.finish();
        assert_eq!(last_message(&talk.server.requests()[0]).contains("Job 1 is gone"), is_told);
    }
}

#[test]
fn one_key_makes_a_job_of_a_running_command_and_leaving_then_asks() {
    let mut world = World::new();
    world.write("a.txt", "the user's\n");
    let mut user = User::start(&mut world);
    let sleep = marker();
    let line = "echo made > b.txt; echo be$((1))gun; until test -e go; do sleep 0.05; done; \
        cat .env; echo later | tee a.txt b.txt; sleep";
    user.begin(Step::shell(&format!("{line} {sleep}")));
    user.terminal.wait_for("be1gun");
    user.terminal.send("\x18");
    assert_has(&user.result(), "be1gun\n[job 1 is running]");

    // As for any job, a new mask holds and undo has its changes.
    world.write(".env", "TOKEN=made-up-value-123456\n");
    user.run("touch go");
    eventually("the job's last step", || is_running(&sleep));
    user.begin(Step::call("job", json!({"action": "output", "id": 1, "wait_s": 120})));
    assert_eq!(user.result(), "later\n[job 1 is running]");

    user.terminal.submit("/quit");
    user.answer("Leave, and stop 1 job?", "n");
    assert!(is_running(&sleep));
    user.terminal.submit("/quit").wait_for_dialog();
    assert_eq!(user.terminal.send("y").exit_code(), 0);
    assert!(!is_running(&sleep));
    world.run(&["undo", "--all", "--yes"]).ok();
    assert_eq!(world.read("a.txt"), "the user's\n");
    assert!(!world.path("b.txt").exists());
}

#[test]
fn sandbox_run_has_a_terminal_that_resizes_and_cannot_type_into_the_users() {
    let world = World::new();
    world.write(
        "ask.py",
        "import fcntl, getpass, os, signal, termios\n\
         signal.signal(signal.SIGWINCH, lambda *_: print('now', *os.get_terminal_size(2), flush=True))\n\
         for descriptor in (0, 2, os.open('/dev/tty', os.O_RDWR)):\n  \
           try: fcntl.ioctl(descriptor, termios.TIOCSTI, b'X'); print('typed')\n  \
           except OSError: pass\n\
         print('got ' + getpass.getpass('Word: ')[::-1])\n",
    );
    for (rest, resizes) in [("", true), ("</dev/null | cat", false)] {
        let line = format!(
            "'{}' sandbox run -- python3 ask.py {rest}; read -r next; echo \"then [$next]\"",
            binary().display()
        );
        let mut terminal =
            Terminal::start(&world, world.program("bash").args(["-c", &line]), 100, 30);
        terminal.wait_for("Word:");
        if resizes {
            terminal.resize(90, 20);
            terminal.wait_for("now 90 20");
        }
        terminal.submit("sesame").wait_for("got emases");
        eventually("the end of the run", || {
            crate::support::world::descendants(terminal.pid().as_raw() as u32).is_empty()
        });
        let screen = terminal.submit("mine").wait_for("then [mine]");
        assert_lacks(&screen, "typed");
        assert!(!resizes || !screen.contains("sesame"), "{screen}");
    }
}

#[test]
fn forced_colours_cost_the_model_nothing_and_hide_no_secret() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let (start, end) = token.split_at(9);
    let output = talk.shell(&format!(r"printf '\033[32m.\033[0m {start}\033[1m{end}\n'")).ok();
    assert!(output.starts_with(". ") && output.ends_with("cat -v shows them]"), "{output}");
    assert_lacks(&output, end);
    talk.finish();
}

#[test]
fn a_container_has_terminals_receipts_and_the_users_own_language_server() {
    for mode in ["exec", "run"] {
        let mut world = World::with_engine();
        let docker = format!("docker = {{ image = 'backstay-test-python', mode = '{mode}' }}");
        let server = super::diagnostics::odd(&world, "plain", 0);
        world.configure(&format!("sandbox.backend = 'docker'\n{docker}\n{server}"));
        let mut talk = Talk::start(&mut world);
        assert_has(&on_terminal(&mut talk, "read -r name; echo \"hi $name\"").ok(), "[job 1 waits");
        assert_has(&send(&mut talk, json!({"text": "Ada"})), "hi Ada");
        talk.write("a.plain", "BAD\n").ok();
        assert_eq!(super::next_errors(&mut talk, 0), ["a.plain:1:1: BAD"]);
        talk.shell("python3 -m unittest missing | cat").ok();
        assert_eq!(talk.finish()["checks"][0]["passed"], false);
    }
}

#[test]
fn sandbox_run_leaves_the_users_keys_alone_in_the_background_and_stops_at_ctrl_z() {
    let world = World::new();
    let mut terminal = Terminal::start(&world, world.program("bash").arg("--norc"), 200, 40);
    let reader = "sh -c 'echo up$((1)); exec cat > read.txt'";
    terminal.submit(&format!("'{}' sandbox run -- {reader} &", binary().display())).wait_for("up1");
    for number in 1..4 {
        terminal.submit(&format!("echo shell$(({number}))")).wait_for(&format!("shell{number}"));
    }
    terminal
        .submit("clear; fg")
        .wait_until("the job", |it| it.contains("up$") && !it.contains("up1"));
    terminal.submit("for the program");
    eventually("the line", || world.read("read.txt") == "for the program\n");
    terminal.send("\x1a").wait_for("Stopped");
    terminal.submit("echo back$((1))").wait_for("back1");
    terminal.submit("kill -KILL %1; exit");
}
