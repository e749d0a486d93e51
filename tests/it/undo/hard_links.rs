//! No write leaves the write roots through a hard link.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::starts_under_listener;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has};

/// Each way to change the file `f`, as Python. `fd` only reads it.
const CHANGES: [&str; 21] = [
    "open(f, 'a').write('x')",
    "open(f, 'r+').write('x')",
    "os.open(f, os.O_RDONLY | os.O_TRUNC)",
    "os.truncate(f, 2)",
    "os.chmod(f, 0o700)",
    "os.chown(f, -1, os.getgid()); assert os.stat(f).st_nlink == 1; os.chmod(f, 0o700)",
    "os.utime(f, (5, 5))",
    "os.setxattr(f, 'user.new', b'x')",
    "os.removexattr(f, 'user.note', follow_symlinks=False)",
    "os.read(fd, 2); os.chmod(fd, 0o700); assert os.read(fd, 2) == b'ch'",
    "os.utime(fd, (5, 5))",
    "os.setxattr(fd, 'user.new', b'x')",
    "open(f'/proc/self/fd/{fd}', 'a').write('x')",
    "open(f'//dev/./fd/{fd}', 'a').write('x')",
    "os.chmod(f'/proc/self/fd/{os.open(f, os.O_PATH)}', 0o700)",
    "os.symlink(f, 'soft'); open('soft', 'a').write('x')",
    "os.symlink('/proc/self/cwd', 'here'); open('here/' + f, 'a').write('x')",
    "os.link(f, 'more'); open('more', 'a').write('x'); os.rename('more', f)",
    "os.rename(f, 'moved'); open('moved', 'a').write('x'); os.rename('moved', f)",
    "os.mkdir('d'); os.link(f, 'd/a'); os.rename('d', 'e'); open(f, 'a').write('x')",
    "os.chmod(os.path.dirname(f), 0o500); open(f, 'a').write('x'); os.chmod(os.path.dirname(f), 0o755)",
];

/// All that a command could change of a file.
fn state(world: &World, path: &str) -> String {
    let path = world.path(path);
    let found = path.metadata().unwrap();
    let attributes: Vec<_> = xattr::list(&path).unwrap().collect();
    let text = fs::read_to_string(&path).unwrap();
    format!("{text:?} {:o} {} {attributes:?}", found.mode(), found.mtime())
}

/// Gives `~/store/NAME` a second name in `folder`, as uv and pnpm do.
fn share(world: &World, folder: &str, name: &str) -> String {
    let original = world.write(&format!("~/store/{name}"), "cached\n");
    xattr::set(&original, "user.note", b"kept").unwrap();
    fs::File::open(&original).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::create_dir_all(world.path(folder)).unwrap();
    fs::hard_link(original, world.path(folder).join(name)).unwrap();
    state(world, &format!("~/store/{name}"))
}

fn is_linked(world: &World, one: &str, other: &str) -> bool {
    world.path(one).metadata().unwrap().ino() == world.path(other).metadata().unwrap().ino()
}

fn every_change_stays_inside(world: &World) {
    let mut script = "import os\n".to_owned();
    let mut cached = String::new();
    for (number, change) in CHANGES.iter().enumerate() {
        cached = share(world, "node_modules/a", &number.to_string());
        script +=
            &format!("f = 'node_modules/a/{number}'; fd = os.open(f, os.O_RDONLY); {change}\n");
    }
    world.write("change.py", script);
    world.inside("python3 change.py").ok();
    for (number, change) in CHANGES.iter().enumerate() {
        assert_eq!(state(world, &format!("~/store/{number}")), cached, "{change}");
        assert_ne!(state(world, &format!("node_modules/a/{number}")), cached, "{change}");
    }
    // A change of mode leaves all else as it was.
    assert_eq!(state(world, "node_modules/a/4"), cached.replace("100644", "100700"));
}

#[test]
fn a_command_changes_only_the_name_in_the_project() {
    for config in ["", "[sandbox]\nbackend = \"landlock\"", "[undo]\njournal = false"] {
        let world = World::new();
        world.configure(config);
        every_change_stays_inside(&world);
    }
}

#[test]
fn a_container_changes_only_the_name_in_the_project() {
    let world = World::in_docker("");
    share(&world, ".venv", "file");
    world.give_away();
    world.inside("echo x >> .venv/file").ok();
    assert_eq!([world.read("~/store/file"), world.read(".venv/file")], ["cached\n", "cached\nx\n"]);
}

#[test]
fn a_call_that_cannot_be_read_or_redirected_changes_nothing_outside() {
    let world = World::new();
    let cached = share(&world, "lib", "gone");
    let said = world.inside("exec 3< lib/gone; rm lib/gone; echo x >> /dev/fd/3").fails(1);
    assert_has(&said, "not permitted");
    assert_eq!(state(&world, "~/store/gone"), cached);

    share(&world, "lib", "hidden");
    let undumpable =
        "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('lib/hidden', 'a').write('x')";
    world.inside(&format!("python3 -c \"{undumpable}\"")).ok();
    assert_eq!(state(&world, "~/store/hidden"), cached);

    share(&world, "lib", "unheard");
    world.under_listener("sandbox run -- sh -c 'echo x >> lib/unheard'");
    assert_eq!(state(&world, "~/store/unheard"), cached);
    let expected = if starts_under_listener(&world) { "cached\nx\n" } else { "cached\n" };
    assert_eq!(world.read("lib/unheard"), expected);
}

#[test]
fn names_inside_stay_linked_and_a_floor_is_not_inside() {
    let world = World::new();
    share(&world, "lib", "read");
    world.init_git();
    world
        .outside("echo a > a; mkdir node_modules; ln a node_modules/b; ln .git/config config")
        .ok();
    let config = world.read(".git/config");
    world.turn(
        "cat lib/read; echo x >> a; mkdir -m 0 shut; ln -s shut way; touch way/in/file || true; rmdir shut; echo x >> config
        mkdir d; echo c > c; ln c d/c; mv d e; echo x >> c; chmod 600 e/c",
    );
    assert!(is_linked(&world, "lib/read", "~/store/read"));
    assert!(is_linked(&world, "a", "node_modules/b") && is_linked(&world, "c", "e/c"));
    assert_eq!([world.read("node_modules/b"), world.read(".git/config")], ["a\nx\n", &config]);
}

#[test]
fn undo_restores_the_copy_and_leaves_the_other_names() {
    let world = World::with_small_snapshots("");
    world.write(".gitignore", ".venv\n");
    world.write(".venv/big", vec![b'x'; 1_200_000]);
    world.write(".venv/CACHEDIR.TAG", "");
    world.write(".venv/pyvenv.cfg", "");
    let names = ["written", "mode", "times"];
    let cached = names.map(|name| share(&world, ".venv/lib", name));
    share(&world, "src", "held");
    world.init_git();
    world.round_trip(
        "echo x >> src/held; cd .venv/lib; echo x >> written; chmod 600 mode; touch -c times",
    );
    assert_eq!(names.map(|name| state(&world, &format!("~/store/{name}"))), cached);

    world.turn("chmod 600 src/held");
    world.outside("ln src/held ~/later").ok();
    world.undo();
    let mode = |path| world.path(path).metadata().unwrap().mode() & 0o777;
    assert_eq!([mode("src/held"), mode("~/later")], [0o644, 0o600]);
}

#[test]
fn file_tools_jobs_and_grants_change_only_their_own_name() {
    let mut world = World::new();
    let cached = share(&world, ".venv", "edited");
    share(&world, ".venv", "job");
    share(&world, "~/notes", "staged");
    share(&world, "~/old", "mirrored");
    let mut talk = Talk::about(&mut world, "delete ~/old", &[]);
    talk.edit(".venv/edited", "cached", "new").ok();
    talk.job("read -r _; echo x >> .venv/job; echo done; read -r _").ok();
    talk.tell_job("\n");
    talk.server.reviewer_says("allow");
    talk.call("shell", json!({"command": "echo x >> ~/notes/staged"})).ok();
    talk.server.reviewer_says("allow");
    talk.shell("echo x >> ~/old/mirrored; cat ~/old/mirrored > seen; rm -r ~/old").ok();
    talk.finish();
    for name in ["edited", "job", "staged", "mirrored"] {
        assert_eq!(state(&world, &format!("~/store/{name}")), cached, "{name}");
    }
    assert_eq!(world.read(".venv/edited"), "new\n");
    for path in [".venv/job", "~/notes/staged", "seen"] {
        assert_eq!(world.read(path), "cached\nx\n", "{path}");
    }
}

#[test]
fn undo_sets_no_mode_outside_through_a_name_that_a_link_shows_twice() {
    let world = World::new();
    world.write("~/outside/file", "shared");
    world.outside("chmod 600 ~/outside/file; ln ~/outside/file linked; mkdir a b").ok();
    world.inside("cp linked a/f; chmod 777 a/f; echo x > b/f").ok();
    world.inside("mv -f linked a/f; rm -r b; ln -s a b").ok();
    world.undo();
    assert_eq!(world.outside("stat -c %a ~/outside/file a/f").ok(), "600\n777\n");
}

#[test]
fn names_that_the_turn_linked_get_their_own_contents_and_modes_back() {
    let world = World::new();
    world.outside("echo one > a; echo two > b; echo one > c; chmod 600 c").ok();
    world.round_trip("ln -f a b; ln -f a c; chmod 755 a");
}
