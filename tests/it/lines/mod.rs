//! The exits that are found in a command line.

mod agreement;
mod explain;
mod granted;
mod install;
mod install_pass;
pub mod registry;
