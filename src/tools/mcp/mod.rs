//! MCP servers, through rmcp.
//!
//! | Files | Job |
//! |---|---|
//! | `catalog`, `starting`, `servers` | which servers may start, their start, and those that run |
//! | `link`, `grants`, `pipes`, `login` | the way to one: its sandbox or its address, and what it gets |
//! | `connection`, `life`, `greeting`, `watch` | its life, from the first message to the reason why it is gone |
//! | `listing`, `offer` | its tools, prompts and resources |
//! | `call`, `reading`, `loading`, `download` | the calls: a tool, a resource or prompt, schemas, a start |
//! | `request`, `client`, `elicitation`, `content` | one request, what the server says meanwhile, and its answer |

pub mod call;
pub mod catalog;
mod client;
mod connection;
mod content;
pub mod download;
mod elicitation;
mod grants;
mod greeting;
mod life;
mod link;
pub mod listing;
pub mod loading;
pub mod login;
pub mod offer;
mod pipes;
pub mod reading;
mod request;
pub mod servers;
pub mod starting;
mod watch;
