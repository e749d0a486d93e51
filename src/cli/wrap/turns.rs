//! The turns of a wrapped program. Each prompt begins one. What the program changes before the first prompt, or
//! after an undo, is a turn too, which gets its number only if it has changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::client::WrapClient;
use crate::call::{Client, Runner, quarantine};
use crate::cli::live_turns::{Asked, Request};
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::protocol::{Event, Level, Outcome, Rewind, Tally};
use crate::undo::NewTurn;

pub struct Turns<'a> {
    pub runner: &'a Runner,
    pub client: &'a WrapClient<'a>,
    pub scope: Scope,
    /// How many are stored. The proxy reads it, since a plain yes lasts for one turn.
    pub count: Arc<AtomicU32>,
    /// The running turn's title, while it is not stored.
    pub unstored: Option<String>,
    /// The last undo or redo that is stored with the turns.
    pub operation: i64,
}

impl Turns<'_> {
    /// The turn begins with the next snapshot.
    pub async fn announce(&mut self, title: String, is_prompt: bool) {
        let number = self.count.load(Ordering::Relaxed) + 1;
        let conversation = Some((self.client.conversation.clone(), number));
        self.runner.tools.undo.announce_turn(NewTurn::new(
            &self.client.workspace(),
            conversation,
            title.clone(),
        ));
        self.unstored = Some(title);
        if is_prompt {
            self.store_start().await;
        }
    }

    async fn store_start(&mut self) {
        if let Some(prompt) = self.unstored.take() {
            let turn = self.count.fetch_add(1, Ordering::Relaxed) + 1;
            self.client.record(Event::TurnStarted { turn, prompt }).await;
        }
    }

    /// Ends the running turn and begins another, while the program runs on. Any Backstay can then undo the first.
    pub async fn next(&mut self, title: String, is_prompt: bool) {
        self.finish(Outcome::Done).await;
        self.runner.memory.end_turn();
        self.announce(title, is_prompt).await;
        let scope = self.scope.clone();
        let stop = self.client.conditions().stop;
        let begun = self.runner.with_recorder(move |recorder| {
            recorder.tell_later(recorder.around(scope, &stop, || ())?.quarantined);
            recorder.tools.undo.jobs_ended();
            recorder.tools.sandbox.mend()
        });
        if let Err(problem) = begun.await.flatten() {
            self.client.notice(Level::Warning, problem.to_string()).await;
        }
        self.runner.pass_on_notices(self.client).await;
    }

    /// Runs the guard, and records what the program has changed so far.
    pub async fn catch_up(&mut self) {
        self.guard().await;
        self.record().await;
    }

    /// The other Backstay waits until `asked` is dropped.
    pub async fn serve(&mut self, asked: Asked) {
        match asked.request {
            Request::Record => self.record().await,
            Request::Release => self.release().await,
        }
    }

    /// Ends the running turn, so that it can be undone.
    pub async fn release(&mut self) {
        self.next("(after an undo)".into(), false).await;
    }

    async fn record(&mut self) {
        let scope = self.scope.clone();
        let changes = self.runner.with_tools(move |tools| {
            tools.undo.now(&tools.sandbox.view(scope).or_warn()?, true);
            tools.undo.changes_so_far()
        });
        if changes.await.or_warn().flatten().is_some_and(|changes| !changes.is_empty()) {
            self.store_start().await;
        }
    }

    async fn guard(&self) {
        let planted = self.runner.with_recorder(|it| it.check_jobs(it.tools.has_jobs())).await;
        quarantine::settle(self.runner, planted.or_warn().unwrap_or_default(), self.client).await;
    }

    /// Gives the changed files and the rest of the turn's tally.
    pub async fn finish(&mut self, outcome: Outcome) -> (Vec<String>, Tally) {
        self.guard().await;
        let workspace = self.client.workspace();
        let finished = self.runner.with_recorder(move |recorder| recorder.finish_turn(&workspace));
        let (changed, tally) = finished.await.or_warn().unwrap_or_default();
        self.store_undos().await;
        let workspace = self.client.workspace();
        let changed =
            Vec::from_iter(changed.iter().map(|path: &PathBuf| workspace.show_in_project(path)));
        if !changed.is_empty() || !tally.others.is_empty() {
            self.store_start().await;
        }
        if self.unstored.is_none() {
            self.client
                .record(Event::TurnFinished {
                    outcome,
                    changed: changed.clone(),
                    tally: tally.clone(),
                })
                .await;
        }
        (changed, tally)
    }

    pub async fn store_undos(&mut self) {
        let workspace = self.client.workspace();
        let id = self.client.conversation.clone();
        let seen = self.operation;
        let operations =
            self.runner.with_tools(move |tools| tools.undo.operations_for(&workspace, &id, seen));
        for operation in operations.await.flatten().or_warn().unwrap_or_default() {
            self.operation = operation.id;
            self.client
                .record(Event::Undone {
                    operation: operation.id,
                    rewind: Rewind::No,
                    summary: operation.summary,
                })
                .await;
        }
    }
}
