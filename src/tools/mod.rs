//! The tools that the model calls. Each implements `Tool`: it says what a call needs, and runs it once
//! `call` has had that allowed. `registry` lists them.
//!
//! Start at `tool`, and read `fetch` as a small example. A tool is given a `Context` for the call
//! and the `Toolbox` of the conversation, and gives an `Outcome`.

mod arguments;
mod ask_user;
pub mod bearings;
mod checks;
mod context;
pub mod extensions;
mod fetch;
pub mod files;
pub mod finding;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod gates;
pub mod given;
pub mod hooks;
pub mod job;
pub mod knowledge;
pub mod lsp;
mod marks;
pub mod mcp;
mod outcome;
mod output;
pub mod peers;
mod pictures;
mod plan;
pub mod process;
pub mod python;
mod registry;
pub mod shell;
mod skill;
mod task;
mod tool;
pub mod tool_rules;
mod toolbox;
mod writable;

pub use context::{Context, Prompt, Question, named_paths};
pub use outcome::{Failure, Outcome, Reach};
pub use output::create_in_scratch;
pub use registry::{fit_arguments, is_built_in, parse, specs};
pub use tool::{Brief, Changes, Delegated, Request, Tool, Traits};
pub use toolbox::Toolbox;
