//! From a policy file to a plan: `load` reads it against the disk, and `shape` lays it over each plan.

mod load;
mod pattern;
mod shape;
