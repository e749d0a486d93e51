//! What a command plants at a floor's path moves to quarantine.

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::terminal::{Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_planted_file_moves_to_quarantine() {
    let world = World::new();
    world.write("src/main.c", "mine");
    world.init_git();
    for (line, planted) in [
        ("mkdir .vscode; echo {} > .vscode/tasks.json", ".vscode"),
        ("echo x > src/.envrc; chmod 555 src", "src/.envrc"),
        ("ln -s src .idea", ".idea"),
        ("cp -r .git copy; echo ../copy > .git/commondir", ".git/commondir"),
        ("git init -q a; git -C a config core.fsmonitor 'touch ~/ran'", "a/.git/config"),
        ("git init -q b; git -C b config include.path ../../src/main.c", "b/.git/config"),
        ("git init -q c; echo x > c/.git/hooks/post-checkout", "c/.git/hooks/post-checkout"),
        ("git init -q --separate-git-dir $SCRATCH/hidden d", "d/.git"),
        (
            "git clone -q . node_modules/e; git add -f node_modules/e; git -C node_modules/e config core.pager x",
            "node_modules/e/.git/config",
        ),
    ] {
        let said = world.inside(line).stderr;
        assert_has(&said, &format!("backstay: {planted} was moved to quarantine"));
        if planted.ends_with("/config") {
            let left = world.outside(&format!("git config -lf {planted}")).ok();
            assert_has(&left, "core.bare=false");
            assert!(
                ["fsmonitor", "include", "pager"].iter().all(|key| !left.contains(key)),
                "{left}"
            );
        } else {
            assert!(world.path(planted).symlink_metadata().is_err(), "{planted}");
        }
        assert!(
            world
                .path(said.trim_end().rsplit("it is now ").next().unwrap())
                .symlink_metadata()
                .is_ok(),
            "{said}"
        );
        assert_eq!(world.read("src/main.c"), "mine");
    }
}

#[test]
fn harmless_new_repositories_pass() {
    let world = World::new();
    world.write("a", "x");
    world.init_git();
    let line = "git clone -q . clone; git init -q fresh; git -C fresh config user.name Me; git -C fresh remote add origin https://git.test/a; git worktree add -q tree; cargo new -q --vcs git crate";
    assert_lacks(&world.inside(line).stderr, "quarantine");
    world
        .outside("git -C clone status && git -C tree status && git -C fresh remote get-url origin")
        .ok();
}

#[test]
fn what_the_user_adds_between_calls_stays_and_what_a_job_plants_goes() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    world.write(".vscode/tasks.json", "{}");
    talk.job("read -r; eval 'echo x > .envrc'; echo planted; sleep 9999").ok();
    talk.tell_job("go");
    talk.shell("echo all: > Makefile; echo x > notes.txt").ok();
    assert_eq!(talk.finish()["runs_later"], serde_json::json!(["Makefile"]));
    assert_has(&talk.notices(), ".envrc was moved to quarantine");
    assert!(world.path(".vscode/tasks.json").exists() && !world.path(".envrc").exists());
}

#[test]
fn what_a_job_planted_is_told_although_the_next_call_fails() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.job(
        "until test -e go; do sleep 0.01; done; eval 'echo x > .envrc'; touch done; sleep 9999",
    )
    .ok();
    world.write("go", "");
    eventually("the job has planted it", || world.path("done").exists());
    // With a file in the place of its folder, the guard cannot begin a call.
    world.outside("cd ~/.local/share/backstay && mv guard old-guard && touch guard").ok();
    assert_has(&talk.shell("touch new").is("failed"), "the guard cannot note the floors");
    talk.finish();
    assert_has(&talk.notices(), ".envrc was moved to quarantine");
}

#[test]
fn the_user_is_asked_before_the_next_command() {
    let config = serde_json::json!({"command": "git config core.pager planted", "needs": {"write": [".git/config"]}});
    let (world, server) = scripted(vec![
        Step::shell("eval 'echo export A=1 > .envrc'"),
        Step::call("shell", config),
        Step::text("All done."),
    ]);
    world.init_git();
    let before = world.read(".git/config");
    let mut terminal = Terminal::backstay(&world, &["go"]);
    assert_has(&terminal.wait_for_dialog(), "export A=1");
    assert_eq!(server.requests().len(), 1);
    terminal.send("y").wait_for("runs later?");
    terminal.wait_for_dialog();
    terminal.send("y").wait_for("it sets core.pager");
    terminal.wait_for_dialog();
    terminal.send("n").wait_for_end("All done.");
    assert_eq!((world.read(".envrc"), world.read(".git/config")), ("export A=1\n".into(), before));
    world.undo();
    assert!(!world.path(".envrc").exists());
}
