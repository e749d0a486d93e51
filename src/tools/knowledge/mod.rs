//! What the user and the project have written for the agent: instruction files, skills, commands and
//! custom agents.
//!
//! | File | Job |
//! |---|---|
//! | `library` | reads one of these files, if the model may see it |
//! | `guides` | finds the instruction files, and follows their imports |
//! | `shelf` | finds the skills, commands and agents, and settles which has a name |
//! | `document` | one skill or command, with what its front matter asks for |
//! | `agent` | one custom agent, and what it may call |
//! | `front_matter`, `markdown` | take a file's text apart |
//! | `template`, `shell_line` | fill in the arguments, and find the inline commands and `@file`s |

mod agent;
mod document;
mod front_matter;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod guides;
mod library;
mod markdown;
mod shelf;
mod shell_line;
mod template;

pub use agent::Agent;
pub use document::Document;
pub use library::Library;
pub use markdown::{mention_forms, mentions};
pub use shelf::{REVIEW, Shelf, VERIFY};
pub use shell_line::words_of;
