//! The network as a tool that runs on the host may use it.

use crate::config::NetworkMode;
use crate::net::{Doorman, Gate, Upstream, Web};
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::workspace::Site;

/// It reaches `network.allow` and what is granted. For any other host it knocks, if there is a doorman.
pub fn web(site: &Site, mut granted: Vec<Grant>, doorman: Option<Doorman>) -> Result<Web, Problem> {
    let network = &site.settings.network;
    granted.extend(site.open_hosts().into_iter().map(Grant::Host));
    let policy = site.policy.as_ref().map(|policy| policy.network.clone());
    // Nobody widens a policy.
    let doorman = doorman.filter(|_| policy.is_none());
    let gate = Gate::new(granted, doorman, network.mode == NetworkMode::Proxy).under(policy);
    Web::open(gate, Upstream::of(&site.variables))
        .map_err(|error| Problem::caused("cannot set up the proxy", &error))
}
