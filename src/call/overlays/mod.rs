//! Work that was done on `planner::Overlays`, and its way to the real files. `changes` reads the layers, and
//! `apply` writes what they hold. A rehearsal comes by `rehearsed`, and a task by `task_copy` and `merge`.

mod apply;
mod changes;
mod merge;
mod rehearsed;
mod task_copy;

pub use task_copy::TaskCopy;
