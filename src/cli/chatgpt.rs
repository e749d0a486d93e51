//! `backstay login chatgpt`: the user's side of a sign-in, which the set-up screen shares. It is
//! plain text, so that the long address can be copied whole from any terminal.

use std::time::Duration;

use super::lines::Lines;
use super::print;
use super::runtime::termination;
use crate::config::Dirs;
use crate::model::chatgpt::{self, AccountChoice, Plan, SignIn, USAGE_URL};
use crate::oauth::{Answer, Attempt, browser};
use crate::problem::Problem;

const ANSWER_WAIT: Duration = Duration::from_secs(15 * 60);
const START_AGAIN: &str = "run `backstay login chatgpt` again";

/// Gives what to tell the user.
pub async fn sign_in(dirs: &Dirs, choice: AccountChoice<'_>) -> Result<String, Problem> {
    let sign_in = SignIn::start(dirs, choice).await?;
    invite(&sign_in);
    let answer = answer(&sign_in.attempt).await?;
    let signed_in = sign_in.finish(&answer).await?;
    for warning in signed_in.warnings {
        print::err(format!("warning: {warning}"));
    }
    let mut said = format!("Signed in as {}. {}", signed_in.account, signed_in.stored);
    if signed_in.is_first {
        said += &format!(
            "\nYou're using your ChatGPT plan: Backstay's requests count towards its limits. \
             Manage usage: {USAGE_URL}"
        );
    }
    Ok(said)
}

pub async fn sign_out(dirs: &Dirs) -> Result<String, Problem> {
    let Some(signed_out) = chatgpt::sign_out(dirs).await? else {
        return Ok("No ChatGPT account is signed in.".to_owned());
    };
    if let Some(problem) = signed_out.unconfirmed {
        print::err(format!("warning: {problem}"));
    }
    Ok(format!("Signed out of {}.", signed_out.account))
}

pub async fn check(dirs: &Dirs) -> Result<String, Problem> {
    let plan = Plan::stored(dirs)?.ok_or_else(|| {
        Problem::failed("no ChatGPT account is signed in").fix("run `backstay login chatgpt`")
    })?;
    // Ctrl-C must not kill the process outright, since a refresh may be under way.
    tokio::select! {
        _ = termination()? => return Err(Problem::failed("cancelled")),
        checked = plan.check() => checked?,
    }
    Ok(format!("The sign-in of {} works. Manage usage: {USAGE_URL}", plan.account()))
}

fn invite(sign_in: &SignIn) {
    let url = &sign_in.attempt.url;
    match sign_in.account() {
        Some(account) => print::err(format!(
            "Continue with ChatGPT as {account}. For another account, run \
             `backstay login chatgpt --account new`."
        )),
        None => print::err("Continue with ChatGPT."),
    };
    let open = if browser::open(url) { "If no browser opens, open" } else { "Open" };
    print::err(format!(
        "{open} this address:\n\n{url}\n\n\
         A browser on another machine ends at a page on 127.0.0.1 that does not load.\n\
         Paste that page's address here, and press Enter. Ctrl-C cancels."
    ));
}

async fn answer(attempt: &Attempt) -> Result<Answer, Problem> {
    tokio::select! {
        answer = attempt.callback.visited() => Ok(answer),
        pasted = pasted(attempt) => pasted,
        () = tokio::time::sleep(ANSWER_WAIT) => {
            Err(Problem::failed("the sign-in was not finished in 15 minutes").fix(START_AGAIN))
        }
    }
}

/// After a wrong address the user can paste another.
async fn pasted(attempt: &Attempt) -> Result<Answer, Problem> {
    let mut lines = Lines::default();
    let mut has_tried = false;
    while let Some(line) = lines.next().await {
        if line.trim().is_empty() {
            continue;
        }
        has_tried = true;
        match attempt.callback.pasted(&line) {
            Ok(answer) => return Ok(answer),
            Err(problem) => print::err(format!("error: {problem}")),
        };
    }
    if has_tried {
        return Err(Problem::usage("the input ended without the right address").fix(START_AGAIN));
    }
    // With no input at all, the browser can still answer.
    std::future::pending().await
}
