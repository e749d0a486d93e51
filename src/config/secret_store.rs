//! The secrets that `backstay secret set` stores. `secrets::stored` loads them for a conversation.
//!
//! `secrets.json` lists their names even when the keyring has the values, so a user with no secrets
//! never has the keyring called. It holds a value itself only when there is no Secret Service.

use keyring_core::Entry;
use serde::{Deserialize, Serialize};

use super::dirs::Dirs;
use super::keyring::{Refusal, forget, keyring};
use super::private_index::PrivateIndex;
use crate::problem::Problem;

const INDEX_FILE: PrivateIndex =
    PrivateIndex { file: "secrets.json", command: "backstay secret set" };

#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// Sorted by name.
    #[serde(default)]
    secrets: Vec<Stored>,
}

/// One secret's entry in `secrets.json`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    /// The `host:port`s that it is bound to.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// New with each value, so that a running conversation knows when to ask the keyring again.
    #[serde(default)]
    edition: u32,
    /// Absent when the keyring has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

impl Stored {
    pub fn is_in_keyring(&self) -> bool {
        self.value.is_none()
    }

    /// Reads the value, which can wait for the keyring to be unlocked.
    pub fn value(&self) -> Result<String, Refusal> {
        self.value.clone().map_or_else(|| keyring(&account(&self.name), Entry::get_password), Ok)
    }
}

/// A secret's account in the keyring. Keys are filed under a server's URL, which never looks like
/// this.
fn account(name: &str) -> String {
    format!("secret:{name}")
}

/// The stored secrets. Listing them never touches the keyring.
pub fn list(dirs: &Dirs) -> Result<Vec<Stored>, Problem> {
    Ok(INDEX_FILE.read::<Index>(dirs)?.secrets)
}

/// Gives a sentence that says where the value went. With no `hosts`, an earlier binding stays.
pub fn store(dirs: &Dirs, name: &str, value: &str, hosts: Vec<String>) -> Result<String, Problem> {
    let _lock = INDEX_FILE.lock(dirs)?;
    let mut secrets = list(dirs)?;
    let secret = value.to_owned();
    let refusal = keyring(&account(name), move |entry| entry.set_password(&secret)).err();
    let old = secrets.iter().position(|old| old.name == name).map(|at| secrets.remove(at));
    secrets.push(Stored {
        name: name.to_owned(),
        hosts: old.filter(|_| hosts.is_empty()).map_or(hosts, |old| old.hosts),
        edition: fastrand::u32(..),
        value: refusal.is_some().then(|| value.to_owned()),
    });
    secrets.sort_by(|a, b| a.name.cmp(&b.name));
    INDEX_FILE.write(dirs, &Index { secrets })?;
    Ok(INDEX_FILE.stored(dirs, name, refusal))
}

/// Tells whether there was such a secret.
pub fn remove(dirs: &Dirs, name: &str) -> Result<bool, Problem> {
    let _lock = INDEX_FILE.lock(dirs)?;
    let mut secrets = list(dirs)?;
    let Some(at) = secrets.iter().position(|stored| stored.name == name) else { return Ok(false) };
    if secrets.remove(at).is_in_keyring() {
        forget(&account(name))?;
    }
    INDEX_FILE.write(dirs, &Index { secrets }).map(|()| true)
}
