//! Tells from the user's keys when they send a prompt, and what it says. The program is not asked.
//!
//! Enter sends one if something was typed, pasted or recalled since the last. So Enter in one of the program's
//! menus does not, and its turn stays whole.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};

use super::keys::Typed;
use crate::secrets::scrub;
use crate::text::clipped;

/// By then a program has drawn a letter that went into its draft.
const ECHO_TIME: Duration = Duration::from_millis(700);
const MAX_TITLE: usize = 2000;
/// A longer word that is no path may be a log-in code.
const MAX_WORD: usize = 24;
const UNSEEN: &str = "(a prompt that was recalled or edited)";

#[derive(Default)]
pub struct Prompts {
    draft: String,
    /// Whether the draft holds text that did not come as keys.
    has_unseen: bool,
    /// A recall starts with Up. After a Down, that only moves in a menu.
    has_moved_down: bool,
    typed_at: Option<Instant>,
}

impl Prompts {
    /// Gives the title of the prompt that this sends. `screen` gives the program's text.
    pub fn follow(
        &mut self,
        typed: Typed,
        now: Instant,
        screen: impl Fn() -> String,
    ) -> Option<String> {
        let key = match typed {
            Typed::Key(key) => key,
            Typed::Pasted(character) => KeyCode::Char(character).into(),
            Typed::Reply | Typed::Other => return None,
        };
        // A menu takes a letter such as `y` by itself, and shows it in no draft.
        let is_old = self.typed_at.replace(now).is_some_and(|then| now - then > ECHO_TIME);
        let is_draft = |row: &str| row.trim_matches(|c: char| !c.is_alphanumeric()) == self.draft;
        if is_old
            && self.draft.chars().count() == 1
            && self.draft.starts_with(char::is_alphanumeric)
            && !screen().lines().any(is_draft)
        {
            self.draft.clear();
        }
        match (key.code, key.modifiers - KeyModifiers::SHIFT) {
            (KeyCode::Enter, _) if !key.modifiers.is_empty() || self.draft.ends_with('\\') => {
                self.draft.push(' ')
            }
            (KeyCode::Enter, _) => return self.take(),
            // Codex queues a prompt with it.
            (KeyCode::Tab, _) => self.has_unseen |= !self.draft.is_empty(),
            (KeyCode::Backspace, _) => drop(self.draft.pop()),
            (KeyCode::Down, _) => self.has_moved_down = true,
            (KeyCode::Up, _) => self.has_unseen |= !self.has_moved_down,
            (KeyCode::Char('r' | 'p' | 'g' | 'y' | 'v'), KeyModifiers::CONTROL) => {
                self.has_unseen = true
            }
            (KeyCode::Char('c' | 'u'), KeyModifiers::CONTROL) => drop(self.take()),
            (KeyCode::Char('w'), KeyModifiers::CONTROL) => {
                self.draft.truncate(self.draft.trim_end().rfind(' ').unwrap_or(0))
            }
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.draft.push(' '),
            (KeyCode::Char(character), KeyModifiers::NONE) if self.draft.len() < 2 * MAX_TITLE => {
                self.draft.push(character)
            }
            _ => {}
        }
        None
    }

    fn take(&mut self) -> Option<String> {
        let Self { draft, has_unseen, .. } = std::mem::take(self);
        Some(title(&draft)).filter(|it| !it.is_empty()).or(has_unseen.then(|| UNSEEN.to_owned()))
    }
}

/// What is stored of a prompt.
pub fn title(text: &str) -> String {
    let may_be_code =
        |word: &str| word.is_ascii() && word.split(['/', '.']).any(|part| part.len() > MAX_WORD);
    let text = scrub::output(text);
    let words = text.split_whitespace().map(|word| if may_be_code(word) { "…" } else { word });
    clipped(&Vec::from_iter(words).join(" "), MAX_TITLE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::wrap::keys::read_all;

    /// A second passes between the bursts, and the screen shows `screen` throughout.
    #[track_caller]
    fn check(bursts: &[&str], screen: &str, expected: &[&str]) {
        let mut prompts = Prompts::default();
        let start = Instant::now();
        let timed = (0..)
            .zip(bursts)
            .flat_map(|(second, burst)| read_all(burst).into_iter().map(move |it| (second, it)));
        let sent = timed.filter_map(|(second, typed)| {
            prompts.follow(typed, start + Duration::from_secs(second), || screen.to_owned())
        });
        assert_eq!(Vec::from_iter(sent), expected);
    }

    #[test]
    fn enter_sends_what_was_typed_pasted_or_recalled() {
        check(&["fox\x7f\x7fix it\r", "again\x1b[13u"], "", &["fix it", "again"]);
        check(&["\x1b[200~one\rtwo\x1b[201~", "\x1b[13;2uthree\r"], "", &["one two three"]);
        check(&["\x1b[A", "\r"], "", &[UNSEEN]);
        check(&["y", "\r"], "│ > y   │", &["y"]);
        check(&["code 9f8e7d6c5b4a39281706f5e4d3c2b1a0\r"], "", &["code …"]);
    }

    #[test]
    fn an_answer_to_the_programs_menu_sends_nothing() {
        check(
            &["\r", "\x1b[B\x1b[A", "\r", "y", "1", "\r", "oops\x03\r"],
            "Do you want to proceed?",
            &[],
        );
        check(&["y", "next\r"], "", &["next"]);
    }
}
