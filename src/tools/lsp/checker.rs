//! Finds the errors that a change has introduced, on the server's own thread.
//!
//! A change is on the disk before we hear of it. So the server is first sent each file's old text, and
//! asked for its errors; then the new text, and asked again. What only the second answer has is new.
//!
//! Errors come in two ways. *Asked* errors are the answer to a request, and so are complete. *Published*
//! errors come when the server likes, and count once it has come to rest. rust-analyzer has both kinds:
//! its own, and those of `cargo check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::documents::Documents;
use super::errors::{CodeError, Touched, split};
use super::importers;
use super::wire::{Diagnostic, Gone, Heard, Position, Range, Wire};
use crate::config::LanguageServer;
use crate::planner::View;
use crate::tools::gates::Readable;
use crate::undo::Rewrite;

/// A server that has said nothing new for this long has said it all.
const QUIET: Duration = Duration::from_millis(120);
/// For a file's first errors, and for a check on save to begin. Some servers publish nothing for a clean file.
const FIRST_WORD: Duration = Duration::from_secs(10);
/// A first `cargo check` builds every dependency.
const LONGEST_WORK: Duration = Duration::from_secs(900);
/// typescript-language-server cannot be asked in the protocol's own way, and has this instead.
const TSSERVER: &str = "typescript.tsserverRequest";

/// One file's change. `None` stands for no file.
pub struct Edit {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// What a server must learn before its next answer.
pub struct Update {
    pub view: View,
    /// The call's own changes to files of this language, and those to any file.
    pub edits: Vec<Edit>,
    pub own: Vec<Rewrite>,
    /// What has changed since the last update, and not by a call of the model's.
    pub foreign: Vec<Rewrite>,
}

/// The errors of one kind that are no news.
#[derive(Default)]
struct KnownErrors {
    known: Vec<CodeError>,
}

impl KnownErrors {
    /// Gives those of `now` that are new.
    fn advance(&mut self, now: &[CodeError]) -> Vec<CodeError> {
        let (_, new) = split(now.to_vec(), &self.known);
        // A syntax error hides the others, and they are no news when they come back.
        let hidden =
            if new.is_empty() { Vec::new() } else { split(std::mem::take(&mut self.known), now).1 };
        self.known = [now, &hidden].concat();
        new
    }
}

/// The errors of one kind as they are now, and the new ones among them.
pub struct Verdict {
    pub now: Vec<CodeError>,
    pub new: Vec<CodeError>,
}

pub struct Checker {
    pub wire: Arc<Wire>,
    pub documents: Documents,
    server: LanguageServer,
    root: PathBuf,
    has_tsserver: bool,
    asked: KnownErrors,
    published: KnownErrors,
    /// Set while a checker that reads the disk has not seen the files as they were before the changes.
    doubt: Option<Touched>,
    /// `Heard::news` at the last save, while the published errors since then are yet to be judged.
    owed_since: Option<u64>,
    /// The files whose importers have been opened.
    searched: BTreeSet<PathBuf>,
}

impl Checker {
    pub fn greet(
        wire: Arc<Wire>,
        server: LanguageServer,
        root: PathBuf,
        view: &View,
    ) -> Result<Self, Gone> {
        let documents = Documents::new(wire.clone(), server.clone(), view.workspace.clone());
        let uri = documents.uri(&root);
        let capabilities = json!({
            "workspace": {"configuration": true, "workspaceFolders": true, "didChangeWatchedFiles": {"dynamicRegistration": true}},
            "textDocument": {
                "synchronization": {"didSave": true},
                "publishDiagnostics": {"versionSupport": true},
                "diagnostic": {"dynamicRegistration": true},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
            },
            "window": {"workDoneProgress": true},
            "experimental": {"serverStatusNotification": true},
        });
        // Our own process id means nothing in the sandbox, and a server would end for want of it.
        let greeting = json!({
            "processId": null, "clientInfo": {"name": "backstay"}, "rootUri": uri, "capabilities": capabilities,
            "workspaceFolders": [{"uri": uri, "name": "project"}], "initializationOptions": server.options,
        });
        let answer = wire.ask("initialize", greeting)?.map_err(Gone::Refused)?;
        let theirs = &answer["capabilities"];
        let mut heard = wire.heard();
        heard.can_pull |= theirs["diagnosticProvider"].is_object();
        heard.is_loading = answer["serverInfo"]["name"] == "rust-analyzer";
        drop(heard);
        wire.notify("initialized", json!({}));
        wire.notify(
            "workspace/didChangeConfiguration",
            json!({"settings": server.options.clone().unwrap_or(json!({}))}),
        );
        let commands = theirs["executeCommandProvider"]["commands"].as_array();
        Ok(Self {
            has_tsserver: commands.is_some_and(|all| all.contains(&TSSERVER.into())),
            doubt: server.checks_on_save.then(Touched::default),
            wire,
            documents,
            server,
            root,
            asked: KnownErrors::default(),
            published: KnownErrors::default(),
            owed_since: None,
            searched: BTreeSet::new(),
        })
    }

    /// Brings the server to the state before the update's own edits, and takes its errors there as known.
    /// `also` is a file to open besides.
    pub fn catch_up(&mut self, update: &Update, also: Option<&Path>) -> Result<(), Gone> {
        let readable = Readable::new("read_file", &update.view);
        self.documents.trim();
        self.documents.announce(&update.foreign);
        let is_edited = |path: &Path| update.edits.iter().any(|it| it.path == path);
        let open =
            self.documents.open.iter().map(|it| it.path.clone()).chain(also.map(Path::to_owned));
        let mut texts: Vec<_> =
            open.filter(|it| !is_edited(it)).map(|path| (readable.text(&path), path)).collect();
        let edited = update.edits.iter().filter(|it| it.old.is_some()).map(|it| it.path.as_path());
        let unsearched: Vec<&Path> =
            edited.filter(|it| self.searched.insert(it.to_path_buf())).collect();
        if self.server.checks_open_files_only && !unsearched.is_empty() {
            let sources = importers::sources(&self.root, &readable, |it| {
                self.server.covers(it) && !is_edited(it)
            });
            texts.extend(
                importers::of(&unsearched, sources)
                    .into_iter()
                    .map(|(path, text)| (Some(text), path)),
            );
        }
        texts.extend(update.edits.iter().map(|it| (it.old.clone(), it.path.clone())));
        texts.retain(|(text, path)| self.documents.set(path, text.as_deref()));
        if self.server.checks_on_save && !update.foreign.is_empty() {
            self.doubt.get_or_insert_default();
        }
        self.wire.wait_until(LONGEST_WORK, |heard| !heard.is_loading)?;
        if texts.is_empty() && update.foreign.is_empty() {
            return Ok(());
        }
        if !self.server.checks_on_save {
            self.wire.wait_until(FIRST_WORD, |heard| self.has_heard_of_all(heard))?;
            self.wire.wait_until(LONGEST_WORK, |heard| {
                self.is_asked(heard) || heard.is_at_rest(QUIET)
            })?;
            let mut now = self.published_errors(&update.view);
            // What is owed for an earlier change must stay news.
            if self.owed_since.is_some() {
                now.retain(|error| texts.iter().any(|(_, path)| *path == error.path));
                now.append(&mut self.published.known);
            }
            self.published.known = now;
        }
        self.asked.known = self.asked_errors()?;
        Ok(())
    }

    /// Sends the update's own edits, and judges the errors that can be asked for.
    pub fn apply(&mut self, update: &Update) -> Result<Verdict, Gone> {
        let since = self.wire.heard().news;
        for Edit { path, old, new } in &update.edits {
            self.documents.set(path, new.as_deref());
            let [old, new] = [old, new].map(|text| text.as_deref().unwrap_or_default());
            self.doubt.iter_mut().for_each(|touched| touched.add(path, old, new));
        }
        self.documents.announce(&update.own);
        update
            .edits
            .iter()
            .filter(|it| it.new.is_some())
            .for_each(|it| self.documents.save(&it.path));
        self.owed_since = Some(since);
        self.wire.wait_until(FIRST_WORD, |heard| {
            self.server.checks_on_save || self.has_heard_of_all(heard)
        })?;
        let now = self.asked_errors()?;
        Ok(Verdict { new: self.asked.advance(&now), now })
    }

    /// Waits for the server to come to rest, and judges its published errors. `None` if nothing is owed,
    /// or if `is_called_away` ended the wait.
    pub fn settle(
        &mut self,
        view: &View,
        is_called_away: impl Fn() -> bool,
    ) -> Result<Option<Verdict>, Gone> {
        let Some(since) = self.owed_since else { return Ok(None) };
        if self.server.checks_on_save {
            self.wire.wait_until(FIRST_WORD, |heard| heard.news > since || is_called_away())?;
        }
        let is_done = |heard: &Heard| match self.server.checks_on_save {
            true => heard.is_at_rest(QUIET),
            false => self.is_asked(heard) || heard.is_at_rest(QUIET),
        };
        self.wire.wait_until(LONGEST_WORK, |heard| is_done(heard) || is_called_away())?;
        if is_called_away() {
            return Ok(None);
        }
        self.owed_since = None;
        let verdict = self.judge_published(view);
        let has_checked = self.wire.heard().check_failure.is_none();
        self.doubt.take_if(|_| has_checked);
        Ok(Some(verdict))
    }

    /// Also for what a server publishes after it had seemed to be done.
    pub fn judge_published(&mut self, view: &View) -> Verdict {
        let now = self.published_errors(view);
        let mut new = self.published.advance(&now);
        new.retain(|error| {
            self.doubt.as_ref().is_none_or(|touched| touched.may_have_caused(error))
        });
        // Both kinds often have the same mistake, in different words.
        new.retain(|error| {
            !self.asked.known.iter().any(|it| it.path == error.path && it.line == error.line)
        });
        Verdict { now, new }
    }

    fn is_asked(&self, heard: &Heard) -> bool {
        heard.can_pull || self.has_tsserver
    }

    /// Whether it has published on the present text of each open file, or else can be asked.
    fn has_heard_of_all(&self, heard: &Heard) -> bool {
        self.is_asked(heard)
            || self.documents.open.iter().all(|document| {
                let published = heard.published.get(&self.documents.inside(&document.path));
                published.is_some_and(|it| {
                    it.at > document.sent_at && it.version.is_none_or(|it| it >= document.version)
                })
            })
    }

    fn published_errors(&self, view: &View) -> Vec<CodeError> {
        let heard = self.wire.heard();
        // What it publishes is only what it would answer, and later.
        if self.is_asked(&heard) && !self.server.checks_on_save {
            return Vec::new();
        }
        let faulty = heard.published.iter().filter(|(_, it)| !it.errors.is_empty());
        let files: Vec<_> =
            faulty.map(|(path, it)| (view.workspace.on_host(path), it.errors.clone())).collect();
        drop(heard);
        let readable = Readable::new("read_file", view);
        let mut all = Vec::new();
        for (path, errors) in
            files.iter().filter(|(path, _)| path.starts_with(&view.workspace.project.path))
        {
            let Some(on_disk) = readable.text(path) else { continue };
            let sent = self.documents.get(path).filter(|_| !self.server.checks_on_save);
            let lines: Vec<&str> = sent.map_or(&on_disk, |it| &it.text).lines().collect();
            all.extend(errors.iter().map(|it| CodeError::new(path, it, &lines)));
        }
        all
    }

    fn asked_errors(&self) -> Result<Vec<CodeError>, Gone> {
        let can_pull = self.wire.heard().can_pull;
        let mut all = Vec::new();
        for document in &self.documents.open {
            let uri = self.documents.uri(&document.path);
            let mut errors = Vec::new();
            if can_pull {
                let answer = self
                    .wire
                    .ask("textDocument/diagnostic", json!({"textDocument": {"uri": uri}}))?;
                errors = Diagnostic::errors_in(&answer.unwrap_or_default()["items"]);
            } else if self.has_tsserver {
                for question in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
                    let command =
                        json!({"command": TSSERVER, "arguments": [question, {"file": uri}]});
                    let answer =
                        self.wire.ask("workspace/executeCommand", command)?.unwrap_or_default();
                    errors.extend(
                        answer["body"].as_array().into_iter().flatten().filter_map(from_tsserver),
                    );
                }
            }
            let lines: Vec<&str> = document.text.lines().collect();
            all.extend(errors.iter().map(|it| CodeError::new(&document.path, it, &lines)));
        }
        Ok(all)
    }
}

/// tsserver counts lines and columns from 1.
fn from_tsserver(found: &Value) -> Option<Diagnostic> {
    let position = |at: &Value| {
        let number = |key: &str| usize::try_from(at[key].as_u64()?.checked_sub(1)?).ok();
        Some(Position { line: number("line")?, character: number("offset")? })
    };
    let message = found["text"].as_str().filter(|_| found["category"] == "error")?.to_owned();
    Some(Diagnostic {
        range: Range { start: position(&found["start"])?, end: position(&found["end"])? },
        message,
    })
}
