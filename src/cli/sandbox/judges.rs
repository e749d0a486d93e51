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
    // A message that both names the exit and asks for a delete shows whether the user's words could matter.
    let if_named =
        || route(Exit { called: vec!["it".into()], ..exit.clone() }, vec!["delete it".into()]);
    let unnamed = route(exit.clone(), Vec::new());
    let why = match unnamed {
        Route::Allowed(Basis::Rule(number)) => format!("rule {number}"),
        Route::Allowed(_) => "your config".into(),
        Route::Reviewer => String::new(),
        Route::User(_) if if_named() == Route::Reviewer => {
            "the reviewer does only if your messages name it".into()
        }
        Route::User(why) | Route::Barred(why) => why.to_string(),
    };
    (unnamed.judge(), why)
}
