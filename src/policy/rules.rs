//! Which exits a saved rule allows.

use super::host::Host;
use crate::config::{Rule, Settings};

/// The hosts that rules name.
pub fn hosts(settings: &Settings) -> Vec<Host> {
    settings.sandbox.allow.iter().filter_map(host_of).collect()
}

fn host_of(rule: &Rule) -> Option<Host> {
    let Rule::Host { host, port } = rule else { return None };
    let is_bare_v6 = host.contains(':') && !host.starts_with('[');
    Host::parse(&if is_bare_v6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }, 0)
}
