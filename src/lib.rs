//! Backstay is a program. This library exists for its `main` and offers nothing else.

// The one boundary: on any other system, `elsewhere.rs` is the whole program.
#![cfg(target_os = "linux")]

mod agent;
mod call;
mod cli;
mod config;
mod diagnostics;
mod fs;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzz;
mod git;
mod model;
mod net;
mod policy;
mod problem;
mod protocol;
mod review;
mod sandbox;
mod screen;
mod store;
mod suspend;
mod sync;
mod text;
mod tools;
mod tui;
mod undo;

/// Runs the `backstay` command line.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

#[cfg(feature = "fuzzing")]
pub use crate::fuzz::run as fuzz;
