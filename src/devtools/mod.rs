//! Code that only measures, fits or fuzzes Backstay. The shipped binary has none of it: it is built
//! for the unit tests, and with the feature `devtools`, which adds `backstay __devtools COMMAND`.
//!
//! Start with `Command`, which names the `make` target behind each tool. The fuzz targets are
//! listed in `fuzz`.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod injection;
mod scan;
mod scrub;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::print;

const ARGUMENT: &str = "__devtools";

#[derive(Parser)]
enum Command {
    /// For `make eval-injection`: measures screening, or fits its model
    EvalInjection(injection::command::Args),
    /// For `make eval-scrub`: prints the lines that scrubbing changes in the files named on stdin
    EvalScrub,
    /// For `make bench-undo`: takes a turn's snapshot, and prints its time in microseconds
    TimeScan,
}

/// `None` if the command line is an ordinary one.
pub fn main() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1).peekable();
    if *words.peek()? != ARGUMENT {
        return None;
    }
    let result = match Command::parse_from(words) {
        Command::EvalInjection(args) => injection::command::run(&args),
        Command::EvalScrub => {
            scrub::survey();
            Ok(())
        }
        Command::TimeScan => scan::time(),
    };
    let Err(problem) = result else { return Some(ExitCode::SUCCESS) };
    print::err(format!("error: {problem}"));
    Some(problem.status.into())
}
