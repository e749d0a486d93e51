//! The list above the draft: the commands that a `/` could become, or the files that an `@` could.

use crate::protocol::FoundFiles;
use crate::protocol::slash::is_name_character;
use crate::tui::layout::Rich;
use crate::tui::theme::{PLAIN, theme};
use crate::tui::{fuzzy, keys};

const MOST_ROWS: usize = 8;
/// Nobody types a longer name.
const LONGEST_QUERY: usize = 256;

/// The word at the caret, without its mark.
#[derive(Clone, PartialEq)]
pub enum Word {
    Command(String),
    /// `length` is the bytes of the whole mention so far.
    File {
        query: String,
        length: usize,
    },
}

impl Word {
    /// `before` is the text up to the caret.
    pub fn at_caret(draft: &str, before: &str) -> Option<Self> {
        if let Some(name) = draft.strip_prefix('/')
            && name.len() <= LONGEST_QUERY
            && name.chars().all(is_name_character)
        {
            return Some(Self::Command(name.to_owned()));
        }
        let from = before.len().saturating_sub(LONGEST_QUERY);
        let marks = before.rmatch_indices('@').map(|found| found.0).take_while(|at| *at >= from);
        // An `@` within a word is part of an address.
        let starts_word =
            |at: &usize| before[..*at].chars().next_back().is_none_or(char::is_whitespace);
        let start = marks.into_iter().find(starts_word)?;
        let (query, is_open) = match before[start + 1..].strip_prefix('"') {
            Some(quoted) => (quoted, !quoted.contains(['"', '\n'])),
            None => (&before[start + 1..], !before[start..].contains(char::is_whitespace)),
        };
        is_open.then(|| Self::File { query: query.to_owned(), length: before.len() - start })
    }
}

pub struct Item {
    /// `/name`, or a path.
    pub name: String,
    help: String,
}

#[derive(Default)]
pub struct Menu {
    /// `None` while it is closed.
    word: Option<Word>,
    items: Vec<Item>,
    selected: usize,
    top: usize,
    /// The Markdown commands, with their descriptions.
    written: Vec<(String, String)>,
    /// The files that the core last found, perhaps for an earlier query.
    files: FoundFiles,
}

impl Menu {
    pub fn word(&self) -> Option<&Word> {
        self.word.as_ref()
    }

    pub fn file_query(&self) -> Option<&str> {
        match &self.word {
            Some(Word::File { query, .. }) => Some(query),
            _ => None,
        }
    }

    pub fn current(&self) -> Option<&Item> {
        self.items.get(self.selected)
    }

    pub fn has_moved(&self) -> bool {
        self.selected > 0
    }

    pub fn is_searching(&self) -> bool {
        self.file_query().is_some_and(|query| query != self.files.query || !self.files.is_final)
    }

    pub fn follow(&mut self, word: Option<Word>) {
        if self.word != word {
            self.word = word;
            self.selected = 0;
            self.top = 0;
            self.fill();
        }
    }

    pub fn learn_commands(&mut self, written: &[(String, String)]) {
        self.written = written.to_vec();
        self.fill();
    }

    pub fn learn_files(&mut self, found: FoundFiles) {
        let has_nothing_yet = found.paths.is_empty() && !found.is_final;
        if self.file_query() == Some(&found.query) && !has_nothing_yet {
            self.files = found;
            self.fill();
        }
    }

    pub fn step(&mut self, rows: isize) {
        let count = self.items.len().max(1) as isize;
        self.selected = (self.selected as isize + rows).rem_euclid(count) as usize;
    }

    /// A row that the user has moved to stays chosen.
    fn fill(&mut self) {
        let chosen = self.current().filter(|_| self.selected > 0).map(|item| item.name.clone());
        if self.file_query().is_none() {
            self.files = FoundFiles::default();
        }
        self.items = match &self.word {
            None => Vec::new(),
            Some(Word::Command(start)) => self.commands(start),
            Some(Word::File { query, .. }) => self.paths(query.trim_start_matches("./")),
        };
        let kept = self.items.iter().position(|item| Some(&item.name) == chosen.as_ref());
        self.selected = kept.unwrap_or(0);
    }

    /// The very name, then those that start so, then those that hold its letters.
    fn commands(&self, start: &str) -> Vec<Item> {
        let own = keys::commands("/").map(|command| (&command.word()[1..], command.help));
        let mut all: Vec<(&str, &str)> = own.collect();
        for (name, help) in &self.written {
            if all.iter().all(|known| known.0 != name) {
                all.push((name, help));
            }
        }
        let mut found = fuzzy::rank(start, all.iter().map(|command| command.0));
        found.sort_by_key(|&at| {
            (all[at].0 != start, if all[at].0.starts_with(start) { at } else { usize::MAX })
        });
        let item = |at: usize| Item { name: format!("/{}", all[at].0), help: all[at].1.to_owned() };
        found.into_iter().map(item).collect()
    }

    /// Until the answer to this query comes, those of the last that still match.
    fn paths(&self, query: &str) -> Vec<Item> {
        let paths = &self.files.paths;
        let mut found = fuzzy::rank(query, paths.iter().map(String::as_str));
        found.sort_by_key(|&at| (paths[at] != query, at));
        found.into_iter().map(|at| Item { name: paths[at].clone(), help: String::new() }).collect()
    }

    pub fn lines(&mut self, columns: usize, rows: usize) -> Vec<Rich> {
        if self.items.is_empty() && self.file_query().is_some() {
            let text =
                if self.is_searching() { "  looking for files…" } else { "  no file matches" };
            return vec![Rich::new(text, theme().dim)];
        }
        let rows = rows.clamp(1, MOST_ROWS);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(rows), self.selected);
        let widest =
            self.items.iter().map(|item| item.name.len()).max().unwrap_or(0).min(columns * 2 / 5);
        let line = |(at, item): (usize, &Item)| {
            let is_selected = at == self.selected;
            let (mark, style) =
                if is_selected { ("▸ ", theme().accent.bold()) } else { ("  ", PLAIN) };
            let mut place = Rich::default();
            if is_selected && (self.items.len() > rows || self.is_searching()) {
                let more = if self.is_searching() { "…" } else { "" };
                place.push(&format!("  {} of {}{more}", at + 1, self.items.len()), theme().dim);
            }
            let room = columns.saturating_sub(place.width());
            let name = Rich::exact(&item.name, style).clipped_at_start(room.saturating_sub(2));
            let mut line = Rich::new(mark, style).then(&name);
            if !item.help.is_empty() {
                line = line.spread(&Rich::default(), widest + 2).with("  ", PLAIN);
                line.push(&item.help, theme().dim);
            }
            line.clipped(room).spread(&place, columns)
        };
        self.items.iter().enumerate().skip(self.top).take(rows).map(line).collect()
    }
}
