//! Which folders may be write roots.

use std::path::Path;

use crate::config::Dirs;
use crate::policy::environment::Variables;
use crate::policy::tables::{TABLES, locate};

/// Why a folder cannot be a write root.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("it is not a folder")]
    NoFolder,
    #[error("the home folder, or one above it, is never a write root")]
    Home,
    #[error("it holds Backstay's own files")]
    Own,
    #[error("it belongs to the kernel")]
    Kernel,
    #[error("it is hidden from commands ({0})")]
    Secret(&'static str),
}

/// Whether undo can take a snapshot of the folder. The home folder will do here, but `/` is too large.
pub fn is_disposable_root(folder: &Path, dirs: &Dirs) -> bool {
    let is_home = folder == dirs.home && folder.parent().is_some();
    is_home || unfit_as_root(folder, dirs, &Variables::default()).is_none()
}

pub fn unfit_as_root(folder: &Path, dirs: &Dirs, variables: &Variables) -> Option<Unfit> {
    let holds = |path: &Path| {
        folder.starts_with(path) || path.canonicalize().is_ok_and(|real| folder.starts_with(real))
    };
    if dirs.home.starts_with(folder) {
        return Some(Unfit::Home);
    }
    if holds(&dirs.config) || holds(&dirs.data) {
        return Some(Unfit::Own);
    }
    if ["/proc", "/sys"].iter().any(|top| folder.starts_with(top)) || folder == Path::new("/dev") {
        return Some(Unfit::Kernel);
    }
    let secrets = locate(&TABLES.secrets, dirs, variables);
    secrets.iter().find(|(path, _)| holds(path)).map(|(_, reason)| Unfit::Secret(reason))
}
