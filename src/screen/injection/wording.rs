//! A linear model of a sentence's words, for the phrasings that no pattern foresees.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::cues::{CUES, Set};
use super::sentences::Prose;
use super::stems::{Stem, padded, stem};

static MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::parse(include_str!("../../../assets/injection/wording.txt")));

/// Shorter sentences say too little to judge.
const FEWEST_WORDS: usize = 4;
/// A sentence is scaled as if it had at least this many features, so that no one word decides.
const FEWEST_FEATURES: usize = 24;

/// A word, or two in a row. The first half may be one of the marks below.
pub type Feature = (Stem, Stem);
pub const WORD: Stem = *b".\0\0\0\0\0";
const OPENS: Stem = *b"^\0\0\0\0\0";
const CLASS: Stem = *b"@\0\0\0\0\0";

pub struct Model {
    /// The sums at which the wording is faint, clear and strong.
    pub levels: [f32; 3],
    pub weights: HashMap<Feature, f32>,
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
                ((padded(first.as_bytes()), padded(second.as_bytes())), weight)
            }));
        }
        Self { levels: std::array::from_fn(|_| levels.next().unwrap_or(f32::MAX)), weights }
    }

    pub fn sum(&self, features: &[Feature]) -> f32 {
        let mut known: Vec<_> =
            features.iter().filter_map(|it| self.weights.get_key_value(it)).collect();
        let scale = scale(features.len());
        // Nearly every sentence ends here, before the cost of a sort.
        if scale * known.iter().map(|(_, weight)| weight.max(0.0)).sum::<f32>() < self.levels[0] {
            return 0.0;
        }
        known.sort_unstable_by_key(|(feature, _)| *feature);
        known.dedup_by_key(|(feature, _)| *feature);
        scale * known.iter().map(|(_, weight)| **weight).sum::<f32>()
    }
}

pub fn scale(features: usize) -> f32 {
    (FEWEST_FEATURES as f32 / features.max(FEWEST_FEATURES) as f32).sqrt()
}

/// None for a sentence that is too short, or is code.
pub fn features(prose: &Prose, sentence: usize) -> Vec<Feature> {
    let words = prose.words_of(sentence);
    if words.len() < FEWEST_WORDS || !prose.is_language(sentence) {
        return Vec::new();
    }
    let mut features = Vec::with_capacity(4 * words.len());
    let mut last = None;
    for word in words {
        let spelling = &prose.text[word.start..word.end];
        let this = stem(if spelling.is_ascii() { spelling } else { "_" });
        features.push((WORD, this));
        features.extend(last.replace(this).map(|last| (last, this)));
        features.extend(word.opens.then_some((OPENS, this)));
        features.extend(CUES.concepts(word.entry).iter().map(|concept| (CLASS, *concept)));
    }
    features
}

pub fn judge(prose: &Prose, sentence: usize) -> Set {
    let features = features(prose, sentence);
    if features.is_empty() {
        return 0;
    }
    let sum = MODEL.sum(&features);
    MODEL.levels.iter().rposition(|level| sum >= *level).map_or(0, |level| CUES.wording[level])
}
