//! What the user's config says of the screen: its theme, its keys and its notices. `cli` fills this
//! in, so that the screen need not import `config`.

use std::collections::BTreeMap;

use super::keys;
use super::theme::Themes;
use crate::problem::Problem;
use crate::protocol::Notify;

pub type SaveTheme = Box<dyn Fn(&str) -> Result<(), Problem>>;

pub struct Preferences {
    pub theme: String,
    pub themes: Themes,
    pub save_theme: SaveTheme,
    /// By the name of an action.
    pub keys: BTreeMap<String, Vec<String>>,
    pub notify: Notify,
}

impl Preferences {
    /// Puts the theme and the keys in force. `config` names the file that they came from.
    pub fn adopt(&self, config: &str) -> Result<(), Problem> {
        let blame = |key: &'static str| {
            move |problem: Problem| Problem {
                message: format!("{config}: `terminal.{key}`: {}", problem.message),
                ..problem
            }
        };
        keys::remap(&self.keys).map_err(blame("keys"))?;
        self.themes.load(&self.theme).map_err(blame("theme"))?.adopt();
        Ok(())
    }

    /// Puts a theme in force, and saves it for later conversations.
    pub(super) fn choose_theme(&mut self, name: &str) -> Result<(), Problem> {
        self.themes.load(name)?.adopt();
        name.clone_into(&mut self.theme);
        (self.save_theme)(name)
    }
}
