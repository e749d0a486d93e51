//! What one command may reach and borrow. Each question is asked once, however many connections wait.
//!
//! The gate also keeps the command's `Traffic`, from which its result tells the model and the user
//! what was reached and what was blocked.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use tokio_util::sync::CancellationToken;

use super::exit_requests::ExitRequests;
use super::install_pass::InstallPass;
use crate::policy::exit::{Exit, Grant};
use crate::policy::file::net::Network;
use crate::policy::why::Denial;
use crate::protocol::notes::BLOCKED;
use crate::protocol::{ExitKind, Host, Login};
use crate::secrets::scrub;
use crate::sync::lock;

/// A command must not bury the user in questions, nor us in their answers.
pub(super) const MAX_PENDING: usize = 16;
const MAX_ASKED: usize = 512;
const MAX_TROUBLES: usize = 8;

type Asking = BoxFuture<'static, Result<(), Denial>>;

/// Decides each host and login for one command: by its grants, by a policy file, or by raising an
/// exit.
pub struct Gate {
    granted: Vec<Grant>,
    /// Where to raise an exit. With `None`, only what is granted passes.
    exit_requests: Option<ExitRequests>,
    has_network: bool,
    /// A policy file's rules. If there are any, they alone decide on hosts.
    policy: Option<Network>,
    asked: Mutex<Vec<(Grant, State)>>,
    /// Held while a host is put to an install's pass, so that each is shown once and in order.
    passing: tokio::sync::Mutex<()>,
    traffic: Mutex<Traffic>,
}

enum State {
    /// The connections that wait own the request, so it ends with the last of them.
    Waiting(WeakShared<Asking>),
    /// With the `ExitRequests::turn` of the answer.
    Answered(Result<(), Denial>, u32),
}

/// What a command reached, and what it wanted and did not get.
#[derive(Debug, Default)]
pub struct Traffic {
    pub reached: BTreeSet<Host>,
    /// The hosts and logins that were allowed as it ran, and the logins that it was lent.
    allowed: Vec<Grant>,
    pub troubles: Vec<Trouble>,
}

impl Traffic {
    /// The grants with which another command could do just what this one did.
    pub fn used(&self) -> Vec<Grant> {
        self.reached.iter().cloned().map(Grant::Host).chain(self.allowed.iter().cloned()).collect()
    }
}

/// A host or a login that a command wanted and did not get.
#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub wanted: Grant,
    pub why: Why,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Why {
    Refused(Denial),
    /// It is not granted, and this command has no judge.
    Unjudged,
    /// The client left before the answer came.
    GaveUp,
    /// It was allowed, and did not work.
    Failed(String),
}

impl Gate {
    pub fn new(
        granted: Vec<Grant>,
        exit_requests: Option<ExitRequests>,
        has_network: bool,
    ) -> Self {
        Self {
            granted,
            exit_requests,
            has_network,
            policy: None,
            asked: Mutex::default(),
            passing: tokio::sync::Mutex::default(),
            traffic: Mutex::default(),
        }
    }

    pub fn under(self, policy: Option<Network>) -> Self {
        Self { policy, ..self }
    }

    /// An allowed name must not lead to a denied address.
    pub(super) fn check_addresses(&self, host: &Host, found: &[IpAddr]) -> Result<(), Trouble> {
        let is_denied =
            |policy: &Network| found.iter().any(|it| policy.denies(&Host::at(*it, host.port)));
        if self.policy.as_ref().is_some_and(is_denied) {
            let why =
                Why::Refused(Denial::Because("the policy's net.deny names its address".into()));
            return Err(self.note(Grant::Host(host.clone()), why));
        }
        Ok(())
    }

    /// Whether some connection waits for a decision.
    pub fn is_waiting(&self) -> bool {
        lock(&self.asked).iter().any(|(_, state)| state.pending().is_some())
    }

    /// The troubles so far, after the first `known`.
    pub fn troubles_since(&self, known: usize) -> Vec<Trouble> {
        lock(&self.traffic).troubles.iter().skip(known).cloned().collect()
    }

    /// Takes the record of the traffic, once the command has ended.
    pub fn traffic(&self) -> Traffic {
        for (wanted, state) in lock(&self.asked).iter() {
            if let State::Waiting(_) = state {
                self.note(wanted.clone(), Why::GaveUp);
            }
        }
        std::mem::take(&mut lock(&self.traffic))
    }

    pub(super) fn holds(&self, host: &Host) -> bool {
        self.granted.contains(&Grant::Host(host.clone()))
    }

    pub(super) fn hosts_reached(&self) -> Vec<Host> {
        lock(&self.traffic).reached.iter().cloned().collect()
    }

    pub(super) fn reached(&self, host: &Host) {
        lock(&self.traffic).reached.insert(host.clone());
    }

    pub(super) fn note(&self, wanted: Grant, why: Why) -> Trouble {
        let trouble = Trouble { wanted, why };
        let troubles = &mut lock(&self.traffic).troubles;
        if troubles.len() < MAX_TROUBLES && !troubles.contains(&trouble) {
            troubles.push(trouble.clone());
        }
        trouble
    }

    /// Decides whether the command may connect to `host`. `leads_from` is the allowed name that
    /// resolved to it, and `gone` ends when the client no longer waits.
    pub(super) async fn admit(
        &self,
        host: &Host,
        leads_from: Option<&Host>,
        is_tunnel: bool,
        gone: impl Future<Output = ()>,
    ) -> Result<(), Trouble> {
        let exit = Exit::new(ExitKind::Host, Grant::Host(host.clone()));
        if !self.has_network {
            return Err(
                self.note(exit.grant, Why::Refused(Denial::Because("network.mode is none".into())))
            );
        }
        // To decide the host would show its name to the reviewer and to a name server.
        if scrub::known().are_in(host.name.as_bytes()) {
            return Err(self.note(
                exit.grant,
                Why::Refused(Denial::Because("its name holds a secret".into())),
            ));
        }
        if let Some(policy) = &self.policy {
            return policy.admit(host).map_err(|why| {
                self.note(exit.grant, Why::Refused(Denial::Because(why.to_string())))
            });
        }
        if is_tunnel && leads_from.is_none() && !self.holds(host) && self.passes(host, &exit).await
        {
            return Ok(());
        }
        self.decide(exit, leads_from, gone).await
    }

    pub(super) fn install_pass(&self) -> Option<&InstallPass> {
        self.exit_requests.as_ref()?.install_pass.as_deref()
    }

    /// For a host that only an install's pass has opened: what ends its tunnels, before a script could take one over.
    pub(super) fn end_of_pass(&self, host: &Host) -> Option<CancellationToken> {
        let is_allowed = lock(&self.traffic).allowed.contains(&Grant::Host(host.clone()));
        self.install_pass().filter(|_| !is_allowed)?.end_for(host)
    }

    /// A pass can end, so its answers are not kept among those that last for the call.
    async fn passes(&self, host: &Host, exit: &Exit) -> bool {
        let Some((exit_requests, pass)) = self.exit_requests.as_ref().zip(self.install_pass())
        else {
            return false;
        };
        let _alone = self.passing.lock().await;
        if pass.covers(host)
            && !pass.has_passed(host)
            && exit_requests.honours_pass(exit.clone()).await
        {
            pass.note_passed(host);
        }
        pass.covers(host) && pass.has_passed(host)
    }

    pub(super) async fn lend(
        &self,
        login: Login,
        gone: impl Future<Output = ()>,
    ) -> Result<(), Trouble> {
        self.decide(Exit::to_borrow(login), None, gone).await
    }

    async fn decide(
        &self,
        exit: Exit,
        leads_from: Option<&Host>,
        gone: impl Future<Output = ()>,
    ) -> Result<(), Trouble> {
        let wanted = exit.grant.clone();
        let note_allowed = || {
            let allowed = &mut lock(&self.traffic).allowed;
            if !allowed.contains(&wanted) {
                allowed.push(wanted.clone());
            }
        };
        if self.granted.contains(&wanted) {
            note_allowed();
            return Ok(());
        }
        let Some(exit_requests) = self.exit_requests.clone() else {
            return Err(self.note(wanted, Why::Unjudged));
        };
        let from = leads_from.cloned();
        let exit_request = async move { exit_requests.exit_request(exit, from).await };
        let answer = match self.join(&wanted, exit_request.boxed()) {
            Err(known) => known,
            Ok(exit_request) => {
                let answer = tokio::select! {
                    biased;
                    answer = exit_request => answer,
                    () = gone => return Err(Trouble { wanted: wanted.clone(), why: Why::GaveUp }),
                };
                for (_, state) in lock(&self.asked).iter_mut().filter(|(known, _)| *known == wanted)
                {
                    *state = State::Answered(answer.clone(), self.turn());
                }
                answer
            }
        };
        answer.iter().for_each(|()| note_allowed());
        answer.map_err(|reason| {
            if reason == Denial::Unneeded {
                return Trouble { wanted, why: Why::Refused(reason) };
            }
            let led = leads_from.map(|name| format!("{name} leads to this private address; "));
            self.note(wanted, Why::Refused(reason.after(&led.unwrap_or_default())))
        })
    }

    fn turn(&self) -> u32 {
        self.exit_requests.as_ref().map_or(0, |requests| requests.turn.load(Ordering::Relaxed))
    }

    /// The request to wait for, which is `new` unless one is under way; or else the answer.
    fn join(&self, wanted: &Grant, new: Asking) -> Result<Shared<Asking>, Result<(), Denial>> {
        let mut asked = lock(&self.asked);
        match asked
            .iter()
            .find(|(known, _)| known == wanted)
            .map(|(_, state)| (state, state.pending()))
        {
            // A no that was given within a turn holds for later ones too.
            Some((State::Answered(answer, turn), _))
                if *turn == self.turn() || (answer.is_err() && *turn > 0) =>
            {
                return Err(answer.clone());
            }
            Some((_, Some(exit_request))) => return Ok(exit_request),
            _ => {}
        }
        let pending = asked.iter().filter(|(_, state)| state.pending().is_some()).count();
        if pending >= MAX_PENDING || asked.len() >= MAX_ASKED {
            return Err(Err(Denial::Because("the command asks for too many hosts at once".into())));
        }
        let exit_request = new.shared();
        asked.retain(|(known, _)| known != wanted);
        asked.extend(exit_request.downgrade().map(|weak| (wanted.clone(), State::Waiting(weak))));
        Ok(exit_request)
    }
}

impl State {
    /// The request, while some connection still waits for it.
    fn pending(&self) -> Option<Shared<Asking>> {
        match self {
            Self::Waiting(exit_request) => exit_request.upgrade(),
            Self::Answered(..) => None,
        }
    }
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (what, lacks) = match &self.wanted {
            Grant::Host(host) => (
                format!("a connection to {host}"),
                "a job or `sandbox run` reaches only the hosts in network.allow and in host rules, and a job those in its needs.hosts",
            ),
            Grant::Login(login) => (
                format!("the use of {login}"),
                "a job or `sandbox run` cannot ask for a login as it runs",
            ),
            _ => ("an exit".to_owned(), "it is not granted"),
        };
        match &self.why {
            Why::Refused(reason) if reason.names_exit() => {
                write!(f, "{BLOCKED}{reason}")
            }
            Why::Refused(reason) => {
                write!(f, "{BLOCKED}{what} was refused: {reason}")
            }
            Why::Unjudged => write!(f, "{BLOCKED}{what} is not allowed: {lacks}"),
            Why::GaveUp => write!(f, "the command gave up while {what} waited for a decision"),
            Why::Failed(cause) => write!(f, "{what} is allowed, and failed: {cause}"),
        }
    }
}

impl Trouble {
    /// For the user's one line, if the sandbox blocked it.
    pub fn brief(&self) -> Option<String> {
        match (&self.why, &self.wanted) {
            (Why::Refused(_) | Why::Unjudged, Grant::Host(host)) => Some(format!("host {host}")),
            (Why::Refused(_) | Why::Unjudged, Grant::Login(login)) => Some(login.to_string()),
            _ => None,
        }
    }
}
