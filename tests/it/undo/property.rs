//! One property over all that undo must survive: whatever random turns do, and whenever the disk fills,
//! undo leads through the states that there were back to the first, and redo back to the last.
//!
//! `BACKSTAY_TEST_SEEDS=FROM..TO` runs other seeds, as `make soak` does.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;

use super::git_formats::FORMATS;
use super::random::{hard_operations, operations, path};
use crate::support::disk::{SmallDisk, with_own_mounts};
use crate::support::world::{Ran, World};

/// The turns' part of the project.
#[derive(Debug, Clone, PartialEq)]
struct State {
    /// Each path's mode, content and extended attributes.
    files: BTreeMap<PathBuf, String>,
    git: String,
}

struct Trial {
    // It is unmounted before the world is removed.
    disk: SmallDisk,
    world: World,
    random: Rng,
    /// All that was done and said, for a failure's message.
    story: String,
    /// Whether the disk fills in this trial.
    fills: bool,
}

fn attributes(path: &Path) -> Vec<(std::ffi::OsString, Vec<u8>)> {
    let mut names: Vec<_> = xattr::list(path).unwrap().collect();
    names.sort();
    names.into_iter().map(|name| (name.clone(), xattr::get(path, name).unwrap().unwrap())).collect()
}

/// What the other random tests leave out: ACLs, links into and out of a left-out folder, swaps and git.
fn more_operations(random: &mut Rng) -> String {
    let one = |random: &mut Rng| {
        let mut place = || format!("{}{}", random.choice(["", "", "gap/"]).unwrap(), path(random));
        let p = place();
        let q = place();
        let n = random.u16(..);
        match random.u32(..20) {
            0 => format!("setfacl -P -m u:0:r,g::- {p}"),
            1 => format!("setfacl -P -d -m g:0:rwx {p}"),
            2 => format!("setfacl -P -b {p}"),
            3 => format!("setfattr -h -n user.note -v {n} {p}"),
            4 | 5 => format!("mkdir -p gap/linked; ln -fT {p} gap/linked/{}", n % 2),
            6 => format!("echo {n} >> gap/linked/{}", n % 2),
            7 => format!("ln -fT gap/linked/{} {p}", n % 2),
            8 => format!("mv -T {p} swap && {{ mv -T {q} {p}; mv -T swap {q}; }}"),
            9 => format!("mv -T {p} copy{n} && cp -aT copy{n} {p}"),
            10 | 11 => format!("git add -A; git commit -qm {n}"),
            12 => format!("git switch -qc branch{}", n % 3),
            13 => format!("git branch -D branch{}; git tag -d tag{}", n % 3, n % 2),
            14 => format!("git tag -fa tag{} -m {n}", n % 2),
            15 => format!("git stash -q {}", random.choice(["", "", "pop", "drop"]).unwrap()),
            16 => format!("git add {p}; git checkout -q {q}"),
            17 => "git reset -q --hard HEAD~".to_owned(),
            18 => "git pack-refs --all".to_owned(),
            _ => "git gc -q".to_owned(),
        }
    };
    (0..random.usize(3..8)).map(|_| one(random)).collect::<Vec<_>>().join("; ")
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut world, disk) = World::on_small_disk(96);
        let mut random = Rng::with_seed(seed);
        world.write(".gitignore", "*.log\ngap*\nuser\n");
        world.write("gap/ballast", vec![b'x'; 1_100_000]);
        world.outside(
            &[operations(&mut random, "start"), operations(&mut random, "start")].join("; "),
        );
        world.init_git_as(FORMATS[seed as usize % FORMATS.len()]);
        world.outside(
            &[
                hard_operations(&mut random),
                more_operations(&mut random),
                more_operations(&mut random),
            ]
            .join("; "),
        );
        let fills = random.bool();
        Self { disk, world, random, story: format!("seed {seed}\n"), fills }
    }

    fn state(&self) -> State {
        let mut tree = self.world.tree();
        tree.retain(|path, _| !path.starts_with(".git") && !path.starts_with("user"));
        let described = tree.into_iter().map(|(path, (mode, content))| {
            let attributes = attributes(&self.world.project.join(&path));
            (path, format!("{mode:o} {content} {attributes:?}"))
        });
        State { files: described.collect(), git: self.world.git_state() }
    }

    fn inodes(&self, state: &State) -> BTreeMap<PathBuf, u64> {
        let found = state
            .files
            .keys()
            .map(|it| (it, self.world.project.join(it).symlink_metadata().unwrap()));
        found.filter(|(_, it)| it.is_file()).map(|(path, it)| (path.clone(), it.ino())).collect()
    }

    fn users_work(&self) -> (super::Tree, String) {
        (super::tree(&self.world.path("user")), self.world.outside("git show-ref mine").stdout)
    }

    fn slack(&mut self) -> u64 {
        self.random.choice([0, 0, 40 << 10, 2 << 20, 5 << 20]).unwrap()
    }

    fn turn(&mut self) {
        let random = &mut self.random;
        let mut halves = [
            operations(random, "turn"),
            hard_operations(random),
            more_operations(random),
            more_operations(random),
        ];
        random.shuffle(&mut halves);
        let line = format!(
            "exec 2>/dev/null; {}; pause; {}",
            halves[..2].join("; "),
            halves[2..].join("; ")
        );
        let moment = if self.fills { self.random.u32(..4) } else { 0 };
        let slack = self.slack();
        self.story += &format!("turn, moment {moment}, slack {slack}: {line}\n");
        if moment == 1 {
            self.disk.fill(slack);
            self.story += &self.world.inside(&format!("pause() {{ :; }}; {line}")).stderr;
        } else {
            let turn = self.world.paused_turn(&line);
            if moment == 2 {
                self.disk.fill(slack);
            }
            self.story += &turn.finish();
        }
        self.disk.free();
        // A turn that could not be recorded is taken up by the next start.
        self.story += &self.world.run(&["diff"]).stderr;
    }

    /// Runs `undo` or `redo`, and again if a full disk made it fail. Says whether there was anything to do.
    fn take(&mut self, arguments: &[&str]) -> bool {
        let arguments = [arguments, &["--yes"]].concat();
        let fills = self.fills && self.random.u32(..3) == 0;
        let slack = self.slack();
        let delay = Duration::from_millis(self.random.u64(..40));
        let mut ran: Ran = std::thread::scope(|scope| {
            if fills {
                scope.spawn(|| {
                    std::thread::sleep(delay);
                    self.disk.fill(slack)
                });
            }
            self.world.run(&arguments)
        });
        self.disk.free();
        if fills && ran.status != Some(0) {
            self.story += &format!("{arguments:?} on a full disk: {}", ran.stderr);
            ran = self.world.run(&arguments);
        }
        self.story += &format!("{arguments:?}: {}{}", ran.stdout, ran.stderr);
        let is_idle = ["there is nothing to", "left no change in", "has only 1 turn"]
            .iter()
            .any(|it| ran.stderr.contains(it));
        assert!(ran.status == Some(0) || is_idle, "{}", self.story);
        !is_idle
    }

    #[track_caller]
    fn assert_state(&self, wanted: &State, below: &str) {
        let now = self.state();
        let paths = now.files.keys().chain(wanted.files.keys()).filter(|it| it.starts_with(below));
        for path in paths {
            assert_eq!(now.files.get(path), wanted.files.get(path), "{path:?}\n{}", self.story);
        }
        assert!(
            !below.is_empty() || now.git == wanted.git,
            "{}\n{}\n{}",
            now.git,
            wanted.git,
            self.story
        );
    }

    fn run(mut self) {
        let mut states = vec![self.state()];
        let mut first_inodes = self.inodes(&states[0]);
        for _ in 0..3 {
            self.turn();
            let now = self.state();
            let inodes = self.inodes(&now);
            // To replace a file by an identical copy is no change, so its links are not restored.
            first_inodes.retain(|path, inode| {
                inodes.get(path) == Some(inode) || now.files.get(path) != states[0].files.get(path)
            });
            states.push(now);
        }
        let users = operations(&mut self.random, "user");
        self.world.outside(&format!(
            "git branch mine; git status; git pack-refs --all; mkdir user; cd user; {users}"
        ));
        let users = self.users_work();
        let last = self.state();
        match self.random.u32(..4) {
            0 => {
                let part = self.random.choice(["a", "b", "gap"]).unwrap();
                self.take(&["undo", "--all", part]);
                // With no room, a move is undone by a rename, which needs both of its ends.
                if !self.fills {
                    self.assert_state(&states[0], part);
                }
                self.take(&["undo", "--all"]);
            }
            1 => {
                self.take(&["undo", "--all"]);
                self.assert_linked_as(&first_inodes, &states[0], &last);
            }
            way => {
                if way == 2 {
                    self.take(&["undo", "--turns", "2"]);
                }
                while self.take(&["undo"]) {
                    let now = self.state();
                    let at = states.iter().rposition(|state| *state == now);
                    states.truncate(at.unwrap_or(states.len().saturating_sub(2)) + 1);
                    self.assert_state(states.last().unwrap(), "");
                }
            }
        }
        self.assert_state(&states[0], "");
        self.world.assert_git_is_sound();
        while self.take(&["redo"]) {}
        self.assert_state(&last, "");
        assert_eq!(self.users_work(), users, "{}", self.story);
    }

    /// Among the names whose content was restored, the same ones are one file.
    fn assert_linked_as(&self, then: &BTreeMap<PathBuf, u64>, first: &State, last: &State) {
        self.assert_state(first, "");
        let now = self.inodes(first);
        let content = |state: &State, path| {
            state.files.get(path).map(|it: &String| {
                it.split_once(' ').unwrap().1.rsplit_once(" [").unwrap().0.to_owned()
            })
        };
        let restored: Vec<&PathBuf> =
            then.keys().filter(|it| content(first, *it) != content(last, *it)).collect();
        for (a, b) in restored.iter().flat_map(|a| restored.iter().map(move |b| (*a, *b))) {
            assert_eq!(now[a] == now[b], then[a] == then[b], "{a:?} {b:?}\n{}", self.story);
        }
    }
}

#[test]
fn undo_leads_back_through_every_state_and_redo_forward() {
    with_own_mounts(|| {
        let seeds = std::env::var("BACKSTAY_TEST_SEEDS").unwrap_or("0..6".into());
        let (from, to) = seeds.split_once("..").expect("BACKSTAY_TEST_SEEDS is FROM..TO");
        let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
        let failed = seeds
            .clone()
            .filter(|seed| std::panic::catch_unwind(|| Trial::new(*seed).run()).is_err());
        let failed: Vec<u64> = failed.collect();
        assert!(failed.is_empty(), "these seeds failed: {failed:?}");
        println!("{} seeds passed", seeds.count());
    });
}
