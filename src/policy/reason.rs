//! Why a region of a plan is as it is, or why something is an exit. Code branches on the variant, and
//! only people read the sentence.

use crate::fs::observer::LossCause;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// Git's config, its hooks, or a file that leads git to them.
    GitControl,
    /// All of a repository, under `sandbox.git = "readonly"`.
    GitLocked,
    /// A tool's config in the home folder that holds no token.
    ToolConfig,
    UserMask,
    /// A folder that its owner has closed, so that it cannot be searched for masks.
    Unsearchable,
    PolicyDenies,
    Granted,
    /// A file that a call wrote while it could read a secret, and that holds one.
    SecretCopy,
    /// A file of settings that holds a credential, whatever its name.
    Content,
    /// A hard link of a mask or a secret.
    SecondName,
    /// A closed path that the user or a `read` exit has opened.
    Opened,
    /// A closed folder, or what a command finds in one in place of the real thing.
    Closed,
    /// The state of a version-control tool that would record a mask as empty.
    WouldRecordMask,
    /// A write root that the mode keeps read-only.
    ReadOnlyMode,
    /// The same, under a layer for tools' caches.
    CacheLayer,
    HomeLayer,
    /// A wrapped assistant's real folder.
    WrappedState,
    /// What stands in for a part of it that would run later.
    WrappedPrivate,
    /// Undo could not take a change back.
    Loss(LossCause),
    /// A reason that steers nothing, such as one from `assets/paths.toml`.
    Stated(&'static str),
}

impl Reason {
    pub fn text(self) -> &'static str {
        match self {
            Self::GitControl => "git runs programs that its config and hooks name",
            Self::GitLocked => "sandbox.git is readonly",
            Self::ToolConfig => "a tool takes its settings from it",
            Self::UserMask => "sandbox.mask names it",
            Self::Unsearchable => "it cannot be searched for secrets until you make it readable",
            Self::PolicyDenies => "the policy denies it",
            Self::Granted => "it is granted for this call",
            Self::SecretCopy => "a command may have copied a secret into it",
            Self::Content => "it holds what looks like a credential",
            Self::SecondName => "it is a masked file under another name",
            Self::Opened => "it is opened for reading",
            Self::Closed => "it is closed",
            Self::WouldRecordMask => "a masked file would be committed as empty",
            Self::ReadOnlyMode | Self::CacheLayer => "this mode keeps it read-only",
            Self::HomeLayer => "it lies in the conversation's private layer over the home folder",
            Self::WrappedState => "the wrapped assistant keeps its state there",
            Self::WrappedPrivate => "the wrapped assistant has its own version of it",
            Self::Loss(cause) => cause.text(),
            Self::Stated(text) => text,
        }
    }
}

impl From<&'static str> for Reason {
    fn from(text: &'static str) -> Self {
        Self::Stated(text)
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.text())
    }
}

impl From<LossCause> for Reason {
    fn from(cause: LossCause) -> Self {
        Self::Loss(cause)
    }
}
