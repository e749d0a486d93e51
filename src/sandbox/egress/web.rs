//! The network as a tool that runs on the host may use it.

use crate::config::NetworkMode;
use crate::net::{ExitRequests, Gate, Upstream, Web};
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::workspace::Workspace;

/// It reaches `network.allow` and what is granted. For any other host it requests an exit, if anybody takes requests.
pub fn web(
    workspace: &Workspace,
    mut granted: Vec<Grant>,
    exit_requests: Option<ExitRequests>,
) -> Result<Web, Problem> {
    let network = &workspace.settings.network;
    granted.extend(workspace.open_hosts().into_iter().map(Grant::Host));
    let policy = workspace.policy.as_ref().map(|policy| policy.network.clone());
    // Nobody widens a policy.
    let exit_requests = exit_requests.filter(|_| policy.is_none());
    let gate = Gate::new(granted, exit_requests, network.mode == NetworkMode::Proxy).under(policy);
    Web::open(gate, Upstream::of(&workspace.variables))
        .map_err(|error| Problem::caused("cannot set up the proxy", &error))
}
