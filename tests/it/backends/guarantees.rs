//! One suite tries each back end on the guarantees that it declares.

use serde_json::Value;

use crate::support::world::World;

#[test]
fn each_back_end_gives_what_it_declares_and_the_manual_has_the_table() {
    let manual = include_str!("../../../docs/reference/sandbox.md");
    for (column, backend) in ["bwrap", "landlock", "docker", "local"].into_iter().enumerate() {
        let world = if backend == "docker" { World::in_docker("") } else { World::new() };
        let ran = world.run(&["--sandbox", backend, "sandbox", "check", "--json"]);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(report["ready"], true, "{backend}: {report:#}");
        let names = |list: &str| -> Vec<&str> {
            report[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item["name"].as_str().unwrap())
                .collect()
        };
        let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
        let rows: Vec<_> = rows
            .filter_map(|(name, cells)| {
                Some((name, cells.split(" | ").nth(column + 1)?.starts_with("yes")))
            })
            .collect();
        assert_eq!(
            rows.len(),
            include_str!("../../../assets/guarantees.toml").matches("[[guarantee]]").count()
        );
        for (name, is_given) in rows {
            assert!(
                names(if is_given { "checks" } else { "not_enforced" }).contains(&name),
                "{backend}: {name}"
            );
        }
    }
}
