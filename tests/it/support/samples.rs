//! Real projects with one failing test, and the steps with which a scripted model mends each.

use serde_json::json;

use super::server::Step;
use super::world::World;

pub const DONE: &str = "The test passes now.";

pub fn cargo_project(world: &World) -> Vec<Step> {
    world.write("Cargo.toml", "[package]\nname = \"sums\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n");
    world.write(".gitignore", "/target\nCargo.lock\n");
    let test = "#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n";
    world.write(
        "src/lib.rs",
        format!("pub fn add(a: i32, b: i32) -> i32 {{\n    a - b\n}}\n\n{test}"),
    );
    steps("cargo test --offline", "src/lib.rs")
}

pub fn python_project(world: &World) -> Vec<Step> {
    world.write(".gitignore", "__pycache__/\n");
    world.write("sums.py", "def add(a, b):\n    return a - b\n");
    let test = "class Sums(unittest.TestCase):\n    def test_adds(self):\n        self.assertEqual(add(2, 3), 5)\n";
    world.write("test_sums.py", format!("import unittest\n\nfrom sums import add\n\n\n{test}"));
    // Python would take a same-sized edit within one second for no change, and run its cached bytecode.
    steps("python3 -B -m unittest", "sums.py")
}

fn steps(test: &str, source: &str) -> Vec<Step> {
    vec![
        Step::shell(test),
        Step::calls(vec![
            ("search", json!({"pattern": "a - b"})),
            ("read_file", json!({"path": source})),
        ]),
        Step::call("edit_file", json!({"path": source, "old": "a - b", "new": "a + b"})),
        Step::shell(test),
        Step::text(DONE),
    ]
}
