//! `[wrap]`: the other assistants that `backstay wrap` can run. `assets/assistants.toml` has the built-in ones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::check::Flaw;
use super::tool_names::is_word;
use crate::protocol::Host;

static BUILT_IN: LazyLock<WrapSettings> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/assistants.toml")).expect("the built-in table parses")
});

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrapSettings {
    pub programs: Vec<Assistant>,
}

/// A path that ends in `/` is a folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Assistant {
    pub name: String,
    /// The version that has passed `make test-wrap`.
    pub tried_with: Option<String>,
    /// The real folders that it can write.
    pub state: Vec<String>,
    /// The variable that names another place for the first of those, and for `mixed` in it.
    pub moved_by: Option<String>,
    /// What runs later, and so stays read-only.
    pub floors: Vec<String>,
    /// Floors whose mere presence has an effect, so that no empty file can stand in for a missing one.
    pub barred: Vec<String>,
    /// The files among the floors that Backstay reads, for addresses and for the scripts that they name.
    pub settings: Vec<String>,
    /// What it must write, and runs later too. It gets folders of Backstay's in their place.
    pub private: Vec<String>,
    pub mixed: Option<MixedFile>,
    pub hosts: Vec<String>,
    /// Those that it works without, which are refused with no question.
    pub unneeded_hosts: Vec<String>,
    /// Those that commands may need, and so are refused only until the first prompt.
    pub unneeded_at_start: Vec<String>,
    pub keys: Vec<AssistantKey>,
    /// These come before the user's, and with `env` switch its own sandbox off.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub trust: Option<FolderTrust>,
    pub needs: NeededFiles,
}

/// For a program that starts only in a folder that it trusts, and would save that trust in a floor.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FolderTrust {
    /// The name of a project's own settings for it. Where there are some, the user is asked.
    pub settings: String,
    /// These give the trust for one run. `$FOLDER` stands for the folder's path, in quotes.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// What a program writes into floors as it starts, and fails without. Each is made first, if its folder is there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NeededFiles {
    /// A relative one lies in the working folder, and in each above it in the project.
    pub files: Vec<String>,
    pub text: String,
}

/// A JSON file that holds state and settings alike. The program gets a copy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MixedFile {
    pub path: String,
    /// Its changes to these, at any depth, are dropped.
    pub floor_keys: Vec<String>,
    /// Its changes to these last only under `wrap`, in this project.
    pub private_keys: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AssistantKey {
    pub variables: Vec<String>,
    pub host: String,
    /// What can name another URL for it: variables, and JSON pointers into its settings. The first that is set counts.
    pub moved_by: Vec<String>,
}

/// Whether a path of the table stands by itself, and not within the first `state` folder.
pub fn is_anchored(path: &str) -> bool {
    path.starts_with(['~', '$', '/'])
}

impl WrapSettings {
    /// The user's come first, and so hide a built-in one of the same name.
    pub fn all(&self) -> impl Iterator<Item = &Assistant> {
        self.programs.iter().chain(&BUILT_IN.programs)
    }
}

impl Assistant {
    pub const SHAPE: &str = "a program has a name, and may have the lists state, floors, barred, settings, private, hosts, unneeded_hosts, unneeded_at_start, keys and arguments, and moved_by, mixed, env, trust and needs";

    fn is_floor(&self, path: &str) -> bool {
        let covers =
            |floor: &String| floor == path || (floor.ends_with('/') && path.starts_with(floor));
        self.floors.iter().filter(|floor| !floor.contains('*')).any(covers)
    }

    pub fn check(&self) -> Result<(), Flaw> {
        let mut hosts = self
            .hosts
            .iter()
            .chain(&self.unneeded_hosts)
            .chain(&self.unneeded_at_start)
            .chain(self.keys.iter().map(|key| &key.host));
        let mut inner =
            self.floors.iter().chain(&self.barred).chain(&self.settings).chain(&self.private);
        if !is_word(&self.name) {
            Err(Flaw::new(
                "its name is not one word",
                "use the name of the program's file, such as aider",
            ))
        } else if !self
            .state
            .iter()
            .chain(self.mixed.iter().map(|file| &file.path))
            .all(|it| is_anchored(it))
        {
            Err(Flaw::new(
                "a path of its state is relative",
                "write it like ~/.aider or $DATA/aider",
            ))
        } else if inner
            .any(|path| path.contains("..") || (self.state.is_empty() && !is_anchored(path)))
        {
            Err(Flaw::new(
                "a floor or private path lies in no state folder",
                "write it like hooks/ or ~/.aider.conf.yml",
            ))
        } else if let Some(file) = self.settings.iter().find(|it| !self.is_floor(it)) {
            Err(Flaw::new(
                format!("it could write its settings in {file}"),
                "list that file or its folder in floors, with no *",
            ))
        } else if let Some(host) = hosts.find(|host| Host::parse(host, 443).is_none()) {
            Err(Flaw::new(
                format!("{host:?} is no host"),
                "write it like api.example.com or localhost:8080",
            ))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_built_in_program_passes_the_check_of_a_users() {
        super::BUILT_IN
            .programs
            .iter()
            .for_each(|it| assert_eq!(it.check(), Ok(()), "{}", it.name));
    }
}
