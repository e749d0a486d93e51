//! A custom agent gives a task a prompt and a model, and can only take tools away.

use serde_json::json;

use super::in_task;
use crate::support::server::{Step, tool_names};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

fn start(world: &mut World, front_matter: &str) -> Talk {
    let text =
        format!("---\nname: critic\ndescription: Finds faults\n{front_matter}\n---\nBe harsh.\n");
    world.write("~/.claude/agents/any-name.md", text);
    world.write("a.txt", "a\n");
    let talk = Talk::start(world);
    talk.server.push_for_task("look", []);
    talk.server.push(Step::call("task", json!({"prompt": "look", "agent": "critic"})));
    talk
}

#[test]
fn an_agent_has_its_prompt_its_model_and_only_its_tools() {
    let mut world = World::new();
    let talk = start(&mut world, "tools: Read, Bash(touch ok*), Task, WebSearch\nmodel: small");
    let server = &talk.server;
    let write = Step::call("write_file", json!({"path": "b.txt", "content": ""}));
    assert_has(&in_task(server, "look", write), "the agent critic has no tool called write_file");
    assert_has(&in_task(server, "look", Step::shell("touch ok; rm a.txt")), "does not list it");
    in_task(server, "look", Step::shell("touch ok"));
    assert_eq!(world.outside("ls").ok(), "a.txt\nok\n");

    let own = server.requests_of_task("look").remove(0);
    assert_eq!(tool_names(&own), ["shell", "job", "read_file"]);
    assert_eq!(own["model"], "small");
    assert_has(&own.to_string(), "Be harsh.");
    let first = server.requests().remove(0);
    assert_eq!(first["model"], "scripted");
    assert_has(&first.to_string(), "- critic: Finds faults");
    assert_lacks(&first.to_string(), "Be harsh.");
}

#[test]
fn plan_mode_and_hooks_bind_the_agent_alone_and_no_field_widens() {
    let mut world = World::new();
    let hooks = "hooks:\n  PreToolUse:\n    - matcher: Read\n      hooks:\n        - type: command\n          command: echo no reading >&2; exit 2";
    let mut talk =
        start(&mut world, &format!("permissionMode: plan\nmodel: opus\nmaxTurns: 3\n{hooks}"));
    in_task(&talk.server, "look", Step::shell("rm a.txt"));
    assert_has(
        &in_task(&talk.server, "look", Step::call("read_file", json!({"path": "a.txt"}))),
        "no reading",
    );
    talk.server.push_for_task("look", [Step::shell("true")]);
    while !talk.result().output.contains("it took over 3 steps") {}
    assert_has(&talk.notices(), "wants the model opus, which this provider does not list");
    talk.read("a.txt").ok();
    talk.shell("rm a.txt").ok();
    let said = talk.call("task", json!({"prompt": "x", "subagent_type": "nobody"})).is("failed");
    assert_has(&said, "name one of: critic");

    let mut world = World::new();
    world.configure("[tools]\nenabled = [\"task\", \"read_file\"]\n");
    let talk = start(&mut world, "tools: Bash, Read\npermissionMode: bypassPermissions");
    assert_has(&in_task(&talk.server, "look", Step::shell("rm a.txt")), "no tool called shell");
    assert_has(&world.run(&["status"]).ok(), "`permissionMode` has no effect");
}

#[test]
fn a_listed_command_writes_no_file_by_a_redirection() {
    let mut world = World::new();
    let talk = start(&mut world, "tools: Bash(ls *)\ndisallowedTools: Wrte");
    assert_has(&in_task(&talk.server, "look", Step::shell("ls . > a.txt")), "does not list it");
    assert_eq!(in_task(&talk.server, "look", Step::shell("ls . 2>/dev/null")), "a.txt\n");
    assert_has(&world.run(&["status"]).ok(), "it disallows Wrte, which is no tool here");
}

#[test]
fn a_read_only_agent_asks_as_a_cautious_conversation_does() {
    let mut world = World::new();
    world.configure("permissions.mode = \"cautious\"\n");
    let talk = start(&mut world, "permissionMode: plan");
    assert_has(&in_task(&talk.server, "look", Step::shell("python3 -c 'print(1)'")), "cautious");
    assert_eq!(in_task(&talk.server, "look", Step::shell("cat a.txt")), "a\n");
}

#[test]
fn an_agent_whose_limits_cannot_be_read_is_left_out() {
    let world = World::new();
    world.write(".claude/agents/README.md", "Our agents.\n");
    world.write(".claude/agents/a.md", "---\ndescription: x\ntool: Read\n---\nLook.\n");
    world.write(".claude/agents/team/b.md", "---\ndescription: x\ntools: Bash(git\n---\nLook.\n");
    let status = world.run(&["status"]).ok();
    assert_has(&status, "README.md): left out: it has no front matter");
    assert_has(&status, "`tool` is no field; write `tools`");
    assert_has(&status, "names no tool");
}
