//! The loan of a login: what a command asks for, what it gets, and the trait of whoever lends.

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::agent::host_key::HostKey;
use super::agent::keys::{LentKeys, SshServer};
use super::bound::binding::Audience;
use crate::protocol::{Host, Login};

/// Uses the user's logins, on the host. It blocks, until `stop` at the latest.
pub trait Lender: Send + Sync {
    fn lend(&self, loan: &Loan, stop: &CancellationToken) -> Answer;

    /// Makes the user's SSH key files ready to sign.
    fn ssh_keys(&self, _stop: &CancellationToken) -> LentKeys {
        LentKeys::default()
    }

    /// Whether an SSH server with this key is one of the hosts that the command has `reached`.
    fn ssh_server(&self, _key: &HostKey, _reached: &[Host]) -> SshServer {
        SshServer::Other { name: None }
    }
}

/// The error's type is the lender's own, which lies in a layer above this one.
pub type Answer = Result<Lent, Box<dyn std::error::Error + Send + Sync>>;

/// What a helper in the sandbox asks for: a login for git or `gh`, or the signature of a git
/// object.
#[derive(Serialize, Deserialize)]
pub enum Loan {
    Git {
        is_https: bool,
        host: String,
        path: Option<String>,
        user: Option<String>,
    },
    Gh,
    Gpg {
        key: String,
        object: Vec<u8>,
    },
    /// The key is a path, or a public key.
    SshSignature {
        key: String,
        object: Vec<u8>,
    },
}

impl Loan {
    pub fn login(&self) -> Option<Login> {
        Some(match self {
            Self::Git { is_https, host, .. } => {
                Login::Git(Host::parse(host, if *is_https { 443 } else { 80 })?)
            }
            Self::Gh => Login::Gh,
            Self::Gpg { .. } | Self::SshSignature { .. } => Login::Signing,
        })
    }
}

/// What the helper gets back.
#[derive(Default, Serialize, Deserialize)]
pub struct Lent {
    /// A user's name, a variable's name, or a signature.
    pub text: String,
    /// The password or token. The proxy swaps it for a stand-in before the answer enters the
    /// sandbox.
    pub token: String,
    /// For `gh`: the file of the certificates that it is to trust.
    pub ca_file: String,
    #[serde(skip)]
    pub audience: Audience,
}
