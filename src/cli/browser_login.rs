//! The user's side of any OAuth log-in. It is plain text, so that the long address can be copied whole
//! from any terminal.

use std::time::Duration;

use url::Url;

use super::lines::Lines;
use super::print;
use crate::oauth::{Answer, Callback, browser};
use crate::problem::Problem;

const ANSWER_WAIT: Duration = Duration::from_secs(15 * 60);

/// Sends the user to `page`, and waits for where that leads. `command` starts another try.
pub async fn visit(page: &Url, callback: &Callback, command: &str) -> Result<Answer, Problem> {
    let open = if browser::open(page) { "If no browser opens, open" } else { "Open" };
    print::err(format!(
        "{open} this address:\n\n{page}\n\n\
         A browser on another machine ends at a page on 127.0.0.1 that does not load.\n\
         Paste that page's address here, and press Enter. Ctrl-C cancels."
    ));
    let answer = tokio::select! {
        answer = callback.visited() => Ok(answer),
        pasted = pasted(callback) => pasted,
        () = tokio::time::sleep(ANSWER_WAIT) => Err(Problem::failed("the sign-in was not finished in 15 minutes")),
    };
    answer.map_err(|problem| problem.fix(format!("run `{command}` again")))
}

/// After a wrong address the user can paste another.
async fn pasted(callback: &Callback) -> Result<Answer, Problem> {
    let mut lines = Lines::default();
    let mut has_tried = false;
    while let Some(line) = lines.next().await {
        if line.trim().is_empty() {
            continue;
        }
        has_tried = true;
        match callback.pasted(&line) {
            Ok(answer) => return Ok(answer),
            Err(problem) => print::err(format!("error: {problem}")),
        };
    }
    if has_tried {
        return Err(Problem::usage("the input ended without the right address"));
    }
    // With no input at all, the browser can still answer.
    std::future::pending().await
}
