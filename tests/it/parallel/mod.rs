//! Work side by side: tasks, custom agents and worktrees.

mod agents;
mod tasks;
mod worktrees;

use serde_json::{Value, json};

use crate::support::server::{ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::world::eventually;

/// An answer with a `task` call for each prompt. Their scripts start empty.
fn tasks(server: &ModelServer, prompts: &[&str]) -> Step {
    prompts.iter().for_each(|prompt| server.push_for_task(prompt, []));
    Step::calls(prompts.iter().map(|prompt| ("task", json!({"prompt": prompt}))).collect())
}

/// Has a task make one call, and gives what its model is told.
#[track_caller]
fn in_task(server: &ModelServer, prompt: &str, call: Step) -> String {
    eventually("the task begins", || !server.requests_of_task(prompt).is_empty());
    let before = server.requests_of_task(prompt).len();
    server.push_for_task(prompt, [call]);
    eventually("the task's call ends", || server.requests_of_task(prompt).len() > before);
    server.results_of_task(prompt).pop().unwrap()
}

/// Ends a task, and gives its result.
#[track_caller]
fn end_task(talk: &mut Talk, prompt: &str) -> Value {
    talk.server.push_for_task(prompt, [Step::text(&format!("{prompt} is done"))]);
    let mut results = std::iter::repeat_with(|| talk.until("result"));
    results
        .find(|it| it["output"].as_str().unwrap().starts_with(&format!("{prompt} is done")))
        .unwrap()
}
