//! The git and `gh` tokens that one command has borrowed. It holds only stand-ins, which end with it.
//!
//! When a token is lent in mid-call, git's open connections to that host end, and git connects
//! again. The host is verified against the user's roots and the CA file of the tool that borrows
//! (`Audience::roots`).
//!
//! Git and `gh` mark their connections with a proxy user name, and only those are opened for a lent
//! token. On loopback, any connection to that port is.

use std::collections::BTreeMap;
use std::io;

use tokio_util::sync::CancellationToken;

use super::binding::{Audience, Binding, Kind};
use crate::protocol::Host;
use crate::secrets::scrub;

#[derive(Default)]
pub struct Tokens {
    bindings: Vec<Binding>,
    /// For each host, ends the connections that were opened before its newest token was lent.
    outdated: BTreeMap<Host, CancellationToken>,
}

impl Tokens {
    /// Binds `value` to its audience, and gives the stand-in.
    ///
    /// Git asks for a login after a refusal, and would send it down the same connection, which is a
    /// tunnel that we do not read. So that connection is ended, and git opens another.
    pub fn stand_in_for(&mut self, value: &str, audience: &Audience) -> io::Result<String> {
        let is_same = |known: &&Binding| {
            known.value == value
                && known.hosts == audience.hosts
                && matches!(&known.kind, Kind::Login(it) if it.is_plain == audience.is_plain)
        };
        if let Some(known) = self.bindings.iter().find(is_same) {
            return Ok(known.stand_in.clone());
        }
        scrub::learn("lent token", value);
        let stand_in = format!("standin{}", crate::secrets::random::password()?);
        self.bindings.push(Binding {
            stand_in: stand_in.clone(),
            value: value.to_owned(),
            hosts: audience.hosts.clone(),
            kind: Kind::Login(audience.clone()),
        });
        let outdated = audience.hosts.iter().filter_map(|host| self.outdated.remove(host));
        outdated.for_each(|connections| connections.cancel());
        Ok(stand_in)
    }

    pub(super) fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    pub(super) fn outdated(&mut self, host: &Host) -> CancellationToken {
        self.outdated.entry(host.clone()).or_default().clone()
    }
}
