//! Puts the route of an exit into the words of `sandbox explain`.

use crate::call::{Answers, Runner, Unattended};
use crate::policy::assessment::{Assessment, ExitBatch};
use crate::policy::exit::Exit;
use crate::policy::route::{Basis, Route, TurnAnswers};
use crate::protocol::Judge;

/// Who would decide an exit that no message has named, and why.
pub fn of(
    exit: &Exit,
    found: &Assessment,
    runner: &Runner,
    client: &Unattended,
) -> (Judge, String) {
    let route = |exit: Exit, said: Vec<String>| {
        let answers = Answers { said, ..Answers::default() };
        let batch = ExitBatch::before_call(vec![exit]);
        runner.route(&batch, found, &client.conditions, &answers, &TurnAnswers::default()).exits[0]
    };
    let if_named =
        || route(Exit { called: vec!["it".into()], ..exit.clone() }, vec!["delete it".into()]);
    match route(exit.clone(), Vec::new()) {
        Route::Barred(why) => (Judge::Nobody, why.to_string()),
        Route::Allowed(Basis::Rule(number)) => (Judge::Rule, format!("rule {number}")),
        Route::Allowed(_) => (Judge::Rule, "your config".into()),
        Route::Reviewer => (Judge::Reviewer, String::new()),
        Route::User(_) if if_named() == Route::Reviewer => {
            (Judge::User, "the reviewer does only if your messages name it".into())
        }
        Route::User(why) => (Judge::User, why.to_string()),
    }
}
