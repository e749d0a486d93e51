//! Backstay is a program. This library exists for its `main` and offers nothing else.
#![allow(dead_code)]

mod agent;
mod cli;
mod config;
mod model;
mod policy;
mod problem;
mod text;
mod tui;

/// Runs the `backstay` command line.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
