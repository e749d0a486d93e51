//! Actions that leave the sandbox.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitKind {
    Write,
    Host,
    Socket,
    Device,
    MaskedRead,
    Persistence,
    Outside,
    Secret,
    Config,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judge {
    User,
    /// Refused with no question: nobody may allow it, or nobody is attached.
    Nobody,
}
