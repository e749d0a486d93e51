//! What the guard takes out of the project, and why.

use std::path::PathBuf;

use crate::sandbox::evidence::activity::FileState;

/// A path that goes to quarantine, and what is put back in its place.
pub struct Planted {
    pub path: PathBuf,
    pub reason: Offence,
    pub earlier: Option<FileState>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Offence {
    /// A command authored a file at a floor. It holds why that path is one.
    AtFloor(String),
    /// A command replaced a mask with the copy that it was shown.
    LostValues,
}

impl std::fmt::Display for Offence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::AtFloor(reason) => reason,
            Self::LostValues => {
                "this version lacks the secret values of the real file, which is put back"
            }
        })
    }
}
