//! The tasks of one answer run at once, each on a copy of the files, and nothing of any is lost.

use serde_json::json;

use super::{end_task, in_task, tasks};
use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::terminal::ESC;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

fn project() -> World {
    let world = World::new();
    world.write("list.txt", "one\ntwo\nthree\nfour\nfive\n");
    world.write("old.txt", "old\n");
    world.write(".gitignore", ".env*\nbuild\n");
    world.write(".env", "TOKEN=made-up-4f9a27c1\n");
    world.init_git();
    world
}

fn start(world: &mut World, prompts: &[&str]) -> Talk {
    let talk = Talk::start(world);
    talk.server.push(tasks(&talk.server, prompts));
    talk
}

fn edit(old: &str, new: &str) -> Step {
    Step::call("edit_file", json!({"path": "list.txt", "old": old, "new": new}))
}

#[test]
fn each_task_has_its_own_copy_and_is_merged_into_the_turn_at_its_end() {
    let mut world = project();
    let before = world.listing("~/app");
    let mut talk = start(&mut world, &["a", "b"]);
    let server = &talk.server;
    in_task(
        server,
        "a",
        Step::shell("mkdir sub; echo a > sub/a.txt; rm old.txt; cd sub; git status -s"),
    );
    in_task(server, "a", edit("one", "ONE"));
    in_task(server, "b", edit("five", "FIVE"));
    in_task(server, "b", Step::shell("echo PORT=1 > .env.local; git diff --stat"));
    let seen = in_task(server, "b", Step::shell(&opaque("ls; cat list.txt .env")));
    assert!(seen.starts_with("list.txt\nold.txt\none\ntwo\nthree\nfour\nFIVE\n"), "{seen}");
    assert_lacks(&seen, "made-up");
    assert_eq!(world.listing("~/app"), before);

    world.write("list.txt", "one\ntwo\nthe user's\nfour\nfive\n");
    assert_has(end_task(&mut talk, "a")["output"].as_str().unwrap(), "merged into the project");
    assert_eq!(world.read("sub/a.txt"), "a\n");
    assert_eq!(in_task(&talk.server, "b", Step::shell("ls")), "list.txt\nsub\n");
    assert_eq!(end_task(&mut talk, "b")["status"], "ok");
    assert_eq!(world.read("list.txt"), "ONE\ntwo\nthe user's\nfour\nFIVE\n");
    assert_eq!(talk.shell("cat .env.local list.txt | head -1").ok(), "PORT=1\n");
    assert_eq!(talk.finish()["changed"], json!(["list.txt", "old.txt", "sub/a.txt"]));

    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("list.txt"), "one\ntwo\nthe user's\nfour\nfive\n");
    assert_eq!(
        world.outside("git status -s; ls -A").ok(),
        " M list.txt\n.env\n.git\n.gitignore\nlist.txt\nold.txt\n"
    );
}

#[test]
fn a_tag_that_a_task_adds_makes_no_folder_build_output() {
    let mut world = project();
    world.write("notes/both", "old\n");
    let mut talk = start(&mut world, &["a", "b"]);
    in_task(&talk.server, "a", Step::shell("echo a > notes/both"));
    let line = "cd notes; touch CACHEDIR.TAG; echo b > both; echo b > own";
    in_task(&talk.server, "b", Step::shell(line));
    end_task(&mut talk, "a");
    assert_has(end_task(&mut talk, "b")["output"].as_str().unwrap(), "notes/both is not merged");
    assert_eq!(world.read("notes/own"), "b\n");
}

#[test]
fn a_conflict_goes_to_the_model_with_the_tasks_version_and_the_rest_is_merged() {
    let mut world = project();
    let mut talk = start(&mut world, &["a", "b"]);
    let build = |name| {
        format!("mkdir build; touch build/CACHEDIR.TAG build/{name}; echo {name} > build/app")
    };
    in_task(
        &talk.server,
        "a",
        Step::shell(&format!(
            "sed -i s/two/A/ list.txt; echo a > new; echo a >> old.txt; {}",
            build("a")
        )),
    );
    in_task(
        &talk.server,
        "b",
        Step::shell(&format!(
            "sed -i s/two/B/ list.txt; echo b > new; rm old.txt; echo b > b; {}",
            build("b")
        )),
    );
    end_task(&mut talk, "a");
    let ended = end_task(&mut talk, "b");
    let said = ended["output"].as_str().unwrap();
    assert_eq!(ended["status"], "failed");
    assert_has(
        said,
        "list.txt is not merged, since it changed meanwhile; the task's version is in $SCRATCH/",
    );
    assert_has(said, "old.txt is not merged, since it changed meanwhile; the task had removed it");
    assert_has(said, "also built elsewhere meanwhile: build/");
    assert_eq!(
        world.outside("sed -n 2p list.txt; cat new old.txt b; ls build").ok(),
        "A\na\nold\na\nb\nCACHEDIR.TAG\na\napp\n"
    );
    assert_eq!(
        talk.shell("cd $SCRATCH/unmerged-*; sed -n 2p list.txt; cat new; cd ~/app").ok(),
        "B\nb\n"
    );
}

#[test]
fn a_task_can_build_on_anothers_change_and_to_take_one_back_is_a_conflict() {
    let mut world = project();
    let mut talk = start(&mut world, &["a", "b", "c"]);
    in_task(&talk.server, "b", Step::shell("true"));
    in_task(&talk.server, "c", Step::shell("true"));
    in_task(&talk.server, "a", edit("one", "A"));
    end_task(&mut talk, "a");
    in_task(&talk.server, "b", Step::shell("sed -i s/five/B/ list.txt"));
    in_task(&talk.server, "c", Step::shell("sed -i 's/A/one/; s/three/C/' list.txt"));
    assert_eq!(end_task(&mut talk, "b")["status"], "ok");
    assert_has(end_task(&mut talk, "c")["output"].as_str().unwrap(), "list.txt is not merged");
    assert_eq!(world.read("list.txt"), "A\ntwo\nthree\nfour\nB\n");
}

#[test]
fn what_a_copy_cannot_do_waits_for_the_real_files_and_brings_the_tasks_changes_along() {
    let mut world = project();
    let mut talk = start(&mut world, &["a", "b", "c"]);
    for name in ["a", "b", "c"] {
        in_task(&talk.server, name, Step::shell(&format!("mkdir {name}; cd {name}; touch file")));
    }
    let commit = |name| Step::shell(&format!("git add file && git commit -qm {name}"));
    in_task(&talk.server, "a", commit("a"));
    talk.server.push_for_task("b", [commit("b")]);
    // A commit within a script cannot be foreseen. Neither it nor its files are merged.
    in_task(
        &talk.server,
        "c",
        Step::shell("printf 'git add . && git commit -qm c' > /tmp/s; sh /tmp/s"),
    );
    assert_eq!(world.outside("git log --format=%s; ls").ok(), "a\nfirst\na\nlist.txt\nold.txt\n");
    end_task(&mut talk, "a");
    end_task(&mut talk, "b");
    let said = end_task(&mut talk, "c")["output"].to_string();
    assert_has(&said, ".git is not merged");
    assert_has(
        &said,
        "c/file is not merged, since it goes with the task's state of git; the task's version is in",
    );
    assert_eq!(
        world.outside("git fsck 2>&1; git log --format=%s; git status -s").ok(),
        "b\na\nfirst\n"
    );
    assert_eq!(talk.shell("pwd").ok().trim(), world.project.to_str().unwrap());
}

#[test]
fn a_merge_plants_no_floor_and_its_links_open_nothing() {
    let mut world = project();
    world.write("~/private/notes.txt", "private words");
    let mut talk = start(&mut world, &["a", "b"]);
    let planting = "mkdir .vscode; echo {} > .vscode/tasks.json; ln -s ~/private link; echo x > .git/hooks/pre-commit";
    in_task(&talk.server, "a", Step::shell(&opaque(planting)));
    end_task(&mut talk, "a");
    end_task(&mut talk, "b");
    assert!(world.path("link").is_symlink());
    assert!(
        !world.path(".vscode/tasks.json").exists() && !world.path(".git/hooks/pre-commit").exists()
    );
    assert_lacks(&talk.unread("cat link/notes.txt").is("failed"), "private words");
}

#[test]
fn the_setting_holds_the_rest_back_and_without_overlays_one_writes_at_a_time() {
    let mut world = project();
    world.configure("[tools]\nparallel_tasks = 2\n[sandbox]\nbackend = \"landlock\"\n");
    let mut talk = start(&mut world, &["a", "b", "c"]);
    assert_eq!(in_task(&talk.server, "b", Step::shell("cat old.txt")), "old\n");
    in_task(&talk.server, "a", edit("one", "A"));
    talk.server.push_for_task("b", [edit("two", "B")]);
    in_task(&talk.server, "a", edit("three", "A"));
    assert_eq!(world.read("list.txt"), "A\ntwo\nA\nfour\nfive\n");
    assert!(talk.server.requests_of_task("c").is_empty());
    for name in ["a", "b", "c"] {
        end_task(&mut talk, name);
    }
    assert_eq!(world.read("list.txt"), "A\nB\nA\nfour\nfive\n");
}

#[test]
fn each_task_has_a_live_row_and_questions_name_it_and_an_interrupt_loses_nothing() {
    let mut world = project();
    let host =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut user = User::start(&mut world);
    user.server.replace(vec![tasks(&user.server, &["alpha", "beta"])]);
    user.terminal.submit("go");
    in_task(&user.server, "alpha", Step::shell("echo a > a.txt"));
    user.terminal.wait_for("○ task 1: alpha · thinking");
    user.terminal.wait_for("○ task 2: beta · thinking");

    let reaching = || needing("echo ran", json!({"hosts": [host]}));
    user.server.push_for_task("beta", [reaching()]);
    user.terminal.wait_for_dialog();
    user.server.push_for_task("alpha", [reaching()]);
    eventually("the reviewer has seen both", || user.terminal.screen().contains("[1] echo ran"));
    assert_has(&user.answer("task 2: beta", "c"), "asked by");
    eventually("one answer covers both", || {
        ["alpha", "beta"]
            .iter()
            .all(|it| user.server.results_of_task(it).last().is_some_and(|it| it == "ran\n"))
    });

    assert!(!world.path("a.txt").exists());
    user.terminal.send(ESC).wait_for_end("changed");
    assert_eq!(world.read("a.txt"), "a\n");
}
