//! The copy-on-write view of the files that a task has while it runs beside others, with a runner of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::changes;
use super::merge::{self, Merge};
use crate::call::assess::Purpose;
use crate::call::client::Client;
use crate::call::context;
use crate::call::decide::permits;
use crate::call::pending::Pending;
use crate::call::record::recorder::Recorder;
use crate::call::runner::{Runner, blocking};
use crate::diagnostics::OrLog;
use crate::planner::{OverlayUse, Scope};
use crate::problem::Problem;
use crate::protocol::ToolCall;
use crate::sync::lock;
use crate::tools::Toolbox;
use crate::undo::Moment;

pub struct TaskCopy {
    /// It has a shell of its own, and shares the conversation's sandbox and its memory of answers.
    pub runner: Runner,
    start: Option<Moment>,
}

impl TaskCopy {
    /// `parent` is the conversation's runner. `start` is a snapshot that was taken no later than now.
    pub async fn open(parent: &Runner, start: Option<Moment>) -> Result<Self, Problem> {
        let tools = parent.with_tools(|tools| {
            let own = Toolbox::new(tools.sandbox.on_copy()?, drop);
            lock(&own.shell).clone_from(&lock(&tools.shell));
            Ok::<_, Problem>(Arc::new(own))
        });
        let tools = tools.await??;
        let runner = Runner {
            assessor: Arc::new(parent.assessor.with_tools(tools.clone())),
            recorder: Arc::new(Recorder::new(tools.clone())),
            memory: parent.memory.clone(),
            tools,
        };
        Ok(Self { runner, start })
    }

    /// Whether the call can run here. An install's pass, and most grants, rest on the real files.
    pub async fn can_run(&self, pending: &Pending, client: &impl Client) -> bool {
        let Ok(request) = pending.request.clone() else { return true };
        let (context, _) = context::for_call(&pending.call, &*request, client);
        let assessor = self.runner.assessor.clone();
        let call = pending.call.clone();
        let assessed = blocking(move || assessor.assess(call, request, &context, Purpose::Foresee));
        // A call that cannot be assessed fails in either place.
        let Ok(Ok(assessed)) = assessed.await else { return true };
        let standing = permits::standing_exits(&assessed, &client.conditions());
        let mut exits = assessed.found.exits.iter().chain(&standing);
        assessed.install.is_none() && exits.all(|exit| OverlayUse::Task.takes(&exit.grant))
    }

    /// The call that merges it, for the conversation's runner. `None` if the task has changed nothing.
    pub async fn merging(&self) -> Result<Option<Pending>, Problem> {
        let start = self.start;
        let merge = self.runner.with_tools(move |tools| {
            let Some(overlays) = tools.sandbox.copy.clone() else { return Ok(None) };
            let workspace = tools.sandbox.view(Scope::default())?.workspace;
            let view = tools.sandbox.view(changes::scope(&overlays, &workspace))?;
            let has_changes = !merge::of_task(&overlays, &view).is_empty();
            Ok::<_, Problem>(has_changes.then_some(Merge { overlays, start }))
        });
        let id = ToolCall::fresh_id();
        Ok(merge.await??.map(|merge| Pending::new(&id, "merge", json!({}), Ok(Arc::new(merge)))))
    }

    /// For when no merge could run: moves the layers beside `scratch`, where they outlast the task. Says where.
    pub fn rescue(&self, scratch: &Path) -> io::Result<PathBuf> {
        let folder = scratch.with_file_name(merge::name_for_unmerged());
        let layers = self.runner.tools.sandbox.copy.iter().flat_map(|copy| copy.layers());
        for layer in layers {
            let place = folder.join(layer.root.strip_prefix("/").unwrap_or(&layer.root));
            std::fs::create_dir_all(&place)?;
            std::fs::rename(&layer.upper, place)?;
        }
        Ok(folder)
    }

    /// Removes the layers, which takes a while after a build.
    pub async fn close(self: Rc<Self>) {
        let tools = self.runner.tools.clone();
        drop(self);
        blocking(move || drop(tools)).await.or_warn();
    }
}

impl Recorder {
    /// A snapshot of the project, within the running turn.
    pub fn moment(&self, stop: &CancellationToken) -> Result<Option<Moment>, Problem> {
        let covered = self.around(Scope::default(), stop, || ())?;
        self.tell_later(covered.quarantined);
        Ok(covered.changes.passage.map(|passage| passage.after))
    }
}
