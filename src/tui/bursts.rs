//! Tells a paste from typing, for a terminal that sends a paste as keys and with no brackets around it.
//!
//! Nobody types two keys within a few milliseconds, so keys that come that close together are one
//! burst. A burst with a line break inside it is a paste, and its Enters must not send the draft.

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};
use tokio::time::timeout;

use super::dropped;
use super::input::Input;
use super::screen::Screen;
use crate::protocol::MAX_PROMPT;

/// Keys closer together than this were not typed.
const GAP: Duration = Duration::from_millis(8);
/// A long paste comes in pieces, and over ssh with pauses between them.
const GAP_IN_PASTE: Duration = Duration::from_millis(60);
/// One line of this many bytes is a paste too.
const LONG_LINE: usize = 1000;

/// The inputs of the burst that starts with `first`. With `is_wary`, it waits to see whether even a
/// lone key starts one.
pub async fn gather(first: Event, screen: &mut Screen, is_wary: bool) -> Vec<Input> {
    let mut burst = Burst::default();
    let mut next = Some(first);
    while let Some(event) = next.take() {
        if !burst.take(event) {
            break;
        }
        next = screen.next_at_once();
        if next.is_none() && (is_wary || burst.keys.len() > 1) {
            let gap = if burst.is_paste() { GAP_IN_PASTE } else { GAP };
            next = timeout(gap, screen.event()).await.ok().flatten();
        }
    }
    burst.inputs()
}

#[derive(Default)]
struct Burst {
    /// The first of the keys that make up `text`. A paste needs none of them.
    keys: Vec<Event>,
    text: String,
    has_inner_break: bool,
    /// The event that ended it, since it is no text.
    last: Option<Event>,
}

impl Burst {
    /// False if the event ends the burst.
    fn take(&mut self, event: Event) -> bool {
        let Some(character) = as_text(&event) else {
            self.last = Some(event);
            return false;
        };
        let is_break = |character| matches!(character, '\r' | '\n');
        self.has_inner_break |= self.text.ends_with(is_break) && !is_break(character);
        if self.text.len() <= MAX_PROMPT {
            self.text.push(character);
        }
        if self.keys.len() < LONG_LINE {
            self.keys.push(event);
        }
        // What follows a slash command was typed ahead, as while Backstay was starting.
        let is_command =
            |text: &str| text.split_whitespace().next().is_some_and(super::has_command);
        !(character == '\r' && !self.is_paste() && is_command(&self.text))
    }

    fn is_paste(&self) -> bool {
        self.has_inner_break || self.text.len() >= LONG_LINE || self.would_run_a_command()
    }

    fn would_run_a_command(&self) -> bool {
        self.text.starts_with('!') && self.text.ends_with(['\r', '\n'])
    }

    fn inputs(self) -> Vec<Input> {
        let line = self
            .text
            .strip_suffix('\r')
            .filter(|_| !self.has_inner_break && !self.would_run_a_command());
        let events =
            match self.is_paste() || dropped::attachments(line.unwrap_or(&self.text)).is_some() {
                false => self.keys,
                true => {
                    let enter = line.map(|_| Event::Key(KeyCode::Enter.into()));
                    [Event::Paste(line.unwrap_or(&self.text).to_owned())]
                        .into_iter()
                        .chain(enter)
                        .collect()
                }
            };
        events.into_iter().chain(self.last).filter_map(Input::read).collect()
    }
}

fn as_text(event: &Event) -> Option<char> {
    let key = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release)?;
    match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(character), KeyModifiers::NONE) => Some(character),
        // A line feed.
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, _) if key.modifiers.is_empty() => Some('\r'),
        (KeyCode::Tab, _) if key.modifiers.is_empty() => Some('\t'),
        _ => None,
    }
}
