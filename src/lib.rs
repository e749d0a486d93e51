//! Backstay is a program. This library exists for its `main` and offers nothing else.

// The one boundary: on any other system, `elsewhere.rs` is the whole program.
#![cfg(target_os = "linux")]

mod acp;
mod agent;
mod call;
mod cli;
mod config;
#[cfg(any(test, feature = "devtools"))]
mod devtools;
mod diagnostics;
mod fs;
mod git;
mod host_programs;
mod https;
mod injection;
mod model;
mod net;
mod oauth;
mod planner;
mod policy;
mod problem;
mod protocol;
mod review;
mod sandbox;
mod secrets;
mod store;
mod suspend;
mod sync;
mod text;
mod tools;
mod tui;
mod undo;
mod workspace;

/// Runs the `backstay` command line.
pub fn main() -> std::process::ExitCode {
    #[cfg(any(test, feature = "devtools"))]
    if let Some(status) = devtools::main() {
        return status;
    }
    cli::main()
}

#[cfg(feature = "fuzzing")]
pub use crate::devtools::fuzz::run as fuzz;
