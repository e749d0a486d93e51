//! What undo restores, what it leaves, and how it shows that.

use super::tree;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, binary};

fn sample() -> World {
    let world = World::new();
    let setup = r"mkdir -p src/deep empty full; seq 20 > a.txt; echo b > src/b.txt; echo c > src/deep/c.txt; echo d > full/d
        printf '\0\1\2' > blob; printf 'no end' > open; ln -s a.txt link; echo '*.log' > .gitignore; echo kept > build.log";
    world.outside(setup).ok();
    world
}

#[test]
fn whatever_a_shell_does_is_restored_without_git() {
    let world = sample();
    for line in [
        "sed -i s/1/one/ a.txt; rm src/b.txt; mv src/deep moved; chmod 700 full blob; ln -sf open link; mkdir -p new/empty; rm full/*; rmdir empty",
        "rm -r src a.txt link; echo file > src; mkdir a.txt link; touch a.txt/x; rm build.log",
        "touch -r a.txt $SCRATCH/time; seq 20 | tr 1 2 > a.txt; touch -r $SCRATCH/time a.txt",
        "touch $'odd\\n\\xff' src/deep/new; chmod 555 src/deep; find . -mindepth 1 -name '*.txt' -exec chmod 400 {} +",
        "find . -mindepth 1 -delete",
    ] {
        world.round_trip(line);
    }
    assert_has(&world.run(&["undo", "--yes"]).fails(1), "nothing to undo");
}

#[test]
fn a_shrunk_5_mb_file_comes_back_whole() {
    let world = World::new();
    world.init_git();
    world
        .outside("head -c 5M /dev/urandom > data.bin; cp data.bin ~/original; ln data.bin twin")
        .ok();
    world.turn("truncate -s 10 data.bin");
    world.undo();
    world.outside("cmp data.bin ~/original && cmp twin ~/original").ok();
}

#[test]
fn later_edits_survive_and_an_overlap_is_shown_and_left() {
    let world = World::new();
    world.outside("seq 9 > a; echo b > b; echo old > c; echo gone > d").ok();
    world.turn("sed -i 's/2/turn/; s/8/turn too/' a; echo turn > c; echo turn > made; mkdir folder; touch folder/x; mv d e");
    world.outside("sed -i 's/5/user/; s/turn too/user too/' a; chmod 600 a; echo user >> b; echo user >> made; touch folder/mine; echo user > d").ok();
    let said = world.undo();
    assert_eq!(world.read("a"), "1\n2\n3\n4\nuser\n6\n7\nuser too\n9\n");
    assert_eq!(
        ["b", "c", "made", "d", "e"].map(|name| world.read(name)),
        ["b\nuser\n", "old\n", "turn\nuser\n", "user\n", "gone\n"]
    );
    assert_eq!(world.outside("ls folder; stat -c %a a").ok(), "mine\n600\n");
    for part in [
        "leaves a: you have changed the same lines since",
        "a (an overlap",
        "8 − user too",
        "leaves made: you have changed it since",
    ] {
        assert_has(&said, part);
    }
}

#[test]
fn what_the_user_saves_between_calls_is_not_the_turns() {
    let mut world = World::new();
    world.outside("seq 9 > a").ok();
    let mut talk = Talk::start(&mut world);
    talk.edit("a", "1\n", "first\n").ok();
    world.outside("sed -i s/5/user/ a; echo user > mine").ok();
    talk.shell("sed -i s/9/last/ a").ok();
    assert_eq!(talk.finish()["changed"], serde_json::json!(["a"]));
    world.undo();
    assert_eq!(world.read("a") + &world.read("mine"), "1\n2\n3\n4\nuser\n6\n7\n8\n9\nuser\n");
}

#[test]
fn undo_goes_further_back_and_redo_forward() {
    let world = World::new();
    let mut states = vec![world.tree()];
    for line in ["echo 1 > a", "echo 2 >> a; echo b > b", "rm a"] {
        world.turn(line);
        world.turn("cat * > /dev/null; touch passing; rm passing");
        states.push(world.tree());
    }
    assert_has(&world.run(&["undo"]).fails(2), "--yes");
    for state in states.iter().rev().skip(1) {
        world.undo();
        assert_eq!(&world.tree(), state);
    }
    for state in &states[1..] {
        world.redo();
        assert_eq!(&world.tree(), state);
    }
    assert_has(&world.run(&["redo", "--yes"]).fails(1), "nothing to redo");
}

#[test]
fn undo_follows_no_link() {
    let world = World::new();
    world.outside("mkdir dir other ~/outside; echo inside | tee dir/file other/file > plain; echo outside > ~/outside/file").ok();
    let before = world.tree();
    let outside = tree(&world.path("~/outside"));
    world.turn("rm -r dir plain; ln -s ~/outside dir; ln -s ~/outside/file plain");
    world.undo();
    assert_eq!(world.tree(), before);
    world.turn("rm other/file; touch other/new");
    world.outside("rm -r other; ln -s ~/outside other").ok();
    assert_has(&world.undo(), "a file or a link is where its folder was");
    assert_eq!(tree(&world.path("~/outside")), outside);
}

#[test]
fn no_mask_is_ever_stored_and_a_moved_one_moves_back() {
    let world = World::new();
    world.write("config/.env", "made-up");
    world.write("config/plain", "public");
    world.round_trip("mv config moved");
    assert_eq!(["public", "made-up"].map(|text| world.has_saved(text)), [true, false]);
}

#[test]
fn a_run_outside_has_no_journal_so_its_delete_of_what_undo_lacks_is_an_exit() {
    let mut world = World::new();
    world.write("small", "saved");
    world.outside("truncate -s 10G sparse").ok();
    let mut talk = Talk::start(&mut world);
    let mut exits = |line: &str| {
        talk.call("shell", serde_json::json!({"command": line, "needs": {"outside": true}})).exits
    };
    assert_eq!(exits("rm small"), ["outside"]);
    assert_eq!(exits("rm sparse"), ["outside", "destructive"]);
    talk.finish();
    assert!(world.path("sparse").exists());
}

#[test]
fn without_a_journal_a_delete_runs_at_once_only_if_undo_holds_all_that_it_can_touch() {
    let mut world = World::new();
    world.configure("[undo]\nignored_mb = 1\njournal = false\n");
    world.outside("mkdir src deps small; echo x | tee src/a small/a > deps/a; head -c 2M /dev/zero > deps/large; printf 'deps\\nsmall\\n' > .gitignore").ok();
    world.init_git();
    world.outside("truncate -s 10G sparse").ok();
    let mut talk = Talk::start(&mut world);
    talk.shell("rm -r src small").ok();
    for (line, lost) in [
        ("rm -rf deps", "deps/"),
        ("rm sparse", "sparse"),
        ("git clean -fdx", "deps/, sparse"),
        ("git reset --hard", "sparse"),
        ("shred .gitignore", "shreds"),
    ] {
        assert_has(&talk.shell(line).refused("destructive"), lost);
    }
    world.outside("mkdir ~/videos; truncate -s 1G ~/videos/large").ok();
    let granted = serde_json::json!({"command": "rm ~/videos/*", "needs": {"write": ["~/videos"]}});
    assert_eq!(talk.call("shell", granted).exits, ["write", "above_root", "destructive"]);
    talk.shell("echo x >> sparse; truncate -s 5G other").ok();
    let finished = talk.finish();
    assert_eq!(
        (&finished["lost"], &finished["uncovered"]),
        (&serde_json::json!(["sparse"]), &serde_json::json!(["deps/", "other"]))
    );
    let said = world.undo();
    assert_has(&said, "leaves sparse: undo has no copy");
    assert_has(&said, "leaves other: undo cannot save it");
    assert!(
        world.path("other").exists()
            && world.path("src/a").exists()
            && world.path("small/a").exists()
    );
    assert!(world.path("~/.local/share/backstay/undo/undo.db").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn a_piped_diff_is_a_patch_that_git_applies() {
    let world = sample();
    world.outside("head -c 3000 /dev/urandom >> blob; printf 'a\\r\\nb\\r\\n' > crlf; touch hollow; cp -a . ~/copy").ok();
    world.turn(
        r"sed -i '2s/$/ more/; 19d' a.txt; mv src/b.txt 'src/new name.txt'; head -c 99 /dev/urandom >> blob; printf '\0' > new.bin; chmod +x full/d
        printf ', still none' >> open; rm link src/deep/c.txt hollow; echo file > link; ln -s blob other; sed -i s/b/c/ crlf; touch nothing; echo x > $'caf\xe9\n'; rmdir src/deep",
    );
    let patch = world.outside(&format!("'{}' diff | tee ~/patch", binary().display())).ok();
    assert_has(&patch, "rename from src/b.txt");
    assert_lacks(&patch, "build.log");
    world.outside("cd ~/copy && git apply --whitespace=nowarn ~/patch").ok();
    assert_eq!(tree(&world.path("~/copy")), world.tree());
}

#[test]
fn other_write_roots_are_covered() {
    let world = World::new();
    world.write("~/lib/a", "old");
    world.write("~/extra/a", "old");
    world.run(&["project", "add", "../lib"]).ok();
    world.configure("[sandbox]\nwrite_roots = [\"~/extra\"]\n");
    world.turn("echo new | tee ~/lib/a > ~/extra/a");
    world.undo();
    assert_eq!(world.read("~/lib/a") + &world.read("~/extra/a"), "oldold");
}

#[test]
fn a_run_in_a_folder_of_the_project_is_the_projects_turn() {
    let world = World::new();
    world.write("sub/a", "old");
    world.run(&["-C", "sub", "sandbox", "run", "--", "rm", "a"]).ok();
    world.run(&["-C", "sub", "undo", "--yes"]).ok();
    assert_eq!(world.read("sub/a"), "old");
}

#[test]
fn without_a_journal_what_comes_out_of_a_left_out_folder_is_never_removed() {
    let world = World::new();
    world.configure("[undo]\nignored_mb = 1\njournal = false\n");
    world.outside("mkdir -p data/raw; echo only > data/raw/x.csv; head -c 2M /dev/zero > data/big; echo /data > .gitignore").ok();
    world.round_trip("mv data dataset");
    world.turn("mv data/raw/x.csv .; echo new > made");
    assert_has(&world.undo(), "leaves x.csv: it came out of a folder");
    assert!(world.read("x.csv") == "only\n" && !world.path("made").exists());
    world.write("tidy", "rm data/big\n");
    assert_has(&world.inside("sh tidy").stderr, "undo cannot bring back: data/");
}
