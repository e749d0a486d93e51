//! What a rehearsal needs of a running command: `renames` lets it rename a folder on an overlay,
//! and `wanted_exits` lists what it would have had to ask for. The layers themselves are part of
//! the plan, so start at `planner::rehearsal`.

pub mod exits;
mod renames;

pub use exits::wanted_exits;
