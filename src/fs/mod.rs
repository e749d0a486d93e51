//! Access to files that a command cannot redirect, and the one writer.

mod attributes;
mod content;
pub mod ctime;
pub mod files;
pub mod links;
mod writer;

pub use attributes::Attributes;
pub use content::Content;
pub use writer::{FsError, replace};
