//! What `backstay mcp login` leaves on this machine, by the address of the server.
//!
//! `mcp-logins.json` says which addresses have a log-in, so a server without one never calls the
//! keyring. It holds the log-in itself only when the Secret Service will not take it.

use std::collections::BTreeMap;
use std::fs::File;

use keyring_core::Entry;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::dirs::Dirs;
use crate::config::file;
use crate::config::keyring::{self, keyring};
use crate::config::private_index::PrivateIndex;
use crate::problem::Problem;

const INDEX: PrivateIndex = PrivateIndex { file: "mcp-logins.json", command: "backstay mcp login" };
/// The index's own lock is on the whole data folder, and must not be held across a request.
const REFRESH_LOCK: &str = "mcp-refresh";

/// A stored format.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    #[serde(default)]
    servers: BTreeMap<String, Place>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Keyring,
    File(Value),
}

pub fn load<T: DeserializeOwned>(dirs: &Dirs, url: &str) -> Result<Option<T>, Problem> {
    let unread = |cause: &str| {
        Problem::failed(format!("cannot read its log-in: {cause}"))
            .fix("unlock the keyring, or run `backstay mcp login` again")
    };
    let login = match INDEX.read::<Index>(dirs)?.servers.remove(&key(url)) {
        None => return Ok(None),
        Some(Place::File(login)) => serde_json::from_value(login),
        Some(Place::Keyring) => match keyring(&account(dirs, url), Entry::get_password) {
            Ok(text) => serde_json::from_str(&text),
            Err(refusal) if refusal.is_missing => return Ok(None),
            Err(refusal) => return Err(unread(&refusal.to_string())),
        },
    };
    // The parser's own message could quote a token.
    login.map(Some).map_err(|_| unread("it is damaged"))
}

/// Gives a sentence that says where it went.
pub fn keep(dirs: &Dirs, url: &str, login: &impl Serialize) -> Result<String, Problem> {
    let login = serde_json::json!(login);
    let text = login.to_string();
    let refusal = keyring(&account(dirs, url), move |entry| entry.set_password(&text)).err();
    let _alone = INDEX.lock(dirs)?;
    let mut index: Index = INDEX.read(dirs)?;
    let place = if refusal.is_some() { Place::File(login) } else { Place::Keyring };
    index.servers.insert(key(url), place);
    INDEX.write(dirs, &index)?;
    Ok(INDEX.stored(dirs, "the log-in", refusal))
}

/// Tells whether there was one.
pub fn forget(dirs: &Dirs, url: &str) -> Result<bool, Problem> {
    let _alone = INDEX.lock(dirs)?;
    let mut index: Index = INDEX.read(dirs)?;
    match index.servers.remove(&key(url)) {
        None => return Ok(false),
        Some(Place::Keyring) => keyring::forget(&account(dirs, url))?,
        Some(Place::File(_)) => {}
    }
    INDEX.write(dirs, &index).map(|()| true)
}

/// A refresh token may work only once, so one process at a time refreshes.
pub fn lock_refresh(dirs: &Dirs) -> std::io::Result<File> {
    file::lock(&dirs.data.join(REFRESH_LOCK))
}

/// An address can hold a token of its own.
fn key(url: &str) -> String {
    blake3::hash(url.as_bytes()).to_string()
}

/// The data folder keeps apart two installations that share a keyring.
fn account(dirs: &Dirs, url: &str) -> String {
    format!("mcp {} {}", key(url), dirs.data.display())
}
