//! The first-run screen.

use crate::problem::Problem;

pub enum Choice {
    Key { provider: String, key: String },
    Server { url: String, model: Option<String> },
    Tour,
    Quit,
}

pub async fn run(_providers: &[String], _error: Option<&str>) -> Result<Choice, Problem> {
    Err(Problem::failed("this build has no set-up screen").fix("set BACKSTAY_BASE_URL"))
}
