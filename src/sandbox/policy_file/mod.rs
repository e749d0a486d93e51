//! What a policy file needs a running sandbox for: the proof that it is enforced, and learning one from a run.
//!
//! Start at `check::enforce`. `planner::policy_file` loads the file, and shapes each plan by it.

mod check;
mod learn;

pub use check::{Proof, enforce};
pub use learn::Learner;
