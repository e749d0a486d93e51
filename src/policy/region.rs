//! One part of a `Plan`: what a call may do at and below a path, and what it finds there.

use std::path::PathBuf;
use std::sync::Arc;

use super::reason::Reason;
use crate::fs::files::Identity;

#[derive(Debug, Clone, PartialEq)]
pub struct Region {
    pub access: Access,
    pub backing: Backing,
    pub reason: Reason,
    pub presence: Presence,
    /// Backstay's own config, binary or data, which nobody can open.
    pub own: bool,
}

/// What a call may do at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Write,
    Read,
    /// Read-only even within a write root, since it runs later. A `persistence` exit opens it.
    Floor,
    /// Readable without its tokens, and never writable.
    Redacted,
    /// Hidden, until the user allows a `masked_read` exit.
    Mask,
    /// Hidden, and no exit opens it.
    Secret,
}

/// What a call finds at a region's path.
#[derive(Debug, Clone, PartialEq)]
pub enum Backing {
    Host,
    /// This other path, as the conversation's namespaces see it.
    Private(PathBuf),
    /// The host's folder under a layer that ends with the call.
    Transient,
    Empty,
    Content {
        bytes: Arc<[u8]>,
        executable: bool,
    },
    /// An empty file or folder of the sandbox's own, where the real one is closed.
    Stub {
        is_dir: bool,
        mode: u32,
    },
    /// A link with this text, where the real one is closed.
    Link(PathBuf),
}

/// Whether a region's path is on the host, and how its protection holds on to it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Presence {
    /// The sandbox sets it up.
    Made,
    /// Protected by its path, so the folders above it cannot be renamed.
    Fixed(Identity),
    /// Protected as a file, wherever its folder moves.
    Followed(Identity),
    /// Not there, so nothing can be mounted on it.
    Absent,
}

impl Access {
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::Mask | Self::Secret)
    }

    pub fn is_protected(self) -> bool {
        !matches!(self, Self::Write | Self::Read)
    }
}

impl Presence {
    pub fn identity(self) -> Option<Identity> {
        match self {
            Self::Fixed(identity) | Self::Followed(identity) => Some(identity),
            Self::Made | Self::Absent => None,
        }
    }
}

impl Region {
    pub fn new(access: Access, reason: impl Into<Reason>) -> Self {
        let backing = if access.is_hidden() { Backing::Empty } else { Backing::Host };
        Self { access, backing, reason: reason.into(), presence: Presence::Made, own: false }
    }

    pub fn backed(self, backing: Backing) -> Self {
        Self { backing, ..self }
    }

    pub fn showing(self, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.backed(Backing::Content { bytes: bytes.into(), executable: false })
    }

    pub fn found(self, identity: Option<Identity>) -> Self {
        Self { presence: identity.map_or(Presence::Absent, Presence::Fixed), ..self }
    }

    /// Whether it is a floor that commands see less its credentials.
    pub fn is_redacted_floor(&self) -> bool {
        self.access == Access::Floor && self.backing != Backing::Host
    }

    /// Whether it is a mask that reads as its text less the secret values, and not as empty.
    pub fn is_redacted_mask(&self) -> bool {
        self.access == Access::Mask && matches!(self.backing, Backing::Content { .. })
    }

    /// Whether commands get nothing of what is there.
    pub fn shows_nothing(&self) -> bool {
        self.access.is_hidden() && !self.is_redacted_mask()
    }

    /// Like `writes_through`, and also where undo does not follow.
    pub fn writes_real_files(&self) -> bool {
        self.writes_through() || self.reason == Reason::WrappedState
    }

    /// Whether its mount keeps a real file from the command, and must be made again if that is replaced.
    pub fn shields(&self) -> bool {
        self.access.is_protected() || self.reason == Reason::WrappedPrivate
    }

    /// Whether writes here land in the user's own files.
    pub fn writes_through(&self) -> bool {
        self.access == Access::Write && self.backing == Backing::Host
    }
}
