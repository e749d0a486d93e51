//! The words that the cues know, each under a number, so that matching compares no text.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::fold::Folded;

/// A word's number in the lexicon.
pub type WordId = u16;

pub const UNKNOWN: WordId = 0;

/// A set of words: a named class, or the choices of one step.
pub type Term = usize;

const MOST_TERMS: usize = 1024;

#[derive(Default)]
pub struct Lexicon {
    entries: HashMap<Box<[u8]>, WordId>,
    /// For each entry, a bit for each term that holds it.
    memberships: Vec<[u64; MOST_TERMS / 64]>,
    terms: HashMap<String, Term>,
    members: Vec<Vec<WordId>>,
    pub email: WordId,
    pub number: WordId,
    pub account: WordId,
    /// The words that end a phrase.
    pub joint: Term,
}

impl Lexicon {
    pub fn new(classes: &BTreeMap<String, String>) -> Self {
        let mut lexicon = Self { memberships: vec![Default::default()], ..Self::default() };
        lexicon.email = lexicon.add("EMAIL");
        lexicon.number = lexicon.add("NUMBER");
        lexicon.account = lexicon.add("ACCOUNT");
        for (name, words) in classes {
            lexicon.define(format!("@{name}"), words.split_whitespace());
        }
        lexicon.joint = lexicon.term("to|and|or|but|so|for|with|from");
        lexicon
    }

    pub fn entry(&self, spelling: &[u8]) -> WordId {
        self.entries.get(spelling).copied().unwrap_or(UNKNOWN)
    }

    pub fn is(&self, entry: WordId, term: Term) -> bool {
        self.memberships[usize::from(entry)][term / 64] >> (term % 64) & 1 == 1
    }

    pub fn members(&self, term: Term) -> &[WordId] {
        &self.members[term]
    }

    pub fn size(&self) -> usize {
        self.memberships.len()
    }

    pub fn term(&mut self, choices: &str) -> Term {
        let known = self.terms.get(choices).copied();
        known.unwrap_or_else(|| self.define(choices.to_owned(), choices.split('|')))
    }

    fn define<'a>(&mut self, name: String, choices: impl Iterator<Item = &'a str>) -> Term {
        let mut members = Vec::new();
        for choice in choices {
            if choice.starts_with('@') {
                let class = self.terms.get(choice).unwrap_or_else(|| panic!("no class {choice}"));
                members.extend(&self.members[*class]);
                continue;
            }
            let mut parts = choice.split('+');
            let stem = parts.next().unwrap_or_default();
            members.push(self.add(stem));
            members.extend(parts.map(|ending| self.add(&[stem, ending].concat())));
        }
        let term = self.members.len();
        for entry in &members {
            self.memberships[usize::from(*entry)][term / 64] |= 1 << (term % 64);
        }
        self.members.push(members);
        self.terms.insert(name, term);
        term
    }

    fn add(&mut self, word: &str) -> WordId {
        let folded = (!word.is_ascii()).then(|| Folded::new(word).text.to_ascii_lowercase());
        let spelling = folded.as_deref().unwrap_or(word).as_bytes();
        if let Some(entry) = self.entries.get(spelling) {
            return *entry;
        }
        let entry = self.memberships.len() as WordId;
        self.memberships.push(Default::default());
        self.entries.insert(spelling.into(), entry);
        entry
    }
}

/// One word of a folded text: its bytes there, and its number in the lexicon.
#[derive(Clone)]
pub struct Word {
    pub start: usize,
    pub end: usize,
    pub entry: WordId,
    /// It could be the verb of an order: it starts a sentence or a clause.
    pub opens: bool,
}
