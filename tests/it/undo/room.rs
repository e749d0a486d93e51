//! Disks that are nearly full, or fill up.

use crate::support::disk::{SmallDisk, with_own_mounts};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

impl World {
    /// The whole home on one disk. Snapshots leave out what is over 1 MB, and stop 4 MB short of full.
    pub(super) fn on_small_disk(megabytes: u64) -> (Self, SmallDisk) {
        let world = Self::unregistered();
        let disk = SmallDisk::mount(&world.home, megabytes);
        std::fs::create_dir(&world.project).unwrap();
        world.configure("[undo]\nfile_mb = 1\nignored_mb = 1\nmin_free_mb = 4\n");
        world.run(&["project", "add"]).ok();
        (world, disk)
    }
}

#[test]
fn a_delete_of_half_the_disk_is_undone() {
    with_own_mounts(|| {
        for make in
            ["head -c 8M /dev/urandom > data/all", "head -c 8M /dev/urandom | split -b 64K - data/"]
        {
            let (world, disk) = World::on_small_disk(32);
            world.write(".gitignore", "data\n");
            world.write("src/main.c", "work\n");
            world.outside(&format!("mkdir data; {make}")).ok();
            world.snapshot();
            disk.fill(10 << 20);
            let before = world.tree();
            world.turn("rm -rf data src");
            world.undo();
            assert_eq!(world.tree(), before);
            world.redo();
            assert!(!world.path("data").exists());
        }
    });
}

#[test]
fn with_no_room_for_its_way_back_a_change_asks_first() {
    with_own_mounts(|| {
        let (mut world, disk) = World::on_small_disk(32);
        world.write(".gitignore", "data\n");
        world.outside("mkdir data; head -c 8M /dev/urandom > data/all").ok();
        disk.fill(6 << 20);
        let before = world.tree();
        let mut talk = Talk::start(&mut world);
        for line in ["rm -rf data", "echo > data/all"] {
            assert_eq!(talk.unread(line).exits, ["destructive"], "{line}");
        }
        disk.fill(3 << 20);
        world.write("fresh", "saved with the disk nearly full");
        assert_has(&talk.write("fresh", "").refused("destructive"), "undo.min_free_mb");
        assert_has(&talk.shell("rm fresh").refused("destructive"), "undo.min_free_mb");
        talk.shell("echo new > harmless").ok();
        talk.finish();
        assert_has(&talk.notices(), "undo has no room for more copies");
        world.undo();
        world.outside("rm fresh").ok();
        assert_eq!(world.tree(), before);
    });
}

#[test]
fn the_room_for_a_turns_undo_counts_all_of_its_calls() {
    with_own_mounts(|| {
        let (mut world, disk) = World::on_small_disk(48);
        world.write(".gitignore", "data\n");
        world.outside("mkdir data; head -c 24M /dev/urandom | split -b 3M - data/").ok();
        disk.fill(14 << 20);
        let before = world.tree();
        let mut talk = Talk::start(&mut world);
        talk.shell("rm data/a[a-c]").ok();
        assert_eq!(talk.unread("rm data/a[d-f]").exits, ["destructive"]);
        talk.finish();
        world.undo();
        assert_eq!(world.tree(), before);
    });
}

#[test]
fn what_the_store_holds_whole_comes_back_on_a_disk_with_no_room_for_it() {
    with_own_mounts(|| {
        let (world, disk) = World::on_small_disk(48);
        world.write(".gitignore", "data\n");
        let make = "mkdir data; head -c 12M /dev/urandom | split -b 6M - data/; chmod 640 data/*; cp data/aa data/twin";
        world.outside(make).ok();
        let before = world.tree();
        world.turn("rm data/twin");
        let without_twin = world.tree();
        world.turn("rm data/a?");
        // Room for one of the two: the copy that the first turn's undo needs too.
        disk.fill(8 << 20);
        for _ in 0..2 {
            world.undo();
            assert_eq!(world.tree(), without_twin);
            world.redo();
        }
        disk.free();
        world.undo();
        disk.fill(2 << 20);
        world.undo();
        assert_eq!(world.tree(), before);

        disk.free();
        world.outside("ln data/ab data/link").ok();
        let before = world.tree();
        world.turn("rm data/ab data/link; touch other");
        disk.fill(2 << 20);
        world.run(&["undo", "--yes", "data"]).ok();
        world.undo();
        assert_eq!(world.tree(), before);
        assert_eq!(world.outside("stat -c %h data/ab").ok(), "2\n");
    });
}

#[test]
fn a_command_that_fills_the_disk_is_recorded_and_undone() {
    with_own_mounts(|| {
        let (world, _disk) = World::on_small_disk(16);
        world.write("precious", "work\n");
        let before = world.tree();
        let said = world.inside("rm precious; cat /dev/urandom > junk").stderr;
        assert_has(&said, "No space left");
        assert_lacks(&said, "undo has yet to record");
        world.undo();
        assert_eq!(world.tree(), before);
    });
}

#[test]
fn a_failed_undo_says_so_and_the_next_try_finishes_it() {
    with_own_mounts(|| {
        let world = World::unregistered();
        let disk = SmallDisk::mount(&world.project, 4);
        world.run(&["project", "add"]).ok();
        world.turn("echo first > first; head -c 1M /dev/urandom > large");
        let before = world.tree();
        world.turn("rm large; echo second > second");
        let after = world.tree();
        for way_out in [&["redo", "--yes"][..], &["undo", "--yes"]] {
            disk.fill(64 << 10);
            for _ in 0..2 {
                let failed = world.run(&["undo", "--yes"]);
                assert_lacks(&failed.stdout, "restored");
                let said = failed.fails(1);
                assert_has(&said, "is not finished: cannot restore large: No space left");
                assert_has(&said, "fix: free some disk space, and undo again");
            }
            disk.free();
            // Nothing but the user's own next try finishes it.
            assert_has(&world.run(&["diff"]).stderr, "is not finished");
            assert_has(&world.inside("true").stderr, "is not finished");
            world.run(way_out).ok();
            assert_eq!(&world.tree(), if way_out[0] == "redo" { &after } else { &before });
        }

        world.redo();
        disk.fill(64 << 10);
        world.run(&["undo", "--yes"]).fails(1);
        let said = world.run(&["undo", "--yes", "--partial"]).ok();
        assert_has(&said, "restored 1 file (second); could not restore large");
        assert_has(&world.undo(), "first");
    });
}

#[test]
fn a_full_data_folder_is_named_as_the_cause() {
    with_own_mounts(|| {
        for has_stores in [false, true] {
            let world = World::unregistered();
            let disk = SmallDisk::mount(&world.path("~/.local/share"), 8);
            if has_stores {
                world.run(&["project", "add"]).ok();
            }
            disk.fill(0);
            for line in [&["project", "add"][..], &["sandbox", "run", "--", "touch", "a"]] {
                let said = world.run(line).fails(1);
                assert_has(&said, "fix: free some disk space");
                assert_lacks(&said, "writable");
            }
        }
    });
}

#[test]
fn a_large_file_is_kept_once_however_many_calls_write_it() {
    let mut world = World::with_small_snapshots("");
    world.write("db", vec![b'x'; 17 << 20]);
    let mut states = vec![world.tree()];
    for turn in 0..2 {
        let mut talk = Talk::start(&mut world);
        talk.shell(": <> db").ok();
        for call in 0..3 {
            talk.shell(&format!("echo {turn} {call} >> db")).ok();
        }
        assert_eq!(talk.finish()["lost"].to_string(), "[]");
        states.push(world.tree());
    }
    assert_eq!(world.path("~/.local/share/backstay/undo/files").read_dir().unwrap().count(), 2);
    for state in states.iter().rev().skip(1) {
        let said = world.undo();
        assert_eq!(&world.tree(), state, "{said}");
    }
    world.redo();
    assert_eq!(world.tree(), states[1]);
}

#[test]
fn the_next_try_heeds_what_the_user_has_done_since_the_failure() {
    with_own_mounts(|| {
        let world = World::unregistered();
        let disk = SmallDisk::mount(&world.project, 8);
        world.run(&["project", "add"]).ok();
        world.init_git();
        world.outside("git switch -qc side; git commit -qm side --allow-empty; git switch -q main; seq 3000 > list").ok();
        world.turn("git branch -D side; sed -i 1d list");
        disk.fill(0);
        world.run(&["undo", "--yes"]).fails(1);
        disk.free();
        world
            .outside(
                "echo users >> list; git reflog expire --expire=now --all; git gc -q --prune=now",
            )
            .ok();
        assert_has(&world.undo(), "git has since pruned");
        assert_eq!(world.outside("git fsck; sed -n '1p;$p' list").ok(), "1\nusers\n");

        // A part that was given up still stands.
        world.turn("sed -i 1d list");
        disk.fill(0);
        world.run(&["undo", "--yes", "list"]).fails(1);
        world.run(&["undo", "--yes", "--partial"]).ok();
        disk.free();
        world.run(&["undo", "--yes", "list"]).ok();
        assert_eq!(world.outside("head -1 list").ok(), "1\n");
    });
}
