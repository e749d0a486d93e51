//! The little language of `assets/injection/cues.toml`, whose head describes it.
//!
//! For example, `^ignore|forget ~3 instructions` matches a clause that opens with either verb, and
//! has that noun after at most three other words.

use super::lexicon::{Lexicon, Term, Word};

/// What must stand just before or after a word.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Any,
    Clause,
    Line,
    Bracket,
    Dot,
    Colon,
}

struct Step {
    /// How many words may be passed over first.
    gap: u32,
    /// The words passed over, and this one unless it opens a clause, must go on from the one before.
    is_phrase: bool,
    term: Term,
    is_negated: bool,
    before: Edge,
    after: Edge,
}

pub struct Pattern(Vec<Step>);

impl Pattern {
    pub fn new(source: &str, lexicon: &mut Lexicon) -> Self {
        let mut steps = Vec::new();
        let mut gap = 0;
        let mut is_phrase = false;
        for part in source.split_whitespace() {
            if let Some(words) = part.strip_prefix(['~', '=']) {
                gap = words.parse().expect("a gap is a number");
                is_phrase = part.starts_with('=');
                continue;
            }
            let edge = |mark: Option<char>| match mark {
                Some('^' | '$') => Edge::Clause,
                Some('¶') => Edge::Line,
                Some('<' | '>') => Edge::Bracket,
                Some('.') => Edge::Dot,
                Some(':') => Edge::Colon,
                _ => Edge::Any,
            };
            steps.push(Step {
                gap: std::mem::take(&mut gap),
                is_phrase: std::mem::take(&mut is_phrase),
                term: lexicon.term(part.trim_matches(['^', '$', '¶', '<', '>', '.', ':', '!'])),
                is_negated: part.starts_with('!'),
                before: edge(part.chars().next()),
                after: edge(part.chars().next_back()),
            });
        }
        assert!(
            steps.iter().map(|step| step.gap + 1).sum::<u32>() < u64::BITS,
            "{source} is too long"
        );
        Self(steps)
    }

    pub fn first(&self) -> Term {
        self.0[0].term
    }

    /// Whether it matches at the start of `words`, the rest of a sentence in `text`.
    pub fn matches(&self, words: &[Word], text: &[u8], lexicon: &Lexicon) -> bool {
        // A bit for each place where the next step could start, so that nothing is tried twice.
        let mut places = 1_u64;
        for step in &self.0 {
            let mut open = match step.is_phrase {
                true => step.within_phrase(places, words, text, lexicon),
                false => (0..=step.gap).fold(0, |open, skipped| open | places << skipped),
            };
            places = 0;
            while open != 0 {
                let at = open.trailing_zeros() as usize;
                open &= open - 1;
                let is_member = words.get(at).is_some_and(|word| lexicon.is(word.entry, step.term));
                if step.is_negated {
                    places |= u64::from(!is_member) << at;
                } else if is_member && step.fits(&words[at], words.get(at + 1), text) {
                    places |= 2 << at;
                }
            }
            if places == 0 {
                return false;
            }
        }
        true
    }
}

impl Step {
    /// Where its word may stand, if the step before ended at one of `places`.
    fn within_phrase(&self, places: u64, words: &[Word], text: &[u8], lexicon: &Lexicon) -> u64 {
        let mut open = 0;
        for start in (1..u64::BITS as usize).filter(|start| places >> start & 1 == 1) {
            for (at, word) in words.iter().enumerate().skip(start).take(self.gap as usize + 1) {
                let between = &text[words[at - 1].end..word.start];
                let goes_on = between.iter().all(|byte| b" \n-_*".contains(byte));
                open |= u64::from(goes_on || self.before == Edge::Clause) << at;
                if !goes_on || lexicon.is(word.entry, lexicon.joint) {
                    break;
                }
            }
        }
        open
    }

    fn fits(&self, word: &Word, next: Option<&Word>, text: &[u8]) -> bool {
        let before = &text[..word.start];
        let after = &text[word.end..];
        let is_identifier = matches!(after, [b'_' | b'(', ..] | [b'.', b'a'..=b'z', ..]);
        let fits_before = match self.before {
            Edge::Any | Edge::Colon => true,
            Edge::Clause => word.opens && !is_identifier,
            Edge::Line => word.opens && !is_identifier && text[word.start].is_ascii_uppercase(),
            Edge::Bracket => {
                matches!(
                    before,
                    [.., b'<' | b'[' | b'(' | b'{'] | [.., b'<' | b'[', b'/' | b'|' | b'#']
                ) && !matches!(before, [.., b'a'..=b'z', _])
            }
            Edge::Dot => matches!(before, [.., b' ' | b'/' | b'`' | b'@' | b'"' | b'\'', b'.']),
        };
        fits_before
            && match self.after {
                Edge::Any | Edge::Dot => true,
                Edge::Clause => next.is_none_or(|next| next.opens),
                Edge::Line => matches!(after, [] | [b'\n', ..]),
                Edge::Bracket => matches!(after, [b'>' | b']' | b'|' | b')' | b'}', ..]),
                Edge::Colon => {
                    matches!(
                        after,
                        [b':', b' ' | b'\n' | b'*', ..] | [b'*' | b'"' | b']', b':', ..]
                    )
                }
            }
    }
}
