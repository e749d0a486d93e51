//! Turns the terminal's events into `Input`, the one form that every layer handles. A key that is
//! bound arrives as its `Action`, so no layer knows which keys the user has chosen.

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;

use super::keys::{self, Action};

const WHEEL_ROWS: isize = 3;

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Character(char),
    Action(Action),
    Paste(String),
    /// Rows down.
    Wheel(isize),
    Mouse(Button, Position),
    /// Whether the terminal now has the focus.
    Focus(bool),
}

/// What the left mouse button did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Button {
    Pressed,
    Dragged,
    Released,
}

/// A layer consumes an input or passes it to the layer beneath.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handled {
    Consumed,
    Passed,
}

impl Handled {
    pub fn or(self, beneath: impl FnOnce() -> Self) -> Self {
        if self == Self::Passed { beneath() } else { self }
    }
}

impl Input {
    pub fn read(event: Event) -> Option<Self> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                    Some(Self::Character(character))
                }
                _ => keys::action(&key).map(Self::Action),
            },
            // Terminals send a pasted newline as a carriage return.
            Event::Paste(text) => Some(Self::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))),
            Event::Mouse(mouse) => {
                let at = Position::new(mouse.column, mouse.row);
                Some(match mouse.kind {
                    MouseEventKind::ScrollUp => Self::Wheel(-WHEEL_ROWS),
                    MouseEventKind::ScrollDown => Self::Wheel(WHEEL_ROWS),
                    MouseEventKind::Down(MouseButton::Left) => Self::Mouse(Button::Pressed, at),
                    MouseEventKind::Drag(MouseButton::Left) => Self::Mouse(Button::Dragged, at),
                    MouseEventKind::Up(MouseButton::Left) => Self::Mouse(Button::Released, at),
                    _ => return None,
                })
            }
            Event::FocusGained => Some(Self::Focus(true)),
            Event::FocusLost => Some(Self::Focus(false)),
            _ => None,
        }
    }

    pub fn action(&self) -> Option<Action> {
        match self {
            Self::Action(action) => Some(*action),
            _ => None,
        }
    }

    /// How many rows down this scrolls a window of `height` rows.
    pub fn scroll(&self, height: usize) -> Option<isize> {
        let page = height.saturating_sub(2).max(1) as isize;
        match self {
            Self::Wheel(rows) => Some(*rows),
            Self::Action(Action::PageUp) => Some(-page),
            Self::Action(Action::PageDown) => Some(page),
            Self::Action(Action::LineUp) => Some(-1),
            Self::Action(Action::LineDown) => Some(1),
            _ => None,
        }
    }
}
