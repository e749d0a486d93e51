//! The folder listings that a large project keeps between runs hide no mask and no floor.

use std::fs;

use crate::support::world::{World, assert_has, assert_lacks, eventually};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nhiddenhiddenhiddenhiddenhiddenhiddenhiddenhiddenhidden\n-----END PRIVATE KEY-----\n";
const LISTINGS: &str = "~/.local/share/backstay/index";

fn large_project() -> World {
    let world = World::new();
    world.outside("mkdir -p many a/b/c; cd many; touch {1..600}.txt").ok();
    world.write("a/tracked.json", KEY);
    world.init_git();
    world.write("a/b/c/settings.json", "{}");
    world
}

/// A folder that has only just changed is not kept, so this runs until the listings rest.
fn let_them_settle(world: &World) {
    let mut last = String::new();
    eventually("the listings rest", || {
        world.inside("sleep 0.02").ok();
        std::mem::replace(&mut last, world.listing(LISTINGS)) == last
    });
}

#[test]
fn each_change_between_runs_is_seen() {
    let world = large_project();
    world.write("~/key", KEY);
    assert_has(&world.inside("cat a/tracked.json").ok(), "hidden");
    for (change, line) in [
        ("cp ~/key a/b/c/.env", "cat a/b/c/.env"),
        // The folder's own time can be set back, as archivers do.
        ("touch -r many ~/time; cp ~/key many/id.pem; touch -r ~/time many", "cat many/id.pem"),
        ("cat ~/key > a/b/c/settings.json", "cat a/b/c/settings.json"),
        ("git rm -q --cached a/tracked.json", "cat a/tracked.json"),
        ("mv a/b many/moved", "cat many/moved/c/.env"),
        ("echo mine > a/.envrc", "echo hidden > a/.envrc; cat a/.envrc"),
    ] {
        let_them_settle(&world);
        world.outside(change).ok();
        let output = world.inside(&format!("{line}; echo ran")).ok();
        assert_has(&output, "ran");
        assert_lacks(&output, "hidden");
    }
}

#[test]
fn new_globs_and_damage_make_them_void() {
    let world = large_project();
    world.write("a/b/.env", "hidden");
    world.write("many/7.txt", "hidden");
    let_them_settle(&world);
    world.configure("sandbox.mask = ['**/7.txt']");
    assert_lacks(&world.inside("cat many/7.txt").stdout, "hidden");
    for damage in [|bytes: &mut Vec<u8>| bytes.truncate(40), |bytes: &mut Vec<u8>| bytes[70] ^= 1] {
        let_them_settle(&world);
        for file in fs::read_dir(world.path(LISTINGS)).unwrap().map(|it| it.unwrap().path()) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        let output = world.inside("cat a/b/.env; echo ran").ok();
        assert_has(&output, "ran");
        assert_lacks(&output, "hidden");
    }
}
