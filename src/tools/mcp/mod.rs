//! Tools that MCP servers offer. `catalog` says which servers may start, `servers` holds those that run, and
//! `call` is one call of a tool.

pub mod call;
pub mod catalog;
mod connection;
mod grants;
mod link;
pub mod offer;
mod pipes;
pub mod servers;
pub mod starting;
