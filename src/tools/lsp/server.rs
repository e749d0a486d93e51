//! One running language server: the thread that works through what it is given, and the new
//! errors that wait for the model.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::checker::{Checker, Update, Verdict};
use super::errors::{CodeError, split};
use super::launch::{launch, why_gone};
use super::wire::{Gone, Wire};
use crate::config::LanguageServer;
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::planner::View;
use crate::sandbox::Sandbox;
use crate::sync::{self, lock};
use crate::tools::outcome::Failure;
use crate::tools::output::Tail;
use crate::undo::Moment;

/// For this long after a change, what a server still publishes counts as that change's.
const AFTERMATH: Duration = Duration::from_secs(120);
const LATE_QUIET: Duration = Duration::from_millis(300);
/// For a server that has closed its output to end, and say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// A question for a server that is up to date. It sends its own answer.
pub type Question = Box<dyn FnOnce(&Checker, &View) -> Result<(), Gone> + Send>;

pub enum Work {
    Check(Update),
    Ask { update: Update, file: PathBuf, question: Question },
}

pub struct Server {
    pub name: String,
    pub root: PathBuf,
    /// The project as the server last heard of it.
    pub synced: Mutex<Option<Moment>>,
    shared: Arc<Shared>,
    wire: Arc<Wire>,
    threads: Vec<JoinHandle<()>>,
    build_folder: PathBuf,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Work>,
    /// The new errors that the model has not heard of, of each kind.
    asked: Vec<CodeError>,
    published: Vec<CodeError>,
    /// How many changes have not had their errors asked for, and whether any waits for the published ones.
    unasked: usize,
    is_unsettled: bool,
    /// Why it is gone, as a clause for the user.
    gone: Option<String>,
}

impl Server {
    pub fn start(
        spec: &LanguageServer,
        root: &Path,
        sandbox: &Sandbox,
        view: &View,
    ) -> Result<Self, Failure> {
        let workspace = &view.workspace;
        let name = format!(".{}-{:08x}", spec.name, fastrand::u32(..));
        let build_folder = view.scratch.join(&name);
        let seen_at = workspace
            .capabilities
            .image
            .as_ref()
            .map_or(build_folder.clone(), |it| it.scratch.join(&name));
        let pipe = || io::pipe().map_err(Failure::error);
        let (input, requests) = pipe()?;
        let (answers, output) = pipe()?;
        let (log, errors) = pipe()?;
        let launch =
            launch(spec, root, &seen_at, [input.into(), output.into(), errors.into()], workspace)?;
        let (process, view) = sandbox.launch(launch)?;
        // A server asks for its settings by its own name, or by a name within them.
        let mut settings = spec.options.clone().filter(|it| it.is_object()).unwrap_or(json!({}));
        if settings.get(&spec.name).is_none() {
            settings[&spec.name] = settings.clone();
        }
        let wire = Wire::open(answers, requests, settings).map_err(Failure::error)?;
        let shared = Arc::<Shared>::default();
        let watch = {
            let wire = wire.clone();
            let shared = shared.clone();
            move || {
                let mut said = Tail::default();
                let finished =
                    process.killed_by(&wire.stop).wait(Some(log), None, &wire.stop, &mut |bytes| {
                        wire.count(bytes.len());
                        said.push(bytes);
                    });
                wire.give_up(Gone::Closed);
                let gone = wire.heard().gone.clone();
                shared.change(|state| state.gone = Some(why_gone(gone, &finished, &said)));
            }
        };
        let work = {
            let wire = wire.clone();
            let shared = shared.clone();
            let spec = spec.clone();
            let root = root.to_owned();
            move || {
                let served = Checker::greet(wire.clone(), spec, root, &view)
                    .and_then(|it| shared.serve(it, view));
                served.unwrap_or_else(|why| wire.give_up(why));
                let ending = |state: &State| state.gone.is_some();
                shared.wait_until(Instant::now() + LAST_WORDS, &wire.stop, ending);
                wire.stop.cancel();
                lock(&shared.state).queue.clear();
            }
        };
        let thread = || std::thread::Builder::new().name("lsp".into());
        let mut server = Self {
            name: spec.name.clone(),
            root: root.to_owned(),
            synced: Mutex::default(),
            shared,
            wire,
            threads: Vec::new(),
            build_folder,
        };
        server.threads.push(thread().spawn(watch).map_err(Failure::error)?);
        server.threads.push(thread().spawn(work).map_err(Failure::error)?);
        Ok(server)
    }

    pub fn give(&self, work: Work) {
        self.shared.change(|state| {
            state.unasked += usize::from(matches!(work, Work::Check(_)));
            state.queue.push_back(work);
        });
    }

    /// Whether it owes an answer on a change.
    pub fn is_busy(&self) -> bool {
        lock(&self.shared.state).is_busy()
    }

    pub fn wait_for_answer(&self, deadline: Instant, stop: &CancellationToken) {
        self.shared.wait_until(deadline, stop, |state| !state.is_busy());
    }

    pub fn check_failure(&self) -> Option<String> {
        self.wire.heard().check_failure.clone()
    }

    pub fn why_gone(&self) -> Option<String> {
        lock(&self.shared.state).gone.clone()
    }

    /// The new errors, less those that a later change may already have mended.
    pub fn take_errors(&self) -> Vec<CodeError> {
        let state = &mut *lock(&self.shared.state);
        let mut errors =
            if state.unasked == 0 { std::mem::take(&mut state.asked) } else { Vec::new() };
        if !state.is_busy() {
            errors.append(&mut state.published);
        }
        errors
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.wire.stop.cancel();
        for thread in self.threads.drain(..) {
            thread.join().or_warn();
        }
        // A build of every dependency is too large to keep for each conversation.
        folders::remove_tree(&self.build_folder);
    }
}

impl State {
    fn is_busy(&self) -> bool {
        (self.unasked > 0 || self.is_unsettled) && self.gone.is_none()
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn wait_until(
        &self,
        deadline: Instant,
        stop: &CancellationToken,
        done: impl Fn(&State) -> bool,
    ) {
        let patience = deadline.saturating_duration_since(Instant::now());
        sync::wait_until(&self.state, &self.changed, patience, stop, done);
    }

    /// Ends only when the server has gone.
    fn serve(&self, mut checker: Checker, mut view: View) -> Result<(), Gone> {
        let has_work = || !lock(&self.state).queue.is_empty();
        // When the last change was judged, and how much the server had said by then.
        let mut judged: Option<(Instant, u64)> = None;
        loop {
            let next = lock(&self.state).queue.pop_front();
            match next {
                Some(Work::Check(update)) => {
                    checker.catch_up(&update, None)?;
                    let verdict = checker.apply(&update)?;
                    self.change(|state| {
                        renew(&mut state.asked, verdict);
                        state.unasked -= 1;
                        state.is_unsettled = true;
                    });
                    view = update.view;
                }
                Some(Work::Ask { update, file, question }) => {
                    checker.catch_up(&update, Some(&file))?;
                    question(&checker, &update.view)?;
                }
                None => {
                    let heard = checker.wire.heard();
                    heard.gone.clone().map_or(Ok(()), Err)?;
                    let news = heard.news;
                    let is_quiet = heard.is_at_rest(LATE_QUIET);
                    drop(heard);
                    judged.take_if(|(when, _)| when.elapsed() > AFTERMATH);
                    if let Some((_, known)) = judged.as_mut().filter(|it| is_quiet && it.1 != news)
                    {
                        *known = news;
                        let verdict = checker.judge_published(&view);
                        self.change(|state| renew(&mut state.published, verdict));
                    }
                    let stirred = |state: &State| !state.queue.is_empty() || state.gone.is_some();
                    self.wait_until(Instant::now() + LATE_QUIET, &checker.wire.stop, stirred);
                    continue;
                }
            }
            if let Some(verdict) = checker.settle(&view, has_work)? {
                judged = Some((Instant::now(), checker.wire.heard().news));
                self.change(|state| {
                    renew(&mut state.published, verdict);
                    state.is_unsettled = false;
                });
            }
        }
    }
}

/// Keeps the unreported errors that are still there, at their present lines, and adds the new ones.
fn renew(unreported: &mut Vec<CodeError>, Verdict { now, new }: Verdict) {
    unreported.extend(new);
    *unreported = split(now, unreported).0;
}
