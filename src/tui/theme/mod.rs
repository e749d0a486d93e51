//! The styles of the screen, by role. Drawing code asks `theme()` for a role such as `dim`, and
//! names no colour. `roles` lists them, and `files` reads the TOML themes in `themes/` and the
//! user's own.

mod files;
mod roles;

use std::cell::Cell;

use ratatui::buffer::Buffer;
use ratatui::style::Color;

pub use files::Themes;
pub use roles::{PLAIN, Theme};

thread_local! {
    /// Only the front end's thread draws.
    static CURRENT: Cell<Theme> = Cell::new(files::terminal());
}

pub fn theme() -> Theme {
    CURRENT.get()
}

pub fn has_colours() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

impl Theme {
    /// Without colours the default stays, since only it tells roles apart by attributes.
    pub fn adopt(self) {
        if has_colours() {
            CURRENT.set(self);
        }
    }

    /// Gives the colours of `text` to each cell that has none of its own.
    pub fn fill(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            for (colour, base) in [(&mut cell.fg, self.text.fg), (&mut cell.bg, self.text.bg)] {
                if *colour == Color::Reset {
                    *colour = base.unwrap_or_default();
                }
            }
        }
    }
}
