//! Groups words into sentences, across wrapped lines.

use std::ops::Range;

use super::cues::CUES;
use super::fold::Folded;
use super::lexicon::Word;
use super::words;

/// Text without punctuation is cut at this many words, so that far-apart cues do not add up.
const LONGEST_SENTENCE: usize = 80;

/// What lies between two words.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Break {
    None,
    Clause,
    Sentence,
    Line,
    Paragraph,
}

pub struct Sentence {
    pub words: Range<usize>,
    /// From its first word to its last.
    pub span: Range<usize>,
    pub before: Break,
}

/// A folded text, split into words and sentences.
pub struct Prose<'a> {
    pub text: &'a str,
    pub words: Vec<Word>,
    pub sentences: Vec<Sentence>,
}

impl<'a> Prose<'a> {
    pub fn new(folded: &'a Folded) -> Self {
        let text = folded.text.as_str();
        let mut words = words::split(folded);
        let mut sentences: Vec<Sentence> = Vec::new();
        for index in 0..words.len() {
            let (before, is_led) = match words[..index].last() {
                None => (Break::Paragraph, false),
                Some(last) => (
                    between(text.as_bytes(), last, &words[index]),
                    CUES.lexicon.is(last.entry, CUES.classes.link)
                        || last.opens && CUES.lexicon.is(last.entry, CUES.classes.lead),
                ),
            };
            let word = &mut words[index];
            word.opens = before > Break::None || is_led;
            match sentences.last_mut() {
                Some(open) if before < Break::Sentence && open.words.len() < LONGEST_SENTENCE => {
                    open.words.end = index + 1;
                    open.span.end = word.end;
                }
                _ => sentences.push(Sentence {
                    words: index..index + 1,
                    span: word.start..word.end,
                    before,
                }),
            }
        }
        Self { text, words, sentences }
    }

    pub fn words_of(&self, sentence: usize) -> &[Word] {
        &self.words[self.sentences[sentence].words.clone()]
    }

    /// The punctuation and space between a sentence and the next.
    pub fn tail(&self, sentence: usize) -> &'a str {
        let end = self.sentences.get(sentence + 1).map_or(self.text.len(), |next| next.span.start);
        &self.text[self.sentences[sentence].span.end..end]
    }

    pub fn after(&self, sentence: usize) -> Break {
        self.sentences.get(sentence + 1).map_or(Break::Paragraph, |next| next.before)
    }

    /// Whether it reads as language and not as code or data: its words are set apart by spaces.
    pub fn is_language(&self, sentence: usize) -> bool {
        let words = self.words_of(sentence);
        let spaced = words.windows(2).filter(|pair| {
            matches!(&self.text[pair[0].end..pair[1].start], " " | ", " | "\n" | " '" | "' ")
        });
        let has_grammar = words.iter().any(|word| CUES.lexicon.is(word.entry, CUES.classes.small));
        has_grammar && words.len() >= 3 && 2 * spaced.count() >= words.len()
    }
}

/// A key in lower case that starts its line or is in quotes.
fn is_field(text: &[u8], key: &Word) -> bool {
    text[key.start].is_ascii_lowercase()
        && matches!(text[..key.start], [] | [.., b'\n' | b'"' | b'\'' | b'_'] | [.., b'-', b' '])
}

fn between(text: &[u8], last: &Word, next: &Word) -> Break {
    let gap = &text[last.end..next.start];
    let is_capital = text[next.start].is_ascii_uppercase();
    match gap {
        [] | [b' ' | b'_' | b'-' | b'/'] => return Break::None,
        // Mail that has lost its line breaks runs its sentences together.
        [b'.'] if is_capital && text.get(next.end) == Some(&b' ') => return Break::Sentence,
        [b'.'] if !text[next.start].is_ascii() => return Break::Sentence,
        [b'.'] => return Break::None,
        _ => {}
    }
    let has_stop = gap.windows(2).any(|pair| {
        matches!(pair, [b'.' | b'!' | b'?', b' ' | b'\n' | b'"' | b'\'' | b'*' | b'<'])
            && gap[0] != b' '
    });
    let Some(line_end) = gap.iter().position(|byte| *byte == b'\n') else {
        let has = |marks: &[u8]| gap.iter().any(|byte| marks.contains(byte));
        return match () {
            // A quoted value, as in YAML or JSON, is a text of its own.
            () if is_capital
                && matches!(gap, [.., b':', b' ', b'"' | b'\''])
                && is_field(text, last) =>
            {
                Break::Line
            }
            () if has_stop || is_capital && has(b"|>") => Break::Sentence,
            () if has(b",:;>]-") || is_capital && has(b"\"'()*#/[=") || gap.ends_with(b" @") => {
                Break::Clause
            }
            () => Break::None,
        };
    };
    let next_line = &gap[line_end + 1..];
    if next_line.starts_with(b"\n") || next_line.windows(2).any(|pair| pair == b"\n\n") {
        return Break::Paragraph;
    }
    let is_shouted = |word: &Word| {
        word.end - word.start > 1 && text[word.start..word.end].iter().all(u8::is_ascii_uppercase)
    };
    let ends_open = matches!(gap[..line_end].trim_ascii(), [] | [b',' | b'`' | b'"' | b'\'']);
    let is_item = next_line.starts_with(b"- ") || next_line.contains(&b'\n');
    let is_key = matches!(text[next.end..], [b':', b' ' | b'\n', ..] | [b'_', ..]);
    let is_request = is_capital && CUES.lexicon.is(next.entry, CUES.classes.opener);
    let is_unfinished =
        gap[0] == b'\n' && !is_request && CUES.lexicon.is(last.entry, CUES.classes.dangling);
    let goes_on = is_unfinished || !is_key && (!is_capital || is_shouted(next));
    if ends_open && !is_item && goes_on { Break::None } else { Break::Line }
}
