//! A predicted exit opens enough for its line, with no `needs`.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn predicted_writes_work_and_open_nothing_else() {
    let mut world = World::new();
    world.write("a.md", "new\n");
    world.write("~/notes/old.md", "old\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("cp a.md ~/notes/").refused("write");
    talk.server.reviewer_says("allow");
    for line in [
        "cp a.md ~/notes/b.md",
        "sed -i s/old/changed/ ~/notes/old.md",
        "mkdir -p ~/made/deep && echo deep > ~/made/deep/c",
        "ln -s old.md ~/notes/link",
        "ln -sf b.md ~/notes/link",
    ] {
        let called = talk.shell(line);
        assert_eq!(called.exits, ["write"], "{line}");
        assert_eq!(called.ok(), "[no output]");
    }
    assert_has(&talk.shell("touch ~/notes/c; eval 'touch ~/notes/d'").ok(), "d was not granted");
    talk.finish();
    let found = world.outside("cd ~/notes; ls; cat old.md link ../made/deep/c").ok();
    assert_eq!(found, "b.md\nc\nlink\nold.md\nchanged\nnew\ndeep\n");
}

#[test]
fn a_folder_above_the_project_is_removed_or_moved_and_undo_brings_it_back() {
    for (line, expected) in [
        ("rm -r ../x && echo gone", ""),
        ("mv ../x ../y", "y/a y/link y/sub/b"),
        ("mv ../x here", "app/here/a app/here/link app/here/sub/b"),
        ("rm -r ../x && mkdir ../x && echo new > ../x/a", "x/a"),
        ("rm ../x/link; find ../x -name b -delete", "x/a"),
    ] {
        let mut world = World::new();
        world.write("~/x/a", "a\n");
        world.write("~/x/sub/b", "b\n");
        world.outside("ln -s sub ~/x/link").ok();
        let before = world.listing("~/x");
        let mut user = User::start(&mut world);
        let output = user.allow_call(Step::shell(line), "~/x");
        assert!(["gone\n", "[no output]"].contains(&output.as_str()), "{line}: {output}");
        let found = world.outside("cd; find * ! -type d | sort | xargs").ok();
        assert_eq!(found.trim(), expected, "{line}");
        assert_eq!(world.path("~/x").exists(), expected.starts_with('x'), "{line}");
        drop(user);
        world.run(&["undo", "--yes"]).ok();
        assert_eq!(world.listing("~/x"), before, "{line}");
    }
}

#[test]
fn what_is_protected_in_a_folder_that_goes_is_asked_for_too() {
    let mut world = World::new();
    world.write("~/x/deep/.env", "KEY=made-up");
    world.outside("git init -q ~/x").ok();
    let mut user = User::start(&mut world);
    assert_has(&user.allow_call(Step::shell("rm -rf ../x"), "~/x/deep/.env"), "[no output]");
    assert!(!world.path("~/x").exists());
}

#[test]
fn a_setting_that_runs_a_program_is_predicted_and_a_harmless_one_is_no_exit() {
    let mut world = World::new();
    world.init_git();
    let mut talk = Talk::start(&mut world);
    assert_eq!(talk.shell("git remote add origin ../elsewhere").exits, [""; 0]);
    talk.shell("git config core.pager less").refused("persistence");
    assert_eq!(world.outside("git remote; git config core.pager || true").ok(), "origin\n");
}

#[test]
fn the_reviewer_judges_a_run_outside_only_if_the_sandbox_wrote_none_of_it() {
    let mut world = World::new();
    world.init_git();
    for path in ["run.sh", "~/tools/run.sh"] {
        world.write(path, "echo ran\n");
    }
    world.write(".env", "KEY=made-up");
    world.write("~/closed/run.sh", "echo ran\n");
    world.outside("ln -s /usr/bin/id id").ok();
    let mut talk = Talk::about(&mut world, "Use ~/tools.", &[]);
    talk.server.reviewer_says("allow");
    let mut outside =
        |line: &str| talk.call("shell", json!({"command": line, "needs": {"outside": true}}));
    for line in ["id -u", "sh ~/tools/run.sh", "env sh -c 'echo a > ~/made'"] {
        outside(line).ok();
    }
    for (line, why) in [
        ("sh run.sh", "nobody is attached"),
        ("./id", "nobody is attached"),
        ("sh ~/closed/run.sh", "nobody is attached"),
        ("sh $SCRATCH/a", "nobody is attached"),
        ("sh < run.sh", "nobody is attached"),
        ("make", "nobody is attached"),
        ("npx made-up --help", "nobody is attached"),
        ("made-up make", "nobody is attached"),
        ("git status", "nobody is attached"),
        ("python3 -c 'print(1)'", "nobody is attached"),
        ("BASH_ENV=run.sh bash -c id", "nobody is attached"),
        ("cat .env", "nobody is attached"),
        ("grep -r KEY", "nobody is attached"),
        ("tar cf - .", "nobody is attached"),
        ("curl -T run.sh http://127.0.0.1:0/", "an upload of run.sh"),
        ("id; id", "split the line"),
        ("echo $(id)", "split the line"),
        ("cat ~/.ssh/id_rsa", "a secret never opens"),
        ("made-up --config=$HOME/.config/backstay/config.toml", "own config"),
    ] {
        let output = outside(line).is("refused");
        assert_has(&output, why);
        assert_lacks(&output, "made-up\n");
    }
    assert_eq!(talk.server.reviews().len(), 3);
    talk.shell("cd $SCRATCH").ok();
    assert_has(&talk.shell("notify-send a").refused("desktop"), "only the sandbox has");
}

#[test]
fn needs_are_sorted_by_what_they_open() {
    let mut world = World::new();
    world.project = world.path("~/code/app");
    world.write("a", "");
    world.run(&["project", "add"]).ok();
    world.set_env("SSH_AUTH_SOCK", world.path("~/keys"));
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    for (name, kind) in [
        ("docker.sock", "privilege"),
        ("wayland-0", "desktop"),
        ("bus", "bus"),
        ("S.gpg-agent", "socket"),
        ("keys", "socket"),
    ] {
        let _listener = UnixListener::bind(world.home.join(name)).unwrap();
        talk.call("shell", json!({"command": "true", "needs": {"sockets": [format!("~/{name}")]}}))
            .refused(kind);
    }
    let above = talk.call("shell", json!({"command": "true", "needs": {"write": [".."]}}));
    assert_has(&above.refused("above_root"), "a write to ~/code");
    talk.write("~/Dropbox/a", "").refused("synced_write");
    assert!(talk.server.reviews().is_empty());
}

#[test]
fn a_socket_that_the_line_names_is_opened_for_it() {
    use std::io::{Read, Write};
    let mut world = World::new();
    let listener = UnixListener::bind(world.home.join("app.sock")).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello");
        }
    });
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let called = talk.shell("curl -sS --unix-socket ~/app.sock http://app/");
    assert_eq!(called.exits, ["socket"]);
    assert_eq!(called.ok(), "hello");
}
