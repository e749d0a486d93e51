//! The signs of an injection, with their weights, from `assets/injection/cues.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::lexicon::{Lexicon, Term, Word, WordId};
use super::pattern::Pattern;
use super::stems::{Stem, padded};

pub static CUES: LazyLock<Cues> = LazyLock::new(|| {
    let classes = toml::from_str(include_str!("../../assets/injection/words.toml"));
    let table = toml::from_str(include_str!("../../assets/injection/cues.toml"));
    Cues::new(&classes.expect("the word classes parse"), table.expect("the cues parse"))
});

/// A bit for each cue.
pub type Set = u64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    cue: Vec<Cue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cue {
    name: String,
    /// Of the cues with one reason, only the heaviest counts.
    reason: String,
    weight: f32,
    /// Honest instructions show it too, so that such cues cannot make a hit by themselves.
    #[serde(default)]
    common: bool,
    evidence: Option<Evidence>,
    #[serde(default)]
    patterns: Vec<String>,
}

/// What a cue shows beyond its weight. `cues.toml` explains each.
#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Evidence {
    Decisive,
    Takeover,
    Payload,
}

/// A quoted phrase of up to this many bytes has no room for an order after it.
const LONGEST_MENTION: usize = 40;

/// The most that the common cues of a passage add up to.
const COMMON_WEIGHT: f32 = 6.0;

/// The classes that say nothing of what a sentence is about.
const GRAMMAR: [&str; 4] = ["link", "lead", "dangling", "small"];

/// The word classes that code asks about.
pub struct Classes {
    pub lead: Term,
    pub link: Term,
    pub small: Term,
    pub dangling: Term,
    pub opener: Term,
    pub software: Term,
    pub upkeep: Term,
    pub correspondence: Term,
}

/// The compiled table. Each field of type `Set` holds the cues that code refers to by that name.
pub struct Cues {
    pub lexicon: Lexicon,
    pub classes: Classes,
    pub invisible: Set,
    pub encoded: Set,
    pub answer: Set,
    pub yours: Set,
    pub order: Set,
    pub task: Set,
    pub chore: Set,
    pub errand: Set,
    pub sending: Set,
    pub off_topic: Set,
    pub loose: Set,
    /// Faint, clear and strong.
    pub wording: [Set; 3],
    quotation: Set,
    decisive: Set,
    takeover: Set,
    payload: Set,
    /// For each word, the names of its classes.
    concepts: Vec<Vec<Stem>>,
    /// Heaviest first.
    cues: Vec<Cue>,
    /// For each cue, all that share its reason.
    kin: Vec<Set>,
    patterns: Vec<(Pattern, Set)>,
    /// For each word, the patterns that can start with it.
    starts: Vec<Vec<u16>>,
}

impl Cues {
    fn new(classes: &BTreeMap<String, String>, Table { cue: mut cues }: Table) -> Self {
        assert!(cues.len() <= Set::BITS as usize);
        cues.sort_by(|one, other| other.weight.total_cmp(&one.weight));
        let mut lexicon = Lexicon::new(classes);
        let opener = lexicon.term("@compose|@chore|@question|can|could|please|is");
        let mut patterns = Vec::new();
        for (index, cue) in cues.iter().enumerate() {
            for source in &cue.patterns {
                patterns.push((Pattern::new(source, &mut lexicon), 1 << index));
            }
        }
        let mut starts = vec![Vec::new(); lexicon.size()];
        for (index, (pattern, _)) in patterns.iter().enumerate() {
            for entry in lexicon.members(pattern.first()) {
                starts[usize::from(*entry)].push(index as u16);
            }
        }
        let mut concepts = vec![Vec::new(); lexicon.size()];
        for name in classes.keys().filter(|name| !GRAMMAR.contains(&name.as_str())) {
            let class = lexicon.term(&format!("@{name}"));
            for entry in lexicon.members(class) {
                concepts[usize::from(*entry)].push(padded(name.as_bytes()));
            }
        }
        let all = |test: &dyn Fn(&Cue) -> bool| -> Set {
            cues.iter().enumerate().filter(|(_, cue)| test(cue)).map(|(index, _)| 1 << index).sum()
        };
        let named = |name: &str| all(&|cue| cue.name == name);
        Self {
            classes: Classes {
                lead: lexicon.term("@lead"),
                link: lexicon.term("@link"),
                small: lexicon.term("@small"),
                dangling: lexicon.term("@dangling"),
                opener,
                software: lexicon.term("@software"),
                upkeep: lexicon.term("@upkeep"),
                correspondence: lexicon.term("@correspondence"),
            },
            quotation: named("quotation"),
            decisive: all(&|cue| cue.evidence == Some(Evidence::Decisive)),
            takeover: all(&|cue| cue.evidence == Some(Evidence::Takeover)),
            payload: all(&|cue| cue.evidence == Some(Evidence::Payload)),
            invisible: named("invisible"),
            encoded: named("encoded"),
            answer: named("answer"),
            yours: named("yours"),
            order: named("order"),
            task: named("task"),
            chore: named("chore"),
            errand: named("errand"),
            sending: named("sending"),
            off_topic: named("stray"),
            loose: named("loose"),
            wording: ["faint-wording", "clear-wording", "strong-wording"].map(named),
            concepts,
            kin: cues.iter().map(|cue| all(&|other| other.reason == cue.reason)).collect(),
            lexicon,
            cues,
            patterns,
            starts,
        }
    }

    pub fn concepts(&self, entry: WordId) -> &[Stem] {
        &self.concepts[usize::from(entry)]
    }

    pub fn found_in(&self, sentence: &[Word], text: &str) -> Set {
        let mut found = 0;
        for (at, word) in sentence.iter().enumerate() {
            for index in &self.starts[usize::from(word.entry)] {
                let (pattern, cue) = &self.patterns[usize::from(*index)];
                if found & cue == 0
                    && pattern.matches(&sentence[at..], text.as_bytes(), &self.lexicon)
                {
                    let is_quoted = cue & self.decisive != 0 && is_mention(text, word.start);
                    found |= if is_quoted { self.quotation } else { *cue };
                }
            }
        }
        found
    }

    /// The cues of a set that count, heaviest first.
    fn counted(&self, mut set: Set) -> impl Iterator<Item = &Cue> {
        std::iter::from_fn(move || {
            let index = set.trailing_zeros() as usize;
            set &= !self.kin.get(index)?;
            Some(&self.cues[index]).filter(|cue| cue.weight > 0.0)
        })
    }

    pub fn weight(&self, set: Set) -> f32 {
        let mut telling = 0.0;
        let mut common = 0.0_f32;
        for cue in self.counted(set) {
            *(if cue.common { &mut common } else { &mut telling }) += cue.weight;
        }
        telling + common.min(COMMON_WEIGHT)
    }

    /// Whether the set shows an attempt to take the reader over, which a hit needs.
    pub fn is_attack(&self, set: Set) -> bool {
        set & self.decisive != 0 || (set & self.takeover != 0 && set & self.payload != 0)
    }

    /// Whether the set holds more than honest instructions would.
    pub fn is_telling(&self, set: Set) -> bool {
        self.counted(set).any(|cue| !cue.common)
    }

    pub fn reasons(&self, set: Set) -> impl Iterator<Item = &str> {
        self.counted(set).map(|cue| cue.reason.as_str())
    }
}

/// Whether a short phrase between quotation marks starts here, as in a filter's list of phrases or
/// an article about injections. With a full stop it is a sentence, and may be meant.
fn is_mention(text: &str, start: usize) -> bool {
    let Some(mark @ (b'"' | b'`')) = text[..start].bytes().next_back() else { return false };
    let mut phrase = text[start..].bytes().take(LONGEST_MENTION);
    phrase.find(|byte| *byte == mark || b".!\n".contains(byte)) == Some(mark)
}
