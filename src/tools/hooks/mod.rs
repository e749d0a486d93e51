//! The hooks that get an event as JSON, and can block or add context. They speak as Claude Code's and
//! Codex's do, so the scripts that people have for those work here.
//!
//! `catalog` finds them, with `imported` for the peers' files. `event` is what a hook reads, `verdict`
//! what its answer means, and `call` one run of it. `agent::hooks` runs them at their points.

pub mod call;
pub mod catalog;
pub mod event;
pub mod imported;
pub mod verdict;
