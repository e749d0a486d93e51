//! The turn loop and the one path of a call.

pub mod protocol;
