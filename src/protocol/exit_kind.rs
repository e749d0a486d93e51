//! The kinds of exit.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitKind {
    Write,
    Host,
    Socket,
    Device,
    /// Of a path that is no mask, and that the sandbox does not show: a closed one, or one in the host's `/tmp`.
    Read,
    Publish,
    MaskedRead,
    Destructive,
    Upload,
    Persistence,
    SyncedWrite,
    AboveRoot,
    Desktop,
    Bus,
    Privilege,
    Outside,
    SecretUse,
    /// Nothing leaves the sandbox, but a tool rule or an injection hit holds the call.
    Gated,
    Secret,
    Config,
}

impl ExitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Host => "host",
            Self::Socket => "socket",
            Self::Device => "device",
            Self::Read => "read",
            Self::Publish => "publish",
            Self::MaskedRead => "masked_read",
            Self::Destructive => "destructive",
            Self::Upload => "upload",
            Self::Persistence => "persistence",
            Self::SyncedWrite => "synced_write",
            Self::AboveRoot => "above_root",
            Self::Desktop => "desktop",
            Self::Bus => "bus",
            Self::Privilege => "privilege",
            Self::SecretUse => "secret_use",
            Self::Gated => "gated",
            Self::Outside => "outside",
            Self::Secret => "secret",
            Self::Config => "config",
        }
    }
}
