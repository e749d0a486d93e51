//! The kernel sandbox: what it shows, how it starts, and how host-side code sees the same files.

pub mod backend;
pub mod blocks;
pub mod egress;
mod evidence;
mod grants;
pub mod guard;
mod handle;
pub mod jail;
pub mod journal;
mod launch;
mod own_files;
pub mod policy_file;
mod process;
pub mod rehearsal;
pub mod selftest;
mod worker;

pub use blocks::differences::closed_paths_met;
pub use egress::certificates::Trust;
pub use egress::ports::PortSummary;
pub use egress::ssh::{UserSsh, has_any_key_file};
pub use egress::web::web;
pub use handle::Sandbox;
pub use launch::{COMMAND_VARIABLE, CuedShell, Invocation, Launch, Role};
pub use process::Process;
pub use process::finished::{Cut, Finished};
