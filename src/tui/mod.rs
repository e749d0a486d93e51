//! The full-screen front end. It knows the core only by its commands and events.
//!
//! `event_loop`, `screen`, `setup`, `handover`, `editor` and `own_shell` use the terminal or start programs.
//! `app` holds the state as a stack of layers (review, dialog, picker, help, search, composer, transcript),
//! each of which consumes an input or passes it down.
//!
//! Start with `event_loop`, and then `App::offer` for input and `App::draw` for a frame. `layout`
//! turns text into rows, `keys` is the table of keys and slash commands, and `theme` has the
//! styles.

mod app;
mod bursts;
mod composer;
mod dialog;
mod dropped;
mod editor;
mod event_loop;
mod footer;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod fuzzy;
mod handover;
mod help;
mod input;
mod keys;
mod layout;
mod lone_dialog;
mod notify;
pub mod own_shell;
mod panel;
mod picker;
mod preferences;
mod review;
mod screen;
pub mod setup;
#[cfg(test)]
mod tests;
mod theme;
mod transcript;

pub use event_loop::run;
pub use keys::has_command;
pub use layout::diff::diff_text;
pub use lone_dialog::LoneDialog;
pub use preferences::Preferences;
pub use theme::{Themes, has_colours};

/// How a conversation's screen starts.
#[derive(Default)]
pub struct Options {
    /// A first prompt, which is sent at once.
    pub prompt: Option<String>,
    /// A first command, which is sent at once too.
    pub first: Option<crate::protocol::Command>,
    /// Text that waits in the composer.
    pub draft: Option<String>,
    /// Where the user's own commands run.
    pub folder: std::path::PathBuf,
    /// Kept from the conversation before. A terminal given back in between would flash, and would
    /// turn an Enter typed meanwhile into a line break.
    pub screen: Option<screen::Screen>,
}
