//! Access to files that a command cannot redirect, and the one writer.

mod attributes;
mod content;
pub mod ctime;
pub mod event;
pub mod files;
pub mod lease;
pub mod links;
pub mod observer;
pub mod watcher;
mod writer;

pub use attributes::Attributes;
pub use content::Content;
pub use writer::{FsError, replace};
