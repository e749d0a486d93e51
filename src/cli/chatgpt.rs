//! `backstay login chatgpt`: the user's side of a sign-in, which the set-up screen shares.

use super::runtime::termination;
use super::{browser_login, print};
use crate::config::Dirs;
use crate::model::chatgpt::{self, AccountChoice, Plan, SignIn, USAGE_URL};
use crate::problem::Problem;

/// Gives what to tell the user.
pub async fn sign_in(dirs: &Dirs, choice: AccountChoice<'_>) -> Result<String, Problem> {
    let sign_in = SignIn::start(dirs, choice).await?;
    invite(&sign_in);
    let answer = browser_login::visit(
        &sign_in.attempt.url,
        &sign_in.attempt.callback,
        "backstay login chatgpt",
    )
    .await?;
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
    match sign_in.account() {
        Some(account) => print::err(format!(
            "Continue with ChatGPT as {account}. For another account, run \
             `backstay login chatgpt --account new`."
        )),
        None => print::err("Continue with ChatGPT."),
    };
}
