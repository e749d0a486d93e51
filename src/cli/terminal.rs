//! Whether the full screen can be used, and the settings that it gets.

use std::io::{self, IsTerminal};

use crate::config::{self, Dirs, Settings};
use crate::problem::Problem;
use crate::tui;

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Puts the user's theme and keys in force.
pub fn preferences(dirs: &Dirs, settings: &Settings) -> Result<tui::Preferences, Problem> {
    let folder = dirs.config.join("themes");
    let own_dirs = dirs.clone();
    let preferences = tui::Preferences {
        theme: settings.terminal.theme.clone(),
        themes: tui::Themes { shown: dirs.show(&folder), folder },
        save_theme: Box::new(move |name| config::set(&own_dirs, "terminal.theme", name)),
        keys: settings.terminal.remapped_keys(),
        notify: settings.terminal.notify,
    };
    preferences.adopt(&dirs.show(&dirs.config_file()))?;
    Ok(preferences)
}
