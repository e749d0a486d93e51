//! What stands between a tool's output and the model.

pub mod injection;
pub mod scrub;
pub mod secrets;
