//! The arguments of the file tools.

use serde::Deserialize;

use super::patch::{self, Action, Operation};
use crate::tools::arguments::lenient;
use crate::tools::outcome::Failure;

const MAX_EDITS: usize = 100;

pub enum File {
    Read(Read),
    Write(Write),
    Edit(Edit),
    Patch(Vec<Operation>),
    Search(Find),
    List(Find),
}

#[derive(Deserialize)]
pub struct Read {
    pub path: String,
    #[serde(default, deserialize_with = "lenient")]
    pub offset: Option<usize>,
    #[serde(default, deserialize_with = "lenient")]
    pub limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Write {
    pub path: String,
    pub content: String,
}

pub struct Edit {
    pub path: String,
    pub edits: Vec<Replacement>,
}

/// One replacement, a list of them, or both.
#[derive(Deserialize)]
pub struct EditArguments {
    path: String,
    old: Option<String>,
    new: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    all: Option<bool>,
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
pub struct PatchArguments {
    #[serde(alias = "patch")]
    input: String,
}

#[derive(Deserialize)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    #[serde(default, deserialize_with = "lenient")]
    pub all: Option<bool>,
}

#[derive(Default, Deserialize)]
pub struct Find {
    pub pattern: String,
    pub path: Option<String>,
    pub glob: Option<String>,
    /// How many lines a search shows on each side of a match.
    #[serde(default, deserialize_with = "lenient")]
    pub context: Option<usize>,
}

impl File {
    pub(super) fn edit(arguments: EditArguments) -> Result<Self, Failure> {
        let EditArguments { path, old, new, all, mut edits } = arguments;
        let is_blank = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        // Some models fill in every field.
        if edits.is_empty() || !is_blank(&old) || !is_blank(&new) {
            let (old, new) = old.zip(new).ok_or_else(|| {
                Failure::error("bad arguments for edit_file: give old and new, or a list of edits")
            })?;
            edits.insert(0, Replacement { old, new, all });
        }
        if edits.len() > MAX_EDITS {
            return Err(
                format!("edit_file takes at most {MAX_EDITS} edits; send them in parts").into()
            );
        }
        Ok(Self::Edit(Edit { path, edits }))
    }

    pub(super) fn patch(arguments: PatchArguments) -> Result<Self, Failure> {
        let operations = patch::parse(&arguments.input);
        operations
            .map(Self::Patch)
            .map_err(|why| format!("the patch was not applied: {why}").into())
    }

    pub fn tool(&self) -> &'static str {
        match self {
            Self::Read(_) => "read_file",
            Self::Write(_) => "write_file",
            Self::Edit(_) => "edit_file",
            Self::Patch(_) => "apply_patch",
            Self::Search(_) => "search",
            Self::List(_) => "list_files",
        }
    }

    pub(super) fn in_words(&self) -> String {
        let paths = self.paths().join(", ");
        let within =
            if ["", "."].contains(&&*paths) { String::new() } else { format!(" in {paths}") };
        match self {
            Self::Read(_) => format!("read {paths}"),
            Self::Write(_) => format!("write {paths}"),
            Self::Edit(_) => format!("edit {paths}"),
            Self::Patch(_) => format!("patch {paths}"),
            Self::Search(find) => format!("search {}{within}", find.pattern),
            Self::List(find) => format!("list {}{within}", find.pattern),
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Edit(_) | Self::Patch(_))
    }

    /// Every path that it touches, as written.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::Read(Read { path, .. })
            | Self::Write(Write { path, .. })
            | Self::Edit(Edit { path, .. }) => vec![path],
            Self::Patch(operations) => {
                let both = operations.iter().flat_map(|it| [Some(&*it.path), it.destination()]);
                both.flatten().collect()
            }
            Self::Search(find) | Self::List(find) => vec![find.path.as_deref().unwrap_or(".")],
        }
    }

    /// Whether it deletes this path, or moves it away.
    pub fn removes(&self, path: &str) -> bool {
        let removes = |it: &Operation| it.action == Action::Delete || it.destination().is_some();
        matches!(self, Self::Patch(all) if all.iter().any(|it| it.path == path && removes(it)))
    }
}

/// Of a regular expression or a glob.
pub const MAX_PATTERN: usize = 8 << 10;
