//! What a policy file needs a running sandbox for: the proof that it is enforced, and learning one from a run.

mod check;
mod learn;

pub use check::{Proof, enforce};
pub use learn::Learner;
