//! The network for the tools that run on the host, such as `fetch` and an MCP client. They pass the
//! same gate as a command does.

use crate::config::NetworkMode;
use crate::net::{ExitRequests, Gate, Upstream, Web};
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::workspace::Workspace;

/// The connection reaches `network.allow` and what is granted. For any other host it requests an
/// exit, if anybody takes requests.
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
