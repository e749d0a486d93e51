//! The kinds of exit, and all that follows from the kind alone: its name, who decides it, what its
//! question is called and whether a rule can allow it. A new kind is a variant and a row here. The tool
//! or the analysis that finds it then raises `Exit::new(kind, grant)`.

use serde::{Deserialize, Serialize};

/// An exit is an action that leaves the sandbox. `docs/reference/exits.md` describes each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitKind {
    Write,
    Host,
    Socket,
    Device,
    /// A read of a path that is no mask, and that the sandbox does not show: a closed one, or one
    /// in the host's `/tmp`.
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

/// Who decides an exit of some kind, where no standing answer allows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecidedBy {
    Reviewer,
    /// The reviewer if the user's messages name the path or the action, and otherwise the user.
    ReviewerIfNamed,
    /// The reviewer if the user's messages ask for a delete, and otherwise the user.
    ReviewerIfDeleteAsked,
    /// With the reason, for the question.
    User(&'static str),
    Nobody,
}

/// One row of the table.
pub struct KindFacts {
    /// As JSON and `history` have it.
    pub name: &'static str,
    pub decided_by: DecidedBy,
    pub can_be_saved: bool,
    /// The title of its question.
    pub question: &'static str,
}

impl ExitKind {
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    #[rustfmt::skip]
    pub fn facts(self) -> KindFacts {
        use DecidedBy::{Nobody, Reviewer, ReviewerIfDeleteAsked, ReviewerIfNamed, User};
        let row = |name, decided_by, question| KindFacts { name, decided_by, can_be_saved: false, question };
        let savable = |row| KindFacts { can_be_saved: true, ..row };
        match self {
            Self::Write => savable(row("write", Reviewer, "Allow a write outside the project?")),
            Self::Host => savable(row("host", Reviewer, "Allow a network connection?")),
            Self::Socket => savable(row("socket", Reviewer, "Allow a connection to a program on this machine?")),
            Self::Device => savable(row("device", Reviewer, "Allow the use of a device?")),
            Self::Read => row("read", Reviewer, "Allow a read outside the project?"),
            Self::Publish => row("publish", Reviewer, "Serve this port on your machine?"),
            Self::MaskedRead => row("masked_read", User("only you can lift a mask"), "Let this command see a masked file?"),
            Self::Destructive => row("destructive", ReviewerIfDeleteAsked, "Allow a delete that undo cannot take back?"),
            Self::Upload => row("upload", ReviewerIfNamed, "Allow sending this away?"),
            Self::Persistence => row("persistence", ReviewerIfNamed, "Allow a write to something that runs later?"),
            Self::SyncedWrite => savable(row("synced_write", User("what is written there leaves this machine"), "Allow a write to a synced folder?")),
            Self::AboveRoot => savable(row("above_root", ReviewerIfNamed, "Allow a delete or move outside the project?")),
            Self::Desktop => savable(row("desktop", Reviewer, "Allow access to your desktop?")),
            Self::Bus => row("bus", Reviewer, "Allow access to the message bus?"),
            Self::Privilege => row("privilege", User("it can take over this machine"), "Allow a command with more rights than yours?"),
            Self::Outside => row("outside", Reviewer, "Run this outside the sandbox?"),
            Self::SecretUse => row("secret_use", Reviewer, "Let this command use a secret?"),
            Self::Gated => row("gated", Reviewer, "Allow this call?"),
            Self::Secret => row("secret", Nobody, "Let this command see a masked file?"),
            Self::Config => row("config", Nobody, "Let this command see a masked file?"),
        }
    }
}
