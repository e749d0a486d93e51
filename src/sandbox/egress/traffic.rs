//! Watches a running command's proxy: its time limit pauses while a host waits for a decision, and
//! what was refused is put into words for the model.

use std::time::{Duration, Instant};

use crate::config::NetworkMode;
use crate::net::{Gateway, Traffic, Trouble, Why};
use crate::sandbox::process::finished::Finished;
use crate::workspace::Workspace;

/// One command's proxy, and the clock of its time limit.
pub struct Observer {
    gateway: Option<Gateway>,
    /// How many troubles the output has named, if it names them.
    named: Option<usize>,
    used: Duration,
    looked: Instant,
}

impl Observer {
    pub fn new(gateway: Option<Gateway>, names_blocks: bool) -> Self {
        Self {
            gateway,
            named: names_blocks.then_some(0),
            used: Duration::ZERO,
            looked: Instant::now(),
        }
    }

    /// From here on, blocks go into the output as they happen.
    pub fn name_blocks(&mut self) {
        self.named.get_or_insert(0);
    }

    /// Leaves out the time spent waiting for a decision. It must be called often.
    pub fn time_used(&mut self) -> Duration {
        let passed = std::mem::replace(&mut self.looked, Instant::now()).elapsed();
        if !self.gateway.as_ref().is_some_and(|gateway| gateway.gate().is_waiting()) {
            self.used += passed;
        }
        self.used
    }

    pub fn pass(&mut self, output: &[u8]) -> Vec<u8> {
        let Some(gateway) = &self.gateway else { return output.to_vec() };
        let mut passed = Vec::new();
        if let Some(named) = &mut self.named {
            for trouble in gateway.gate().troubles_since(*named) {
                passed.extend(format!("[{trouble}]\n").bytes());
                *named += 1;
            }
        }
        passed.extend(output);
        passed
    }

    /// Ends every connection, and gives the rest of the output.
    pub fn finish(mut self) -> (Vec<u8>, Traffic) {
        let last = self.pass(&[]);
        let traffic = self.gateway.map(|gateway| gateway.gate().traffic());
        (last, traffic.unwrap_or_default())
    }
}

/// What the network and the logins did to a call, in sentences for the model.
pub fn notes(workspace: &Workspace, finished: &Finished, output: &str) -> Vec<String> {
    let advise = |trouble: &Trouble| match trouble.why {
        Why::Refused(_) => format!(
            "{trouble}. Do not ask for it again or look for another way; go on without it, or tell the user"
        ),
        Why::Unjudged | Why::GaveUp | Why::Failed(_) => trouble.to_string(),
    };
    let mut notes: Vec<String> = finished.traffic.troubles.iter().map(advise).collect();
    if finished.status == 0 || !notes.is_empty() || workspace.is_disposable() {
        return notes;
    }
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let offline = [
        "Could not resolve host",
        "failure in name resolution",
        "Network is unreachable",
        "network is unreachable",
        "EAI_AGAIN",
        "ENOTFOUND",
        "ENETUNREACH",
        "failed to lookup address",
        "Name or service not known",
        "Couldn't resolve host",
        "UnknownHostException",
        "dial tcp: lookup",
    ];
    if said(&offline) {
        notes.push(match workspace.settings.network.mode {
            NetworkMode::None => "blocked by the sandbox: the network, since network.mode is none. It cannot be opened",
            NetworkMode::Proxy => "blocked by the sandbox: a direct connection. There is no resolver and no route but the proxy in $HTTPS_PROXY (HTTP or SOCKS5), so have the program use that; or name an IP address and port in needs.hosts, which a direct connection then reaches",
        }.into());
    }
    if said(&["Host key verification failed"]) {
        notes.push("ssh trusts only the hosts in ~/.ssh/known_hosts, which is read-only here; the user must connect once outside Backstay".into());
    }
    if said(&["Permission denied (publickey"]) {
        notes.push("in the sandbox ssh can borrow the keys in the user's SSH agent, the default key files and each IdentityFile of ~/.ssh/config, and only in a call; the user can add another key with ssh-add".into());
    }
    notes
}
