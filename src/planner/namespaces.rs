//! What a plan takes from a back end whose commands share namespaces. The other back ends give the planner none.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layers::HomeLayer;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::workspace::{Folder, Workspace};

pub trait Namespaces {
    /// Shows the host's files with the mounts of these namespaces.
    fn root(&self) -> &Arc<OwnedFd>;

    /// Each temporary folder, and the folder that stands in for it.
    fn temporary_folders(&self) -> Vec<(&'static Path, PathBuf)>;

    fn home_layer(&self) -> Option<HomeLayer>;

    /// Adds the tool caches that lie in none of the write roots. `call` is a folder that ends with the call.
    fn add_caches(&self, plan: &mut Plan, roots: &[&Path], call: &Path) -> io::Result<()>;

    /// Shows `lower` at `at`, with all writes going to `layer`.
    fn mount_overlay(&self, at: &Path, lower: &Path, layer: &Path) -> Result<(), Problem>;

    /// Makes the overlay at `at` forget the names that it has looked up below itself.
    fn refresh_overlay(&self, at: &Path) -> Result<(), Problem>;

    /// Runs a program such as git under a read-only copy of the plan, since a repository can make git
    /// run anything. Gives its output, or `None` if it failed.
    fn run_helper(
        &self,
        plan: Plan,
        workspace: &Workspace,
        folder: &Folder,
        arguments: Vec<OsString>,
        input: &[u8],
    ) -> Option<Vec<u8>>;
}
