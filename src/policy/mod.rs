//! What may happen. Nothing here does any I/O.

pub mod closure;
pub mod command;
pub mod credential_file;
pub mod deletes;
pub mod effects;
pub mod env_file;
pub mod environment;
pub mod exit;
pub mod file;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod gating;
pub mod git_config;
pub mod git_objects;
pub mod hazards;
pub mod home_tables;
pub mod install;
mod judge;
pub mod kept_worktree;
pub mod names;
mod path_map;
pub mod patterns;
mod permit;
pub mod plan;
pub mod predict;
pub mod reason;
pub mod redact;
pub mod region;
pub mod route;
pub mod rules;
mod setting_line;
pub mod ssh_config;
pub mod tables;
pub mod version;
