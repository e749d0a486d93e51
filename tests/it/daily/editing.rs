//! Several edits in one call, and `apply_patch`.

use std::fs;

use serde_json::{Value, json};

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

fn patch(body: &str) -> Value {
    json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")})
}

#[test]
fn several_edits_apply_together_or_not_at_all() {
    let mut world = World::new();
    world.write("a.txt", "one\r\ntwo\r\ntwo\r\n");
    let mut user = User::start(&mut world);
    let edit = |last: Value| {
        let edits = json!([{"old": "one", "new": "1", "all": null}, last]);
        vec![Step::call("edit_file", json!({"path": "a.txt", "edits": edits}))]
    };
    user.turn("go", edit(json!({"old": "two", "new": "2"})));
    assert_has(&user.server.results()[0], "in edit 2 of 2, old matches 2 places");
    assert_eq!(world.read("a.txt"), "one\r\ntwo\r\ntwo\r\n");
    assert_has(&user.turn("again", edit(json!({"old": "two", "new": "2", "all": true}))), "+3 −3");
    assert_eq!(world.read("a.txt"), "1\r\n2\r\n2\r\n");
}

#[test]
fn a_patch_keeps_encodings_and_modes_and_is_undone_as_one() {
    let mut world = World::new();
    world.write("run.sh", b"# caf\xe9 cr\xe8me\r\necho old\r\n");
    world.write("gone.bin", b"\0\x01");
    world.outside("chmod 750 run.sh").ok();
    let before = world.listing(".");
    let mut user = User::start_by(&mut world, |it| it.backstay(&["--model", "openai/gpt-5.1"]));
    let body = "*** Add File: docs/new.md\n+hello\n*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-echo old\n+echo new\n*** Delete File: gone.bin";
    let broken = format!("{body}\n*** Update File: docs/new.md\n-goodbye");
    user.turn("go", vec![Step::call("apply_patch", patch(&broken))]);
    assert_has(&user.server.requests()[0]["tools"].to_string(), "apply_patch");
    assert_has(&user.server.results()[0], "docs/new.md was not changed: hunk 1");
    assert_eq!(world.listing("."), before);

    assert_has(&user.turn("again", vec![Step::call("apply_patch", patch(body))]), "echo new");
    assert_eq!(fs::read(world.path("bin/run.sh")).unwrap(), b"# caf\xe9 cr\xe8me\r\necho new\r\n");
    let now = world.outside("stat -c %a bin/run.sh; cat docs/new.md; ls").ok();
    assert_eq!(now, "750\nhello\nbin\ndocs\n");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.listing("."), before);
}

#[test]
fn every_path_of_a_patch_is_judged() {
    let mut world = World::new();
    for file in ["a", "locked/b", "private", ".env", "~/notes/n"] {
        world.write(file, "x\n");
    }
    world.outside("ln -s a link").ok();
    world.configure(
        "tools.rules = [{ tools = ['edit_file'], paths = ['locked'], action = 'block' },
            { tools = ['read_file'], paths = ['private'], action = 'block' }]",
    );
    let before = world.listing(".");
    let mut talk = Talk::start(&mut world);
    let mut call =
        |body: &str| talk.call("apply_patch", patch(&format!("*** Add File: c\n+c\n{body}")));
    call("*** Update File: locked/b\n-x").refused("gated");
    call("*** Update File: private\n*** Move to: public").refused("gated");
    call("*** Update File: .env\n*** Move to: plain").refused("masked_read");
    call("*** Update File: a\n*** Move to: ~/notes/a").refused("write");
    call("*** Delete File: ~/notes/n").refused("above_root");
    assert_has(&call("*** Add File: .git/config\n+x").is("refused"), "git's own data");
    assert_has(&call("*** Update File: a\n+[scrubbed: token]").is("refused"), "not real text");
    assert_has(&call("*** Delete File: link").is("failed"), "is a link");
    assert_has(&call("*** Add File: c/d\n+x").is("failed"), "cannot write c/d");
    talk.finish();
    assert_eq!(world.listing("."), before);
    assert_lacks(&talk.server.requests()[0]["tools"].to_string(), "apply_patch");

    let mut user = User::start(&mut world);
    let delete = Step::call("apply_patch", patch("*** Delete File: ~/notes/n"));
    assert_has(&user.allow_call(delete, "a delete or move outside"), "deleted ~/notes/n");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("~/notes/n"), "x\n");
}

#[test]
fn the_config_forces_the_patch_tool_on_or_off() {
    for (model, is_on) in [("gpt-5", false), ("other", true)] {
        let mut world = World::new();
        world.configure(&format!("model.apply_patch = {is_on}"));
        let mut talk = Talk::with(&mut world, &["--model", model]);
        talk.call("apply_patch", patch("*** Add File: a\n+a"));
        assert_eq!(talk.server.requests()[0]["tools"].to_string().contains("apply_patch"), is_on);
        assert_eq!(world.path("a").exists(), is_on);
    }
}
