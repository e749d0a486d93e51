//! What helps a model to finish its task: bearings, diagnostics, receipts, terminals, and the user.

mod bearings;
mod diagnostics;
mod receipts;
mod servers;
mod terminals;
mod typing;
mod user;
mod verify;

use serde_json::{Value, json};

use crate::support::talk::Talk;
use crate::support::world::eventually;

/// Every new error that the model has been told of so far.
fn errors(talk: &Talk) -> Vec<String> {
    let lists = talk.events.iter().filter_map(|event| event["diagnostics"].as_array());
    lists.flatten().map(|line| line.as_str().unwrap().to_owned()).collect()
}

/// Takes steps that change nothing, until `done`.
#[track_caller]
fn step_until(talk: &mut Talk, what: &str, done: impl Fn(&Talk) -> bool) {
    eventually(what, || {
        done(talk) || {
            std::thread::sleep(std::time::Duration::from_millis(150));
            talk.call("job", json!({"action": "list"})).ok();
            false
        }
    });
}

/// Waits for more errors than the `known` ones.
#[track_caller]
fn next_errors(talk: &mut Talk, known: usize) -> Vec<String> {
    step_until(talk, "new errors", |talk| {
        assert!(!talk.notices().contains("no diagnostics"), "{}", talk.notices());
        errors(talk).len() > known
    });
    errors(talk).split_off(known)
}

/// The text of the newest request's last message.
fn last_message(request: &Value) -> String {
    request["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
}
