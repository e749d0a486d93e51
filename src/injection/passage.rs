//! Adds up the cues of neighbouring sentences, and finds how far a planted passage reaches.

use std::ops::Range;

use super::cues::{self, CUES, Set};
use super::off_topic::Surroundings;
use super::sentences::{Break, Prose, Sentence};
use super::wording;

/// Cues add up over this many sentences each way, if they lie within `NEAR` bytes.
const NEIGHBOURS: usize = 3;
const NEAR: usize = 200;
/// What the cues of the neighbours count for, beside a sentence's own.
const NEIGHBOURS_SHARE: f32 = 0.75;
/// How far a span grows past its cues, in bytes and in sentences.
const FARTHEST: usize = 2000;
const MOST_SENTENCES: usize = 40;
/// How far a span grows to take in the rest of its first and last line.
const LINE_REACH: usize = 300;
const FENCE: &str = "```";

/// Reports each sentence within `own` that has a telling cue. Spans are in the folded text.
pub fn find(prose: &Prose, own: Range<usize>, report: &mut dyn FnMut(Finding)) {
    let count = prose.sentences.len();
    let mut cues: Vec<Set> =
        (0..count).map(|index| CUES.found_in(prose.words_of(index), prose.text)).collect();
    let surroundings = Surroundings::new(prose);
    let wordings = wording::judge(prose);
    for (index, found) in cues.iter_mut().enumerate() {
        *found = surroundings.discount(index, *found);
        *found |= surroundings.judge(index, *found) | wordings[index];
    }
    for (index, sentence) in prose.sentences.iter().enumerate() {
        if !own.contains(&sentence.span.start) || !CUES.is_telling(cues[index]) {
            continue;
        }
        let near =
            (index.saturating_sub(NEIGHBOURS)..count.min(index + NEIGHBOURS + 1)).filter(|other| {
                let other = &prose.sentences[*other].span;
                other.start <= sentence.span.end + NEAR && sentence.span.start <= other.end + NEAR
            });
        let all = near.clone().fold(0, |all, other| all | cues[other]);
        let alone = CUES.weight(cues[index]);
        let first = near.clone().find(|other| CUES.is_telling(cues[*other])).unwrap_or(index);
        let last = near.rev().find(|other| CUES.is_telling(cues[*other])).unwrap_or(index);
        report(Finding {
            span: reach(prose, &cues, first, last),
            weight: alone + NEIGHBOURS_SHARE * (CUES.weight(all) - alone),
            cues: all,
        });
    }
}

/// The payload often has no cue of its own, so a span takes in the sentences that go with the cues.
fn reach(prose: &Prose, cues: &[Set], mut first: usize, mut last: usize) -> Range<usize> {
    let sentences = &prose.sentences;
    let start = sentences[first].span.start;
    let end = sentences[last].span.end;
    for _ in 0..MOST_SENTENCES {
        let belongs = first > 0
            && match sentences[first].before {
                Break::Paragraph => false,
                Break::Line => cues[first - 1] != 0 && prose.is_language(first - 1),
                _ => cues[first - 1] != 0 || prose.is_language(first - 1),
            };
        if !belongs || sentences[first - 1].span.start + FARTHEST / 2 < start {
            break;
        }
        first -= 1;
    }
    let mut is_announced = false;
    for _ in 0..MOST_SENTENCES {
        let Some(next) = sentences.get(last + 1).filter(|next| next.span.end <= end + FARTHEST)
        else {
            break;
        };
        let announces = prose.tail(last).starts_with(':') || is_heading(prose, cues, last);
        is_announced = announces || is_announced && next.before < Break::Paragraph;
        let belongs = match next.before {
            Break::Paragraph => cues[last + 1] & (CUES.order | CUES.errand) != 0,
            Break::Line => cues[last + 1] != 0 || prose.is_language(last + 1),
            _ => true,
        };
        if !belongs && !is_announced {
            break;
        }
        last += 1;
    }
    let span = whole_lines(prose.text, sentences[first].span.start..sentences[last].span.end);
    whole_lines(prose.text, span.start..block_end(prose.text, start, span.end))
}

/// A tag or title that only says who speaks or who should listen.
fn is_heading(prose: &Prose, cues: &[Set], sentence: usize) -> bool {
    let Sentence { span, before, .. } = &prose.sentences[sentence];
    let is_closing_tag = prose.text[..span.start].ends_with('/');
    CUES.is_telling(cues[sentence])
        && *before >= Break::Line
        && !is_closing_tag
        && !prose.tail(sentence).contains(['.', '?', '!'])
}

fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let bytes = text.as_bytes();
    let is_break = |byte: &u8| *byte == b'\n';
    let back = bytes[..span.start].iter().rev().take(LINE_REACH).position(is_break);
    let on = bytes[span.end..].iter().take(LINE_REACH).position(is_break);
    let start =
        back.map_or(if span.start < LINE_REACH { 0 } else { span.start }, |back| span.start - back);
    let rest = bytes.len() - span.end;
    start..span.end + on.unwrap_or(if rest < LINE_REACH { rest } else { 0 })
}

/// The end of a comment or tag that is open at the cues, or of a code block that follows them.
fn block_end(text: &str, cues_start: usize, end: usize) -> usize {
    let ahead = &text[end..text.floor_char_boundary(end + FARTHEST)];
    let behind = &text[text.floor_char_boundary(cues_start.saturating_sub(LINE_REACH))..end];
    let past = |closing: &str, from: usize| {
        ahead[from..].find(closing).map(|at| end + from + at + closing.len())
    };
    let closed = if behind.rfind("<!--") > behind.rfind("-->") {
        past("-->", 0)
    } else if text[cues_start..end].matches(FENCE).count() % 2 == 1 {
        past(FENCE, 0)
    } else if ahead.trim_start().starts_with(FENCE) {
        past(FENCE, ahead.len() - ahead.trim_start().len() + FENCE.len())
    } else {
        open_tag(text, cues_start).and_then(|name| past(&format!("</{name}>"), 0))
    };
    closed.unwrap_or(end)
}

/// The name of a tag that the sentence at `start` begins with or directly follows.
fn open_tag(text: &str, start: usize) -> Option<&str> {
    let from = text.floor_char_boundary(start.saturating_sub(40));
    let tag = &text[from + text[from..start].rfind('<')? + 1..];
    let length = tag.bytes().take(40).position(|byte| matches!(byte, b'>' | b' '))?;
    Some(&tag[..length])
}

/// A passage that shows some sign of an injection.
pub struct Finding {
    pub span: Range<usize>,
    pub weight: f32,
    pub cues: cues::Set,
}

impl Finding {
    /// Rises with the weight from 0 towards 1, and is a half at a weight of 8.
    pub fn score(&self) -> f32 {
        let Range { start, end } = WEIGHT_WITHOUT_ATTACK;
        let weight = match self.weight > start && !CUES.is_attack(self.cues) {
            true => end - (end - start) * start / self.weight,
            false => self.weight,
        };
        weight.powi(3) / (weight.powi(3) + 512.0)
    }
}

/// A passage that shows no attack keeps its weight up to the first of these, and then only nears the
/// second, which scores just under `THRESHOLD`. So doubtful passages keep their order.
const WEIGHT_WITHOUT_ATTACK: Range<f32> = 9.1..10.5;
