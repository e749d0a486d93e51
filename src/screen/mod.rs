//! What stands between a tool's output and the model.

pub mod scrub;
