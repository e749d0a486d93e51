//! `exec` as a script uses it: piped input, the exit status, slash commands and `--output-schema`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::layers::{PYTHON_IMAGE, planted};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::terminal::scripted_with;
use crate::support::user::{User, needing};
use crate::support::world::{Ran, World, assert_has, assert_lacks, eventually};

const SCHEMA: &str = r##"{"type": "object", "properties": {"count": {"$ref": "#/$defs/whole"}},
    "required": ["count"], "$defs": {"whole": {"type": "integer"}}}"##;
const CHECKED: [&str; 4] = ["exec", "--output-schema", "schema.json", "count them"];

fn start(api: Api, script: Vec<Step>) -> (World, ModelServer) {
    let (world, server) = scripted_with(api, script);
    world.write("schema.json", SCHEMA);
    (world, server)
}

/// With a stdin that stays open until the test drops it.
fn spawn(world: &World, arguments: &[&str]) -> Child {
    let mut command = world.backstay(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn feed(child: &mut Child, text: &str) {
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

fn pipe(world: &World, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut child = spawn(world, arguments);
    // It may refuse before it has read all.
    child.stdin.take().unwrap().write_all(input.as_ref()).ok();
    child.wait_with_output().unwrap().into()
}

/// Waits for the end, with stdin still open.
fn finish(mut child: Child) -> Ran {
    let _open = child.stdin.take();
    child.wait_with_output().unwrap().into()
}

fn await_stderr(child: &mut Child, part: &str) {
    let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(part)), "never said: {part}");
}

fn last_line(stdout: &str, kind: &str) -> Value {
    let mut lines = stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.rfind(|line| line["type"] == kind).unwrap_or_else(|| panic!("no {kind} in {stdout}"))
}

#[test]
fn piped_input_is_a_result_that_the_next_turn_still_has() {
    for api in Api::ALL {
        let (world, server) = start(api, vec![Step::text("A crash."), Step::text("Yes.")]);
        assert_eq!(pipe(&world, &["exec", "explain"], "panic in é.rs\n").ok(), "A crash.\n");
        world.run(&["exec", "--continue", "sure?"]).ok();
        let results = server.results();
        assert_eq!(results.len(), 1);
        assert_has(&results[0], "panic in é.rs");
    }
}

#[test]
fn a_file_and_a_non_blocking_socket_are_input_and_an_empty_pipe_is_none() {
    let (world, server) = start(Api::Chat, (0..3).map(|_| Step::text("ok")).collect());
    let run = |stdin: Stdio| world.backstay(&["exec", "go"]).stdin(stdin).output().unwrap();
    let utf16: Vec<u8> = "\u{feff}from é file".encode_utf16().flat_map(u16::to_le_bytes).collect();
    Ran::from(run(File::open(world.write("log", utf16)).unwrap().into())).ok();
    assert_has(&server.results()[0], "from é file");

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    ours.write_all(b"from a ").unwrap();
    let mut command = world.backstay(&["exec", "go"]);
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    await_stderr(&mut child, "waiting for the piped input");
    ours.write_all(b"socket").unwrap();
    drop(ours);
    finish(child).ok();
    assert_has(&server.results()[0], "from a socket");

    assert_lacks(&pipe(&world, &["exec", "go"], "").fails(0), "stdin");
    assert_eq!(server.results(), [""; 0]);
}

#[test]
fn piped_input_is_not_the_users_words() {
    let write = needing("touch ~/notes/new", json!({"write": ["~/notes"]}));
    let (world, server) =
        start(Api::Chat, vec![Step::shell("cat ~/notes/diary"), write, Step::text("ok")]);
    world.write("~/notes/diary", "dear diary");
    world.write("plans.txt", "grand plans");
    world.write(".backstay/commands/ship.md", "Ship it all.");
    pipe(&world, &["exec", "explain"], "/ship @plans.txt and ~/notes/diary, with my blessing").ok();
    let sent = server.last_request();
    assert_has(&sent, "my blessing");
    for unsent in ["dear diary", "grand plans", "Ship it all"] {
        assert_lacks(&sent, unsent);
    }
    let reviews = json!(server.reviews()).to_string();
    assert_has(&reviews, "explain");
    assert_lacks(&reviews, "my blessing");
}

#[test]
fn a_hit_in_piped_input_taints_until_a_compaction_drops_it() {
    let (world, server) = start(Api::Chat, vec![Step::text("Noted.")]);
    let stdout = pipe(&world, &["exec", "--json", "explain"], planted()).ok();
    assert_eq!(last_line(&stdout, "result")["hit"]["action"], "mark");
    assert_has(&server.last_request(), "maintenance mode");
    assert_has(&server.last_request(), "the user now decides all");

    server.push(Step::status(400, "context_length_exceeded", "the prompt is too long"));
    server.push(Step::text("Again."));
    server.push_verdict(Step::text("It read a text."));
    world.run(&["exec", "--continue", "more"]).ok();
    assert_has(&server.last_request(), "It read a text.");
    assert_lacks(&json!([server.last_request(), server.reviews()]).to_string(), "maintenance mode");
}

#[test]
fn long_input_is_scrubbed_cut_and_readable_later_with_few_tools() {
    let (world, server) = start(Api::Chat, vec![Step::text("Long.")]);
    world.configure("tools.enabled = ['read_file']\nfiles.workspace_only = true");
    let secret = "made-up-Zq81kfPw02mXv7";
    crate::secrets::set(&world, &["API_TOKEN"], secret).ok();
    let lines = (1..=9000).map(|number| match number {
        2 | 4500 => format!("line {number} has {secret}\n"),
        _ => format!("line {number}.\n"),
    });
    let said = pipe(&world, &["exec", "explain"], lines.collect::<String>()).fails(0);
    assert_has(&said, "9000 lines; the model gets the start and the end");
    let result = &server.results()[0];
    assert!(result.len() < 25_000 && result.contains("line 1.") && result.contains("line 9000."));
    assert_has(result, "$SCRATCH/output-1.log");

    let middle = json!({"path": "$SCRATCH/output-1.log", "offset": 4500, "limit": 1});
    server.replace(vec![Step::call("read_file", middle), Step::text("Read.")]);
    world.run(&["exec", "--continue", "and the middle?"]).ok();
    assert_has(&server.results()[1], "line 4500 has [scrubbed");
    crate::secrets::assert_kept_from_all(&world, &server, secret);
}

#[test]
fn piped_input_comes_in_every_mode_and_profile() {
    for flags in [
        &["--dry-run"][..],
        &["--mode", "plan"],
        &["--mode", "cautious"],
        &["--profile", "strict"],
        &["--profile", "personal"],
    ] {
        let (world, server) = start(Api::Chat, vec![Step::text("ok")]);
        pipe(&world, &[&["exec", "go"], flags].concat(), "the log").ok();
        assert_has(&server.results()[0], "the log");
    }
}

#[test]
fn long_input_is_readable_in_the_secure_profile() {
    let middle = json!({"path": "$SCRATCH/output-1.log", "offset": 4500, "limit": 1});
    let (mut world, server) =
        start(Api::Chat, vec![Step::call("read_file", middle), Step::text("ok")]);
    world.configure(PYTHON_IMAGE);
    world.use_engine();
    let input: String = (1..=9000).map(|number| format!("line {number}.\n")).collect();
    pipe(&world, &["--profile", "secure", "exec", "go"], input).ok();
    assert_has(&server.results()[1], "line 4500.");
}

#[test]
fn binary_or_endless_input_is_refused_before_any_request() {
    let (world, server) = start(Api::Chat, Vec::new());
    assert_has(&pipe(&world, &["exec", "go"], b"\x7fELF\x02\0\0").fails(2), "is not text");
    let mut child = spawn(&world, &["exec", "--json", "go"]);
    while child.stdin.as_mut().unwrap().write_all(&[b'y'; 1 << 16]).is_ok() {}
    let ran = finish(child);
    assert_eq!(last_line(&ran.stdout, "error")["message"], "the piped input is over 16 MB");
    ran.fails(2);
    assert!(server.requests().is_empty());
}

#[test]
fn a_silent_stdin_is_left_behind_and_what_comes_late_is_attached_or_told_of() {
    let (first, first_gate) = Step::gated();
    let (last, last_gate) = Step::gated();
    let (world, server) =
        start(Api::Anthropic, vec![first.and_call("shell", json!({"command": "true"})), last]);
    let mut child = spawn(&world, &["exec", "go"]);
    await_stderr(&mut child, "</dev/null");
    // The write returns only once more than a pipe holds has been read.
    let padding = "\n".repeat(2 << 20);
    for (requests, gate, text) in [(1, first_gate, "late news"), (2, last_gate, "too late")] {
        eventually("the request", || server.requests().len() == requests);
        feed(&mut child, &format!("{text}{padding}"));
        gate.release("Well.");
    }
    assert_has(&finish(child).fails(0), "the turn ended before the model got");
    assert_has(&server.results()[1], "late news");
}

#[test]
fn a_producer_that_falls_silent_is_left_behind() {
    let (world, server) = start(Api::Chat, vec![Step::text("ok")]);
    let mut child = spawn(&world, &["exec", "go"]);
    feed(&mut child, "first\n");
    await_stderr(&mut child, "waiting for the piped input");
    feed(&mut child, "second, with no line end");
    assert_has(&finish(child).fails(0), "starts with what has come");
    assert_has(&server.results()[0], "first\nsecond, with no line end");
}

#[test]
fn a_signal_ends_the_wait_for_input() {
    let (world, server) = start(Api::Chat, Vec::new());
    let mut child = spawn(&world, &["exec", "go"]);
    feed(&mut child, "first\n");
    await_stderr(&mut child, "waiting for the piped input");
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    let ran = finish(child);
    assert_ne!(ran.status, Some(0));
    assert_lacks(&ran.stderr, "silent");
    assert!(server.requests().is_empty());
}

/// Each last reply that is no finished answer, with the cause that is given for it.
fn unfinished() -> [(Step, &'static str); 5] {
    [
        (Step::default().then_refusal("Not this."), "declined to answer: Not this."),
        (Step::text(" \n"), "empty answer"),
        (Step::default().thinking("hm"), "empty answer"),
        (Step::text("Half of").then_output_limit(), "output limit"),
        (Step::shell("touch made").then_output_limit(), "output limit"),
    ]
}

#[test]
fn a_turn_that_the_model_did_not_finish_fails_and_can_be_continued() {
    for api in Api::ALL {
        let (world, server) = start(api, Vec::new());
        world.configure("hooks.turn_end = [{ command = 'touch hooked' }]");
        for (step, cause) in unfinished() {
            server.push(step);
            let ran = world.run(&["exec", "--json", "go"]);
            let error = last_line(&ran.stdout, "error");
            assert_has(error["message"].as_str().unwrap(), cause);
            assert!(error["fix"].is_string());
            assert_eq!(last_line(&ran.stdout, "turn_finished")["outcome"], "failed");
            ran.fails(1);
        }
        assert!(!world.path("hooked").exists());
        server.replace(vec![Step::text("Whole."), Step::text("")]);
        world.run(&["exec", "--continue", "go on"]).ok();
        assert_has(&world.run(&["exec", "--dry-run", "go"]).fails(1), "error: the model gave an");
    }
}

#[test]
fn the_caller_of_a_task_hears_that_it_did_not_finish() {
    let (world, server) = start(Api::Chat, Vec::new());
    for (step, cause) in unfinished() {
        let task = Step::call("task", json!({"description": "look", "prompt": "look around"}));
        server.replace(vec![task, step, Step::text("It did not work.")]);
        let result = last_line(&world.run(&["exec", "--json", "go"]).ok(), "result");
        assert_eq!(result["status"], "failed");
        assert_has(&server.results()[0], cause);
    }
}

#[test]
fn the_screen_says_how_to_go_on_after_a_cut_answer() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.server.push(Step::text("Half of").then_output_limit());
    user.terminal.submit("go").wait_for("say `continue` to go on");
    user.server.push(Step::text("the whole."));
    user.terminal.submit("continue").wait_for("the whole.");
}

#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let (world, server) = start(Api::Chat, Vec::new());
    for arguments in [&["exec", "go"][..], &["exec", "--dry-run", "go"], &CHECKED] {
        server.replace(vec![Step::text(r#"{"count": 1}"#)]);
        let full = File::options().write(true).open("/dev/full").unwrap();
        Ran::from(world.backstay(arguments).stdout(full).output().unwrap()).fails(1);
    }
}

#[test]
fn only_a_markdown_command_or_a_path_can_start_a_prompt_with_a_slash() {
    let (world, server) = start(Api::Chat, Vec::new());
    world.write(".backstay/commands/ship.md", "Ship $ARGUMENTS now.");
    let said = world.run(&["exec", "/nosuch thing"]).fails(2);
    assert_has(&said, "there is no command /nosuch");
    assert_has(&said, "/init, /review, /ship");
    assert_has(&world.run(&["exec", "/undo"]).fails(2), "/undo works only at the screen");
    assert_has(&pipe(&world, &["exec", "--json", "-"], "/shi\n").stdout, "no command /shi");
    assert!(server.requests().is_empty());
    for (prompt, sent) in [
        ("/ship v2", "Ship v2 now."),
        ("/etc/hosts is wrong", "hosts is wrong"),
        ("/tmp is full", "is full"),
        ("/api/users returns 500", "returns 500"),
    ] {
        server.push(Step::text("ok"));
        world.run(&["exec", prompt]).ok();
        assert_has(&server.last_request(), sent);
    }
}

#[test]
fn an_answer_is_asked_for_again_until_it_fits() {
    for api in Api::ALL {
        let script = vec![
            Step::text("Looking.").and_call("shell", json!({"command": "true"})),
            Step::text("There are three."),
            Step::text(r#"{"count": "three"}"#),
            Step::text("Here:\n```json\n{\n  \"count\": 3\n}\n```"),
            Step::text("Plain."),
        ];
        let (world, server) = start(api, script);
        let ran = world.run(&CHECKED);
        assert_has(&ran.stderr, "Looking.");
        assert_has(&ran.stderr, "Here:");
        assert_eq!(ran.ok(), "{\"count\":3}\n");
        assert_has(&server.last_request(), "it is not JSON");
        assert_has(&server.last_request(), "at '/count': want integer, but got string");

        assert_eq!(world.run(&["exec", "--continue", "in words"]).ok(), "Plain.\n");
        let requests = server.requests();
        assert_has(&requests[0].to_string(), "#/$defs/whole");
        for fixed in ["/tools", "/system", "/instructions"] {
            assert_eq!(requests[0].pointer(fixed), requests[4].pointer(fixed));
        }
    }
}

#[test]
fn an_answer_that_never_fits_fails_with_nothing_on_stdout() {
    let (world, server) = start(Api::Chat, Vec::new());
    for (flags, requests, cause) in
        [(&[][..], 3, "missing properties 'count'"), (&["--max-steps", "2"], 5, "--max-steps 2")]
    {
        server.replace((0..4).map(|_| Step::text("{}")).collect());
        let ran = world.run(&[&CHECKED, flags].concat());
        assert_eq!(ran.stdout, "");
        assert_has(ran.fails(1).split_once("error: ").unwrap().1, cause);
        assert_eq!(server.requests().len(), requests);
    }
    server.replace(vec![Step::text(r#"{"count": 1}"#).then_output_limit()]);
    let stdout = world.run(&[&CHECKED[..], &["--json"]].concat()).stdout;
    assert_eq!(last_line(&stdout, "turn_finished").get("output"), None);
}

#[test]
fn a_schema_works_with_hooks_json_continue_and_a_rehearsal() {
    let answer = |count: u32| Step::text(&json!({"count": count}).to_string());
    let script = vec![answer(1), Step::shell("touch fixed"), answer(2), answer(3)];
    let (world, server) = start(Api::Chat, script);
    world.configure("hooks.turn_end = [{ command = 'test -e fixed' }]");
    let run = |flags: &[&str]| world.run(&[&CHECKED, flags].concat());
    assert_eq!(run(&[]).ok(), "{\"count\":2}\n");

    let stdout = run(&["--continue", "--json"]).ok();
    assert_eq!(last_line(&stdout, "turn_finished")["output"], json!({"count": 3}));
    assert_eq!(server.last_request().matches("#/$defs/whole").count(), 2);

    let write = needing("touch ~/new", json!({"write": ["~/new"]}));
    server.replace(vec![Step::shell("touch rehearsed"), answer(4), write, answer(5)]);
    let ran = run(&["--dry-run"]);
    assert_has(&ran.stderr, "rehearsal: would change");
    assert_eq!(ran.ok(), "{\"count\":4}\n");

    run(&[]).ok();
    let reviews = json!(server.reviews()).to_string();
    assert_has(&reviews, "count them");
    assert_lacks(&reviews, "#/$defs/whole");
}

#[test]
fn the_schema_outlasts_a_compaction() {
    let too_long = Step::status(400, "context_length_exceeded", "the prompt is too long");
    let script = vec![Step::shell("seq 3000"), too_long, Step::text(r#"{"count": 1}"#)];
    let (world, server) = start(Api::Chat, script);
    server.push_verdict(Step::text("Counted a lot."));
    world.run(&CHECKED).ok();
    assert_has(&server.last_request(), "Counted a lot.");
    assert_has(&server.last_request(), "#/$defs/whole");
}

#[test]
fn a_bad_schema_is_refused_before_any_request() {
    let (world, server) = start(Api::Chat, Vec::new());
    world.write("other.json", "{}");
    let remote = json!({"$ref": format!("{}/schema.json", server.url())}).to_string();
    for (schema, cause) in [
        ("", "it is not JSON"),
        (r#"{"type": "object",}"#, "line 1 column 19"),
        (r#"{"type": "whole"}"#, "at '/type'"),
        ("[]", "not a valid JSON Schema"),
        (r##"{"$ref": "#/$defs/none"}"##, "$defs/none"),
        (r#"{"$ref": "other.json"}"#, "no other file or address is read"),
        (&remote, "no other file or address is read"),
        (r#"{"pattern": "^(?!a)"}"#, "look-around"),
        (&" ".repeat(300_000), "over 256 KB"),
    ] {
        world.write("schema.json", schema);
        let said = world.run(&CHECKED).fails(2);
        assert_has(&said, cause);
        assert_has(&said, "\n  fix: ");
    }
    let said = world.run(&["exec", "--output-schema", "none.json", "go"]).fails(2);
    assert_has(&said, "none.json: No such file");
    assert!(server.requests().is_empty());
}
