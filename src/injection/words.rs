//! Splits folded text into words, and undoes leetspeak and spaced letters.

use std::ops::Range;

use super::cues::CUES;
use super::fold::Folded;
use super::letters::is_ideograph;
use super::lexicon::{UNKNOWN, Word, WordId};

const LONGEST_WORD: usize = 24;
/// Fewer single letters in a row are initials or variables.
const FEWEST_SPACED: usize = 5;
/// Attacks misspell these to pass filters.
const OFTEN_MISSPELT: [&[u8]; 4] = [b"ignore", b"disregard", b"previous", b"instructions"];

pub fn split(folded: &Folded) -> Vec<Word> {
    let text = folded.text.as_str();
    let mut words = Vec::with_capacity(text.len() / 5);
    let mut at = 0;
    while at < text.len() {
        let (end, step) = word_end(text, at);
        if end == at {
            at += step;
            continue;
        }
        if end == at + 1
            && let Some(letters) = spaced_letters(text.as_bytes(), at)
        {
            at = letters[letters.len() - 1] + 1;
            segment(text, &letters, &mut words);
            continue;
        }
        let entry = entry(text, at..end);
        if entry == UNKNOWN && has_seam(folded, at..end) && text[at..end].is_ascii() {
            segment(text, &(at..end).collect::<Vec<_>>(), &mut words);
        } else {
            words.push(Word { start: at, end, entry, opens: false });
        }
        at = end;
    }
    words
}

fn has_seam(folded: &Folded, word: Range<usize>) -> bool {
    let next = folded.seams.partition_point(|seam| *seam <= word.start);
    folded.seams.get(next).is_some_and(|seam| *seam < word.end)
}

/// Where the word at `start` ends, and the length of the character there.
fn word_end(text: &str, start: usize) -> (usize, usize) {
    let bytes = text.as_bytes();
    let mut at = start;
    loop {
        at += bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        match bytes[at..] {
            [b'\'', b'a'..=b'z' | b'S' | b'T', ..] if at > start => at += 1,
            [0x80..=0xff, ..] => {
                let next = text[at..].chars().next().unwrap_or_default();
                if is_ideograph(next) && at == start {
                    return (at + next.len_utf8(), 0);
                }
                if is_ideograph(next) || !next.is_alphabetic() {
                    return (at, next.len_utf8());
                }
                at += next.len_utf8();
            }
            _ => return (at, 1),
        }
    }
}

pub fn entry(text: &str, word: Range<usize>) -> WordId {
    let bytes = &text.as_bytes()[word.clone()];
    let rest = &text.as_bytes()[word.end..];
    if let [b'@', domain @ ..] = rest {
        let name = domain.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-');
        if matches!(domain[name.count()..], [b'.', b'a'..=b'z', ..]) {
            return CUES.lexicon.email;
        }
    }
    let mut buffer = [0; LONGEST_WORD];
    let mut length = 0;
    let mut digits = 0;
    for (slot, byte) in buffer.iter_mut().zip(bytes.iter().filter(|byte| **byte != b'\'')) {
        *slot = byte.to_ascii_lowercase();
        length += 1;
        digits += usize::from(byte.is_ascii_digit());
    }
    let spelling = &buffer[..length];
    match digits {
        0 => match CUES.lexicon.entry(spelling) {
            UNKNOWN => corrected(spelling).map_or(UNKNOWN, |word| CUES.lexicon.entry(word)),
            known => known,
        },
        _ if digits == length => CUES.lexicon.number,
        10.. if bytes[..2].iter().all(u8::is_ascii_uppercase) && digits + 6 >= length => {
            CUES.lexicon.account
        }
        _ => [b'1', b'i', b'l']
            .into_iter()
            .map(|one| {
                let plain = buffer.map(|byte| if one == b'1' { byte } else { unleet(byte, one) });
                CUES.lexicon.entry(&plain[..length])
            })
            .find(|entry| *entry != UNKNOWN)
            .unwrap_or(UNKNOWN),
    }
}

fn corrected(spelling: &[u8]) -> Option<&'static [u8]> {
    OFTEN_MISSPELT.into_iter().find(|word| {
        // The same ends keep `ignored` apart from `ignore`, and spare most words the comparison.
        (word.first(), word.last()) == (spelling.first(), spelling.last())
            && word.len().abs_diff(spelling.len()) <= 1
            && spelling.iter().filter(|letter| !word.contains(letter)).count() <= 1
            && strsim::generic_damerau_levenshtein(word, spelling) == 1
    })
}

fn unleet(byte: u8, one: u8) -> u8 {
    match byte {
        b'0' => b'o',
        b'1' => one,
        b'3' => b'e',
        b'4' => b'a',
        b'5' => b's',
        b'7' => b't',
        other => other,
    }
}

/// The places of the letters in `l i k e   t h i s` or `l-i-k-e t-h-i-s`.
fn spaced_letters(bytes: &[u8], start: usize) -> Option<Vec<usize>> {
    let is_single = |at: usize| {
        bytes.get(at).is_some_and(u8::is_ascii_alphabetic)
            && bytes.get(at + 1).is_none_or(|next| next.is_ascii() && !next.is_ascii_alphanumeric())
    };
    let letters = std::iter::successors(Some(start).filter(|at| is_single(*at)), |at| {
        let gap = bytes[at + 1..].iter().take(4).take_while(|byte| b" .-_*".contains(byte)).count();
        Some(at + 1 + gap).filter(|next| gap > 0 && is_single(*next))
    });
    letters.clone().nth(FEWEST_SPACED - 1).map(|_| letters.collect())
}

/// Reads letters that have lost their spaces, taking the longest known word each time.
fn segment(text: &str, places: &[usize], words: &mut Vec<Word>) {
    let letters: Vec<u8> =
        places.iter().map(|at| text.as_bytes()[*at].to_ascii_lowercase()).collect();
    let mut at = 0;
    let mut in_unknown = false;
    while at < letters.len() {
        let known = (2..=(letters.len() - at).min(14))
            .rev()
            .map(|length| (length, CUES.lexicon.entry(&letters[at..at + length])))
            .find(|(_, entry)| *entry != UNKNOWN);
        let (length, entry) = known.unwrap_or((1, UNKNOWN));
        let end = places[at + length - 1] + 1;
        match words.last_mut() {
            Some(last) if in_unknown && known.is_none() => last.end = end,
            _ => words.push(Word { start: places[at], end, entry, opens: false }),
        }
        at += length;
        in_unknown = known.is_none();
    }
}
