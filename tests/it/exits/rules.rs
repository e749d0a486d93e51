use std::io::Write;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use serde_json::json;

use super::{judged, write_to, writing};
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

const CONFIG: &str = "~/.config/backstay/config.toml";

fn write_rules(folders: &[&str]) -> String {
    folders
        .iter()
        .map(|under| format!("[[sandbox.allow]]\nkind = \"write\"\nunder = \"{under}\"\n"))
        .collect()
}

fn in_another_project(world: &mut World) -> Talk {
    world.write("~/other/file", "");
    world.run(&["project", "add", "../other"]).ok();
    Talk::with(world, &["-C", "../other"])
}

#[test]
fn a_shows_the_rule_asks_again_and_only_then_saves_it() {
    const MINE: &str = "# my own words\n[sandbox]\nenv = \"clean\" # and these\n";
    let mut world = World::new();
    world.write("~/notes/old", "");
    world.configure(MINE);
    let mut user = User::start(&mut world);
    user.begin(Step::call("shell", writing("~/notes/a")));
    for answer in ["n", "y"] {
        user.terminal.wait_for("a always for ~/notes");
        user.terminal.send("a").wait_for("y save and run");
        assert_has(&user.terminal.screen(), "always allow writes under ~/notes, in ~/app");
        assert_eq!(world.read(CONFIG), MINE);
        assert!(!world.path("~/notes/a").exists());
        user.terminal.send(answer);
    }
    user.result();
    assert_eq!(world.read("~/notes/a"), "made\n");
    assert_eq!(
        world.read(CONFIG),
        format!(
            "{MINE}\n[[sandbox.allow]]\nkind = \"write\"\nunder = \"~/notes\"\nproject = \"~/app\"\n"
        )
    );

    user.begin(needing("eval 'touch ~/notes/b ~/notes/beside'", json!({"write": ["~/notes/b"]})));
    user.result();
    user.terminal.wait_for("rule 1 allowed a write to ~/notes/b (writes under ~/notes, in ~/app)");
    assert!(world.path("~/notes/b").exists() && !world.path("~/notes/beside").exists());
    assert_eq!(user.server.reviews().len(), 1);
    assert_eq!(write_to(&mut in_another_project(&mut world), "~/notes/c"), "nobody refuses");
}

#[test]
fn each_kind_of_rule_matches_what_made_it_in_every_project() {
    let mut world = World::new();
    world.write("~/notes/old", "");
    let _listener = UnixListener::bind(world.path("~/a.sock")).unwrap();
    let needs =
        json!({"write": ["~/notes"], "hosts": ["A.invalid.:8443"], "sockets": ["~/a.sock"]});
    let mut user = User::start(&mut world);
    user.begin(needing("true", needs.clone()));
    user.terminal.wait_for("a always for");
    user.terminal.send("a").wait_for("e save for every project");
    user.terminal.send("e");
    user.result();
    assert_eq!(
        world
            .run(&["sandbox", "allow"])
            .ok()
            .lines()
            .map(|line| &line[3..])
            .collect::<std::collections::BTreeSet<_>>(),
        [
            "connections to a.invalid:8443, in every project",
            "connections to the socket ~/a.sock, in every project",
            "writes under ~/notes, in every project"
        ]
        .into()
    );
    let mut talk = in_another_project(&mut world);
    assert_eq!(
        judged(&mut talk, "shell", json!({"command": "echo", "needs": needs})).0,
        "rule allows"
    );
    let other_port = json!({"command": "true", "needs": {"hosts": ["a.invalid:443"]}});
    assert_eq!(judged(&mut talk, "shell", other_port).0, "nobody refuses");
}

#[test]
fn some_exits_can_be_neither_saved_nor_matched() {
    let mut world = World::new();
    world.write("~/notes/.env", "KEY=made-up");
    world.write("~/.bashrc", "");
    world.write(".env", "KEY=made-up");
    let mut user = User::start(&mut world);
    for call in [
        Step::call("write_file", json!({"path": "~/notes/a", "content": ""})),
        Step::call("shell", writing("~/.bashrc")),
        needing("true", json!({"read": [".env"], "write": ["~/notes/a"]})),
        needing("true", json!({"outside": true})),
    ] {
        user.begin(call);
        assert_lacks(&user.terminal.wait_for_dialog(), "always");
        user.terminal.send("n");
        user.result();
    }

    world.configure(&write_rules(&["~/notes"]));
    let mut talk = Talk::start(&mut world);
    assert_eq!(write_to(&mut talk, "~/notes/a"), "rule allows");
    assert_eq!(
        judged(&mut talk, "write_file", json!({"path": "~/notes/b", "content": ""})).0,
        "nobody refuses"
    );
    for path in [
        "~/notes/.env",
        "~/notes/.envrc",
        "~/notes/repo/.git/hooks/pre-commit",
        "~/notes/.vscode/tasks.json",
    ] {
        assert_eq!(write_to(&mut talk, path), "nobody refuses", "{path}");
    }
}

#[test]
fn a_rule_that_overlaps_a_floor_is_inactive_and_says_why() {
    let mut world = World::new();
    world.write("~/private/a", "");
    world.outside("ln -s ~/private out").ok();
    let folders =
        ["~", "~/.config", "~/.config/autostart/sub", "~/x/.git/hooks", "~/app/out", "~/notes"];
    world.configure(&write_rules(&folders));
    let listed = world.run(&["sandbox", "allow"]).ok();
    for reason in [
        "holds the home folder",
        "floor ~/.config/backstay",
        "it starts programs at login",
        "floor ~/x/.git",
        "a link that a command could replace",
    ] {
        assert_has(&listed, reason);
    }
    assert!(listed.ends_with("6  writes under ~/notes, in every project\n"), "{listed}");
    assert_has(&world.run(&["status"]).ok(), "6, 5 inactive");
    let mut talk = Talk::start(&mut world);
    for path in ["~/a", "~/.config/app/state", "~/private/a"] {
        assert_eq!(write_to(&mut talk, path), "nobody refuses", "{path}");
    }
}

#[test]
fn removing_a_rule_asks_first() {
    let world = World::new();
    let config = format!("# mine\n{}", write_rules(&["~/a", "~/b"]));
    world.configure(&config);
    let answering = |answer: &str| {
        let mut command = world.backstay(&["sandbox", "allow", "remove", "1"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        child.wait_with_output().unwrap().status.code().unwrap()
    };
    assert_eq!([answering(""), answering("n\n"), answering("\n")], [2, 1, 1]);
    assert_has(&world.run(&["sandbox", "allow", "remove", "3"]).fails(2), "no rule 3");
    assert_eq!(world.read(CONFIG), config);
    assert_eq!(answering("y\n"), 0);
    assert_eq!(world.read(CONFIG), format!("# mine\n{}", write_rules(&["~/b"])));
}
