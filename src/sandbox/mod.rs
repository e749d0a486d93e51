//! Runs commands under the plans that `planner` makes, and reports what they did. The rest of
//! Backstay holds a `Sandbox`, and names no back end. Start at `handle`, and then `Worker::launch`.
//!
//! A command passes through these folders in turn:
//!
//! | Folder | Its part |
//! |---|---|
//! | `backend` | turns the plan into mounts, Landlock's rules or a container |
//! | `egress`, `grants` | set up the proxy, and the write grants that a plain mount cannot give |
//! | `process` | starts a launcher, and waits for the command |
//! | `jail` | is that launcher: Backstay's binary, run again to confine and watch the command |
//! | `journal` | hears of each change to a file before it is made |
//! | `evidence`, `guard` | note what happened to the floors, and quarantine what was planted |
//! | `blocks` | tells the model what was refused, and what to ask for |
//!
//! `selftest`, `repair` and `policy_file` serve `sandbox check`, `sandbox setup` and policy files.
//! `overlay_renames` and `wanted_exits` serve commands that run on `planner::Overlays`.
//! `docs/internals/threat-model.md` says what all this must withstand.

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
mod overlay_renames;
mod own_files;
pub mod policy_file;
mod process;
pub mod repair;
pub mod selftest;
mod wanted_exits;
mod worker;

pub use blocks::differences::closed_paths_met;
pub use egress::certificates::Trust;
pub use egress::for_tools::web;
pub use egress::ports::PortSummary;
pub use egress::ssh::{UserSsh, has_any_key_file};
pub use handle::Sandbox;
pub use jail::wire::TerminalOrder;
pub use launch::{COMMAND_VARIABLE, Invocation, Launch, Role};
pub use process::finished::{Cut, Finished};
pub use process::pty::Pty;
pub use process::{Process, Waited, keeper};
pub use wanted_exits::wanted_exits;
