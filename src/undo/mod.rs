//! Records what each turn changes in the write roots, and takes turns back. It needs no git, and
//! knows the sandbox only as a source of `FsEvent`s.
//!
//! | Part | Its job |
//! |---|---|
//! | `recording`, `recorder` | follow a turn, and scan before and after each call |
//! | `snapshot` | scans a root into a tree of `Entry`s, and compares two such trees |
//! | `journal` | keeps what a snapshot left out, and tells the commands' changes from the user's |
//! | `git` | reads changes in a git folder by their meaning |
//! | `store` | holds contents, turns and operations on disk |
//! | `versions` | tells others what has changed between two moments |
//! | `history` | lists the turns, and undoes or redoes them |
//! | `restore` | plans and takes the steps back, around what the user has done since |
//!
//! Start at `entry`, which has the types that all of these share. Then read `Undo::before_call` for
//! the way in, and `History::perform` for the way back. `docs/reference/undo.md` says what a user
//! can count on.

mod adoption;
mod diff;
mod disk;
mod entry;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod git;
mod history;
mod join;
mod journal;
mod patch;
mod recorder;
mod recording;
mod renames;
mod restore;
mod show;
mod snapshot;
mod store;
mod tally;
mod turn;
mod versions;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio_util::sync::CancellationToken;

pub use entry::Hash;
pub use history::{History, Listing, Preview, Selection, UndoRequest};
pub use journal::Journal;
use recorder::Recorder;
pub use recording::{Recorded, Ticket};
pub use restore::merge;
pub use store::records::{Operation, Turn};
use store::{BlobStore, Waits};
pub use store::{content_hash, release_if_full, size_on_disk};
pub use turn::NewTurn;
pub use versions::{Moment, Passage, Rewrite, Version};

use crate::diagnostics::OrLog;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sync;
use crate::workspace::Workspace;

/// Makes a plan when one is needed, which is seldom and costs a search of the project.
pub type LazyPlan<'a> = &'a dyn Fn() -> Result<Plan, Problem>;

/// One process's side of undo. Its methods block.
#[derive(Default)]
pub struct Undo {
    state: Mutex<State>,
    notices: Mutex<Vec<String>>,
    pub journal: Arc<Journal>,
    pub waits: Arc<Waits>,
}

#[derive(Default)]
struct State {
    recorder: Option<Recorder>,
    announced: Option<NewTurn>,
    /// The troubles that the user has heard of in this turn.
    told: Vec<Trouble>,
    ran_unrecorded: bool,
}

impl Undo {
    fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.state)
    }

    fn recorder<'a>(
        &self,
        state: &'a mut State,
        workspace: &Workspace,
    ) -> Result<&'a mut Recorder, Problem> {
        crate::secrets::stored::load_once(&workspace.dirs);
        let recorder = match state.recorder.take() {
            Some(recorder) => recorder,
            None => Recorder::new(self.open_blobs(workspace)?, self.journal.clone()),
        };
        let recorder = state.recorder.insert(recorder);
        recorder.blobs.settings = workspace.settings.undo.clone();
        Ok(recorder)
    }

    fn open_blobs(&self, workspace: &Workspace) -> Result<BlobStore, Problem> {
        BlobStore::open(&workspace.dirs.data, workspace.settings.undo.clone(), self.waits.clone())
    }

    pub fn notify(&self, notices: impl IntoIterator<Item = String>) {
        sync::lock(&self.notices).extend(notices);
    }

    /// What the user should be told since the last time.
    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut sync::lock(&self.notices))
    }

    pub fn collect(&self) {
        if let Some(Err(problem)) =
            self.state().recorder.as_ref().map(|recorder| store::collect::when_due(&recorder.blobs))
        {
            self.notify([format!("the undo store could not be trimmed: {problem}")]);
        }
    }

    /// Works with the project's past turns, once every call that has ended is recorded.
    pub fn history<T>(
        &self,
        workspace: &Workspace,
        plan: LazyPlan,
        has_jobs: bool,
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        release_if_full(&workspace.dirs.data);
        let mut state = self.state();
        let recorder = self.recorder(&mut state, workspace)?;
        match recorder.lingers && !has_jobs {
            true => recorder.finish(false)?,
            false => recorder.catch_up(true)?,
        }
        self.notify(recorder.adopt_orphans(workspace, plan, &CancellationToken::new())?);
        work(&recorder.history(workspace))
    }

    /// Like `history`, for what was listed before, so it scans nothing.
    pub fn look_up<T>(
        &self,
        workspace: &Workspace,
        work: impl FnOnce(&History) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        work(&self.recorder(&mut self.state(), workspace)?.history(workspace))
    }

    /// The hash and the bytes of a small file, as the running turn last saw it.
    pub fn last_seen(&self, path: &Path) -> Option<(Hash, Vec<u8>)> {
        let state = self.state();
        let recorder = state.recorder.as_ref()?;
        let file = recorder.entry_at(path).or_warn()?.filter(|it| it.kind == entry::Kind::File)?;
        let is_small = file.stamp.size <= store::CHUNK as u64;
        Some((file.hash, is_small.then(|| recorder.blobs.find(&file.hash).or_warn()?)??))
    }

    /// The bytes of a small file that a snapshot has held.
    pub fn content(&self, hash: &Hash) -> Option<Vec<u8>> {
        self.state().recorder.as_ref()?.blobs.find(hash).or_warn()?
    }

    /// `None` if the store no longer has one of the two.
    pub fn changes_between(
        &self,
        project: &Path,
        from: Moment,
        to: Moment,
    ) -> Option<Vec<Rewrite>> {
        versions::between(&self.state().recorder.as_ref()?.blobs, project, from, to).or_log()
    }

    /// `None` unless it is a regular file of at most a megabyte, which the store holds.
    pub fn bytes_of(&self, version: Version) -> Option<Vec<u8>> {
        self.state().recorder.as_ref()?.blobs.read_file(Some(version.0), 1 << 20).or_log()?
    }

    /// Like `bytes_of`, for a file that may not be there, and that counts only as text.
    pub fn text_of(&self, version: Option<Version>) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes_of(version?)?).into_owned())
    }

    /// The undos and redos after `seen` that a conversation should hear of. It waits for no scan.
    pub fn operations_for(
        &self,
        workspace: &Workspace,
        conversation: &str,
        seen: i64,
    ) -> Result<Vec<Operation>, Problem> {
        if !store::layout::folder(&workspace.dirs.data).exists() {
            return Ok(Vec::new());
        }
        let condition = "o.id > ?2 AND finished AND ?1 IN (conversation, asked_in)";
        self.open_blobs(workspace)?.operations(condition, (conversation, seen))
    }
}

impl Recorder {
    fn history<'a>(&'a self, workspace: &'a Workspace) -> History<'a> {
        History { blobs: &self.blobs, workspace, owner: self.owner() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    NoSnapshot,
    NoRoom,
    Unrecorded,
}
