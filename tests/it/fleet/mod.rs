//! Many headless tasks: the `disposable` profile and the example for CI.
//!
//! That profile has no sandbox, so whatever runs a command in it does so in a real container.

mod choosing;
mod ci;
mod commands;
mod container;
mod jobs;

use serde_json::Value;

/// What `exec --json` printed.
fn events(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One field of each event of a type.
fn fields<'a>(events: &'a [Value], kind: &str, field: &str) -> Vec<&'a str> {
    let of_kind = events.iter().filter(|event| event["type"] == kind);
    of_kind.map(|event| event[field].as_str().unwrap()).collect()
}
