//! A project's past turns: their diffs, and taking them back.
//!
//! Where a method takes a conversation, `None` stands for the whole project, as on the command line.
//!
//! `turns` and `selection` find what the user means, and `request` plans and previews it. Start at
//! `History::perform` in `operation`, which carries it out.

mod listing;
mod operation;
mod outcome;
mod request;
mod selection;
mod turns;

pub use listing::Listing;
pub use request::{Preview, UndoRequest};
pub use selection::Selection;

use super::store::BlobStore;
use crate::workspace::Workspace;

/// A handle on the past turns. It holds no lock that another process needs, so its user may print,
/// ask or wait.
pub struct History<'a> {
    pub(super) blobs: &'a BlobStore,
    pub(super) workspace: &'a Workspace,
    /// This process's name among the owners of turns.
    pub(super) owner: Option<&'a str>,
}
