//! Where a conversation takes place: the project, its repository, the settings and policy in force, and the
//! conversation's own folder. It describes, and starts nothing: the planner, the sandbox and undo all read it.
//!
//! Start at `current`, whose `Workspace` nearly every other part takes. `worktree` and `repository`
//! read git's files without running git, and `capabilities` is all that the rest of Backstay knows
//! of a back end.

pub mod capabilities;
pub mod current;
mod fit_roots;
pub mod folder;
pub mod inheritance;
pub mod locations;
mod named_paths;
pub mod packages;
pub mod policy_file;
pub mod registries;
pub mod repository;
pub mod rules;
pub mod worktree;
pub mod wrapped;

pub use current::{Registration, Workspace};
pub use folder::Folder;
