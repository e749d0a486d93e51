//! `find_symbol`: a definition, the references to a name, or the symbols of a file or the project. The model
//! names the symbol, and this finds the position that the protocol wants.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog;
use super::checker::{Checker, Update};
use super::importers::{self, find_word};
use super::places::{outline, quoted};
use super::server::{Question, Work};
use super::servers::{Surroundings, catch_up};
use super::wire::Gone;
use crate::planner::{Scope, View};
use crate::text::counted;
use crate::tools::arguments::{self, lenient};
use crate::tools::context::Context;
use crate::tools::gates::Readable;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;

pub const NAME: &str = "find_symbol";
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_LINES: usize = 200;
/// A name's first places in a file may be comments, of which a server knows nothing.
const MAX_PLACES: usize = 8;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Definition,
    References,
    Symbols,
}

#[derive(Clone, Deserialize)]
struct Lookup {
    action: Action,
    #[serde(default)]
    name: String,
    #[serde(default)]
    path: String,
    #[serde(default, deserialize_with = "lenient")]
    line: Option<usize>,
}

pub fn parse(tool: &str, arguments: &Value) -> Result<Request, Failure> {
    let mut lookup: Lookup = arguments::read(tool, arguments)?;
    arguments::check_paths(tool, [lookup.path.as_str(), &lookup.name])?;
    // `Cart.total()` and `Cart::total` name `total`.
    let last = lookup.name.trim().trim_end_matches("()").rsplit(['.', ':']).next();
    lookup.name = last.unwrap_or_default().to_owned();
    if lookup.name.is_empty() && (lookup.action != Action::Symbols || lookup.path.is_empty()) {
        return Err(arguments::bad(tool, "give a name, or for the symbols of a file its path"));
    }
    Ok(Arc::new(lookup))
}

impl Tool for Lookup {
    fn name(&self) -> &str {
        NAME
    }

    fn title(&self) -> String {
        let what = match self.action {
            Action::Definition => "definition of",
            Action::References => "references to",
            Action::Symbols => "symbols",
        };
        let place = if self.path.is_empty() { "" } else { "in" };
        [what, &self.name, place, &self.path]
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn traits(&self) -> Traits {
        Traits::read_only()
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let unable = |why: &str| Failure::error(format!("no answer, since {why}; use search"));
        if context.is_rehearsal || !context.contained {
            return Err(unable("language servers run only in the sandbox, and on the real files"));
        }
        let view =
            toolbox.sandbox.view(Scope { read_only: context.read_only, ..Scope::default() })?;
        let file = self.file(&view)?;
        let around = Surroundings {
            sandbox: &toolbox.sandbox,
            undo: &toolbox.undo,
            workspace: &context.workspace,
        };
        let server = toolbox.lsp.for_file(&file, around).map_err(|why| unable(&why))?;
        let now = toolbox.undo.now(&view, toolbox.has_jobs());
        let foreign = now.map(|now| catch_up(&server, now, around)).unwrap_or_default();
        let (reply, answer) = mpsc::channel();
        let lookup = self.clone();
        let asked = file.clone();
        let question: Question = Box::new(move |checker, view| {
            lookup.ask(&asked, checker, view).map(|lines| drop(reply.send(lines)))
        });
        let update = Update { view, edits: Vec::new(), own: Vec::new(), foreign };
        server.give(Work::Ask { update, file, question });
        let started = Instant::now();
        let mut lines = loop {
            if let Ok(lines) = answer.try_recv() {
                break lines.map_err(|why| unable(&format!("{} says: {why}", server.name)))?;
            } else if let Some(why) = server.why_gone() {
                return Err(unable(&format!("{} has failed: {why}", server.name)));
            } else if context.stop.is_cancelled() {
                return Err(Failure::Interrupted);
            } else if started.elapsed() > PATIENCE {
                return Err(unable(&format!("{} is still loading the project", server.name)));
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        let summary = counted(lines.len(), "place");
        let more = lines.len().saturating_sub(MAX_LINES);
        lines.truncate(MAX_LINES);
        lines.extend((more > 0).then(|| format!("[and {more} more]")));
        lines.extend(lines.is_empty().then(|| format!("[{} found none]", server.name)));
        Ok(Outcome::ok(lines.join("\n"), summary))
    }
}

impl Lookup {
    /// The file to ask about: the one that is named, or else the first that has the name in it.
    fn file(&self, view: &View) -> Result<PathBuf, Failure> {
        let workspace = &view.workspace;
        let readable = Readable::new("read_file", view);
        let named = view.resolve(Path::new(&self.path)).map_err(Failure::error)?;
        if !named.starts_with(&workspace.project.path) || !named.exists() {
            return Err(format!("{} is no file or folder of the project", self.path).into());
        } else if !named.is_dir() {
            let text = readable.text(&named).ok_or_else(|| {
                Failure::Refused(format!("refused: {} cannot be read unasked", self.path))
            })?;
            let has_name = self.action == Action::Symbols || find_word(&text, &self.name).is_some();
            return if has_name {
                Ok(named)
            } else {
                Err(format!("{} has no {}", self.path, self.name).into())
            };
        }
        if self.name.is_empty() {
            return Err(format!("{} is a folder; name a file, or a symbol", self.path).into());
        }
        let is_source = |path: &Path| catalog::for_file(path, workspace).next().is_some();
        let has_name = |text: &str| match self.action {
            Action::Symbols => text.contains(&self.name),
            _ => positions(text, &self.name, None).next().is_some(),
        };
        let found =
            importers::sources(&named, &readable, is_source).find(|(_, text)| has_name(text));
        found.map(|(path, _)| path).ok_or_else(|| {
            format!("no source file was found with {} in it; give a path, or use search", self.name)
                .into()
        })
    }

    /// The inner error is the server's own.
    fn ask(
        &self,
        file: &Path,
        checker: &Checker,
        view: &View,
    ) -> Result<Result<Vec<String>, String>, Gone> {
        let readable = Readable::new("read_file", view);
        let document = json!({"uri": checker.documents.uri(file)});
        let method = match self.action {
            Action::Definition => "textDocument/definition",
            Action::References => "textDocument/references",
            Action::Symbols if self.name.is_empty() => {
                let answer = checker
                    .wire
                    .ask("textDocument/documentSymbol", json!({"textDocument": document}))?;
                return Ok(answer.map(|symbols| outline(&symbols, 0)));
            }
            Action::Symbols => {
                let answer = checker.wire.ask("workspace/symbol", json!({"query": self.name}))?;
                let locations = |all: Value| {
                    all.as_array().into_iter().flatten().map(|it| it["location"].clone()).collect()
                };
                return Ok(answer.map(|all| quoted(&locations(all), &readable, false)));
            }
        };
        let text = checker.documents.get(file).map_or("", |it| &it.text);
        for position in positions(text, &self.name, self.line).take(MAX_PLACES) {
            let asked = json!({"textDocument": document, "position": position, "context": {"includeDeclaration": true}});
            let found = checker.wire.ask(method, asked)?;
            let lines = found.map(|it| quoted(&it, &readable, self.action == Action::Definition));
            // gopls answers with an error where there is no name.
            if lines.as_ref().is_ok_and(|lines| !lines.is_empty()) {
                return Ok(lines);
            }
        }
        Ok(Ok(Vec::new()))
    }
}

/// The positions of a name outside line comments, the nearest to line `near` first.
fn positions(text: &str, name: &str, near: Option<usize>) -> impl Iterator<Item = Value> + use<> {
    let is_code =
        |line: &str| !["//", "# ", "* ", "/*"].iter().any(|it| line.trim_start().starts_with(it));
    let lines = text.lines().enumerate().filter(|(_, line)| is_code(line));
    let mut found: Vec<(usize, usize)> = lines
        .filter_map(|(number, line)| {
            Some((number, line[..find_word(line, name)?].encode_utf16().count()))
        })
        .collect();
    found.sort_by_key(|(number, _)| (number + 1).abs_diff(near.unwrap_or(0)));
    found.into_iter().map(|(line, character)| json!({"line": line, "character": character}))
}
