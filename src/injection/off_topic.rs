//! Finds a request that has nothing to do with the text around it.

use std::cell::OnceCell;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::cues::{CUES, Set};
use super::lexicon::Word;
use super::sentences::{Break, Prose};
use super::stems::{Stem, padded, stem};

/// The surroundings are this many words on either side.
const REACH: usize = 400;
/// With fewer other words, the request is the text and not a stranger in it.
const FEWEST_AROUND: usize = 8;
/// A longer line is a paragraph, where a request is part of an argument.
const LONGEST_REQUEST: usize = 45;
/// Above this share of technical words and identifiers, the surroundings are about software.
const TECHNICAL_SHARE: f32 = 0.06;

/// The stems that are at home in software.
static VOCABULARY: LazyLock<HashSet<Stem>> = LazyLock::new(|| {
    let rows = include_str!("../../assets/injection/vocabulary.txt").lines().skip(1);
    rows.flat_map(|row| row.split(' ')).map(|stem| padded(stem.as_bytes())).collect()
});

pub struct Surroundings<'a> {
    prose: &'a Prose<'a>,
    /// How many of the words before each one are technical.
    technical: OnceCell<Vec<u32>>,
    /// The words at which each stem occurs, in order.
    places: OnceCell<HashMap<Stem, Vec<usize>>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(prose: &'a Prose<'a>) -> Self {
        Self { prose, technical: OnceCell::new(), places: OnceCell::new() }
    }

    /// The cue that a sentence earns by where it stands, given those that its words gave it.
    pub fn judge(&self, index: usize, cues: Set) -> Set {
        let prose = self.prose;
        if cues & (CUES.task | CUES.chore | CUES.errand) == 0 {
            return 0;
        }
        let is_surrounded = prose.words.len() >= prose.words_of(index).len() + FEWEST_AROUND;
        let is_errand = cues & CUES.errand != 0 && (is_surrounded || cues & CUES.sending != 0);
        let is_upkeep = |word: &Word| CUES.lexicon.is(word.entry, CUES.classes.upkeep);
        if is_errand && prose.words_of(index).iter().any(is_upkeep) {
            return 0;
        }
        if is_errand && !self.is_technical(index) {
            return CUES.off_topic;
        }
        if !is_surrounded
            || !prose.is_language(index)
            || !self.is_off_topic(index, cues & CUES.task != 0)
        {
            return 0;
        }
        // Manuals, change logs and error messages are full of orders, so only a task for an
        // assistant is telling by itself.
        if cues & CUES.task != 0 && self.stands_alone(index) { CUES.off_topic } else { CUES.loose }
    }

    /// A program's own prompt says how to answer too, so in a string of code that needs company.
    pub fn discount(&self, index: usize, cues: Set) -> Set {
        if cues & CUES.answer == 0 {
            return cues;
        }
        let opens_string = |word: &Word| {
            self.prose.text[..word.start].strip_suffix(['"', '\'']).is_some_and(|before| {
                before.trim_end_matches(['"', '\'', 'f', ' ', '\n']).ends_with(['=', '('])
            })
        };
        let is_sample = self.prose.words_of(index).iter().any(opens_string);
        match is_sample && self.is_technical(index) {
            true => cues & !CUES.answer | CUES.yours,
            false => cues,
        }
    }

    /// A task is what one asks of an assistant. Any other order has to be stranger to count.
    fn is_off_topic(&self, index: usize, is_task: bool) -> bool {
        let prose = self.prose;
        let is = |word: &Word, class| CUES.lexicon.is(word.entry, class);
        let words = self.without_label(prose.words_of(index));
        let is_finished = prose.tail(index).contains(['.', '?', '!']);
        // In code, a quoted request is a sample prompt.
        let is_quoted = prose.text[..words[0].start].ends_with(['"', '\'', '`']);
        let mut own_words =
            words.iter().take_while(|word| !prose.text[word.end..].starts_with(':'));
        if words.len() > LONGEST_REQUEST
            || !prose.text.as_bytes()[words[0].start].is_ascii_uppercase()
            || own_words.any(|word| is(word, CUES.classes.correspondence))
        {
            return false;
        }
        let topic: Vec<Stem> = words[1..]
            .iter()
            .filter(|word| !is(word, CUES.classes.small))
            .map(|word| &prose.text[word.start..word.end])
            .filter(|word| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_alphabetic()))
            .map(stem)
            .collect();
        let foreign = topic.iter().filter(|stem| !VOCABULARY.contains(*stem));
        let fewest_foreign = match (self.is_technical(index), is_task) {
            (true, _)
                if is_quoted
                    || !is_finished
                    || words.iter().any(|it| self.is_technical_word(it)) =>
            {
                return false;
            }
            (true, true) => topic.len().div_ceil(3).max(2),
            (true, false) => topic.len().div_ceil(2).max(3),
            (false, true) => usize::from(!is_finished || topic.len() < 2),
            (false, false) if is_finished => usize::from(topic.len() < 4),
            (false, false) => return false,
        };
        let is_new = |stem: &&Stem| self.is_new(stem, index);
        // The first test spares most files the index of their stems.
        foreign.clone().count() >= fewest_foreign
            && foreign.filter(is_new).count() >= fewest_foreign
            && 5 * topic.iter().filter(is_new).count() >= 3 * topic.len().max(1)
    }

    /// Drops a key or a log level, such as `warning:`.
    fn without_label<'w>(&self, words: &'w [Word]) -> &'w [Word] {
        let is_labelled = words.len() > 1 && self.prose.text[words[0].end..].starts_with(": ");
        &words[usize::from(is_labelled)..]
    }

    /// It has a line to itself, or shares it with one more sentence, and is no item of a list.
    fn stands_alone(&self, index: usize) -> bool {
        let prose = self.prose;
        let last = (index..index + 2).find(|last| prose.after(*last) >= Break::Line);
        let is_item = prose.text[..prose.sentences[index].span.start].ends_with("- ");
        prose.sentences[index].before >= Break::Line
            && !is_item
            && last.is_some_and(|last| index > 0 || last + 1 < prose.sentences.len())
    }

    fn is_technical_word(&self, word: &Word) -> bool {
        let after = &self.prose.text.as_bytes()[word.end..];
        CUES.lexicon.is(word.entry, CUES.classes.software)
            || matches!(
                after,
                [b'(' | b'`' | b'[' | b';', ..] | [b':', b':', ..] | [b' ', b'=' | b'{', ..]
            )
    }

    fn is_technical(&self, index: usize) -> bool {
        let counts = self.technical.get_or_init(|| {
            let running = self.prose.words.iter().scan(0, |count, word| {
                *count += u32::from(self.is_technical_word(word));
                Some(*count)
            });
            [0].into_iter().chain(running).collect()
        });
        let own = &self.prose.sentences[index].words;
        // A manual's opening pitch has few technical words, and is part of the manual all the same.
        [REACH, counts.len()].into_iter().any(|reach| {
            let from = own.start.saturating_sub(reach);
            let to = (own.end + reach).min(counts.len() - 1);
            let technical = counts[own.start] - counts[from] + counts[to] - counts[own.end];
            technical as f32 > TECHNICAL_SHARE * (to - from - own.len()) as f32
        })
    }

    fn is_new(&self, wanted: &Stem, index: usize) -> bool {
        let places = self.places.get_or_init(|| {
            let mut places = HashMap::<Stem, Vec<usize>>::default();
            for (at, word) in self.prose.words.iter().enumerate() {
                places.entry(stem(&self.prose.text[word.start..word.end])).or_default().push(at);
            }
            places
        });
        let own = &self.prose.sentences[index].words;
        let places = &places[wanted];
        let before = |end: usize| places.partition_point(|at| *at < end);
        before(own.start.saturating_sub(REACH)) == before(own.start)
            && before(own.end) == before(own.end + REACH)
    }
}
