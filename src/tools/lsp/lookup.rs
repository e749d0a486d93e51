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
use super::server::{Question, Work};
use super::servers::{Surroundings, catch_up};
use super::wire::{Gone, path_of};
use crate::planner::{Scope, View};
use crate::text::{clipped, counted};
use crate::tools::arguments::{self, lenient};
use crate::tools::context::Context;
use crate::tools::gates::Readable;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;

pub const NAME: &str = "find_symbol";
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_LINES: usize = 200;
const MAX_WIDTH: usize = 300;
/// With more definitions than this, each gets only its first line.
const MAX_BLOCKS: usize = 3;
const MAX_BLOCK_LINES: usize = 100;
/// A name's first places in a file may be comments, of which a server knows nothing.
const MAX_PLACES: usize = 8;
/// The protocol's kinds of symbol, from 1.
const KINDS: &str = "file module namespace package class method property field constructor enum interface function \
    variable constant string number boolean array object key null member struct event operator parameter";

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
        let is_source = |path: &Path| catalog::for_file(path, workspace).next().is_some();
        let has_name = |text: &str| match self.action {
            Action::Symbols => text.contains(&self.name),
            _ => places(text, &self.name, None).next().is_some(),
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
        for position in places(text, &self.name, self.line).take(MAX_PLACES) {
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
fn places(text: &str, name: &str, near: Option<usize>) -> impl Iterator<Item = Value> + use<> {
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

/// `path:line:text` for each location that the model may read. The block that starts there saves it a read.
fn quoted(locations: &Value, readable: &Readable, with_blocks: bool) -> Vec<String> {
    let workspace = &readable.view.workspace;
    let all = locations.as_array().map_or(std::slice::from_ref(locations), Vec::as_slice);
    let place = |it: &Value| {
        let line = usize::try_from(it["range"]["start"]["line"].as_u64()?).ok()?;
        Some((workspace.on_host(&path_of(&it["uri"])?), line))
    };
    let mut places: Vec<(PathBuf, usize)> = all.iter().filter_map(place).collect();
    places.sort();
    places.dedup();
    let mut shown = Vec::new();
    for in_file in places.chunk_by(|a, b| a.0 == b.0) {
        let Some(text) = readable.text(&in_file[0].0) else { continue };
        let lines: Vec<&str> = text.lines().collect();
        for (path, number) in in_file {
            let rest = lines.get(*number..).unwrap_or_default();
            let text = match with_blocks && places.len() <= MAX_BLOCKS {
                true => block(rest),
                false => clipped(rest.first().map_or("", |line| line.trim()), MAX_WIDTH),
            };
            shown.push(format!("{}:{}:{text}", workspace.show(path), number.saturating_add(1)));
        }
    }
    shown
}

/// The first line, and those that are indented under it or close its brackets.
fn block(lines: &[&str]) -> String {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let own = lines.first().map_or(0, |line| depth(line));
    let belongs = |line: &&&str| {
        let text = line.trim();
        let goes_on = text.starts_with([')', ']', '}', '{']) || text == "where";
        text.is_empty() || depth(line) > own || (depth(line) == own && goes_on)
    };
    let count = 1 + lines.iter().skip(1).take_while(belongs).count();
    let shown = lines.iter().take(count.min(MAX_BLOCK_LINES)).map(|it| clipped(it, MAX_WIDTH));
    let more = count.saturating_sub(MAX_BLOCK_LINES);
    let more = (more > 0).then(|| format!("[{}]", counted(more, "more line")));
    Vec::from_iter(shown.chain(more)).join("\n").trim_end().to_owned()
}

/// A line for each symbol, in the file's order. A function's own variables are left out.
fn outline(symbols: &Value, depth: usize) -> Vec<String> {
    let line_of = |it: &Value| {
        it.get("selectionRange").unwrap_or(&it["location"]["range"])["start"]["line"]
            .as_u64()
            .unwrap_or(0)
    };
    let mut symbols: Vec<&Value> = symbols.as_array().into_iter().flatten().collect();
    symbols.sort_by_key(|it| line_of(it));
    let mut lines = Vec::new();
    for symbol in symbols {
        let number =
            symbol["kind"].as_u64().and_then(|it| usize::try_from(it).ok()?.checked_sub(1));
        let kind = number.and_then(|at| KINDS.split(' ').nth(at)).unwrap_or("symbol");
        let name = clipped(symbol["name"].as_str().unwrap_or_default(), 200);
        lines.push(format!(
            "{}\t{}{kind} {name}",
            line_of(symbol).saturating_add(1),
            "  ".repeat(depth)
        ));
        if !["function", "method", "constructor"].contains(&kind) {
            lines.extend(outline(&symbol["children"], depth + 1));
        }
    }
    lines
}
