//! The write grants that a plain mount cannot give: a single file, and a folder that may itself be removed.
//!
//! A back end calls `stage::prepare` before a launch, and the `Process` copies the result back at
//! its end. Start there; `mirror` has the case of the folder.

pub mod copy;
mod mirror;
pub mod stage;
