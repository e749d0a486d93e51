//! A mask hides only what a command could not already read.

use serde_json::json;

use super::team;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn what_a_call_wrote_is_ordinary_until_the_user_changes_it() {
    let mut world = team();
    world.write(".env.example", "A=sample\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("mkdir a .aws; cp .env.example a/.env; echo public > cert.pem; echo x > .aws/config; ln -s README.md b.env").ok();
    talk.write(".env.local", "PORT=1\n").ok();
    talk.edit(".env.local", "1", "2").ok();
    talk.shell("mv a b; sed -i s/first/second/ chart/secrets.yaml").ok();
    assert_eq!(
        talk.shell("cat b/.env cert.pem .aws/config .env.local b.env").ok(),
        "A=sample\npublic\nx\nPORT=2\none\n"
    );
    let changed = talk.finish()["changed"].to_string();
    for name in ["b/.env", "cert.pem", ".env.local", "chart/secrets.yaml"] {
        assert_has(&changed, name);
    }
    assert_eq!(world.inside("cat cert.pem .env.local").ok(), "public\nPORT=2\n");
    world.undo();
    assert_eq!(world.outside("git status --porcelain").ok(), "?? .env.example\n");
    world.run(&["redo", "--yes"]).ok();
    world.outside("echo KEY=made-up >> .env.local").ok();
    assert_eq!(world.inside("cat cert.pem .env.local").ok(), "public\n");
}

#[test]
fn what_a_job_writes_stays_open_to_it_and_what_the_user_then_saves_does_not() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.job("echo own > dev.key; while read -r; do echo \"[$(cat dev.key)]\"; done").ok();
    talk.shell("until test -s dev.key; do sleep 0.05; done; sleep 0.2").ok();
    assert_has(&talk.tell_job(""), "[own]");
    assert_eq!(talk.read("dev.key").ok().trim(), "1\town");
    world.write("dev.key", "made-up");
    assert_lacks(&talk.unread("cat dev.key").ok(), "made-up");
    assert_has(&talk.tell_job(""), "[]");
}

#[test]
fn a_tracked_file_that_the_user_changed_is_empty_and_named_and_survives_git() {
    let mut world = team();
    world
        .outside("echo DB=prod > .env; git add .env; git commit -qm env; echo DB=local > .env")
        .ok();
    world.write("migrate.sh", ". ./.env; echo \"migrating [$DB]\"");
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("sh migrate.sh").ok();
    for part in ["migrating []", ".env is masked", "needs.read = [\".env\"]"] {
        assert_has(&said, part);
    }
    assert_has(&talk.shell("git diff").ok(), ".env is masked");
    // So a commit hook sets unstaged work aside, and puts it back.
    talk.shell(
        "echo aside >> README.md; git diff >/tmp/p && git checkout -q -- . && git apply /tmp/p",
    )
    .ok();
    assert_has(&world.read("README.md"), "aside");
    talk.shell("echo two >> README.md; git commit -qam more").ok();
    assert_eq!(world.outside("git show --format= --name-only").ok(), "README.md\n");
    let said = talk
        .shell(
            "echo three >> README.md; git stash -q && git rebase -qf HEAD~1 && git stash drop -q",
        )
        .ok();
    assert_has(&said, "git left the masked file .env as it is");
    world.outside("git push -q; cd ~/mate; git switch -q main; git pull -q; touch b; git add b; git commit -qm b; git push -q").ok();
    talk.shell("git commit -q --allow-empty -m mine; git pull -q --rebase --autostash").ok();
    assert!(world.path("b").exists());
    assert_eq!(world.outside("git show HEAD:.env; cat .env").ok(), "DB=prod\nDB=local\n");
}

#[test]
fn a_mask_that_moves_within_a_call_is_not_committed_empty() {
    let mut world = team();
    world.outside("mkdir svc; touch svc/main.py; git add svc; git commit -qm svc").ok();
    world.write("svc/dev.key", "made-up");
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("git mv svc api && git add -A && git commit -qm api").is("failed");
    assert_has(&said, "api/dev.key is masked and has moved in this call");
    assert_has(&said, "Run git again in a new call");
    for part in ["needs.", "mountinfo", "svc/dev.key", "copy"] {
        assert_lacks(&said, part);
    }
    talk.shell("git add -A && git commit -qm api").ok();
    assert_eq!(world.outside("git ls-files api svc").ok(), "api/main.py\n");

    let said = talk.shell("mv api web && grep -r absent web").is("failed");
    assert_has(&said, "needs.read = [\"web/dev.key\"]");
    assert_lacks(&said, "copy");
}

#[test]
fn an_empty_copy_that_git_takes_in_is_named_and_no_other_mask_is() {
    let mut world = team();
    for mask in ["api/dev.key", "api/.env", ".env"] {
        world.write(mask, "made-up");
    }
    let mut talk = Talk::start(&mut world);
    let line = "cp -r api api2 && grep -rq absent . || git add -A && git commit -qm copy";
    let said = talk.shell(line).ok();
    assert_has(&said, "git has taken in api2/dev.key, which is the empty copy of a masked file");
    assert_has(&said, "api/.env is masked");
    assert_lacks(&said, " .env is masked");
    assert_lacks(&talk.shell("cp -r api api3").ok(), "git has");
}

#[test]
fn a_program_without_gits_settings_stops_before_it_stages_a_mask() {
    let libgit2 = "/usr/bin/python3 -c 'import pygit2; it = pygit2.Repository(\".\").index; it.add_all(); it.write()'";
    let bare_git = "env -i HOME=$HOME PATH=$PATH git";
    for (made, mask) in [
        ("echo DB=local > .env", ".env"),
        ("echo DB=prod > .env; git add .env; git commit -qm env; echo DB=local > .env", ".env"),
    ] {
        let mut world = team();
        world.outside(made).ok();
        let state = "git ls-files -s; git reflog; git stash list; ls .git/*.lock; true";
        let before = world.outside(state).ok();
        let mut lines = vec![libgit2.to_owned(), format!("{bare_git} add -A")];
        if before.contains(mask) {
            lines.extend(["commit -qam all", "stash"].map(|it| format!("{bare_git} {it}")));
        }
        let mut talk = Talk::start(&mut world);
        for line in lines {
            let said = talk.unread(&format!("echo more >> README.md; {line}")).is("failed");
            assert_has(&said, &format!("staging the masked file {mask}"));
            assert_lacks(&said, "needs.");
            assert_eq!(world.outside(state).ok(), before, "{line}");
        }
        talk.unread(&format!("{bare_git} commit -qm readme README.md")).ok();
        assert_eq!(world.outside("git show --format= --name-only").ok(), "README.md\n");
    }
}

#[test]
fn a_placeholder_that_was_committed_empty_stops_no_program() {
    let world = team();
    world.outside("touch .env; git add .env; git commit -qm env; echo DB=local > .env").ok();
    world.inside("echo more >> README.md; env -i HOME=$HOME PATH=$PATH git commit -qam all").ok();
    assert_eq!(world.outside("git show --format= --name-only").ok(), "README.md\n");
}

#[test]
fn mercurial_passes_over_an_untracked_mask_and_stops_at_a_tracked_one() {
    let mut world = World::new();
    world.set_env("HGUSER", "test");
    world.write("a", "a");
    world.outside("hg init").ok();
    world.write("dev.key", "made-up");
    assert_eq!(world.inside("hg commit -qAm one && hg files").ok(), "a\n");
    world.outside("hg commit -qAm two").ok();
    let mut talk = Talk::start(&mut world);
    let said =
        talk.call("shell", json!({"command": "echo b > a; hg commit -m three"})).is("failed");
    assert_has(&said, "a masked file would be committed as empty");
    assert_eq!(world.outside("hg cat dev.key").ok(), "made-up");
}
