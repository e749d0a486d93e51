//! The API keys of model servers, each stored under the one server that may receive it.
//!
//! `credentials.json` lists the servers. It holds a key itself only when there is no Secret
//! Service. Thanks to that list, a start with no stored key never calls the keyring.

use std::fmt;

use keyring_core::Entry;
use serde::{Deserialize, Serialize};

use super::dirs::Dirs;
use super::keyring::{forget, keyring};
use super::private_index::PrivateIndex;
use crate::problem::Problem;

const INDEX_FILE: PrivateIndex =
    PrivateIndex { file: "credentials.json", command: "backstay login" };
const MAX_KEY_BYTES: usize = 16 * 1024;

/// An API key that is fit for an HTTP header. `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(String);

impl Key {
    /// `source` names where the text came from, for the error.
    pub fn new(text: &str, source: &str) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let flaw = if text.is_empty() {
            "is empty"
        } else if text.len() > MAX_KEY_BYTES {
            "is over 16 KB"
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "holds a space, a line break or a character outside ASCII"
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(Problem::usage(format!("{source} {flaw}")).fix("copy the key again, and nothing else"))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// A key, and where it was found.
#[derive(Debug, Clone, PartialEq)]
pub struct FoundKey {
    pub key: Key,
    /// As the user is told it: a variable's name, a file's path, or `the keyring`.
    pub source: String,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(hidden)")
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// The newest first.
    #[serde(default)]
    servers: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    url: String,
    /// Absent when the keyring has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

/// The servers that have a stored key, the newest first.
pub fn servers(dirs: &Dirs) -> Result<Vec<String>, Problem> {
    Ok(INDEX_FILE.read::<Index>(dirs)?.servers.into_iter().map(|stored| stored.url).collect())
}

/// This server's key, and where it was. It can wait for the keyring to be unlocked.
pub fn find(dirs: &Dirs, server: &str) -> Result<Option<FoundKey>, Problem> {
    let stored =
        INDEX_FILE.read::<Index>(dirs)?.servers.into_iter().find(|stored| stored.url == server);
    let (text, place) = match stored.map(|stored| stored.key) {
        None => return Ok(None),
        Some(Some(text)) => (text, dirs.show(&INDEX_FILE.path(dirs))),
        Some(None) => {
            let text = keyring(server, Entry::get_password).map_err(|cause| {
                Problem::failed(format!(
                    "cannot get the key for {server} from the keyring: {cause}"
                ))
                .fix("unlock the keyring, or store the key again with `backstay login`")
            })?;
            (text, "the keyring".to_owned())
        }
    };
    Ok(Some(FoundKey { key: Key::new(&text, &format!("the key in {place}"))?, source: place }))
}

/// Gives a sentence that says where the key went.
pub fn store(dirs: &Dirs, server: &str, key: &Key) -> Result<String, Problem> {
    let _lock = INDEX_FILE.lock(dirs)?;
    let mut index = INDEX_FILE.read::<Index>(dirs)?;
    let secret = key.0.clone();
    let refusal = keyring(server, move |entry| entry.set_password(&secret)).err();
    index.servers.retain(|stored| stored.url != server);
    let key = refusal.is_some().then(|| key.0.clone());
    index.servers.insert(0, Stored { url: server.to_owned(), key });
    INDEX_FILE.write(dirs, &index)?;
    Ok(INDEX_FILE.stored(dirs, &format!("the key for {server}"), refusal))
}

/// Tells whether there was a key to remove.
pub fn remove(dirs: &Dirs, server: &str) -> Result<bool, Problem> {
    let _lock = INDEX_FILE.lock(dirs)?;
    let mut index = INDEX_FILE.read::<Index>(dirs)?;
    let Some(position) = index.servers.iter().position(|stored| stored.url == server) else {
        return Ok(false);
    };
    if index.servers.remove(position).key.is_none() {
        forget(server)?;
    }
    INDEX_FILE.write(dirs, &index).map(|()| true)
}
