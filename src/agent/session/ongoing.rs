//! What a conversation keeps from one command to the next for its review screen, its rehearsal, its
//! hooks and skills, its MCP servers, its bearings and plan mode.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use crate::planner::Overlays;
use crate::problem::Problem;
use crate::protocol::{ToolCall, ToolSpec};
use crate::tools::extensions::Extensions;
use crate::tools::mcp::listing::Listing as ServerListing;
use crate::tools::peers::limits::Limit;
use crate::tools::{Reach, Toolbox};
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
    pub layers: Arc<Overlays>,
    pub restore_shell: Box<dyn FnOnce(&Toolbox) + Send>,
}

#[derive(Default)]
pub struct InForce {
    /// As they were when the turn began.
    pub found: RefCell<Rc<Extensions>>,
    /// The project's files of hooks that the user has trusted since.
    pub just_trusted: RefCell<BTreeSet<String>>,
    /// The limits of the skills and commands that have run in this turn.
    pub turn_limits: RefCell<Vec<Limit>>,
    /// The calls that their text asks for, until they are made.
    pub inline_calls: RefCell<Vec<ToolCall>>,
    /// `startup`, `resume` or `compact`, until the hooks for a conversation's start have heard it.
    pub unheard_start: Cell<Option<&'static str>>,
    /// The turn's prompt while its hooks run. The reviewer of their exits must not get it.
    pub unheard_prompt: RefCell<Option<String>>,
    /// What this turn's hooks and servers' downloads could get at.
    pub own_reach: RefCell<Reach>,
    /// Set by a hook that ends the turn.
    pub halted: RefCell<Option<Problem>>,
}

#[derive(Default)]
pub struct Memory {
    /// Whether any server may offer tools, now or later.
    pub has_servers: Cell<bool>,
    /// The tools that can be called now, and what they were made from.
    pub tools: RefCell<Vec<ToolSpec>>,
    pub listings: RefCell<BTreeMap<String, Arc<ServerListing>>>,
    /// Those of the tools that a request holds whole. It only names the others.
    pub sent_whole: RefCell<Vec<ToolSpec>>,
    /// In this turn.
    pub restarts: Cell<usize>,
}

#[derive(Default)]
pub struct Bearings {
    pub gathering: Option<Gathering>,
    /// As this Backstay last told them. A task gets the same.
    pub told: Option<String>,
}

pub struct Gathering {
    pub lines: JoinHandle<Vec<String>>,
    pub started: Instant,
    /// As it was then.
    pub branch: Option<String>,
    /// Whether a step has already waited its time for them.
    pub was_awaited: bool,
    pub _stop: DropGuard,
}

#[derive(Default)]
pub struct Planning {
    /// The last turn in which the user was offered to leave it.
    pub offered_in: Cell<u32>,
    /// Hears of each message, command or change of mode.
    pub user_went_on: Notify,
}
