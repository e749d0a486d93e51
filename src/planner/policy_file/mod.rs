//! From a policy file to a plan. Start at `load`, which reads the file once and has `pattern`
//! expand its paths. `shape` then lays the result over each plan, in the place of the write roots
//! and the grants. The file's syntax is `policy`'s, and the proof that it is enforced is
//! `sandbox::policy_file`'s.

mod load;
mod pattern;
mod shape;
