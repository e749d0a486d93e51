//! The full-screen front end. It knows the core only by its commands and events.
//!
//! `event_loop`, `screen` and `editor` do the I/O. `app` holds the state as a stack of layers
//! (dialog, help, composer, transcript), each of which consumes an input or passes it down.

mod app;
mod composer;
mod dialog;
mod editor;
mod event_loop;
mod footer;
mod fuzzy;
mod handover;
mod help;
mod input;
mod keys;
mod layout;
mod panel;
mod picker;
mod screen;
pub mod setup;
#[cfg(test)]
mod tests;
mod theme;
mod transcript;

pub use event_loop::run;
pub use layout::diff::diff_text;

#[derive(Default)]
pub struct Options {
    /// Sent at once.
    pub prompt: Option<String>,
    /// So is this.
    pub first: Option<crate::agent::protocol::Command>,
    /// Waits in the composer.
    pub draft: Option<String>,
}
