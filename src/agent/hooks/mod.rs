//! Runs the user's hooks. Each run is a call like any other. Those of `files` get the paths that have
//! changed, and those of `events` get JSON and can block. `prompts` holds a prompt back for them.

pub mod events;
pub mod files;
pub mod prompts;
