//! What may happen. Nothing here does any I/O.

pub mod command;
pub mod environment;
pub mod exit;
pub mod git_config;
pub mod host;
pub mod names;
pub mod plan;
pub mod redact;
pub mod tables;
