//! The start of a server that `npx` or `uvx` has to download. It is a call, so that each host which the
//! download wants is an exit like any other.

use std::time::Duration;

use super::life::State;
use crate::policy::assessment::Assessment;
use crate::policy::exit::Grant;
use crate::policy::why::Denial;
use crate::protocol::CallStatus;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome, Reach};
use crate::tools::tool::{Tool, Traits};
use crate::tools::toolbox::Toolbox;

pub const NAME: &str = "start_mcp_server";
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct Download {
    pub server: String,
    pub command: String,
}

impl Tool for Download {
    fn name(&self) -> &str {
        NAME
    }

    fn title(&self) -> String {
        format!("start the MCP server {}: {}", self.server, self.command)
    }

    fn traits(&self) -> Traits {
        Traits {
            is_users_own: true,
            takes_rules: true,
            starts_server: true,
            reviewed: &["server", "command"],
            // No model gets its result.
            is_screened: false,
            ..Traits::read_only()
        }
    }

    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let connection = toolbox.mcp.named(&self.server)?;
        let runtime = tokio::runtime::Handle::current();
        let mut reach = Reach::default();
        while connection.state().is_starting() && !context.stop.is_cancelled() {
            let Some(request) = connection.next_exit() else {
                std::thread::sleep(LOOK_EVERY);
                continue;
            };
            let Grant::Host(host) = request.exit.grant.clone() else {
                drop(request.answer.send(Err(Denial::Because("a server gets no login".into()))));
                continue;
            };
            let decided = runtime
                .block_on(context.exit_requests.exit_request(request.exit, request.leads_from));
            drop(request.answer.send(decided.clone()));
            match decided {
                Ok(()) => _ = reach.hosts.insert(host.to_string()),
                // It may still start from a cache, and nothing waits for that.
                Err(denial) => return Ok(Outcome { reach, ..Failure::from(denial).into() }),
            }
        }
        let outcome = match connection.state() {
            State::Ready(..) => Outcome::ok("ready", "ready"),
            State::Starting => Outcome::with_status(CallStatus::Interrupted, "it goes on starting"),
            _ => Outcome::with_status(CallStatus::Failed, "it did not start"),
        };
        Ok(Outcome { reach, ..outcome })
    }
}
