//! File access for Backstay's own code, which runs with the user's full rights in folders that
//! commands can write. A command could put a link or a FIFO where a file was, so access goes by
//! descriptor and through no link.
//!
//! Start with `files::Handle`; `folders` works on whole trees. `replace` is the one writer, for edits, undo, rehearsals and
//! staging. The rest notices change: `ctime`, `lease` and `watcher` ask the kernel, `links` finds a
//! file's other names, and `event` and `observer` carry the sandbox's news of each write to undo.

mod attributes;
pub mod build_tag;
mod content;
pub mod ctime;
pub mod event;
pub mod files;
pub mod folders;
pub mod lease;
pub mod links;
pub mod observer;
mod stamp;
pub mod watcher;
mod writer;

pub use attributes::Attributes;
pub use content::Content;
pub use stamp::Stamp;
pub use writer::{FsError, replace};
