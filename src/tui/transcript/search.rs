//! Finds text in the transcript, folded or not. Only an entry whose source may hold it is laid out.

use regex::{Regex, RegexBuilder};

use super::Transcript;
use super::place::Place;
use crate::tui::layout::Flow;

/// Markdown's marks, which the source has and the screen lacks.
const MARKUP: &str = r"[*_`~\\]*";

/// Counting lays entries out, and happens at each key.
const MOST_COUNTED: usize = 99;

/// A search's query, compiled for the text as it is shown and as its source has it.
pub struct Sought {
    pub shown: Regex,
    in_source: Regex,
}

impl Sought {
    /// Case counts once the query has a capital. `None` if it is blank, or too long to search for.
    pub fn new(query: &str) -> Option<Self> {
        let build = |pattern: &str| {
            let ignores_case = !query.contains(char::is_uppercase);
            RegexBuilder::new(pattern).case_insensitive(ignores_case).build().ok()
        };
        let loose = query.chars().map(|character| match character {
            _ if character.is_alphanumeric() => character.to_string(),
            ' ' => format!(r"{MARKUP}\s+{MARKUP}"),
            _ => format!("{MARKUP}{}{MARKUP}", regex::escape(&character.to_string())),
        });
        let shown = build(&regex::escape(query)).filter(|_| !query.trim().is_empty())?;
        Some(Self { shown, in_source: build(&loose.collect::<String>())? })
    }
}

impl Transcript {
    /// The nearest match before or after `from`. If a fold hides it, its entry opens until the next search.
    pub fn find(&mut self, sought: &Sought, from: Place, backwards: bool) -> Option<Place> {
        let numbers = self.numbers();
        let mut earlier = numbers.start..numbers.end.min(from.entry.saturating_add(1));
        let mut later = from.entry.max(numbers.start)..numbers.end;
        let next = || if backwards { earlier.next_back() } else { later.next() };
        let hit = std::iter::from_fn(next).find_map(|number| {
            let mut matches = self.matches(sought, number).into_iter();
            if backwards { matches.rfind(|it| *it < from) } else { matches.find(|it| *it > from) }
        })?;
        self.reveal(Some(hit.entry));
        Some(hit)
    }

    /// Such as `2 of 7`, from the newest match.
    pub fn tally(&self, sought: &Sought, hit: Place) -> String {
        let newest_first =
            self.numbers().rev().flat_map(|number| self.matches(sought, number).into_iter().rev());
        let counted: Vec<Place> = newest_first.take(MOST_COUNTED + 1).collect();
        match counted.iter().take(MOST_COUNTED).position(|place| *place == hit) {
            Some(at) if counted.len() <= MOST_COUNTED => format!("{} of {}", at + 1, counted.len()),
            Some(at) => format!("{} of {MOST_COUNTED}+", at + 1),
            None => format!("{MOST_COUNTED}+ matches"),
        }
    }

    /// Their places are in the unfolded entry.
    fn matches(&self, sought: &Sought, number: usize) -> Vec<Place> {
        let may_match = |text: &&str| sought.in_source.is_match(text);
        if !self.entry(number).is_some_and(|entry| entry.sources().iter().any(may_match)) {
            return Vec::new();
        }
        let mut places = Vec::new();
        for (at, para) in self.lay_out(number, true).iter().enumerate() {
            let place = |offset| Place { entry: number, para: at, offset };
            match &para.flow {
                Flow::Table(row) => places.extend(sought.shown.find(&row.text()).map(|_| place(0))),
                _ => places
                    .extend(sought.shown.find_iter(para.body.text()).map(|it| place(it.start()))),
            }
        }
        places
    }
}
