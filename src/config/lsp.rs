//! `[lsp]`: the language servers that find errors in each edit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::check::Flaw;
use super::tool_names::is_word;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LspSettings {
    pub enabled: bool,
    /// They come before those of `assets/language-servers.toml`, and hide one of the same name.
    pub servers: Vec<LanguageServer>,
}

impl Default for LspSettings {
    fn default() -> Self {
        Self { enabled: true, servers: Vec::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LanguageServer {
    pub name: String,
    /// Empty switches the built-in server of this name off.
    pub command: Vec<String>,
    /// Without their dots.
    #[serde(default)]
    pub extensions: Vec<String>,
    /// The protocol's id for the language, where the extension does not tell it.
    pub language: Option<String>,
    /// The files that mark the top of a package. If there are any, a file in no package is not checked.
    #[serde(default)]
    pub roots: Vec<String>,
    /// `{build}` in a value stands for the server's own folder.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Its initialization options, and the answer when it asks for its settings.
    pub options: Option<serde_json::Value>,
    /// It checks the files on the disk when one is saved, and not the text that it is sent.
    #[serde(default)]
    pub checks_on_save: bool,
    /// It finds errors only in open files, so the files that import a changed one are opened too.
    #[serde(default)]
    pub checks_open_files_only: bool,
}

impl LanguageServer {
    pub const SHAPE: &str = "a server has a name, and lists of words as its command and extensions; it may have language, roots, env, options, checks_on_save and checks_open_files_only";

    pub fn check(&self) -> Result<(), Flaw> {
        if !is_word(&self.name) {
            Err(Flaw::new("its name is not one word", "use letters, digits, - and _"))
        } else if self.command.first().is_some_and(|it| it.trim().is_empty() || it.contains(" -")) {
            Err(Flaw::new(
                "its command does not start with a program",
                "write it like [\"zls\", \"--stdio\"]",
            ))
        } else if self.extensions.is_empty() && !self.command.is_empty() {
            Err(Flaw::new("it has no extensions", "write them like extensions = [\"zig\"]"))
        } else if self.extensions.iter().any(|it| {
            it.is_empty() || it.contains(|c: char| ".*/".contains(c) || c.is_whitespace())
        }) {
            Err(Flaw::new(
                "an extension has a dot, a star or a space",
                "write them like extensions = [\"zig\"]",
            ))
        } else {
            Ok(())
        }
    }
}
