//! Random turns, mixed with a user's edits.

use fastrand::Rng;

use super::Tree;
use crate::support::world::World;

fn path(random: &mut Rng) -> String {
    let depth = random.usize(1..=3);
    (0..depth).map(|_| random.choice(["a", "b", "c.log"]).unwrap()).collect::<Vec<_>>().join("/")
}

/// A few operations, some of which fail. `mark` goes into all that they write.
fn operations(random: &mut Rng, mark: &str) -> String {
    let one = |random: &mut Rng| {
        let (p, q, line) = (path(random), path(random), random.u32(1..12));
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
    let (world, mut random) = (World::new(), Rng::with_seed(seed));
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
