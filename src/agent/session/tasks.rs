//! The tasks that are running, as their calls need to know them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OnceCell, OwnedRwLockWriteGuard, RwLock};

use crate::call::TaskCopy;
use crate::protocol::{Call, ToolCall};
use crate::tools::Reach;
use crate::tools::knowledge::Agent;
use crate::tools::shell::state::ShellState;
use crate::undo::Moment;

#[derive(Default)]
pub struct Tasks {
    /// By the id of the `task` call.
    pub running: RefCell<BTreeMap<String, Rc<RunningTask>>>,
    /// How many have run side by side in this turn.
    pub numbered: Cell<u32>,
    /// Of those that run side by side, only one at a time changes the real files.
    pub real_files: Arc<RwLock<()>>,
    /// How often such a task has changed them.
    pub generation: Cell<u64>,
    /// The latest snapshot of them that was taken for a task.
    pub snapshot: Cell<Option<Moment>>,
}

pub struct RunningTask {
    pub call: Call,
    pub agent: Option<Arc<Agent>>,
    /// The calls that a skill's text asks for, until they are made.
    pub inline_calls: RefCell<Vec<ToolCall>>,
    /// `None` for a task that runs alone, where the sandbox has no overlays, and once it is merged.
    pub copy: RefCell<Option<Rc<TaskCopy>>>,
    /// The `Tasks::generation` that its copy shows.
    pub generation: Cell<u64>,
    /// Set from when it has the real files to itself until its end.
    pub hold: OnceCell<Hold>,
    pub merged: RefCell<Merged>,
}

pub struct Hold {
    pub _real_files: OwnedRwLockWriteGuard<()>,
    /// As the conversation had it before.
    pub shell: ShellState,
}

/// What the merge of a task's copy has come to.
#[derive(Default)]
pub struct Merged {
    pub files: Vec<String>,
    /// For the model: what was left out, and where it is.
    pub remarks: String,
    pub has_failed: bool,
    pub reach: Reach,
}

impl Tasks {
    pub fn find(&self, id: Option<&str>) -> Option<Rc<RunningTask>> {
        self.running.borrow().get(id?).cloned()
    }

    pub fn agent_of(&self, id: Option<&str>) -> Option<Arc<Agent>> {
        self.find(id)?.agent.clone()
    }
}

impl RunningTask {
    pub fn new(call: Call, agent: Option<Arc<Agent>>) -> Self {
        Self {
            call,
            agent,
            inline_calls: RefCell::default(),
            copy: RefCell::default(),
            generation: Cell::default(),
            hold: OnceCell::new(),
            merged: RefCell::default(),
        }
    }

    pub fn is_beside_others(&self) -> bool {
        self.call.task_number.is_some()
    }

    pub fn is_read_only(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_read_only)
    }
}
