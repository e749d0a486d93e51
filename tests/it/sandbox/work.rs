//! Ordinary work succeeds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::world::{Ran, World, assert_has, binary};

const GIT_WORK: &str = "set -e; mkdir dir; echo a > dir/a; git add -A; git commit -qm a
    echo b >> dir/a; git stash -q; git stash pop -q; git commit -qam b
    git mv dir moved; git commit -qm moved
    git branch side HEAD~2; git checkout -q side; echo c > c; git add c; git commit -qm c; git rebase -q @{-1}
    git gc -q; echo dirty >> c; touch untracked; git status --porcelain";

#[test]
fn git_works_in_a_repository_a_worktree_and_a_submodule() {
    for setup in [
        "ln -s . ~/here && echo app",
        "git worktree add -q ~/tree && echo tree",
        "git clone -q . ~/lib && git submodule -q add ~/lib sub && echo app/sub",
    ] {
        let mut world = World::unregistered();
        world.write(".gitignore", ".env\n");
        world.init_git();
        world.project = world.home.join(world.outside(setup).ok().trim());
        world.write(".env", "KEY=made-up");
        world.run(&["project", "add"]).ok();
        let inside = world.inside(GIT_WORK).ok();
        assert_eq!(inside, " M c\n?? untracked\n");
        assert_eq!(world.outside("git status --porcelain").ok(), inside);
        world.only_outside("git config a.b c");
    }
}

#[test]
fn programs_talk_to_their_own_as_they_do_outside() {
    let world = World::new();
    world.write("talk.py", include_str!("talk.py"));
    world.write("child.c", "int answer = 42;\nint main(void) { return 0; }\n");
    let debug = "cc -g child.c -o child && gdb -nx -q -batch -ex 'break main' -ex run -ex 'print answer' ./child 2>&1 | tail -1";
    let line = format!(
        "set -e; python3 talk.py; test -f \"$(mktemp)\"; cat <(echo substituted) > /dev/stdout; {debug}"
    );
    let inside = world.inside(&line).ok();
    assert_has(&inside, "= 42");
    assert_eq!(inside, world.outside(&format!("export TMPDIR=$PWD; {line}")).ok());
}

#[test]
fn odd_paths_work() {
    let mut world = World::unregistered();
    world.home = world.home.join(OsStr::from_bytes(b"a home, with:\n\xff"));
    world.project = world.home.join(OsStr::from_bytes(b"my app\n\xfe"));
    world.set_env("HOME", world.home.clone());
    for path in ["odd \n/.env", "~/.ssh/id_rsa", "~/.cache/seed"] {
        world.write(path, "made-up\n");
    }
    world.run(&["project", "add"]).ok();
    let line = "git init -q && touch new ~/.cache/new \"$SCRATCH/new\" && git add -A && git ls-files && cat */.env ~/.cache/seed && ls ~/.ssh";
    assert_eq!(world.inside(line).ok(), "new\nmade-up\n");
    assert!(world.path("new").exists() && !world.path("~/.cache/new").exists());
}

#[test]
fn sandbox_run_passes_on_status_and_streams() {
    let world = World::unregistered();
    let run = format!("'{}' sandbox run", binary().display());
    let ran =
        world.outside(&format!("printf 'in\\0put' | {run} -- sh -c 'cat; echo err >&2; exit 7'"));
    assert_eq!(
        (ran.status, ran.stdout.as_str(), ran.stderr.as_str()),
        (Some(7), "in\0put", "err\n")
    );
    world.outside(&format!("{run} -- sh -c 'echo reopened > /dev/stdout' > ~/log")).ok();
    assert_eq!(world.read("~/log"), "reopened\n");
    world.inside("kill -TERM $$").fails(143);
    assert_has(
        &world.run(&["sandbox", "run", "--", "no-such-program"]).fails(127),
        "no-such-program",
    );
    world.write("sub/file", "");
    assert_eq!(world.run(&["sandbox", "run", "--workdir", "sub", "--", "ls"]).ok(), "file\n");
    assert_eq!(world.outside("ls -A ~/.local/share/backstay/conversations").ok(), "");
}

#[test]
fn a_call_reads_no_folder_of_a_project_that_has_not_changed() {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

    let mut world = World::new();
    world.write(".gitignore", "build\n");
    world.write("build/deep/file", "");
    let reads = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    reads.add_watch(&world.path("build/deep"), AddWatchFlags::IN_OPEN).unwrap();
    let mut talk = crate::support::talk::Talk::start(&mut world);
    talk.shell("echo hi").ok();
    assert!(reads.read_events().is_ok(), "the first search reads it");
    talk.shell("echo hi > new").ok();
    talk.read("new").ok();
    talk.finish();
    assert!(reads.read_events().is_err(), "a later call read it again");
}

#[test]
fn a_job_outlives_the_pool_thread_that_asked_for_it() {
    let mut world = World::new();
    let mut talk = crate::support::talk::Talk::start(&mut world);
    talk.job("cat").ok();
    let threads =
        || -> Ran { world.outside(&format!("cat /proc/{}/task/*/comm", talk.child.id())) };
    assert_has(&threads().stdout, "tokio");
    crate::support::world::eventually("the pool's threads retire", || {
        !threads().stdout.contains("tokio")
    });
    assert_has(&talk.tell_job("still here"), "still here");
    talk.finish();
}
