//! Starts and stops servers, so that those which run are those which the config names.
//!
//! A server is read-only unless it is granted more. One that can write is a job to undo and the guard,
//! which would otherwise have to doubt every change between calls.

use std::sync::Arc;

use super::catalog::ServerEntry;
use super::connection::Connection;
use super::life::State;
use super::link;
use crate::problem::Problem;
use crate::sync::lock;
use crate::tools::toolbox::Toolbox;
use crate::workspace::Workspace;

/// What becomes of the servers that have write grants.
#[derive(Clone, Copy, PartialEq)]
pub enum Writers {
    /// No turn has begun, so undo would miss their changes.
    Wait,
    ReadOnly,
    Start,
}

/// When servers are started.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// A turn begins, or will. A server that failed for want of an answer or a login gets another try.
    Turn,
    /// In the middle of a turn, for those that have ended.
    Step,
    /// `backstay mcp check`, which has nobody to decide an exit.
    Check,
}

/// Runs the start of a server that can write as a call, which undo and the guard cover.
type Recording<'a> = dyn FnMut(&dyn Fn()) -> Result<(), Problem> + 'a;

impl Toolbox {
    /// Makes the running servers those of `entries`. It waits for no answer.
    pub fn sync_servers(
        &self,
        entries: &[ServerEntry],
        workspace: &Workspace,
        writers: Writers,
        moment: Moment,
        recorded: &mut Recording,
    ) -> Result<(), Problem> {
        let writes =
            |entry: &ServerEntry| writers != Writers::ReadOnly && !entry.server.write.is_empty();
        let terms = (workspace.settings.sandbox.backend, workspace.settings.network.mode);
        let wanted = || entries.iter().filter(|entry| entry.hold.is_none());
        self.stop_servers_but(|name, running| {
            // A process that never came up is not tried again, or it would hold up every turn.
            let is_over = match running.state() {
                State::Ended(_) => true,
                _ if moment != Moment::Turn => false,
                // Its download has waited for this turn, and may have given up.
                _ if running.wants_exit() => true,
                State::Failed(_) => running.config().url.is_some() && running.has_failed_quickly(),
                _ => false,
            };
            let is_wanted = wanted().any(|it| {
                (&*it.name, &it.server, writes(it)) == (name, running.config(), running.writes)
            });
            !is_over && running.terms == terms && is_wanted
        });
        let running = self.mcp.all();
        for entry in wanted().filter(|entry| !running.contains_key(&entry.name)) {
            let start = || {
                let ServerEntry { name, server, .. } = entry;
                let opened = link::open(
                    &self.sandbox,
                    &self.undo,
                    server,
                    workspace,
                    writes(entry),
                    moment != Moment::Check,
                );
                let connection = Connection::start(
                    name,
                    server,
                    writes(entry),
                    terms,
                    opened,
                    self.mcp.changed.clone(),
                );
                lock(&self.mcp.running).insert(name.clone(), Arc::new(connection));
            };
            if !writes(entry) {
                start();
            } else if writers == Writers::Start {
                recorded(&start)?;
            }
        }
        Ok(())
    }

    /// The next turn starts them again.
    pub fn stop_writing_servers(&self) {
        self.stop_servers_but(|_, connection| !connection.writes);
    }

    fn stop_servers_but(&self, stays: impl Fn(&str, &Connection) -> bool) {
        let gone: Vec<_> =
            lock(&self.mcp.running).extract_if(.., |name, it| !stays(name, it)).collect();
        gone.iter().for_each(|(_, connection)| connection.stop());
        if gone.iter().any(|(_, connection)| connection.writes) && !self.has_jobs() {
            self.undo.jobs_ended();
        }
    }
}
