//! How a running command asks for what its plan does not hold.

use tokio::sync::{mpsc, oneshot};

use crate::policy::exit::Exit;
use crate::policy::host::Host;

#[derive(Clone)]
pub struct Doorman(mpsc::UnboundedSender<Knock>);

/// A connection or a system call that waits for a decision.
pub struct Knock {
    /// For a host, a login, or a loss that the journal cannot keep.
    pub exit: Exit,
    /// The allowed name that resolved to this exit's private address.
    pub leads_from: Option<Host>,
    /// Whether the client asked for a tunnel, and not for a plain request or a forwarded port.
    pub is_tunnel: bool,
    /// `Err` holds the reason, for the client. Closed once every client has given up.
    pub answer: oneshot::Sender<Result<(), String>>,
}

impl Doorman {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Knock>) {
        let (sender, knocks) = mpsc::unbounded_channel();
        (Self(sender), knocks)
    }

    /// No answer is a refusal.
    pub async fn knock(
        &self,
        exit: Exit,
        leads_from: Option<Host>,
        is_tunnel: bool,
    ) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Knock { exit, leads_from, is_tunnel, answer });
        answered.await.unwrap_or_else(|_| Err("nobody is there to allow it".into()))
    }
}
