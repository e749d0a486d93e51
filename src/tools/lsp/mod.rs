//! Language servers: the errors that each change brings, and the `find_symbol` tool.
//!
//! A server starts when a file of its language is first changed or looked into. It runs in the sandbox,
//! with the project read-only and no network. Start at `LanguageServers::after_call`.
//!
//! | Part | Its job |
//! |---|---|
//! | `catalog` | which server a file has, and whether that is installed |
//! | `servers` | the conversation's running servers, and what they have to say |
//! | `server`, `launch` | one of them: its threads, and its sandbox |
//! | `wire` | its messages |
//! | `documents`, `importers` | the files that it has open |
//! | `checker`, `errors` | its errors before and after a change, and which are new |
//! | `lookup`, `places` | the tool, and its lines |

mod catalog;
mod checker;
mod documents;
mod errors;
mod findings;
mod importers;
mod launch;
pub mod lookup;
mod places;
mod server;
mod servers;
mod wire;

pub use catalog::has_any;
pub use findings::Findings;
pub use servers::{LanguageServers, Surroundings};
