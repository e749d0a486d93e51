//! Finds each hunk by its context. A line that stays keeps its own bytes.
//!
//! A hunk goes to the first place, after the hunk before it, that has its context. An exact match beats
//! one that differs in spacing or typographic punctuation.

use std::borrow::Cow;

use super::{Hunk, Mark, old_lines};
use crate::secrets::scrub;
use crate::tools::files::edit::ending_of;
use crate::tools::files::nearest::nearest;

/// Ever looser ways to compare lines. The strictest that finds a hunk counts.
const FORMS: [fn(&str) -> Cow<'_, str>; 4] =
    [|line| line.into(), |line| line.trim_end().into(), |line| line.trim().into(), plain];

/// Models write ASCII for typographic dashes, quotes and spaces.
fn plain(line: &str) -> Cow<'_, str> {
    let ascii = |character: char| match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        space if space.is_whitespace() => ' ',
        other => other,
    };
    line.trim().chars().map(ascii).collect()
}

/// A hunk that has no place in the file.
#[derive(Debug, thiserror::Error)]
#[error("hunk {number}: {why}. {nearest}")]
pub struct Misfit {
    number: usize,
    why: NotFound,
    /// The sentence on the text that is most like it.
    nearest: String,
}

/// What of a hunk the file lacks.
#[derive(Debug, thiserror::Error)]
enum NotFound {
    #[error("no line is like its @@ {0}")]
    Anchor(String),
    #[error("its context and - lines were not found")]
    Context,
    #[error("its context and - lines were not found after line {0}, where the hunk before it ends")]
    ContextAfter(usize),
}

pub fn apply(text: &str, hunks: &[Hunk]) -> Result<String, Misfit> {
    let (raw, lines): (Vec<&str>, Vec<&str>) =
        (text.split_inclusive('\n').collect(), text.lines().collect());
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for (number, hunk) in (1..).zip(hunks) {
        let mut marked = hunk.lines.as_slice();
        let start = loop {
            match (locate(&lines, done, hunk, marked), marked) {
                (Ok(start), _) => break start,
                // A blank line after a hunk is often no context at all.
                (Err(_), [rest @ .., (Mark::Kept, last)]) if last.is_empty() => marked = rest,
                (Err(why), _) => {
                    let nearest = nearest(&scrub::output(&lines.join("\n")), &hunk.old());
                    return Err(Misfit { number, why, nearest });
                }
            }
        };
        result.extend(raw[done..start].iter().copied());
        done = start;
        let ended = |line: &&&str| line.ends_with('\n');
        let near = raw.get(start).filter(ended).or_else(|| raw[..start].iter().rfind(ended));
        let mut ending = ending_of(near.unwrap_or(&""));
        for (mark, line) in marked {
            if *mark == Mark::Added {
                let is_open = !result.is_empty() && !result.ends_with('\n');
                result.extend([if is_open { ending } else { "" }, line, ending]);
                continue;
            }
            ending = raw.get(done).filter(ended).map_or(ending, |old| ending_of(old));
            result.extend(raw.get(done).copied().filter(|_| *mark == Mark::Kept));
            done += 1;
        }
    }
    result.extend(raw[done..].iter().copied());
    if !text.is_empty() && !text.ends_with('\n') && result.ends_with('\n') {
        result.truncate(result.len() - ending_of(&result).len());
    }
    Ok(result)
}

/// The hunk's first line, at `from` or later.
fn locate(
    lines: &[&str],
    from: usize,
    hunk: &Hunk,
    marked: &[(Mark, String)],
) -> Result<usize, NotFound> {
    let mut after = from;
    for anchor in &hunk.anchors {
        let is_start = |line: &&str| line.trim_start().starts_with(anchor);
        let found = seek(lines, after, &[anchor]);
        match found.or_else(|| Some(after + lines[after..].iter().position(is_start)?)) {
            Some(at) => after = at + 1,
            // An earlier hunk lay in the same function.
            None if lines[..after].iter().any(is_start) => {}
            None => return Err(NotFound::Anchor(anchor.clone())),
        }
    }
    let old: Vec<&str> = old_lines(marked).collect();
    if old.is_empty() {
        return Ok(if hunk.anchors.is_empty() || hunk.ends_file { lines.len() } else { after });
    }
    // The context may begin with the anchor itself.
    let earliest = after.saturating_sub(1).max(from);
    let last = hunk.ends_file.then(|| lines.len().saturating_sub(old.len()).max(earliest));
    let found = last.into_iter().chain([earliest]).find_map(|from| seek(lines, from, &old));
    found.ok_or(if from == 0 { NotFound::Context } else { NotFound::ContextAfter(from) })
}

fn seek(lines: &[&str], from: usize, wanted: &[&str]) -> Option<usize> {
    FORMS.iter().find_map(|form| {
        let wanted: Vec<_> = wanted.iter().map(|line| form(line)).collect();
        let is_it = |window: &[&str]| window.iter().zip(&wanted).all(|(a, b)| form(a) == *b);
        Some(from + lines.get(from..)?.windows(wanted.len()).position(is_it)?)
    })
}
