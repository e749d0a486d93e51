//! The ways out of a sandbox, all through Backstay: the proxy's set-up for a command, the certificates that it
//! trusts, the user's logins that it may borrow, and the ports that lead in. `net` carries the traffic.
//!
//! Start at `proxy_setup::fit`, which a back end calls for each command.

pub mod certificates;
pub mod for_tools;
mod host_helper;
mod logins;
pub mod node;
pub mod ports;
pub mod proxy_setup;
pub mod ssh;
pub mod traffic;
