//! How a running command asks for what its plan does not hold. A connection or a system call waits
//! while its `ExitRequest` goes to `call::decide`, which answers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::sync::{mpsc, oneshot};

use super::install_pass::InstallPass;
use crate::policy::exit::{Exit, Grant};
use crate::policy::why::Denial;
use crate::protocol::Host;

/// The sending end of one call's queue of requests.
#[derive(Clone)]
pub struct ExitRequests {
    exit_queue: mpsc::UnboundedSender<ExitRequest>,
    /// For a call that installs packages.
    pub install_pass: Option<Arc<InstallPass>>,
    /// For a command that runs through many turns: it counts them, and a yes lasts for one.
    pub turn: Arc<AtomicU32>,
    pub unneeded: Arc<Unneeded>,
}

/// The hosts that a wrapped program works without, which are refused with no question.
#[derive(Default)]
pub struct Unneeded {
    pub always: Vec<Host>,
    pub before_first_turn: Vec<Host>,
}

/// A connection or a system call that waits for a decision.
pub struct ExitRequest {
    /// For a host, a login, or a loss that the journal cannot keep.
    pub exit: Exit,
    /// The allowed name that resolved to this exit's private address.
    pub leads_from: Option<Host>,
    /// An install's pass covers the host. Unless that allows it, the request is refused with no question.
    pub is_by_pass: bool,
    /// Closed once every client has given up.
    pub answer: oneshot::Sender<Result<(), Denial>>,
}

impl ExitRequests {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<ExitRequest>) {
        let (sender, exit_queue) = mpsc::unbounded_channel();
        (
            Self {
                exit_queue: sender,
                install_pass: None,
                turn: Arc::default(),
                unneeded: Arc::default(),
            },
            exit_queue,
        )
    }

    /// Waits for the decision. If the queue closes with no answer, that is a refusal.
    pub async fn exit_request(&self, exit: Exit, leads_from: Option<Host>) -> Result<(), Denial> {
        let is_start = self.turn.load(Ordering::Relaxed) == 0;
        if let Grant::Host(host) = &exit.grant
            && (self.unneeded.always.contains(host)
                || is_start && self.unneeded.before_first_turn.contains(host))
        {
            return Err(Denial::Unneeded);
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.exit_queue.send(ExitRequest { exit, leads_from, is_by_pass: false, answer });
        answered
            .await
            .unwrap_or_else(|_| Err(Denial::Because("nobody is there to allow it".into())))
    }

    /// Whether the settings and the conversation's state let an install's pass open this tunnel.
    pub(super) async fn honours_pass(&self, exit: Exit) -> bool {
        let (answer, answered) = oneshot::channel();
        let exit_request = ExitRequest { exit, leads_from: None, is_by_pass: true, answer };
        let _ = self.exit_queue.send(exit_request);
        answered.await.is_ok_and(|answer| answer.is_ok())
    }
}
