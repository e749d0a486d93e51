//! What the path keeps from one call to the next, and the way from its async steps to its blocking ones.

use std::rc::Rc;
use std::sync::Arc;

use super::assess::assessed::Assessed;
use super::assess::{Assessor, Purpose};
use super::client::Client;
use super::decide::memory::Memory;
use super::decide::words;
use super::pending::Pending;
use super::record::recorder::Recorder;
use crate::diagnostics::OrLog;
use crate::policy::exit::{Exit, Grant};
use crate::problem::Problem;
use crate::protocol::{ExitKind, Level};
use crate::sandbox::Sandbox;
use crate::tools::{Context, Failure, Request, Toolbox};

pub struct Runner {
    pub tools: Arc<Toolbox>,
    pub assessor: Arc<Assessor>,
    pub recorder: Arc<Recorder>,
    pub memory: Rc<Memory>,
}

impl Runner {
    /// For a conversation.
    pub fn new(tools: Toolbox) -> Self {
        let tools = Arc::new(tools);
        Self {
            assessor: Arc::new(Assessor::new(tools.clone())),
            recorder: Arc::new(Recorder::new(tools.clone())),
            tools,
            memory: Rc::default(),
        }
    }

    /// For a subcommand, which nothing resumes.
    pub fn passing(sandbox: Sandbox) -> Self {
        let runner = Self::new(Toolbox::new(sandbox, drop));
        runner.assessor.installs.begin_unsaved();
        runner
    }

    pub async fn with_tools<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Toolbox) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let tools = self.tools.clone();
        blocking(move || work(&tools)).await
    }

    pub async fn with_recorder<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recorder) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let recorder = self.recorder.clone();
        blocking(move || work(&recorder)).await
    }

    pub(super) async fn assess(
        &self,
        pending: &Pending,
        request: Request,
        context: &Context,
        client: &impl Client,
    ) -> Result<Rc<Assessed>, Failure> {
        client.show(words::activity("running", &pending.call)).await;
        let assessor = self.assessor.clone();
        let call = pending.call.clone();
        let context = context.clone();
        let mut assessed =
            blocking(move || assessor.assess(call, request, &context, Purpose::Run)).await??;
        assessed.found.exits.extend(pending.asks_because.as_ref().map(|why| {
            let what = format!("this {} call ({why})", pending.call.tool);
            Exit::new(ExitKind::Gated, Grant::Consent(what)).for_user("your set-up asks about it")
        }));
        Ok(Rc::new(assessed))
    }

    /// Tells the user what undo, the sandbox and the language servers have had to say since the last time.
    pub async fn pass_on_notices(&self, client: &impl Client) {
        let notices = self.with_tools(|tools| {
            let warnings = tools.undo.notices().into_iter().chain(tools.sandbox.notices());
            let asides = tools.lsp.notices().into_iter().map(|text| (Level::Info, text));
            warnings.map(|text| (Level::Warning, text)).chain(asides).collect::<Vec<_>>()
        });
        for (level, text) in notices.await.or_warn().unwrap_or_default() {
            client.notice(level, text).await;
        }
    }
}

/// Runs blocking work on a thread of its own, within the current call's span.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    let span = tracing::Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(|error| Problem::caused("a tool failed", &error))
}
