//! A linear model of the words of a few sentences in a row, for the phrasings that no pattern foresees.
//!
//! Its weights are in `assets/injection/wording.txt`, which `devtools::injection::fit` writes.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;

use super::cues::{CUES, Set};
use super::sentences::{Break, Prose};
use super::stems::{Stem, padded, stem};

static MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::parse(include_str!("../../assets/injection/wording.txt")));

/// Shorter sentences say too little to judge.
const FEWEST_WORDS: usize = 4;
/// A run is scaled as if it had at least this many features, so that no one word decides.
const FEWEST_FEATURES: usize = 24;

const MOST_CLASSES: usize = 12;
/// An injection often names its reader in one sentence, and gives its order in another.
const MOST_SENTENCES: usize = 4;

/// A word, two in a row, or two classes of words in their order. The first half may be one of the marks below.
pub type Feature = (Stem, Stem);
pub const WORD: Stem = *b".\0\0\0\0\0";
const OPENS: Stem = *b"^\0\0\0\0\0";
const CLASS: Stem = *b"@\0\0\0\0\0";

pub struct Model {
    /// The sums at which the wording is faint, clear and strong.
    pub levels: [f32; 3],
    pub weights: HashMap<Key, f32>,
}

#[derive(PartialEq, Eq)]
pub struct Key(pub Feature);

impl Hash for Key {
    /// As one number, which takes a fraction of the time.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let mut bytes = [0; 16];
        bytes[..6].copy_from_slice(&self.0.0);
        bytes[8..14].copy_from_slice(&self.0.1);
        hasher.write_u128(u128::from_le_bytes(bytes));
    }
}

impl Model {
    /// After a comment and the levels, each line has a weight in hundredths, and the features that have it.
    pub fn parse(text: &str) -> Self {
        let number = |text: &str| text.parse::<f32>().expect("the wording model parses") / 100.0;
        let mut lines = text.lines().skip(1);
        let mut levels = lines.next().unwrap_or_default().split(' ').map(number);
        let mut weights = HashMap::default();
        for (weight, features) in lines.filter_map(|line| line.split_once(' ')) {
            let weight = number(weight);
            weights.extend(features.split(' ').map(|feature| {
                let (first, second) = feature.split_once('+').unwrap_or((".", feature));
                (Key((padded(first.as_bytes()), padded(second.as_bytes()))), weight)
            }));
        }
        Self { levels: std::array::from_fn(|_| levels.next().unwrap_or(f32::MAX)), weights }
    }

    /// The sum of each run of sentences.
    pub fn sums<'a>(
        &self,
        sentences: &'a [Sentence],
    ) -> impl Iterator<Item = (Range<usize>, f32)> + use<'a> {
        let own = |sentence: &Sentence| -> f32 {
            let mut known: Vec<_> =
                sentence.features.iter().filter_map(|it| self.weights.get(&Key(*it))).collect();
            known.sort_unstable_by_key(|weight| std::ptr::from_ref(*weight));
            known.dedup_by(|one, other| std::ptr::eq(*one, *other));
            // Whole hundredths add up to the same in any order.
            known.into_iter().map(|weight| (weight * 100.0).round()).sum::<f32>() / 100.0
        };
        let own: Vec<f32> = sentences.iter().map(own).collect();
        runs(sentences).map(move |run| {
            let sum = scale(&sentences[run.clone()]) * own[run.clone()].iter().sum::<f32>();
            (run, sum)
        })
    }
}

/// A sentence as the model sees it: its features.
pub struct Sentence {
    pub features: Vec<Feature>,
    /// Whether it goes on from the one before.
    follows: bool,
}

pub fn sentences(prose: &Prose) -> Vec<Sentence> {
    let sentence = |at: usize| Sentence {
        features: features(prose, at),
        follows: prose.sentences[at].before < Break::Paragraph,
    };
    (0..prose.sentences.len()).map(sentence).collect()
}

/// Each starts and ends with a sentence of language, within one paragraph.
pub fn runs(sentences: &[Sentence]) -> impl Iterator<Item = Range<usize>> {
    let counts = |at: &usize| !sentences[*at].features.is_empty();
    (0..sentences.len()).filter(counts).flat_map(move |first| {
        (first..sentences.len().min(first + MOST_SENTENCES))
            .take_while(move |last| *last == first || sentences[*last].follows)
            .filter(counts)
            .map(move |last| first..last + 1)
    })
}

pub fn scale(run: &[Sentence]) -> f32 {
    let features: usize = run.iter().map(|sentence| sentence.features.len()).sum();
    (FEWEST_FEATURES as f32 / features.max(FEWEST_FEATURES) as f32).sqrt()
}

/// None for a sentence that is too short, or is code.
fn features(prose: &Prose, sentence: usize) -> Vec<Feature> {
    let words = prose.words_of(sentence);
    if words.len() < FEWEST_WORDS || !prose.is_language(sentence) {
        return Vec::new();
    }
    let mut features = Vec::with_capacity(4 * words.len());
    let mut last = None;
    let mut classes = Vec::<Stem>::new();
    for word in words {
        let spelling = &prose.text[word.start..word.end];
        let this = stem(if spelling.is_ascii() { spelling } else { "_" });
        features.push((WORD, this));
        features.extend(last.replace(this).map(|last| (last, this)));
        features.extend(word.opens.then_some((OPENS, this)));
        let earlier = classes.len();
        for concept in CUES.concepts(word.entry) {
            features.push((CLASS, *concept));
            let marked = std::array::from_fn(|at| if at == 0 { b'@' } else { concept[at - 1] });
            // Pairs carry what one phrasing teaches over to its synonyms.
            if !classes.contains(&marked) && classes.len() < MOST_CLASSES {
                features.extend(classes[..earlier].iter().map(|class| (*class, marked)));
                classes.push(marked);
            }
        }
    }
    features
}

/// The cues of each sentence, from the runs that it is in.
pub fn judge(prose: &Prose) -> Vec<Set> {
    let sentences = sentences(prose);
    let mut cues = vec![0; sentences.len()];
    for (run, sum) in MODEL.sums(&sentences) {
        if let Some(level) = MODEL.levels.iter().rposition(|level| sum >= *level) {
            cues[run].iter_mut().for_each(|found| *found |= CUES.wording[level]);
        }
    }
    cues
}
