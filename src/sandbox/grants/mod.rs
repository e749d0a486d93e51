//! The write grants that a plain mount cannot give: a single file, and a folder that may itself be removed.

pub mod copy;
mod mirror;
pub mod stage;
