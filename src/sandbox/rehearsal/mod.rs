//! What a running command of a rehearsal needs. The layers themselves are part of the plan: see `planner::rehearsal`.

mod renames;
pub mod wanted;
