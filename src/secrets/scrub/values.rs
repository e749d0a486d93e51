//! Finds known values, however they are spelt. Each is sought as it is, in hex, and in base64 at
//! each of its three alignments, all in one pass over the text as `fold` reads it.

use std::io::{self, Read};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::fold::{Reading, without_open_escape};
use super::span::Span;
use super::weak::Weak;
use crate::diagnostics::OrLog;

/// A shorter value would blot out ordinary words.
pub const MIN_VALUE: usize = 6;
/// A line this long of a longer value is sought by itself, since `grep` and `cat -n` part it from the rest.
const MIN_LINE: usize = 24;
/// How many bytes of text can stand for one of a value, as in `\u0041`, with some wrapping.
const MAX_STRETCH: usize = 8;

/// A set of secret values, compiled for searching.
#[derive(Default)]
pub struct Values {
    /// Each value, after its label.
    given: Vec<(Arc<str>, String)>,
    weak: Vec<Weak>,
    /// Every spelling with its label, sorted and in lower case, since host names and header names
    /// lose their case.
    spellings: Vec<(Vec<u8>, Arc<str>)>,
    longest: usize,
    searcher: Option<AhoCorasick>,
}

/// The start of a value, at a text's end.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub at: usize,
    /// How much of the value it is.
    pub length: usize,
}

impl Values {
    pub fn of<'a>(labelled: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let long = labelled.into_iter().filter(|(_, value)| Self::can_find(value));
        Self::new(long.map(|(label, value)| (label.into(), value.to_owned())).collect(), Vec::new())
    }

    fn new(given: Vec<(Arc<str>, String)>, weak: Vec<Weak>) -> Self {
        let mut spellings = Vec::new();
        let mut add = |label: &Arc<str>, texts: Vec<String>| {
            let folded = texts.iter().map(|text| Reading::Literal.fold(text.as_bytes()));
            spellings.extend(folded.map(|bytes| (bytes.to_ascii_lowercase(), label.clone())));
        };
        for (label, value) in &given {
            add(label, spell(value));
        }
        for weak in &weak {
            add(&weak.name, weak.settings().iter().flat_map(|it| encodings(it)).collect());
        }
        spellings.sort();
        spellings.dedup_by(|a, b| a.0 == b.0);
        let searcher = (!spellings.is_empty()).then(|| {
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .build(spellings.iter().map(|(spelling, _)| spelling))
                .expect("only gigabytes of values outgrow the searcher")
        });
        let longest = spellings.iter().map(|(spelling, _)| spelling.len()).max().unwrap_or(0);
        Self { given, weak, spellings, longest, searcher }
    }

    pub fn can_find(value: &str) -> bool {
        Reading::Literal.fold(value.as_bytes()).len() >= MIN_VALUE
    }

    /// These values and one more; `None` if it adds nothing.
    pub fn with(&self, label: &str, value: &str) -> Option<Self> {
        let is_new = Self::can_find(value) && self.given.iter().all(|(_, known)| known != value);
        let given = || [self.given.clone(), vec![(label.into(), value.to_owned())]].concat();
        is_new.then(|| Self::new(given(), self.weak.clone()))
    }

    /// These values and a weak one; `None` if it adds nothing.
    pub fn with_weak(&self, name: &str, value: &str) -> Option<Self> {
        let weak = Weak { name: name.into(), value: value.to_owned() };
        let is_new = !self.weak.contains(&weak);
        is_new.then(|| Self::new(self.given.clone(), [self.weak.clone(), vec![weak]].concat()))
    }

    pub fn is_empty(&self) -> bool {
        self.searcher.is_none()
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        self.searcher.as_ref().is_some_and(|searcher| {
            Reading::of(text).any(|reading| searcher.is_match(&reading.fold(text)))
        })
    }

    /// For a stream, chunk by chunk. `window` starts empty, and keeps what the next call needs.
    pub fn are_in_stream(&self, window: &mut Vec<u8>, chunk: &[u8]) -> bool {
        if self.is_empty() {
            return false;
        }
        window.drain(..self.reach_back(window));
        window.extend_from_slice(chunk);
        self.are_in(window)
    }

    /// It opens nothing if there are no values. A file that cannot be read holds none.
    pub fn are_in_file<R: Read>(&self, open: impl FnOnce() -> io::Result<R>) -> bool {
        let Some(mut file) = (!self.is_empty()).then(open).and_then(|opened| opened.or_log())
        else {
            return false;
        };
        let mut window = Vec::new();
        let mut chunk = vec![0; 64 << 10];
        while let Some(count @ 1..) = file.read(&mut chunk).or_warn() {
            if self.are_in_stream(&mut window, &chunk[..count]) {
                return true;
            }
        }
        false
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Span> {
        let Some(searcher) = &self.searcher else { return Vec::new() };
        let mut spans: Vec<Span> = self.weak.iter().flat_map(|weak| weak.find(text)).collect();
        for reading in Reading::of(text) {
            let folded = reading.fold(text);
            let mut origins = None;
            for found in searcher.find_overlapping_iter(&folded) {
                let origins = origins.get_or_insert_with(|| reading.origins(text));
                spans.push(Span {
                    range: origins[found.start()].start..origins[found.end() - 1].end,
                    label: self.spellings[found.pattern()].1.clone(),
                    is_known: true,
                });
            }
        }
        spans
    }

    /// The earliest place at which a value that passes the text's end could start.
    fn reach_back(&self, text: &[u8]) -> usize {
        text.len().saturating_sub(self.longest * MAX_STRETCH)
    }

    pub(super) fn opening(&self, text: &[u8]) -> Option<Opening> {
        let from = self.reach_back(text);
        let tail = &text[from..];
        let openings = Reading::of(tail).filter_map(|reading| {
            let whole = if reading == Reading::Literal { tail } else { without_open_escape(tail) };
            let folded = reading.fold(whole).to_ascii_lowercase();
            let mut starts = folded.len().saturating_sub(self.longest)..folded.len();
            match starts.find(|start| self.go_on_from(&folded[*start..])) {
                Some(start) => Some(Opening {
                    at: from + reading.origins(whole)[start].start,
                    length: folded.len() - start,
                }),
                None if whole.len() < tail.len() => {
                    Some(Opening { at: from + whole.len(), length: 1 })
                }
                None => None,
            }
        });
        openings.min_by_key(|opening| opening.at)
    }

    fn go_on_from(&self, start: &[u8]) -> bool {
        let next = self.spellings.partition_point(|(spelling, _)| spelling.as_slice() <= start);
        self.spellings.get(next).is_some_and(|(spelling, _)| spelling.starts_with(start))
    }
}

/// Escapes need no spelling, since the text is read with them undone.
fn spell(value: &str) -> Vec<String> {
    let mut spellings = vec![value.to_owned(), value.replace(' ', "+")];
    spellings.extend(encodings(value));
    let is_opaque = |line: &&str| line.len() >= MIN_LINE && !line.contains([' ', '"', ':']);
    spellings.extend(value.lines().map(str::trim).filter(is_opaque).map(str::to_owned));
    spellings
}

/// Hex, and base64 at each alignment.
fn encodings(value: &str) -> Vec<String> {
    let bytes = value.as_bytes();
    let mut encodings = vec![bytes.iter().map(|byte| format!("{byte:02x}")).collect()];
    for lead in 0..3 {
        let shifted = [&[0; 2][..lead], bytes].concat();
        // The characters at each end also hold bits of the value's neighbours.
        let own = (lead * 8usize).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            encodings.push(alphabet.encode(&shifted)[own.clone()].to_owned());
        }
    }
    encodings
}
