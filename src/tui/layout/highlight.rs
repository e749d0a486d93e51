//! Syntax colours, worked out on a thread of their own: loading a grammar takes longer than a key
//! may wait. Code is shown plain until its colours are known.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError};

use ratatui::style::{Color, Style};
use syntect::easy::HighlightLines;
use syntect::parsing::SyntaxSet;
use tokio::sync::Notify;
use two_face::theme::EmbeddedThemeName;

use super::rich::Rich;
use crate::diagnostics::OrLog;
use crate::sync::lock;
use crate::tui::theme::{PLAIN, theme};

const MOST_KNOWN: usize = 20_000;
const MOST_WAITING: usize = 64;
/// Grammars can take minutes over a minified line.
const LONGEST_LINE: usize = 1000;

#[derive(Default)]
struct Shared {
    /// By a hash of the language and of all lines up to this one, so a growing block keeps its colours.
    known: HashMap<u64, Rich>,
    waiting: VecDeque<Job>,
}

#[derive(PartialEq)]
struct Job {
    language: String,
    lines: Vec<(u64, String)>,
}

static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
static WORK: Condvar = Condvar::new();
static PROGRESS: Notify = Notify::const_new();

fn shared() -> MutexGuard<'static, Shared> {
    lock(&SHARED)
}

/// Resolves when `lines` has more colours to give.
pub async fn progress() {
    PROGRESS.notified().await;
}

/// Every line of `code`, coloured as far as is known. Colours for the first `most` are asked for.
pub fn lines(language: &str, code: &str, most: usize) -> Vec<Rich> {
    let mut hasher = DefaultHasher::new();
    language.hash(&mut hasher);
    let keyed: Vec<_> = code
        .split_inclusive('\n')
        .take(if language.is_empty() { 0 } else { most })
        .take_while(|line| line.ends_with('\n') && line.len() <= LONGEST_LINE)
        .map(|line| {
            line.hash(&mut hasher);
            (hasher.finish(), line)
        })
        .collect();
    let mut shared = shared();
    let known = keyed.iter().map_while(|(key, _)| shared.known.get(key).cloned());
    let mut lines: Vec<_> = known.map(|line| line.restyled(themed)).collect();
    if lines.len() < keyed.len() {
        let lines = keyed.into_iter().map(|(key, line)| (key, line.to_owned())).collect();
        let job = Job { language: language.to_owned(), lines };
        // A block that has grown replaces its shorter self.
        shared.waiting.retain(|old| !job.lines.starts_with(&old.lines));
        shared.waiting.truncate(MOST_WAITING);
        shared.waiting.push_front(job);
        static START: Once = Once::new();
        // Without a thread the code just stays plain.
        START.call_once(|| {
            std::thread::Builder::new().name("colours".into()).spawn(work).or_warn();
        });
        WORK.notify_one();
    }
    lines.extend(code.lines().skip(lines.len()).map(|line| Rich::new(line, PLAIN)));
    lines
}

/// Known lines hold a palette index for each kind of token, so they outlast a change of theme.
fn themed(style: Style) -> Style {
    match style.fg {
        Some(Color::Indexed(1)) => theme().syntax_tag,
        Some(Color::Indexed(2)) => theme().syntax_string,
        Some(Color::Indexed(3)) => theme().syntax_constant,
        Some(Color::Indexed(4)) => theme().syntax_function,
        Some(Color::Indexed(5)) => theme().syntax_keyword,
        Some(Color::Indexed(6)) => theme().syntax_builtin,
        _ => style,
    }
}

fn work() {
    let syntaxes = two_face::syntax::extra_newlines();
    let themes = two_face::theme::extra();
    let theme = themes.get(EmbeddedThemeName::Ansi);
    // Where the last job ended, for a block that is still streaming.
    let mut last: Option<(u64, HighlightLines)> = None;
    loop {
        let (job, known) = next_job();
        let resumed = last.take().and_then(|(key, parser)| {
            Some((job.lines[..known].iter().position(|line| line.0 == key)? + 1, parser))
        });
        let (done, mut parser) = resumed.unwrap_or_else(|| {
            let token = if job.language == "shell" { "sh" } else { &job.language };
            let syntax = syntaxes.find_syntax_by_token(token);
            (0, HighlightLines::new(syntax.unwrap_or(syntaxes.find_syntax_plain_text()), theme))
        });
        for (key, line) in &job.lines[done..] {
            let line = colour(&mut parser, line, &syntaxes);
            shared().known.insert(*key, line);
        }
        last = job.lines.last().map(|line| (line.0, parser));
        PROGRESS.notify_one();
    }
}

/// The newest job with work left, and how many of its lines are known.
fn next_job() -> (Job, usize) {
    let mut shared = shared();
    loop {
        let Some(job) = shared.waiting.pop_front() else {
            shared = WORK.wait(shared).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        if shared.known.len() > MOST_KNOWN {
            shared.known.clear();
        }
        if let Some(known) = job.lines.iter().position(|line| !shared.known.contains_key(&line.0)) {
            return (job, known);
        }
    }
}

fn colour(parser: &mut HighlightLines, line: &str, syntaxes: &SyntaxSet) -> Rich {
    let shown = line.lines().next().unwrap_or_default();
    let Ok(parts) = parser.highlight_line(line, syntaxes) else { return Rich::new(shown, PLAIN) };
    let mut rich = Rich::default();
    let mut left = shown.len();
    for (style, text) in parts {
        // This theme keeps a palette index in `r`, marked by an alpha of zero. Black and white are
        // left out, since one of them is the background.
        let style = match style.foreground {
            colour if colour.a == 0 && (1..=6).contains(&colour.r) => {
                Style::new().fg(Color::Indexed(colour.r))
            }
            _ => PLAIN,
        };
        let length = text.len().min(left);
        rich.push(&text[..length], style);
        left -= length;
    }
    rich
}
