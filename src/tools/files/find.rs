//! `search` and `list_files`.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Bytes;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use tokio_util::sync::CancellationToken;

use super::fence::Fence;
use super::request::Find;
use super::{encoding, walk};
use crate::planner::View;
use crate::secrets::scrub::Scrubbing;
use crate::text::{clipped, counted};
use crate::tools::outcome::{Failure, Outcome};

const MAX_MATCHES: usize = 200;
const MAX_CONTEXT: usize = 50;
const MAX_FILES: usize = 500;
const MAX_BYTES: usize = 32_000;
const MAX_SHOWN_LINE: usize = 300;
/// A file with a longer line is passed over.
const MAX_SEARCHED_LINE: usize = 16 << 20;

pub fn search(
    request: &Find,
    view: &View,
    fence: &Fence,
    start: &Path,
    stop: &CancellationToken,
) -> Result<Outcome, Failure> {
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&request.pattern);
    let matcher = matcher
        .map_err(|error| format!("pattern is not a regular expression for one line: {error}"))?;
    let glob =
        request.glob.as_deref().filter(|glob| !glob.is_empty()).map(Glob::new).transpose()?;
    let context = request.context.unwrap_or(0).min(MAX_CONTEXT);
    let mut searcher = SearcherBuilder::new()
        .before_context(context)
        .after_context(context)
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_SEARCHED_LINE))
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .build();
    let mut found = Listing::new(MAX_MATCHES);
    let mut passed_over = Vec::new();
    walk::files(view, fence, start, stop, |path| {
        if glob.as_ref().is_some_and(|glob| !glob.matches(start, path)) {
            return ControlFlow::Continue(());
        }
        let Ok(file) = super::target::open(view, path) else { return ControlFlow::Continue(()) };
        // Most files have no match, and need no scrubbing.
        let mut has_match = false;
        let first = Bytes(|_, _| {
            has_match = true;
            Ok(false)
        });
        if searcher.search_reader(&matcher, file, first).is_ok() && !has_match {
            return ControlFlow::Continue(());
        }
        // What is searched is scrubbed, or a pattern could guess at a secret letter by letter.
        let Ok(file) = super::target::open(view, path) else { return ControlFlow::Continue(()) };
        let file = Scrubbing::new(file);
        let shown = view.workspace.show(path);
        let sink = Lines { path: &shown, found: &mut found };
        if searcher.search_reader(&matcher, file, sink).is_err() && passed_over.len() < 5 {
            passed_over.push(format!(
                "\n[{shown} was not searched to its end: it has a huge line, or cannot be read]"
            ));
        }
        found.flow()
    })?;
    let mut outcome = found.outcome("match", "no matches");
    outcome.output.extend(passed_over);
    Ok(outcome)
}

/// Lists one file's lines as grep does: `path:line:text` for a match, and `path-line-text` around it.
struct Lines<'a> {
    path: &'a str,
    found: &'a mut Listing,
}

impl Lines<'_> {
    fn show(&self, number: Option<u64>, line: &[u8], mark: char) -> String {
        let line = encoding::shown(line);
        let line = clipped(line.trim_end_matches(['\r', '\n']), MAX_SHOWN_LINE);
        format!("{}{mark}{}{mark}{line}", self.path, number.unwrap_or_default())
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        Ok(self.found.add(self.show(line.line_number(), line.bytes(), ':')).is_continue())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.found.push(self.show(line.line_number(), line.bytes(), '-')).is_continue())
    }
}

pub fn list(
    request: &Find,
    view: &View,
    fence: &Fence,
    start: &Path,
    stop: &CancellationToken,
) -> Result<Outcome, Failure> {
    let glob = Glob::new(if ["", "."].contains(&request.pattern.as_str()) {
        "*"
    } else {
        &request.pattern
    })?;
    let mut found = Listing::new(MAX_FILES);
    walk::files(view, fence, start, stop, |path| {
        if glob.matches(start, path) {
            found.add(view.workspace.show(path))
        } else {
            ControlFlow::Continue(())
        }
    })?;
    Ok(found.outcome("file", "no files match"))
}

struct Glob {
    matcher: GlobMatcher,
    names_only: bool,
}

impl Glob {
    fn new(pattern: &str) -> Result<Self, Failure> {
        let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
        let whole =
            if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() };
        let glob = GlobBuilder::new(&whole)
            .literal_separator(true)
            .build()
            .map_err(|error| format!("bad glob: {error}"))?;
        Ok(Self { matcher: glob.compile_matcher(), names_only: !whole.contains('/') })
    }

    fn matches(&self, start: &Path, path: &Path) -> bool {
        match path.file_name() {
            Some(name) if self.names_only => self.matcher.is_match(name),
            _ => {
                self.matcher.is_match(path.strip_prefix(start).unwrap_or(path))
                    || self.matcher.is_match(path)
            }
        }
    }
}

/// Lines of an answer, up to a limit.
struct Listing {
    lines: Vec<String>,
    /// The lines that are matches or files, and how many there may be.
    count: usize,
    limit: usize,
    bytes: usize,
    overflowed: bool,
}

impl Listing {
    fn new(limit: usize) -> Self {
        Self { lines: Vec::new(), count: 0, limit, bytes: 0, overflowed: false }
    }

    fn add(&mut self, line: String) -> ControlFlow<()> {
        self.overflowed |= self.count == self.limit;
        self.push(line)?;
        self.count += 1;
        self.flow()
    }

    /// For a line that is not counted.
    fn push(&mut self, line: String) -> ControlFlow<()> {
        self.bytes += line.len();
        self.overflowed |= self.bytes > MAX_BYTES;
        self.lines.extend((!self.overflowed).then_some(line));
        self.flow()
    }

    fn flow(&self) -> ControlFlow<()> {
        if self.overflowed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn outcome(self, noun: &str, nothing: &str) -> Outcome {
        let count = counted(self.count, noun);
        match self.lines.join("\n") {
            _ if self.lines.is_empty() => Outcome::ok(format!("[{nothing}]"), count),
            lines if self.overflowed => Outcome::ok(
                format!("{lines}\n[there are more; narrow the pattern or the path]"),
                format!("over {count}"),
            ),
            lines => Outcome::ok(lines, count),
        }
    }
}
