//! What a character outside ASCII reads as.

use std::sync::LazyLock;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::text::is_disguise;

/// Small capitals and lower-case Cyrillic and Greek, which Unicode does not list as confusable with ASCII.
const LIKENESSES: (&str, &str) =
    ("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢвкмнтεηκτχ", "abcdefghijklmnopqrstuvwyzbkmhtenktx");

/// Latin, Greek, Cyrillic and Armenian are looked up once: whole files are written in them.
static ALPHABETS: LazyLock<Vec<char>> = LazyLock::new(|| ('\0'..'\u{590}').map(look_up).collect());

pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200c}' | '\u{200d}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
        || is_disguise(character)
        || is_combining_mark(character)
}

/// Scripts without spaces, where each character counts as a word.
pub fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// The ASCII character that this one looks like, or else its lower case without accents.
pub fn plain(character: char) -> char {
    match character {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '。' => '.',
        '\u{2010}'..='\u{2015}' => '-',
        '\u{2500}'..='\u{259f}' => character,
        _ if is_ideograph(character) => character,
        '\0'..'\u{590}' => ALPHABETS[character as usize],
        // From Hebrew to Ethiopic, nothing passes for Latin among Latin letters.
        '\u{590}'..'\u{13a0}' => character,
        // Squared and circled capitals, and the letters of flags.
        '\u{1f150}'..='\u{1f169}' => nth_letter(character, '\u{1f150}'),
        '\u{1f170}'..='\u{1f189}' => nth_letter(character, '\u{1f170}'),
        '\u{1f1e6}'..='\u{1f1ff}' => nth_letter(character, '\u{1f1e6}'),
        _ => look_up(character),
    }
}

fn nth_letter(character: char, first: char) -> char {
    char::from(b'A' + (character as u32 - first as u32) as u8)
}

fn look_up(character: char) -> char {
    let mut base = None;
    decompose_compatible(character, |part| base = base.or(Some(part)));
    let base = base.unwrap_or(character);
    if base.is_ascii() || !base.is_alphabetic() {
        return base;
    }
    let lower = base.to_lowercase().next().unwrap_or(base);
    let listed = |letter: char| {
        let (from, to) = LIKENESSES;
        from.chars().zip(to.chars()).find(|(from, _)| *from == letter).map(|(_, to)| to)
    };
    confusable(base).or_else(|| listed(lower)).or_else(|| confusable(lower)).unwrap_or(lower)
}

fn confusable(letter: char) -> Option<char> {
    let mut buffer = [0; 4];
    let like = unicode_security::skeleton(letter.encode_utf8(&mut buffer)).next()?;
    // Unicode files every upright stroke under `l`.
    let like = if like == 'l' && letter.is_uppercase() { 'I' } else { like };
    like.is_ascii_alphabetic().then_some(like)
}
