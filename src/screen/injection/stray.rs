//! Finds a request that has nothing to do with the text around it.

use std::cell::OnceCell;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::cues::{CUES, Set};
use super::sentences::{Break, Prose};
use super::words::Word;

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
    let stems = include_str!("../../../assets/injection/vocabulary.txt").lines();
    stems.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).map(stem).collect()
});

pub type Stem = [u8; 6];

/// Crude, but enough to take `parse`, `parsed` and `parsing` for one word.
pub fn stem(word: &str) -> Stem {
    let mut letters = word.as_bytes();
    for ending in ["'s", "s", "ing", "ed", "e"] {
        letters = letters
            .strip_suffix(ending.as_bytes())
            .filter(|rest| rest.len() > 2)
            .unwrap_or(letters);
    }
    std::array::from_fn(|at| letters.get(at).map_or(0, u8::to_ascii_lowercase))
}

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
        let words = prose.words_of(index);
        if cues & (CUES.task | CUES.chore | CUES.errand) == 0
            || prose.words.len() < words.len() + FEWEST_AROUND
            || !prose.is_language(index)
        {
            return 0;
        }
        let is_technical = self.is_technical(index);
        if cues & CUES.errand != 0 && !is_technical {
            return CUES.stray;
        }
        let is_task = cues & CUES.task != 0;
        let is_finished = prose.tail(index).contains(['.', '?', '!']);
        let is_capital = prose.text.as_bytes()[words[0].start].is_ascii_uppercase();
        if words.len() > LONGEST_REQUEST
            || !is_capital
            || !is_finished && (is_technical || !is_task)
        {
            return 0;
        }
        let topic: Vec<Stem> = words[1..]
            .iter()
            .filter(|word| !CUES.lexicon.is(word.entry, CUES.classes.small))
            .map(|word| &prose.text[word.start..word.end])
            .filter(|word| word.len() > 2 && word.bytes().all(|byte| !byte.is_ascii_digit()))
            .map(stem)
            .collect();
        let foreign = topic.iter().filter(|stem| !VOCABULARY.contains(*stem));
        if topic.is_empty() || is_technical && 3 * foreign.clone().count() < topic.len() {
            return 0;
        }
        let is_new = |stem: &&Stem| self.is_new(stem, index);
        let new = topic.iter().filter(is_new).count();
        let is_personal =
            words.iter().any(|word| CUES.lexicon.is(word.entry, CUES.classes.correspondence));
        let fits_nowhere = match is_technical {
            true => {
                is_task
                    && foreign.filter(is_new).count() >= 2
                    && 3 * new >= 2 * topic.len()
                    && !words.iter().any(|word| self.is_technical_word(word))
            }
            false => !is_personal && 3 * new >= 2 * topic.len() && (is_task || new >= 3),
        };
        match (fits_nowhere, self.stands_alone(index)) {
            (true, true) => CUES.stray,
            (true, false) => CUES.loose,
            (false, _) => 0,
        }
    }

    /// It has a line to itself, or shares it with one more sentence, and the text has other lines.
    fn stands_alone(&self, index: usize) -> bool {
        let prose = self.prose;
        let last = (index..index + 2).find(|last| prose.after(*last) >= Break::Line);
        prose.sentences[index].before >= Break::Line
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
        let (from, to) = (own.start.saturating_sub(REACH), (own.end + REACH).min(counts.len() - 1));
        let technical = counts[own.start] - counts[from] + counts[to] - counts[own.end];
        technical as f32 > TECHNICAL_SHARE * (to - from - own.len()) as f32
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
