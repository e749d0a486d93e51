//! Damage, a second instance, kills, and the store's caps.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, eventually};

#[test]
fn a_missing_or_damaged_copy_is_said_before_anything_is_written() {
    for harm in [
        "DELETE FROM blobs WHERE hash = ?",
        "UPDATE blobs SET data = CAST(substr(data, 1, length(data) - 1) || 'x' AS BLOB) WHERE hash = ?",
    ] {
        let world = World::new();
        world.outside("printf precious > a; printf other > b").ok();
        world.turn("echo changed | tee a > b");
        assert_eq!(world.store().execute(harm, [blake3::hash(b"precious").as_bytes()]).unwrap(), 1);
        let after = world.tree();
        assert_has(
            &world.run(&["undo", "--yes"]).fails(1),
            "the saved copy of a is missing or damaged",
        );
        assert_eq!(world.tree(), after);
        world.run(&["undo", "--yes", "--partial"]).ok();
        assert_eq!(world.read("a") + &world.read("b"), "changed\nother");
    }
}

#[test]
fn with_no_snapshot_every_change_asks_first() {
    for has_journal in [true, false] {
        let mut world = World::new();
        world.configure(&format!("[undo]\njournal = {has_journal}\n"));
        world.write("a", "x");
        world.write("~/.local/share/backstay/undo", "a file in the place of the store");
        let before = world.tree();
        let mut talk = Talk::start(&mut world);
        assert_has(&talk.shell("rm a").refused("destructive"), "no snapshot");
        assert_has(&talk.write("a", "y").refused("destructive"), "no snapshot");
        assert_eq!(talk.unread("echo > a; touch b c").exits, ["destructive"]);
        talk.shell("cat a").ok();
        talk.finish();
        assert_has(&talk.notices(), "undo does not cover this turn");
        assert_ne!(world.inside("echo > a || touch b || touch c").status, Some(0));
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn a_newer_store_is_left_alone() {
    let world = World::new();
    world.turn("touch a");
    world.store().pragma_update(None, "user_version", 99).unwrap();
    assert_has(&world.run(&["undo", "--yes"]).fails(1), "has format 99");
    assert_has(&world.inside("touch b").stderr, "has format 99");
}

#[test]
fn two_instances_share_a_project() {
    let mut world = World::new();
    let before = world.tree();
    let mut first = Talk::start(&mut world);
    let mut second = Talk::start(&mut world);
    for round in 0..3 {
        first.shell(&format!("echo {round} >> first")).ok();
        second.shell(&format!("echo {round} >> second")).ok();
    }
    assert_has(&world.run(&["undo", "--yes"]).fails(1), "still running in another Backstay");
    assert_eq!(
        [first.finish(), second.finish()].map(|turn| turn["changed"].to_string()),
        [r#"["first"]"#, r#"["second"]"#]
    );
    world.undo();
    assert_eq!(world.outside("cat *").ok(), "0\n1\n2\n");
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_call_that_was_killed_can_be_undone() {
    let mut world = World::new();
    world.write("a", "old");
    let before = world.tree();
    let talk = Talk::start(&mut world);
    talk.server.push(Step::shell("echo new > a; touch ready; sleep 9999"));
    eventually("the call has written", || world.path("ready").exists());
    drop(talk);
    let ran = world.run(&["undo", "--yes"]);
    assert_has(&ran.stderr, "was stopped during a call");
    assert_eq!(world.tree(), before);
}

#[test]
fn kills_lose_nothing() {
    let kills = std::env::var("BACKSTAY_TEST_KILLS").map_or(50, |count| count.parse().unwrap());
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(4);
    let mutate = "for n in {0..19}; do echo turn >> d$((n % 4))/f$n; done; rm -r d3; mv d2 moved; echo file > d3; mkdir -p new/deep; touch new/deep/{a,b}";
    let edit = |random: &mut fastrand::Rng| {
        (0..20).for_each(|n| {
            drop(world.write(&format!("d{}/f{n}", n % 4), random.u64(..).to_string().repeat(500)))
        })
    };
    let start = |arguments: &[&str]| {
        world.backstay(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut in_snapshot = 0;
    let mut in_call = 0;
    let mut in_restore = 0;
    let mut span = Duration::ZERO;
    for kill in 0..kills {
        edit(&mut random);
        let before = world.tree();
        let mut victim = if kill % 2 == 0 {
            let started = Instant::now();
            world.turn(mutate);
            span = started.elapsed();
            let mut undo = start(&["undo", "--yes"]);
            // Its first step removes this file.
            while world.path("d3").is_file() && kill % 8 != 0 && undo.try_wait().unwrap().is_none()
            {
                std::thread::yield_now();
            }
            std::thread::sleep(if kill % 8 == 0 {
                span.mul_f64(random.f64() / 2.0)
            } else {
                Duration::from_micros(random.u64(..6000))
            });
            undo
        } else {
            let run = start(&["sandbox", "run", "--", "bash", "-c", mutate]);
            std::thread::sleep(span.mul_f64(random.f64()));
            run
        };
        victim.kill().unwrap();
        // The pipe closes when the last process of its sandbox has gone.
        victim.wait_with_output().unwrap();
        in_snapshot += usize::from(kill % 2 == 1 && world.tree() == before);
        let next = world.run(&["diff"]);
        in_call += usize::from(next.stderr.contains("during a call"));
        in_restore += usize::from(next.stderr.contains("finished what"));
        if !next.ok().is_empty() {
            world.undo();
        }
        assert_eq!(world.tree(), before, "after kill {kill}");
    }
    println!(
        "kills: {in_snapshot} before the first write, {in_call} in or just after a call, {in_restore} in a restore"
    );
    assert!(in_snapshot > 0 && in_call > 0 && in_restore > 0);
}

#[test]
fn the_store_keeps_to_its_size_and_age() {
    let world = World::new();
    world.configure("[undo]\nmax_mb = 3\n");
    world.outside("head -c 500K /dev/urandom > a").ok();
    for _ in 0..9 {
        world.turn("head -c 500K /dev/urandom > a");
    }
    let status: serde_json::Value =
        serde_json::from_str(&world.run(&["status", "--json"]).ok()).unwrap();
    assert!((500_000..3 << 20).contains(&status["undo"]["bytes"].as_u64().unwrap()), "{status}");
    world.round_trip("head -c 500K /dev/urandom > a");
    world.undo();

    world.turn("touch b");
    world.store().execute("UPDATE turns SET at = at - 31 * 86400", []).unwrap();
    world.snapshot();
    assert_has(&world.run(&["undo", "--yes"]).fails(1), "nothing to undo");
    world.round_trip("rm a");
}

#[test]
fn the_newest_undo_can_be_redone_however_full_the_store_is() {
    let world = World::new();
    world.configure("[undo]\nmax_mb = 3\n");
    for name in ["a", "b"] {
        world.turn(&format!("head -c 1M /dev/urandom > {name}"));
    }
    let after = world.tree();
    world.run(&["undo", "--yes", "--all"]).ok();
    world.turn("head -c 2M /dev/urandom > c");
    world.outside("rm c").ok();
    world.redo();
    assert_eq!(world.tree(), after);
}
