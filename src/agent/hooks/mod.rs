//! Runs the user's hooks. Each run is a call like any other. Those of `files` get the paths that have
//! changed, and those of `events` get JSON and can block.

pub mod events;
pub mod files;
