//! `needs.publish`: a job's ports, served on the host's loopback for as long as any job runs.

use super::request::Shell;
use super::{Context, Toolbox};
use crate::policy::exit::Grant;
use crate::protocol::PortAction;
use crate::sandbox::PortSummary;

impl Toolbox {
    /// Publishes the ports that the call asked for and was granted, and tells the model their addresses.
    pub(super) fn publish(&self, request: &Shell, context: &Context) -> Vec<String> {
        let asked = |port: &u16| request.needs.publish.contains(port);
        let granted = context.granted.iter().filter_map(|exit| match exit.grant {
            Grant::Publish(port) => Some(port).filter(asked),
            _ => None,
        });
        let publish = |port| {
            let _ordered = self.jobs.order_port_changes();
            if self.jobs.running() == 0 {
                return format!(
                    "port {port} is not published, since no job runs; start the server with background"
                );
            }
            self.sandbox.ports(PortAction::Serve(port)).unwrap_or_else(|problem| problem.message)
        };
        granted.map(publish).collect()
    }

    /// For when a job has ended. What the user published with `/ports` stays.
    pub fn unpublish_if_idle(&self) {
        let _ordered = self.jobs.order_port_changes();
        if self.jobs.running() == 0 {
            self.sandbox.stop_serving();
        }
    }

    /// For the end of a turn. With no job, nothing is asked of the sandbox.
    pub fn port_summary(&self) -> PortSummary {
        if self.jobs.running() == 0 { PortSummary::default() } else { self.sandbox.port_summary() }
    }
}
