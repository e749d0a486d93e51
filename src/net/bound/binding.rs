//! Which secret or token goes to which host, and who is calling.

use rustls::pki_types::CertificateDer;

use crate::protocol::Host;

/// A value, the stand-in that a command holds for it, and the only hosts that may get it.
#[derive(Clone)]
pub struct Binding {
    pub stand_in: String,
    pub value: String,
    pub hosts: Vec<Host>,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Secret,
    Login(Audience),
}

/// Whose connection it is. Only git and `gh` are told of our CA in every call, so only theirs can carry a lent token.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Borrower,
    Other,
}

/// Where a lent token may go.
#[derive(Clone, Default)]
pub struct Audience {
    pub hosts: Vec<Host>,
    /// The user's helper holds the login for a plain `http://` URL.
    pub is_plain: bool,
    /// What the user's git or `gh` trusts there, besides the usual roots.
    pub roots: Vec<CertificateDer<'static>>,
}
