//! The ways out of a sandbox, all through Backstay: the proxy's set-up for a command, the certificates that it
//! trusts, the user's logins that it may borrow, and the ports that lead in. `net` carries the traffic.

pub mod certificates;
mod host_helper;
mod logins;
pub mod node;
pub mod ports;
pub mod proxy_setup;
pub mod ssh;
pub mod traffic;
pub mod web;
