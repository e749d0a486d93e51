//! Git's state comes back by its meaning, however the repository stores it.

use crate::support::terminal::{Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks};

/// Options of `git init`, and what follows it.
pub const FORMATS: [(&str, &str); 6] = [
    ("", ":"),
    ("", "git config index.version 4"),
    ("", "git config core.splitIndex true"),
    ("--ref-format=reftable", ":"),
    ("--object-format=sha256", "git config core.splitIndex true"),
    ("--ref-format=reftable --object-format=sha256", "git config core.splitIndex true"),
];

impl World {
    pub(super) fn init_git_as(&mut self, (options, then): (&str, &str)) {
        if let Some(newer) = std::env::var_os("BACKSTAY_TEST_NEW_GIT") {
            let mut path = self.visible_tools(newer.as_ref()).join("bin:").into_os_string();
            path.extend(
                self.env.iter().filter(|(name, _)| name == "PATH").map(|(_, it)| it.as_os_str()),
            );
            self.set_env("PATH", path);
        }
        self.write(
            "~/.gitconfig",
            "[user]\nname = Test\nemail = test@example.invalid\n[core]\nfsync = none\n",
        );
        self.outside(&format!("set -e; git init -q -b main {options}; {then}; git add -A; git commit -qm first --allow-empty")).ok();
    }

    /// All but the branch `mine`. It writes nothing.
    pub(super) fn git_state(&self) -> String {
        let line = "git show-ref --head -d | grep -v /mine; git symbolic-ref -q HEAD; git ls-files --stage; git stash list";
        self.outside(line).ok()
    }

    /// No sandbox lets a command rewrite git's config.
    fn migrate_in_a_turn(&self, format: &str) {
        let line = format!("git refs migrate --ref-format={format}");
        self.run(&["sandbox", "run", "--sandbox", "local", "--", "bash", "-c", &line]).ok();
    }

    pub(super) fn assert_git_is_sound(&self) {
        self.outside("git fsck --no-dangling && git status").ok();
    }
}

fn repository(format: (&str, &str)) -> World {
    let mut world = World::new();
    world.write("a", "one\n");
    world.init_git_as(format);
    world.outside("git tag -a v1 -m one; git branch old; echo stashed > a; git stash -q; git pack-refs --all").ok();
    world
}

#[test]
fn every_format_comes_back_around_what_the_user_has_done_since() {
    let turn = "touch f{1..30}; git add -A; git commit -qm second; git tag -d v1; git branch -D old
        git stash drop; echo x > a; git stash -q; git switch -qc new; touch staged; git add staged";
    for format in FORMATS {
        let world = repository(format);
        let before = world.git_state();
        world.turn(turn);
        let after = world.git_state();
        world.outside("git branch mine; touch a; git status; git -c splitIndex.sharedIndexExpire=now -c splitIndex.maxPercentChange=0 update-index --force-write-index; git pack-refs --all").ok();
        for state in [&before, &after, &before] {
            let said = if state == &before { world.undo() } else { world.redo() };
            assert_eq!(&world.git_state(), state, "{format:?}\n{said}");
            world.assert_git_is_sound();
        }
        assert_eq!(
            world.outside("git log -1 --format=%s mine; git describe; git status -s").ok(),
            "second\nv1\n"
        );
    }
}

#[test]
fn a_branch_that_the_user_has_moved_stays_and_so_does_a_stash_that_they_have_changed() {
    for format in [FORMATS[0], FORMATS[5]] {
        let world = repository(format);
        world.turn(
            "git commit -qm second --allow-empty; echo x > a; git stash -q; git branch -D old",
        );
        world.outside("git commit -qm users --allow-empty; git stash drop 'stash@{1}'; git branch old/mine").ok();
        let before = world.git_state();
        assert_has(&world.undo(), "you have moved it since");
        assert_eq!(world.git_state(), before, "{format:?}");
        world.assert_git_is_sound();
    }
}

#[test]
fn nothing_is_restored_onto_what_git_has_pruned() {
    for format in [FORMATS[0], FORMATS[3]] {
        let world = repository(format);
        world
            .outside("git switch -qc side; git commit -qm side --allow-empty; git switch -q main")
            .ok();
        world.turn("git branch -D side; git stash clear");
        world.outside("git reflog expire --expire=now --all; git gc -q --prune=now").ok();
        assert_has(&world.undo(), "git has since pruned");
        world.assert_git_is_sound();
    }
}

#[test]
fn refs_that_were_migrated_since_come_back_in_their_new_format() {
    for (format, other) in [(FORMATS[0], "reftable"), (FORMATS[3], "files")] {
        let mut world = World::new();
        // Older gits migrate no reflog.
        world.init_git_as((format.0, "git config core.logAllRefUpdates false"));
        let before = world.git_state();
        world.turn("git commit -qm second --allow-empty; git switch -qc new");
        world.outside(&format!("git refs migrate --ref-format={other}")).ok();
        let said = world.undo();
        assert_eq!(world.git_state(), before, "{said}");
        world.assert_git_is_sound();
    }
}

#[test]
fn a_turn_that_migrates_refs_is_undone_whole_or_left_whole() {
    for (format, other) in [(FORMATS[0], "reftable"), (FORMATS[3], "files")] {
        let mut world = World::new();
        world.init_git_as((format.0, "git config core.logAllRefUpdates false"));
        world.outside("git branch deep/packed; git pack-refs --all; git branch deep/loose").ok();
        let state = || world.git_state() + &world.outside("git rev-parse --show-ref-format").ok();
        let before = state();
        world.migrate_in_a_turn(other);
        let after = state();
        world.turn("git commit -qm second --allow-empty");
        world.undo();
        for wanted in [&before, &after] {
            let said = if wanted == &before { world.undo() } else { world.redo() };
            assert_eq!(&state(), wanted, "{said}");
            assert_lacks(&said, "leaves");
            world.assert_git_is_sound();
        }
        for (work, its_end) in [
            ("git worktree add -q --detach ~/mine", "git worktree remove ~/mine"),
            ("git branch mine", "git rev-parse mine"),
        ] {
            world.outside(work).ok();
            assert_has(&world.undo(), "you have worked in this repository since");
            assert_eq!(state(), after);
            world.assert_git_is_sound();
            world.outside(its_end).ok();
            world.redo();
        }
        world.migrate_in_a_turn(if other == "files" { "reftable" } else { "files" });
        world.run(&["undo", "--yes", "--all"]).ok();
        world.outside("git fsck && git rev-parse mine").ok();
    }
}

#[test]
fn head_stays_if_its_branch_cannot_come_back() {
    for format in [FORMATS[0], FORMATS[3]] {
        let world = repository(format);
        world.inside("git branch -m main main/x");
        world.outside("git branch main/mine").ok();
        let before = world.git_state();
        assert_has(&world.undo(), "the branch that it named cannot come back");
        assert_eq!(world.git_state(), before);
    }
}

#[test]
fn a_name_that_was_a_ref_and_is_a_folder_of_refs_comes_back() {
    let lines = [
        "git branch -m feat feat/x",
        "git branch -m deep/er/x deep",
        "git branch -D old; git branch old/x",
        "git tag -d v1; git tag v1/rc",
    ];
    for (format, line) in [0, 3].into_iter().flat_map(|at| lines.map(|line| (FORMATS[at], line))) {
        let world = repository(format);
        world.outside("git branch feat; git branch deep/er/x").ok();
        let before = world.git_state();
        // A rename is made, and then fails to write the config.
        world.inside(line);
        let after = world.git_state();
        assert_ne!(before, after);
        for state in [&before, &after, &before] {
            let said = if state == &before { world.undo() } else { world.redo() };
            assert_eq!(&world.git_state(), state, "{format:?} {line}\n{said}");
            world.assert_git_is_sound();
        }
        world.outside(&format!("set -e; {line}")).ok();
    }
}

#[test]
fn a_reftable_that_came_or_went_whole_is_undone_whole() {
    let mut world = World::new();
    world.init_git_as(FORMATS[0]);
    let make = "git init -q --ref-format=reftable inner; git -C inner commit -qm one --allow-empty";
    world.round_trip(make);
    world.turn(make);
    world.turn("git -C inner commit -qm two --allow-empty");
    let said = [world.undo(), world.undo()];
    assert!(!world.path("inner").exists(), "{said:?}");
    world.outside(make).ok();
    let log = || world.outside("git -C inner fsck; git -C inner log --format=%s").ok();
    world.turn("git -C inner commit -qm two --allow-empty");
    world.turn("git -C inner worktree add -q ../linked");
    world.run(&["undo", "--yes", "--all"]).ok();
    assert_eq!((log().as_str(), world.path("linked").exists()), ("one\n", false));
}

#[test]
fn a_push_to_a_bare_repository_is_named_and_leaves_it_sound() {
    let world = World::new();
    world.init_git();
    world.outside("git clone -q --bare . remote.git").ok();
    world.turn("git commit -qm second --allow-empty; git push -q ./remote.git main");
    world.outside("git push -q ./remote.git main:mine").ok();
    assert_has(&world.undo(), "git's state in remote.git: main");
    let left = world.outside(
        "cd remote.git; git fsck; git log -1 --format=%s main; git log -1 --format=%s mine",
    );
    assert_eq!(left.ok(), "first\nsecond\n");
}

#[test]
fn the_footer_names_a_reftables_branch() {
    let (mut world, _server) = scripted(Vec::new());
    world.init_git_as(FORMATS[3]);
    world.outside("git switch -qc topic; git tag a; git tag b").ok();
    Terminal::start(&world, &world.backstay(&[]), 120, 24).wait_for("topic");
}

#[test]
fn a_copy_that_git_has_replaced_goes_with_the_turn() {
    let world = World::with_small_snapshots("");
    world.write("a", "file");
    world.write("b/inner", "in a folder");
    world.init_git();
    world.write("left-out", vec![b'x'; 1_100_000]);
    world.snapshot();
    world.turn("mv a a.bak; mv b b.bak; git checkout -q a b");
    let said = world.undo();
    assert_eq!(
        world.outside("ls; cat a b/inner").ok(),
        "a\nb\nleft-out\nfilein a folder",
        "{said}"
    );
}
