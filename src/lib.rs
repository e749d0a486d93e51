//! Backstay is a program. This library exists for its `main` and offers nothing else.

mod agent;
mod cli;
mod config;
mod image;
mod model;
mod net;
mod policy;
mod problem;
mod review;
mod sandbox;
mod screen;
mod store;
mod text;
mod tools;
mod tui;
mod undo;

/// Runs the `backstay` command line.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
