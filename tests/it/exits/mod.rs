//! Who decides an exit: rules, the reviewer and the user.

mod dialog;
mod fitness;
mod reviewer;
mod rules;

use serde_json::{Value, json};

use crate::support::talk::{Called, Talk};

/// A call that needs to write `path`, and whose line does not tell.
fn writing(path: &str) -> Value {
    json!({"command": format!("eval 'echo made >> {path}'"), "needs": {"write": [path], "reason": "the agent's own prose"}})
}

/// Makes the call, and gives the judge of its last exit.
#[track_caller]
fn judged(talk: &mut Talk, tool: &str, arguments: Value) -> (String, Called) {
    let called = talk.call(tool, arguments);
    assert!(!called.exits.is_empty(), "{called:?}");
    let exit = talk.events.iter().rfind(|event| event["type"] == "exit").unwrap();
    assert_eq!(exit["allowed"], called.status != "refused", "{exit} {called:?}");
    let verb = if exit["allowed"] == true { "allows" } else { "refuses" };
    (format!("{} {verb}", exit["judge"].as_str().unwrap()), called)
}

#[track_caller]
fn write_to(talk: &mut Talk, path: &str) -> String {
    judged(talk, "shell", writing(path)).0
}
