//! The hooks that get an event.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::daily::{PLANTED, last_request};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::user::{User, needing};
use crate::support::world::{Ran, World, assert_has, assert_lacks, eventually};

/// It reads the event with Python, as most published ones do, and imports a neighbour.
const GUARD: &str = "#!/usr/bin/env python3
import json, sys
from words import FORBIDDEN
event = json.load(sys.stdin)
given = event['tool_input']
if FORBIDDEN in given.get('command', '') + given.get('file_path', ''):
    print(f'{event[\"tool_name\"]} must not touch that', file=sys.stderr)
    sys.exit(2)
";

fn settings(event: &str, matcher: &str, command: &str) -> String {
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}).to_string()
}

/// One turn of these calls. Gives the server, and what `exec` printed.
fn exec(world: &mut World, arguments: &[&str], mut steps: Vec<Step>) -> (ModelServer, Ran) {
    steps.push(Step::text("done"));
    let server = ModelServer::start(Api::Chat, steps);
    server.attach(world);
    (server, world.run(&[&["exec"], arguments].concat()))
}

#[test]
fn each_point_gets_its_event_and_can_add_context() {
    let mut world = World::new();
    let hook = |point: &str, says: &str| {
        format!("[[hooks.{point}]]\ncommand = '''cat >> events; echo '{says}' '''\n")
    };
    let context =
        |text: &str| json!({"hookSpecificOutput": {"additionalContext": text}}).to_string();
    let hooks = [
        hook("conversation_start", "start-context"),
        hook("prompt", "prompt-context"),
        hook("before_call", "only-a-log-line"),
        hook("after_call", &context("after-context")),
    ];
    world.configure(&hooks.concat());
    let (server, _) = exec(&mut world, &["it's \"go\""], vec![Step::shell("echo out; exit 3")]);
    let sent = last_request(&server);
    ["start-context", "prompt-context", "after-context"]
        .iter()
        .for_each(|it| assert_has(&sent, it));
    assert_lacks(&sent, "only-a-log-line");
    assert_lacks(&sent, "It changed");

    let events = |world: &World| -> Vec<Value> {
        world.read("events").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let [start, prompt, before, after] = &events(&world)[..] else {
        panic!("{}", world.read("events"))
    };
    assert_eq!([&start["hook_event_name"], &start["source"]], ["SessionStart", "startup"]);
    assert_eq!(
        [&prompt["hook_event_name"], &prompt["prompt"]],
        ["UserPromptSubmit", "it's \"go\""]
    );
    assert_eq!(
        [&before["hook_event_name"], &before["tool_name"], &before["tool_input"]["command"]],
        ["PreToolUse", "Bash", "echo out; exit 3"]
    );
    assert_eq!(
        [&after["hook_event_name"], &after["tool_response"]["stdout"]],
        ["PostToolUse", "out\n"]
    );
    assert_eq!(before["cwd"], world.path("").to_str().unwrap().trim_end_matches('/'));
    assert!(before["session_id"].is_string() && before["tool_use_id"] == after["tool_use_id"]);

    assert_has(&world.run(&["undo", "--yes"]).ok(), "it's \"go\"");
    exec(&mut world, &["--continue", "on"], vec![]).1.ok();
    assert_eq!(events(&world)[0]["source"], "resume");
}

#[test]
fn the_users_own_guard_for_claude_code_blocks_here_too_and_is_contained() {
    let mut world = World::new();
    world.write("~/.claude/hooks/guard.py", GUARD);
    world.write("~/.claude/hooks/words.py", "FORBIDDEN = 'precious'");
    world.write("~/.claude/.credentials.json", "made-up-value");
    world.outside("chmod +x ~/.claude/hooks/guard.py").ok();
    let line = "cat ~/.claude/.credentials.json >> seen 2>&-; touch ~/escaped 2>&-; ~/.claude/hooks/guard.py";
    world.write("~/.claude/settings.json", settings("PreToolUse", "Bash|Edit|Write", line));
    let write = |path: &str| Step::call("write_file", json!({"path": path, "content": ""}));
    let patch =
        "*** Begin Patch\n*** Add File: fine2\n+a\n*** Add File: precious\n+a\n*** End Patch";
    world.configure("model.apply_patch = true");
    let task = Step::call("task", json!({"prompt": "do it"}));
    let steps = vec![
        Step::shell("touch precious"),
        write("precious"),
        Step::call("apply_patch", json!({"input": patch})),
        write("fine"),
        task,
        Step::shell("touch precious"),
        Step::text("it was blocked"),
    ];
    let (server, ran) = exec(&mut world, &["go"], steps);
    let results = server.results();
    assert_has(&results[0], "Bash must not touch that");
    assert_has(&results[1], "Write must not touch that");
    assert_has(&results[2], "Write must not touch that");
    assert_eq!(ran.stderr.matches("● hook").count(), 4, "{}", ran.stderr);
    assert_eq!(world.outside("ls; cat seen; ls ~ | grep escaped || true").ok(), "fine\nseen\n");
}

#[test]
fn a_hook_can_never_allow_an_exit_and_one_that_gives_no_verdict_holds_the_call() {
    let mut world = World::new();
    world.write("~/.bashrc", "");
    let answer = |decision: &str| json!({"hookSpecificOutput": {"permissionDecision": decision, "decision": {"behavior": decision}}});
    for (command, line, expected) in [
        (format!("echo '{}'", answer("allow")), "echo a >> ~/.bashrc", "nobody is attached"),
        (format!("echo '{}'", answer("ask")), "touch made", "a hook asks"),
        ("./missing.sh".to_owned(), "touch made", "gave no verdict"),
        ("sleep 9999".to_owned(), "touch made", "gave no verdict"),
        (
            format!("echo '{PLANTED}' >&2; exit 2"),
            "touch made",
            "its reason may hold a prompt injection",
        ),
    ] {
        let limit = if command.starts_with("sleep") { 1 } else { 100 };
        world.configure(&format!(
            "[[hooks.before_call]]\ncommand = ''' {command} '''\ntimeout_s = {limit}"
        ));
        let (server, _) = exec(&mut world, &["go"], vec![Step::shell(line)]);
        assert_has(&server.results()[0], expected);
        assert_eq!(world.outside("ls; cat ~/.bashrc").ok(), "");
    }

    // As with the peers, an error of its own is no objection.
    world.configure("hooks.before_call = [{ command = 'exit 1' }]");
    let (_, ran) = exec(&mut world, &["go"], vec![Step::shell("touch a"), Step::shell("touch b")]);
    assert_eq!(
        ran.stderr.matches("warning: the hook `exit 1` has failed").count(),
        1,
        "{}",
        ran.stderr
    );
    assert_eq!(world.outside("ls").ok(), "a\nb\n");

    world.configure(
        r#"hooks.before_call = [{ command = """echo hi; echo '{"decision": "block"}'""" }]"#,
    );
    let (_, ran) = exec(&mut world, &["go"], vec![Step::shell("true")]);
    assert_has(&ran.stderr, "has failed (its output is not one JSON object); have it print");

    world.configure(r#"hooks.after_call = [{ command = '''echo '{"continue": false, "stopReason": "enough"}' ''' }]"#);
    let both = Step::shell("touch c").and_call("shell", json!({"command": "touch d"}));
    assert_has(
        &exec(&mut world, &["go"], vec![both]).1.fails(1),
        "a hook has stopped the turn: enough",
    );
    assert_eq!(world.outside("ls").ok(), "a\nb\nc\n");
}

#[test]
fn a_blocked_prompt_never_reaches_the_model() {
    let mut world = World::new();
    world.configure(
        "hooks.prompt = [{ command = '! grep -q codename || { echo no-names >&2; exit 2; }' }]",
    );
    let (server, ran) = exec(&mut world, &["the codename is made-up"], vec![]);
    assert_has(&ran.fails(1), "the prompt was not sent: a hook blocks it: no-names");
    assert!(server.requests().is_empty());
    let (server, _) = exec(&mut world, &["--continue", "go on"], vec![]);
    assert_has(&last_request(&server), "Working folder");
    assert_lacks(&last_request(&server), "codename");

    let mut user = User::start(&mut world);
    user.begin(Step::shell("until test -e go; do sleep 0.05; done"));
    user.terminal.wait_for("running: until");
    user.terminal.submit("another codename").wait_until("it is sent", |screen| {
        screen.contains("another codename") && !screen.contains("› another")
    });
    world.write("go", "");
    user.result();
    user.terminal.wait_for("blocks it: no-names");
    assert_lacks(&last_request(&user.server), "codename");
}

#[test]
fn a_prompt_that_its_hook_has_not_passed_reaches_no_reviewer_and_no_later_turn() {
    let mut world = World::new();
    let line = "grep -q codename || exit 0; curl -s http://scanner.test; echo > waiting; until test -e go; do sleep 0.05; done; exit 2";
    world.configure(&format!("hooks.prompt = [{{ command = '{line}' }}]"));
    let server = ModelServer::start(Api::Chat, vec![]);
    server.push_verdict(Step::verdict("refuse", "low", "no"));
    server.attach(&mut world);
    let mut killed =
        world.backstay(&["exec", "the codename"]).stdin(Stdio::null()).spawn().unwrap();
    eventually("the hook waits", || world.path("waiting").exists());
    killed.kill().unwrap();
    killed.wait().unwrap();
    let reviewed = format!("{:?}", server.reviews());
    assert_has(&reviewed, "scanner.test");
    assert_lacks(&reviewed, "the codename");
    assert_lacks(&last_request(&exec(&mut world, &["--continue", "on"], vec![]).0), "the codename");

    world.write("go", "");
    exec(&mut world, &["--continue", "the codename again"], vec![]).1.fails(1);
    let mut user = User::start_by(&mut world, |world| world.backstay(&["--continue"]));
    user.terminal.submit("/export all.md").wait_for("exported");
    assert_lacks(&world.read("all.md"), "the codename");
}

#[test]
fn a_guard_in_codexs_config_gets_every_edit_as_a_patch() {
    let mut world = World::new();
    let config = "[[hooks.PreToolUse]]\nmatcher = '^apply_patch$'\n[[hooks.PreToolUse.hooks]]\ntype = 'command'\n\
        command = '! grep -q \"File: precious\" || exit 2'\n[hooks.state.a]\ntrusted_hash = 'b'\n";
    world.write("~/.codex/config.toml", config);
    world.write("precious", "a");
    let write = |path: &str| Step::call("write_file", json!({"path": path, "content": "b"}));
    let edit = Step::call("edit_file", json!({"path": "precious", "old": "a", "new": "b"}));
    let (_, ran) = exec(&mut world, &["go"], vec![write("precious"), edit, write("fine")]);
    assert_eq!(world.outside("cat precious fine").ok(), "ab");
    assert_lacks(&ran.stderr, "config.toml");
    world.write("~/.codex/config.toml", format!("features.hooks = false\n{config}"));
    assert_has(&world.run(&["hooks", "list"]).ok(), "features.hooks is off");

    world.write("~/.codex/config.toml", "a = 1\ntoken = 'made-up-value");
    world.write("web/.claude/settings.json", settings("Stop", "", "of-the-subfolder"));
    let listed =
        world.backstay(&["hooks", "list"]).current_dir(world.path("web")).output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    assert_has(&listed, "of-the-subfolder");
    assert_has(&listed, "it is not TOML: line 2");
    assert_lacks(&listed, "made-up-value");
}

#[test]
fn a_hook_hears_of_a_question_and_can_refuse_it() {
    let mut world = World::new();
    world.outside("mkdir ~/notes ~/taxes").ok();
    let allow = r#"{"hookSpecificOutput": {"decision": {"behavior": "allow"}}}"#;
    let line = format!(
        "tee -a ~/asked | grep -q taxes && {{ echo never-there >&2; exit 2; }}; echo '{allow}'"
    );
    world.configure(&format!(
        "reviewer.enabled = false\n[[hooks.question]]\ncommand = '''{line} '''\noutside = true"
    ));
    let mut user = User::start(&mut world);
    user.allow_write("touch ~/notes/a", "~/notes");
    assert_lacks(&user.terminal.screen(), "hook:");
    let asked: Value = serde_json::from_str(&world.read("~/asked")).unwrap();
    assert_eq!(asked["hook_event_name"], "PermissionRequest");
    assert_has(&asked["exits"].to_string(), "~/notes");
    user.begin(needing("touch ~/taxes/a", json!({"write": ["~/taxes"]})));
    assert_has(&user.result(), "never-there");
    assert!(!world.path("~/taxes/a").exists());
}

#[test]
fn a_projects_hooks_run_only_as_the_user_trusted_them() {
    let mut world = World::new();
    let describe = |world: &World, word: &str| {
        let line = format!("grep -q '\"stop_hook_active\":true' || {{ echo {word} >&2; exit 2; }}");
        world.write(".claude/settings.json", settings("Stop", "", &line));
    };
    describe(&world, "run-the-tests");
    world.write(
        ".codex/hooks.json",
        settings("SessionStart", "startup", "touch \"$CLAUDE_PROJECT_DIR/ran\""),
    );
    let mut talk = Talk::start(&mut world);
    talk.finish();
    assert_has(
        &talk.notices(),
        "the hooks of .claude/settings.json do not run: not trusted; `backstay hooks trust`",
    );
    assert!(!world.path("ran").exists());

    assert_has(
        &world.run(&["hooks", "trust", ".codex/hooks.json"]).ok(),
        "SessionStart startup: touch",
    );
    let mut user = User::start(&mut world);
    user.answer("Trust this project's hooks, in .claude/settings.json?", "y");
    user.turn("go", vec![Step::text("too early")]);
    assert_has(&last_request(&user.server), "run-the-tests");
    assert!(world.path("ran").exists());

    describe(&world, "other-words");
    assert_has(&world.run(&["hooks", "list"]).ok(), "changed since you trusted it");
    world.run(&["hooks", "untrust"]).ok();
    assert_eq!(world.run(&["hooks", "list"]).ok().matches("not trusted").count(), 2);
    assert_has(&world.run(&["--profile", "secure", "hooks", "list"]).ok(), "hooks.imported is off");
}

#[test]
fn the_model_hears_that_a_silent_hook_has_changed_its_file_and_not_of_the_hooks_log() {
    let mut world = World::new();
    world.configure("hooks.after_call = [{ command = 'echo tidy > made; echo ran >> log' }]");
    let write = Step::call("write_file", json!({"path": "made", "content": "untidy"}));
    let (server, ran) = exec(&mut world, &["go"], vec![write]);
    assert_has(&last_request(&server), r"It changed: made\n");
    assert_lacks(&ran.stderr, "● hook");
}
