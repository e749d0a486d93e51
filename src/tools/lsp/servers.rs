//! A conversation's language servers: which one a file goes to, and what they have to say.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::catalog;
use super::checker::{Edit, Update};
use super::findings::Findings;
use super::server::{Server, Work};
use crate::config::LanguageServer;
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::sandbox::Sandbox;
use crate::secrets::scrub;
use crate::sync::lock;
use crate::tools::gates::{Readable, may_run_unasked};
use crate::undo::{Moment, Passage, Rewrite, Undo};
use crate::workspace::Workspace;

/// How long a call waits for the errors in its change, from the end of its own work.
const HOLD: Duration = Duration::from_millis(900);
const MAX_RUNNING: usize = 8;
/// A call that changes more source files, as a checkout does, has written none of them.
const MAX_EDITS: usize = 40;
const MAX_SHOWN: usize = 12;
/// Where not all errors fit, this many of each file come before the rest.
const FIRST_IN_FILE: usize = 3;
/// A server that has failed this often is not started again.
const MAX_FAILURES: usize = 2;

#[derive(Default)]
pub struct LanguageServers {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Vec<Arc<Server>>,
    /// By the server's name: how often it has failed, and why it last did.
    failures: BTreeMap<String, (usize, String)>,
    /// The servers that the user has had a line about.
    told: BTreeSet<String>,
    notices: Vec<String>,
}

/// What servers need of the toolbox.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub sandbox: &'a Sandbox,
    pub undo: &'a Undo,
    pub workspace: &'a Workspace,
}

impl LanguageServers {
    /// Has the servers check what a call has changed, and gives the errors that come in time.
    pub fn after_call(
        &self,
        passage: &Passage,
        around: Surroundings,
        stop: &CancellationToken,
    ) -> Findings {
        let deadline = Instant::now() + HOLD;
        let Surroundings { sandbox, undo, workspace } = around;
        let is_source = |it: &&Rewrite| {
            it.path.starts_with(&workspace.project.path)
                && catalog::for_file(&it.path, workspace).next().is_some()
        };
        let sources: Vec<&Rewrite> =
            passage.own.iter().filter(is_source).take(MAX_EDITS + 1).collect();
        let mut by_server: Vec<(Arc<Server>, Vec<&Rewrite>)> = Vec::new();
        for source in sources.iter().filter(|_| sources.len() <= MAX_EDITS) {
            let Ok(server) = self.for_file(&source.path, around) else { continue };
            match by_server.iter_mut().find(|it| Arc::ptr_eq(&it.0, &server)) {
                Some((_, files)) => files.push(source),
                None => by_server.push((server, vec![source])),
            }
        }
        if by_server.is_empty() {
            return Findings::default();
        }
        let mut awaited = Vec::new();
        for (server, files) in by_server {
            let Some(view) = sandbox.view(Scope::default()).or_warn() else { continue };
            let readable = Readable::new("read_file", &view);
            let edit = |it: &Rewrite| Edit {
                path: it.path.clone(),
                old: undo.text_of(it.before),
                new: undo.text_of(it.after),
            };
            let edits = files.into_iter().filter(|it| readable.has(&it.path)).map(edit).collect();
            let mut foreign = catch_up(&server, passage.after, around);
            foreign.retain(|it| !passage.own.iter().any(|own| own.path == it.path));
            // One that is behind already would only make each call wait its full time.
            awaited.extend((!server.is_busy()).then(|| server.clone()));
            server.give(Work::Check(Update { view, edits, own: passage.own.clone(), foreign }));
        }
        awaited.iter().for_each(|server| server.wait_for_answer(deadline, stop));
        self.take_findings(workspace)
    }

    /// Whether any owes an answer on a change.
    pub fn is_busy(&self) -> bool {
        lock(&self.state).running.iter().any(|server| server.is_busy())
    }

    pub fn wait_for_answers(&self, patience: Duration, stop: &CancellationToken) {
        let deadline = Instant::now() + patience;
        let running = lock(&self.state).running.clone();
        running.iter().for_each(|server| server.wait_for_answer(deadline, stop));
    }

    /// The new errors that the model has yet to hear of.
    pub fn take_findings(&self, workspace: &Workspace) -> Findings {
        let mut findings = Findings::default();
        let mut all = Vec::new();
        for server in &lock(&self.state).running {
            let errors = server.take_errors();
            findings.servers.extend((!errors.is_empty()).then(|| server.name.clone()));
            all.extend(errors);
        }
        let is_cut = all.len() > MAX_SHOWN + 1;
        let in_files = all.chunk_by(|a, b| a.path == b.path);
        let mut ranked = Vec::from_iter(in_files.flat_map(|errors| errors.iter().enumerate()));
        ranked.sort_by_key(|(rank, _)| is_cut && *rank >= FIRST_IN_FILE);
        findings.lines = ranked.iter().map(|(_, error)| error.show(workspace)).collect();
        if is_cut {
            let more = findings.lines.split_off(MAX_SHOWN).len();
            findings.lines.push(format!("and {more} more"));
        }
        findings
    }

    /// The dim lines for the user since the last time.
    pub fn notices(&self) -> Vec<String> {
        let mut state = lock(&self.state);
        state.note_failures();
        std::mem::take(&mut state.notices)
    }

    /// They start again when they are next needed.
    pub fn stop_all(&self) {
        let mut state = lock(&self.state);
        state.note_failures();
        state.running.clear();
    }

    /// The file's server, started if need be. The error is a clause that says why there is none.
    pub(super) fn for_file(
        &self,
        file: &Path,
        around: Surroundings,
    ) -> Result<Arc<Server>, String> {
        let workspace = around.workspace;
        let in_package =
            |spec: &'_ LanguageServer| Some((spec.clone(), spec.root_of(file, workspace)?));
        let candidates: Vec<(LanguageServer, PathBuf)> =
            catalog::for_file(file, workspace).filter_map(in_package).collect();
        let (first, _) = candidates
            .first()
            .ok_or("no language server is set up for it, or it lies in no package")?;
        if !may_run_unasked(workspace) {
            return Err(
                "language servers run only where commands run in a sandbox, unasked".to_owned()
            );
        }
        let mut state = lock(&self.state);
        state.note_failures();
        let is_running = |it: &&Arc<Server>| {
            candidates.iter().any(|(spec, root)| it.name == spec.name && it.root == *root)
        };
        if let Some(server) = state.running.iter().find(is_running) {
            return Ok(server.clone());
        }
        let Some((spec, root)) =
            candidates.iter().find(|(spec, root)| spec.is_installed(root, workspace))
        else {
            let why = match workspace.capabilities.image {
                Some(_) => {
                    format!("in a container, {} runs only if [[lsp.servers]] names it", first.name)
                }
                None => format!("{} is not installed", first.command[0]),
            };
            let extension = file.extension().unwrap_or_default().display();
            state.tell(&first.name, format!("no diagnostics for .{extension} files: {why}"));
            return Err(why);
        };
        if let Some((MAX_FAILURES.., why)) = state.failures.get(&spec.name) {
            return Err(format!("{} has failed: {why}", spec.name));
        }
        if state.running.len() == MAX_RUNNING {
            state.running.remove(0);
        }
        let view = around.sandbox.view(Scope::default()).map_err(|it| it.message)?;
        let started = Server::start(spec, root, around.sandbox, &view).map_err(|it| it.to_string());
        let server = Arc::new(started.inspect_err(|why| state.fail(&spec.name, why))?);
        state.running.push(server.clone());
        Ok(server)
    }
}

impl State {
    fn tell(&mut self, server: &str, line: String) {
        if self.told.insert(server.to_owned()) {
            self.notices.push(scrub::output(&line).into_owned());
        }
    }

    fn fail(&mut self, server: &str, why: &str) {
        let count = self.failures.get(server).map_or(0, |it| it.0);
        self.failures.insert(server.to_owned(), (count + 1, why.to_owned()));
        self.tell(server, format!("no diagnostics from {server}: {why}"));
    }

    /// Takes out the servers that have gone, and tells of those that cannot check.
    fn note_failures(&mut self) {
        for server in std::mem::take(&mut self.running) {
            if let Some(why) = server.check_failure() {
                let name = &server.name;
                self.tell(
                    name,
                    format!("few diagnostics from {name} until a build has run: {why}"),
                );
            }
            match server.why_gone() {
                Some(why) => self.fail(&server.name, &why),
                None => self.running.push(server),
            }
        }
    }
}

/// What has changed in the project since the server last heard. From here on it has heard of `now`.
pub(super) fn catch_up(server: &Server, now: Moment, around: Surroundings) -> Vec<Rewrite> {
    let then = lock(&server.synced).replace(now);
    let changes = then
        .and_then(|then| around.undo.changes_between(&around.workspace.project.path, then, now));
    changes.unwrap_or_default()
}
