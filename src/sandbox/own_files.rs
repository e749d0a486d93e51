//! Shows Backstay's own files, its binary among them, inside a sandbox.

use std::path::{Path, PathBuf};

use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};

pub fn show(plan: &mut Plan, at: impl Into<PathBuf>, real: &Path) {
    let region = Region::new(Access::Read, "it leads programs to the proxy");
    plan.set(at, region.backed(Backing::Private(real.to_owned())));
}

/// After an upgrade, the new binary stands in for the running one.
pub fn binary() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?;
    let replaced =
        path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from);
    Some(replaced.unwrap_or(path)).filter(|path| path.is_file() && !path.is_symlink())
}
