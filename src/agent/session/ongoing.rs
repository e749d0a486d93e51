//! What a conversation keeps from one command to the next for its review screen, its rehearsal and its MCP servers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::config::McpServer;
use crate::planner::Rehearsal;
use crate::protocol::ToolSpec;
use crate::tools::Toolbox;
use crate::tools::mcp::offer::Offer;
use crate::undo::{Listing, Selection};

/// The list that was sent last.
#[derive(Clone, Default)]
pub struct OpenReview {
    pub id: u64,
    pub listing: Arc<Listing>,
    /// `None` for an undo's preview, of which no part can be taken back.
    pub selection: Option<Selection>,
    /// How many parts have been taken back from this screen, and not redone.
    pub taken_back: usize,
}

pub struct Running {
    pub layers: Arc<Rehearsal>,
    pub restore_shell: Box<dyn FnOnce(&Toolbox) + Send>,
}

#[derive(Default)]
pub struct Memory {
    /// Whether any server may offer tools, now or later.
    pub has_servers: Cell<bool>,
    /// The tools that can be called now, and what they were made from.
    pub tools: RefCell<Vec<ToolSpec>>,
    pub offers: RefCell<Vec<Offer>>,
    pub asked_about: RefCell<Vec<(String, McpServer)>>,
    pub warnings: RefCell<BTreeSet<String>>,
}
