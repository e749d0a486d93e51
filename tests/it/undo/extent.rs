//! `diff` and `undo` over several turns, and for some paths only.

use crate::support::server::Step;
use crate::support::terminal::scripted;
use crate::support::world::{World, assert_has, assert_lacks};

/// One conversation with a turn for each line, after another that made `other`.
fn conversation(lines: &[&str]) -> World {
    let lines = [&["echo other > other"], lines].concat();
    let (world, _server) =
        scripted(lines.iter().flat_map(|line| [Step::shell(line), Step::text("Done.")]).collect());
    world.write("list", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    for turn in 0..lines.len() {
        let prompt = format!("step {turn}");
        let resume: &[&str] = if turn > 1 { &["--continue"] } else { &[] };
        world.run(&[&["exec"], resume, &[&prompt]].concat()).ok();
        if turn == 1 {
            world.outside("sed -i s/5/users/ list").ok();
        }
    }
    world
}

const TURNS: [&str; 4] = [
    "sed -i s/1/one/ list; mkdir -p new/deep; echo a > new/deep/a",
    "true",
    "sed -i s/9/nine/ list; echo b > b",
    "mv b c",
];

fn names(patch: &str) -> Vec<&str> {
    patch.lines().filter_map(|line| line.strip_prefix("diff --git ")?.split(" b/").nth(1)).collect()
}

#[test]
fn a_diff_covers_the_newest_conversation_and_none_of_the_users_edits() {
    let world = conversation(&TURNS);
    for (arguments, files) in [
        (&[][..], &["c"][..]),
        (&["--turns", "2"], &["c", "list"]),
        (&["--all"], &["c", "list", "new/deep/a"]),
        (&["--all", "new", "./list"], &["list", "new/deep/a"]),
        (&["list"], &[]),
    ] {
        assert_eq!(
            names(&world.run(&[&["diff"], arguments].concat()).ok()),
            files,
            "{arguments:?}"
        );
    }
    let whole = world.run(&["diff", "--all"]);
    assert_has(&whole.stderr, "3 turns from “step 1” changed 3 files\nfrom conversation ");
    assert_lacks(&whole.stdout, "+users");
    world.write("~/patch", whole.stdout);
    assert_eq!(
        world.outside("git apply -R ~/patch; ls; xargs < list").ok(),
        "list\nother\n1 2 3 4 users 6 7 8 9\n"
    );
}

#[test]
fn several_turns_are_undone_and_redone_in_one_step() {
    let world = conversation(&TURNS);
    let after = world.tree();
    assert_has(&world.run(&["undo", "--yes", "--turns", "4"]).fails(1), "has only 3 turns");
    assert_has(&world.run(&["undo", "--yes", "--turns", "2"]).ok(), "undid 2 turns from “step 3”");
    assert_eq!(
        world.outside("ls; xargs < list").ok(),
        "list\nnew\nother\none 2 3 4 users 6 7 8 9\n"
    );
    world.redo();
    assert_eq!(world.tree(), after);
    world.run(&["undo", "--yes", "--all"]).ok();
    assert_eq!(world.outside("ls; xargs < list").ok(), "list\nother\n1 2 3 4 users 6 7 8 9\n");
    assert_has(&world.undo(), "undid “step 0”");
}

#[test]
fn an_undo_of_some_paths_leaves_the_rest_standing() {
    let world = conversation(&TURNS);
    let after = world.tree();
    assert_has(&world.run(&["undo", "--yes", "list"]).fails(1), "left no change in list; --all");
    world.run(&["undo", "--yes", "--scope", "both", "list"]).fails(2);
    // Either name of a rename stands for both.
    world.run(&["undo", "--yes", "c"]).ok();
    world.run(&["-C", "new", "undo", "--yes", "--all", "deep/a", "../list"]).ok();
    assert_eq!(world.outside("ls; xargs < list").ok(), "b\nlist\nother\n1 2 3 4 users 6 7 8 9\n");
    assert_eq!(names(&world.run(&["diff", "--all"]).ok()), ["b"]);
    world.redo();
    world.redo();
    assert_eq!(world.tree(), after);
    assert_eq!(names(&world.run(&["diff", "--all"]).ok()), ["c", "list", "new/deep/a"]);
}

#[test]
fn a_long_preview_is_a_list() {
    let world = World::new();
    world.turn("seq 500 | tee a > b");
    let said = world.run(&["undo"]).stdout;
    assert_has(&said, "from `sandbox run`\na (deleted) +0 −500\nb (deleted) +0 −500\n");
    assert_eq!(said.lines().count(), 4);
}

#[test]
fn several_turns_leave_what_the_user_did_in_git_between_them() {
    let world = World::new();
    world.init_git();
    world.turn("git branch topic; git init -q inner; git -C inner commit -qm turns --allow-empty");
    world.outside("git checkout -q topic; git -C inner commit -qm users --allow-empty").ok();
    world.turn("git tag v1; git commit -qm later --allow-empty; cd inner; git commit -qm later --allow-empty");
    let said = world.run(&["undo", "--yes", "--turns", "2"]).ok();
    let left =
        world.outside("git tag; git log --format=%s topic; git -C inner log --format=%s").ok();
    assert_eq!(left, "first\nusers\nturns\n", "{said}");
}

#[test]
fn gits_state_can_be_undone_apart_from_the_files() {
    let world = World::new();
    world.init_git();
    for name in ["a", "b"] {
        world.turn(&format!("touch {name}; git add -A; git commit -qm {name}"));
    }
    world.run(&["undo", "--yes", ".git/HEAD"]).ok();
    assert_eq!(world.outside("git log --format=%s; git status -s").ok(), "a\nfirst\n?? b\n");
    assert_lacks(&world.run(&["undo", "--yes", "--all"]).ok(), "left");
    assert_eq!(world.outside("git log --format=%s; git status -s").ok(), "first\n");
}

#[test]
fn an_ignored_file_gets_its_old_name_back_by_its_new_one() {
    let world = World::new();
    world.write(".gitignore", "*.db\n");
    world.write("a.db", "data");
    world.turn("mv a.db b.db");
    world.run(&["undo", "--yes", "b.db"]).ok();
    assert_eq!(world.outside("ls").ok(), "a.db\n");
}

#[test]
fn a_path_stands_for_a_whole_chain_of_renames() {
    let world = World::new();
    world.outside("seq 9 > a; seq 20 29 > c; seq 30 39 > d").ok();
    let before = world.tree();
    for line in ["mv a b; mv c a; mv d c", "mv a b; echo z >> b; mkdir a; mv c a/c; echo q >> a/c"]
    {
        world.turn(line);
        world.run(&["undo", "--yes", "b"]).ok();
        assert_eq!(world.tree(), before, "{line}");
    }
}

#[test]
fn a_file_that_was_renamed_and_edited_is_one_change() {
    let world = World::new();
    world.outside("seq 20 > old; seq 50 60 > removed").ok();
    world.init_git();
    world.turn("mv old new; sed -i s/^2$/two/ new; rm removed; seq 70 80 > made");
    let patch = world.run(&["diff"]).ok();
    assert_has(&patch, "rename from old\nrename to new\n");
    assert_has(&patch, "deleted file");
    world.run(&["undo", "--yes", "new"]).ok();
    assert_eq!(world.outside("git status -s").ok(), " D removed\n?? made\n");
    world.undo();
    world.write("~/patch", patch);
    assert_eq!(world.outside("git apply ~/patch; ls; grep t new").ok(), "made\nnew\ntwo\n");
}

#[test]
fn a_change_below_what_a_scan_reads_is_the_turns_own() {
    let file = format!("{}file", "d/".repeat(210));
    let (world, _server) =
        scripted(vec![Step::shell(&format!("echo new > {file}")), Step::text("Done.")]);
    world.write(&file, "old\n");
    world.write(&format!("{file}.beside"), "");
    let ran = world.run(&["exec", "go"]);
    assert_has(&ran.stderr, "changed 1 file");
    assert_lacks(&ran.stderr, "changed meanwhile");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read(&file), "old\n");
}
