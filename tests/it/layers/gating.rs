//! Rules on a tool and its arguments, denied paths, and hidden paths.

use serde_json::json;

use super::{sent, start};
use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

const RULES: &str = r#"
[[tools.rules]]
paths = ["private"]
action = "block"

[[tools.rules]]
tools = ["write_file", "edit_file"]
paths = ["*.lock"]
action = "approve"

[[tools.rules]]
commands = ["git tag"]
action = "block"

[[tools.rules]]
tools = ["job"]
action = "block"
"#;

#[test]
fn a_rule_holds_however_the_path_or_command_is_written() {
    let mut world = World::new();
    world.configure(RULES);
    world.write("private/plan", "needle\n");
    world.write("src/a", "needle\n");
    world.outside("ln -s ../private src/link").ok();
    let absolute = world.path("private/plan");
    let mut talk = start(&mut world, "default");
    for path in
        ["private/plan", "src/../private//plan", "src/link/plan", absolute.to_str().unwrap()]
    {
        assert_has(&talk.read(path).refused("gated"), "a tool rule blocks it");
        talk.shell(&format!("cat {path}")).refused("gated");
    }
    let padded = format!("cat {}private/plan", "./".repeat(300));
    assert_has(&talk.shell(&padded).refused("gated"), "too deep to check");
    talk.shell("cd src && wc < ../private/plan").refused("gated");
    assert_eq!(talk.call("search", json!({"pattern": "needle"})).ok(), "src/a:1:needle");
    assert_lacks(&talk.call("list_files", json!({"pattern": "*"})).ok(), "plan");
    talk.shell("true; env A=b git -C . tag v1").refused("gated");
    talk.call("job", json!({"action": "list"})).refused("gated");
    assert_has(&talk.write("Cargo.lock", "").refused("gated"), "nobody is attached");
    talk.shell("echo git tag > src/b").ok();
    assert!(talk.server.reviews().is_empty() && !world.path("Cargo.lock").exists());
}

#[test]
fn the_user_approves_a_gated_call() {
    let mut world = World::new();
    world.configure(RULES);
    let mut user = User::start(&mut world);
    user.begin(Step::call("write_file", json!({"path": "a.lock", "content": "locked"})));
    let dialog = user.terminal.wait_for_dialog();
    for part in ["Allow this call?", "write_file on a.lock", "a tool rule asks for your approval"] {
        assert_has(&dialog, part);
    }
    user.terminal.send("y");
    user.result();
    assert_eq!(world.read("a.lock"), "locked");
}

#[test]
fn a_denied_path_is_refused_by_every_tool() {
    let mut world = World::new();
    world.configure("[files]\ndenied_patterns = ['*.sqlite', './hr', '~/diary']");
    for file in ["a/b.sqlite", "hr/pay", "~/diary/monday"] {
        world.write(file, "made-up-value\n");
    }
    world.write("src/hr", "open\n");
    let mut talk = start(&mut world, "default");
    for path in ["a/b.sqlite", "hr/pay", "~/diary/monday"] {
        assert_has(&talk.read(path).refused("gated"), "files.denied_patterns");
        talk.edit(path, "made-up-valu", "").refused("gated");
        let needs = json!({"command": "true", "needs": {"read": [path]}});
        assert_has(&talk.call("shell", needs).is("refused"), "files.denied_patterns");
        talk.unread(&format!("cat {path}"));
    }
    talk.write("new.sqlite", "").refused("gated");
    assert_has(&talk.read("src/hr").ok(), "open");
    talk.finish();
    assert_lacks(&sent(&talk), "made-up-value");
}

#[test]
fn hidden_paths_stay_out_of_every_request_and_their_names_work() {
    let mut world = World::new();
    let data = world.root().canonicalize().unwrap().join("data");
    std::fs::create_dir(&data).unwrap();
    world.configure(&format!("workspace.expose_paths = false\nsandbox.write_roots = [{data:?}]"));
    world.write("~/notes/a", "");
    let mut talk = start(&mut world, "default");
    assert_eq!(talk.shell("pwd; echo ~ $SCRATCH $ROOT_1").ok(), "$WORKSPACE\n~ $SCRATCH $ROOT_1\n");
    talk.write("$WORKSPACE/a", "a").ok();
    talk.write("$ROOT_1/b", "b").ok();
    assert_eq!(talk.shell("cat $WORKSPACE/a $ROOT_1/b").ok(), "ab");
    assert_has(&talk.shell("cat $PWD/missing").is("failed"), "$WORKSPACE/missing");
    talk.read("../missing").is("failed");
    talk.shell("env; echo a > ~/notes/a").ok();
    talk.finish();
    assert_eq!(talk.server.reviews().len(), 1);
    for path in [world.home.to_str().unwrap(), data.to_str().unwrap(), "~/app"] {
        assert_lacks(&sent(&talk), path);
    }
}
