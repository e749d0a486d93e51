//! Random turns, mixed with a user's edits.

use fastrand::Rng;

use super::Tree;
use crate::support::world::World;

pub fn path(random: &mut Rng) -> String {
    let depth = random.usize(1..=3);
    (0..depth).map(|_| random.choice(["a", "b", "c.log"]).unwrap()).collect::<Vec<_>>().join("/")
}

/// A few operations, some of which fail. `mark` goes into all that they write.
pub fn operations(random: &mut Rng, mark: &str) -> String {
    let one = |random: &mut Rng| {
        let p = path(random);
        let q = path(random);
        let line = random.u32(1..12);
        let text = format!("{mark}{}.", random.u32(..));
        match random.u32(..12) {
            0 | 1 => {
                format!("mkdir -p $(dirname {p}); test -e {p} || {{ seq 12; echo {text}; }} > {p}")
            }
            2 => format!("echo {text} >> {p}"),
            3 => format!("sed -i '{line}s/$/ {text}/' {p}"),
            4 => format!("sed -i '{line}i {text}' {p}"),
            5 => format!("mkdir -p {p}"),
            6 => format!(
                "test -L {p} || chmod {} {p}",
                random.choice(["700", "755", "750"]).unwrap()
            ),
            7 => format!("rm -rf {p}"),
            8 => format!("mv -T {p} {q}"),
            9 => format!("ln -sT /dev/null/{text} {p}"),
            10 => format!("sed -i {line}d {p}"),
            _ => format!("printf '\\0{text}' >> {p}"),
        }
    };
    let count = random.usize(2..9);
    (0..count)
        .map(|_| one(random))
        .chain([format!("echo {mark} >> log")])
        .collect::<Vec<_>>()
        .join("; ")
}

fn seeded(seed: u64) -> (World, Rng) {
    let world = World::new();
    let mut random = Rng::with_seed(seed);
    world.write(".gitignore", "*.log\n");
    for _ in 0..4 {
        world.outside(&operations(&mut random, "start"));
    }
    (world, random)
}

#[test]
fn undo_and_redo_give_the_very_same_trees() {
    for seed in 0..6 {
        let (world, mut random) = seeded(seed);
        let mut states = vec![world.tree()];
        for _ in 0..5 {
            world.inside(&operations(&mut random, "turn")).ok();
            states.push(world.tree());
        }
        for state in states.iter().rev().skip(1) {
            let said = world.undo();
            assert_eq!(&world.tree(), state, "seed {seed}: {said}");
        }
        for state in &states[1..] {
            let said = world.redo();
            assert_eq!(&world.tree(), state, "seed {seed}: {said}");
        }
    }
}

fn marks<'a>(tree: &'a Tree, mark: &'a str) -> std::collections::BTreeSet<&'a str> {
    tree.values()
        .flat_map(|(_, content)| {
            content
                .split(mark)
                .skip(1)
                .filter_map(|rest| rest.split_once('.').map(|(number, _)| number))
        })
        .collect()
}

#[test]
fn no_byte_of_the_users_is_lost() {
    let mut checked = 0;
    for seed in 100..108 {
        let (world, mut random) = seeded(seed);
        for round in 0..4 {
            world.inside(&operations(&mut random, "turn")).ok();
            let user = format!("user{round}-");
            world.outside(&operations(&mut random, &user));
            world.outside(&operations(&mut random, &user));
            let mixed = world.tree();
            let said = world.undo();
            assert_eq!(
                marks(&world.tree(), &user),
                marks(&mixed, &user),
                "seed {seed}, round {round}: {said}"
            );
            checked += marks(&mixed, &user).len();
            let again = world.redo();
            assert_eq!(world.tree(), mixed, "seed {seed}, round {round}: {said}{again}");
        }
    }
    assert!(checked > 30, "{checked}");
}

/// Operations on what the snapshot leaves out, by every way that a program has to change a file.
pub fn hard_operations(random: &mut Rng) -> String {
    let place = |random: &mut Rng| {
        format!("{}{}", random.choice(["", "gap/", "gap/"]).unwrap(), path(random))
    };
    let one = |random: &mut Rng| {
        let p = place(random);
        let q = place(random);
        let n = random.u32(..);
        let python = |code: String| format!("python3 -Sc \"import mmap, os; {code}\"");
        match random.u32(..13) {
            0 | 1 => format!("mkdir -p $(dirname {p}); yes {n} | head -c 1100000 > {p}"),
            2 | 3 => format!("mkdir -p $(dirname {p}); echo {n} >> {p}"),
            4 | 5 => format!("mv -T {p} {q}"),
            6 => format!("ln -fT {p} {q}"),
            7 => python(format!("mmap.mmap(os.open('{p}', os.O_RDWR), 0)[0] = {}", n % 256)),
            8 => python(format!(
                "d = os.open(os.path.dirname('./{p}'), 0); os.rename(os.path.basename('{p}'), 'b', src_dir_fd=d, dst_dir_fd=d); os.write(os.open('b', os.O_WRONLY, dir_fd=d), b'{n}')"
            )),
            9 => python(format!("os.truncate('{p}', 3)")),
            10 => format!("test -L {p} || chmod {} {p}", random.choice(["700", "755"]).unwrap()),
            11 => format!("mv -T gap gap2; rm -rf gap2/{}; mv -T gap2 gap", path(random)),
            _ => format!("rm -rf {p}"),
        }
    };
    (0..random.usize(4..9)).map(|_| one(random)).collect::<Vec<_>>().join("; ")
}

#[test]
fn the_journal_takes_back_the_turn_and_leaves_the_user_who_edits_during_it() {
    for seed in 0..5 {
        let world = World::with_small_snapshots("");
        let mut random = Rng::with_seed(seed);
        world.write(".gitignore", "*.log\ngap*\n");
        world.write("gap/ballast", vec![b'x'; 1_100_000]);
        for _ in 0..3 {
            world.outside(&hard_operations(&mut random));
        }
        let theirs = |tree: Tree| {
            tree.into_iter().partition::<Tree, _>(|(path, _)| path.starts_with("user"))
        };
        let mut states = vec![theirs(world.tree()).1];
        let mut lines = Vec::new();
        for _ in 0..3 {
            lines.push(format!(
                "exec 2>/dev/null; {}; pause; {}; echo >> log",
                hard_operations(&mut random),
                hard_operations(&mut random)
            ));
            let turn = world.paused_turn(lines.last().unwrap());
            world.outside(&format!("mkdir -p user; cd user; {}", operations(&mut random, "user")));
            turn.finish();
            states.push(theirs(world.tree()).1);
        }
        let users = theirs(world.tree()).0;
        for state in states.iter().rev().skip(1) {
            let said = world.undo();
            assert_eq!(
                theirs(world.tree()),
                (users.clone(), state.clone()),
                "seed {seed}: {said}{lines:#?}"
            );
        }
        for state in &states[1..] {
            let said = world.redo();
            assert_eq!(
                theirs(world.tree()),
                (users.clone(), state.clone()),
                "seed {seed}: {said}{lines:#?}"
            );
        }
    }
}
