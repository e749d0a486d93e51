//! The SSH keys that a call is lent, and the server that they would log in to.

use std::path::PathBuf;

/// The user's key files, once they are ready to sign for one call.
#[derive(Default)]
pub struct LentKeys {
    /// The socket of an agent that holds them.
    pub socket: Option<PathBuf>,
    pub unusable: Vec<UnusableKey>,
    /// Ends that agent when it is dropped.
    #[expect(dead_code, reason = "it is held for its drop")]
    pub keeper: Option<Box<dyn Send + Sync>>,
}

/// A key that cannot sign, such as one with a passphrase. It is still listed, so that its `cause`
/// is told exactly when a server wants this key, and never to a command that does without it.
pub struct UnusableKey {
    pub public: Option<Vec<u8>>,
    pub cause: String,
}

/// Whose a host key is, by the user's `known_hosts`.
pub enum SshServer {
    /// A host that the call has reached, or one that the user's config puts behind such a host.
    Allowed,
    Other {
        name: Option<String>,
    },
}
