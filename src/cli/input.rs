//! What several subcommands read: a file or the standard input, and a yes or no.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use super::app::App;
use crate::problem::Problem;

/// `-` is the standard input.
pub(super) fn open(
    app: &App,
    file: &Path,
    unreadable: impl FnOnce(io::Error) -> Problem,
) -> Result<Box<dyn BufRead>, Problem> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let opened = File::open(app.path(Some(file.to_owned()))?).map_err(unreadable)?;
    Ok(Box::new(BufReader::new(opened)))
}

/// `None` if no answer came.
pub fn agrees(question: &str) -> Option<bool> {
    answer(&format!("{question} [y/N]")).map(|answer| ["y", "yes"].contains(&&*answer))
}

/// The first letter of the answer.
pub fn choice(question: &str) -> Option<char> {
    answer(question)?.chars().next()
}

fn answer(question: &str) -> Option<String> {
    write!(io::stdout(), "{question} ").and_then(|()| io::stdout().flush()).ok()?;
    let mut answer = String::new();
    let count = io::stdin().read_line(&mut answer).ok()?;
    (count > 0).then(|| answer.trim().to_lowercase())
}
