//! What may happen, as pure functions: nothing here does any I/O. `planner` and `call` gather the
//! facts about the disk, and bring them here.
//!
//! Start with the three types that the rest of Backstay is built on. A `plan::Plan` says what one
//! call can read, write and reach. An `exit::Exit` is something that it wants beyond that.
//! `route::route` says who decides each exit.
//!
//! | Modules | Question |
//! |---|---|
//! | `plan`, `region`, `closure`, `names`, `tables`, `home_tables` | what does a call see of each path? |
//! | `environment`, `credential_file`, `env_file`, `redact`, `ssh_config` | which secrets are kept from it? |
//! | `command`, `effects`, `predict` | which exits will a shell line need? |
//! | `deletes`, `hazards`, `install` | does the line destroy something, or install? |
//! | `checks` | does it test, build or lint, and which files are tests? |
//! | `route`, `rules`, `permit`, `gating` | who decides, and is there a standing answer? |
//! | `git_config`, `git_objects`, `version` | may the guard accept a change to a floor? |
//! | `file` | what does a policy file allow? |
//!
//!
//! A *write root* is a folder that commands can write. A *floor* is a path that stays read-only
//! even there, since it runs later, as a git hook does. A *mask* is a file whose content commands
//! do not get, such as `.env`. `docs/reference/sandbox.md` and `docs/reference/exits.md` describe
//! them for users.

pub mod assessment;
pub mod checks;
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
pub mod kept_worktree;
mod matching;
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
pub mod why;
