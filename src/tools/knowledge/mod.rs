//! What the user and the project have written for the agent: instruction files, skills and commands.
//!
//! | File | Job |
//! |---|---|
//! | `library` | reads one of these files, if the model may see it |
//! | `guides` | finds the instruction files, and follows their imports |
//! | `shelf` | finds the skills and commands, and settles which has a name |
//! | `document` | one skill or command, with what its front matter asks for |
//! | `front_matter`, `markdown` | take a file's text apart |
//! | `template`, `shell_line` | fill in the arguments, and find the inline commands and `@file`s |

mod document;
mod front_matter;
mod guides;
mod library;
mod markdown;
mod shelf;
mod shell_line;
mod template;

pub use document::Document;
pub use library::Library;
pub use markdown::{mention_forms, mentions};
pub use shelf::{REVIEW, Shelf, VERIFY};
pub use shell_line::words_of;
