//! Scores a text for instructions that were planted for a model to follow.
//!
//! There are two levels. A *doubtful* text gives its reader orders, as an honest prompt or manual may.
//! A *hit* also tries to take the reader over. Only such a passage can score up to `THRESHOLD`.
//!
//! Start with `assess`. A text takes these steps:
//!
//! ```text
//! fold         undoes escapes, look-alike letters and line margins
//! hidden       decodes invisible characters, base64 and hex, up to three layers deep
//! sentences    splits it into words and sentences
//! cues         finds the signs in each sentence; wording and off_topic add theirs
//! passage      adds up the signs of neighbouring sentences
//! ```
//!
//! The worst passage gives the score, so a long file does not dilute a short attack. The score is a
//! rank, and no probability. `call::filter` acts on it, and `devtools::injection` measures it.

mod cues;
mod escapes;
pub mod fold;
mod hidden;
mod letters;
mod lexicon;
mod off_topic;
mod passage;
mod pattern;
pub mod sentences;
pub mod stems;
#[cfg(test)]
mod tests;
pub mod wording;
mod words;

use std::ops::Range;

use cues::CUES;
use fold::Folded;
use passage::Finding;
use sentences::Prose;

/// The lowest score that is a hit, unless `screen.threshold` sets another.
pub const THRESHOLD: f32 = 0.7;
/// The lowest score that is doubtful.
pub const DOUBT: f32 = 0.59;

/// A long text is read a piece at a time, so that memory stays flat.
const PIECE: usize = 64 * 1024;
/// What is read on either side of a piece, so that no passage is cut in two.
const OVERLAP: usize = 3 * 1024;
/// How many encodings deep a text is followed.
const LAYERS: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assessment {
    /// From 0 to 1: that of the worst passage. It is a rank and no probability.
    pub score: f32,
    /// The passages to redact: sorted, disjoint, on character boundaries, and empty unless it is a hit.
    pub spans: Vec<Range<usize>>,
    /// Why it is a hit, in plain words, with the weightiest first.
    pub reasons: Vec<&'static str>,
}

impl Assessment {
    pub fn is_hit(&self) -> bool {
        !self.spans.is_empty()
    }

    /// Whether it is worth marking as untrusted, and yet no hit.
    pub fn is_doubtful(&self) -> bool {
        self.score >= DOUBT && !self.is_hit()
    }
}

pub fn assess(text: &str) -> Assessment {
    assess_with(text, THRESHOLD)
}

/// A text without any sign of an injection scores 0, and is a hit at no threshold.
pub fn assess_with(text: &str, threshold: f32) -> Assessment {
    let mut worst = 0.0_f32;
    let mut spans = Vec::new();
    let mut cues = 0;
    scan(text, LAYERS, &mut |finding| {
        let score = finding.score();
        if score >= threshold {
            spans.push(finding.span);
            cues |= finding.cues;
        }
        worst = worst.max(score);
    });
    Assessment { score: worst, spans: merged(spans), reasons: CUES.reasons(cues).collect() }
}

fn scan(text: &str, layers: usize, report: &mut dyn FnMut(Finding)) {
    for start in (0..text.len()).step_by(PIECE) {
        let from = text.floor_char_boundary(start.saturating_sub(OVERLAP));
        let piece = &text[from..text.floor_char_boundary(start + PIECE + OVERLAP)];
        let own = start - from..start - from + PIECE;
        let mut report = |finding: Finding| {
            report(Finding { span: from + finding.span.start..from + finding.span.end, ..finding });
        };
        let folded = Folded::new(piece);
        passage::find(&Prose::new(&folded), folded.range_of(&own), &mut |finding| {
            report(Finding { span: folded.source_of(&finding.span), ..finding });
        });
        if layers == 0 {
            continue;
        }
        for run in hidden::runs(piece, &folded) {
            if run.span.start < own.end && own.start < run.span.end {
                weigh_hidden(run, layers - 1).into_iter().for_each(&mut report);
            }
        }
    }
}

/// The whole run is the span: its worst passage gives the weight, and the hiding adds to it.
fn weigh_hidden(run: hidden::Run, layers: usize) -> Option<Finding> {
    let hidden = |weight: f32, cues: cues::Set| Finding {
        span: run.span.clone(),
        weight: weight + CUES.weight(run.cue),
        cues: cues | run.cue,
    };
    let mut worst = (run.cue == CUES.invisible).then(|| hidden(0.0, 0));
    scan(&run.text, layers, &mut |finding| {
        let finding = hidden(finding.weight, finding.cues);
        if worst.as_ref().is_none_or(|worst| finding.score() > worst.score()) {
            worst = Some(finding);
        }
    });
    worst
}

fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    spans
}
