//! The settings of the full screen, which itself checks the names of themes, actions and keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::protocol::Notify;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TerminalSettings {
    pub theme: String,
    pub notify: Notify,
    /// By the name of an action. It has no fixed keys, so unset it is a value and no section.
    pub keys: Option<BTreeMap<String, Keys>>,
}

impl Default for TerminalSettings {
    fn default() -> Self {
        Self { theme: "terminal".to_owned(), notify: Notify::default(), keys: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Keys {
    One(String),
    Several(Vec<String>),
}

impl TerminalSettings {
    pub fn remapped_keys(&self) -> BTreeMap<String, Vec<String>> {
        let listed = |(action, keys)| match keys {
            Keys::One(key) => (action, vec![key]),
            Keys::Several(keys) => (action, keys),
        };
        self.keys.clone().into_iter().flatten().map(listed).collect()
    }
}
