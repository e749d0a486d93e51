//! Keys, each stored under the one server that may receive it.
//!
//! A file lists the servers. It holds a key itself only when there is no Secret Service,
//! and spares every start without a stored key a call to the keyring.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, io, thread};

use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Dirs, file, variable};
use crate::problem::Problem;

const VERSION: u64 = 1;
const LEDGER: Ledger = Ledger { file: "credentials.json", command: "backstay login" };
const MAX_KEY_BYTES: usize = 16 * 1024;
/// Long enough to answer the keyring's own unlock dialog.
const KEYRING_WAIT: Duration = Duration::from_secs(120);

/// Fit for an HTTP header, and never printed.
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
    Ok(LEDGER.read::<Index>(dirs)?.servers.into_iter().map(|stored| stored.url).collect())
}

/// This server's key, and where it was. It can wait for the keyring to be unlocked.
pub fn find(dirs: &Dirs, server: &str) -> Result<Option<(Key, String)>, Problem> {
    let stored =
        LEDGER.read::<Index>(dirs)?.servers.into_iter().find(|stored| stored.url == server);
    let (text, place) = match stored.map(|stored| stored.key) {
        None => return Ok(None),
        Some(Some(text)) => (text, dirs.show(&LEDGER.path(dirs))),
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
    Ok(Some((Key::new(&text, &format!("the key in {place}"))?, place)))
}

/// Gives a sentence that says where the key went.
pub fn store(dirs: &Dirs, server: &str, key: &Key) -> Result<String, Problem> {
    let _lock = LEDGER.lock(dirs)?;
    let mut index = LEDGER.read::<Index>(dirs)?;
    let secret = key.0.clone();
    let refusal = keyring(server, move |entry| entry.set_password(&secret)).err();
    index.servers.retain(|stored| stored.url != server);
    let key = refusal.is_some().then(|| key.0.clone());
    index.servers.insert(0, Stored { url: server.to_owned(), key });
    LEDGER.write(dirs, &index)?;
    Ok(LEDGER.stored(dirs, &format!("the key for {server}"), refusal))
}

/// Tells whether there was a key to remove.
pub fn remove(dirs: &Dirs, server: &str) -> Result<bool, Problem> {
    let _lock = LEDGER.lock(dirs)?;
    let mut index = LEDGER.read::<Index>(dirs)?;
    let Some(position) = index.servers.iter().position(|stored| stored.url == server) else {
        return Ok(false);
    };
    if index.servers.remove(position).key.is_none() {
        forget(server)?;
    }
    LEDGER.write(dirs, &index).map(|()| true)
}

pub(super) fn forget(account: &str) -> Result<(), Problem> {
    match keyring(account, Entry::delete_credential) {
        Err(refusal) if !refusal.is_missing => {
            Err(Problem::failed(format!("cannot remove it from the keyring: {refusal}"))
                .fix("run this in your desktop session, with the keyring unlocked"))
        }
        _ => Ok(()),
    }
}

/// A versioned file that only the user can read, which lists what is stored.
pub(super) struct Ledger {
    pub file: &'static str,
    /// The one that fills it.
    pub command: &'static str,
}

impl Ledger {
    fn path(&self, dirs: &Dirs) -> PathBuf {
        dirs.data.join(self.file)
    }

    pub fn lock(&self, dirs: &Dirs) -> Result<std::fs::File, Problem> {
        file::lock(&dirs.data).map_err(|error| self.unwritten(dirs, &error))
    }

    pub fn read<T: DeserializeOwned + Default>(&self, dirs: &Dirs) -> Result<T, Problem> {
        let path = self.path(dirs);
        let unread = |cause: String| {
            Problem::usage(format!("cannot read {}: {cause}", dirs.show(&path)))
                .fix(format!("remove the file and run `{}` again", self.command))
        };
        let Some(text) = file::read(&path).map_err(|error| unread(error.to_string()))? else {
            return Ok(T::default());
        };
        // The parser's own message could quote a key.
        let damaged = || unread("it is damaged".to_owned());
        let index: serde_json::Value = serde_json::from_str(&text).map_err(|_| damaged())?;
        if index["version"].as_u64().ok_or_else(damaged)? > VERSION {
            return Err(unread("a newer Backstay wrote it".to_owned()).fix("update Backstay"));
        }
        serde_json::from_value(index).map_err(|_| damaged())
    }

    pub fn write(&self, dirs: &Dirs, index: &impl Serialize) -> Result<(), Problem> {
        #[derive(Serialize)]
        struct Versioned<T> {
            version: u64,
            #[serde(flatten)]
            index: T,
        }
        serde_json::to_string_pretty(&Versioned { version: VERSION, index })
            .map_err(io::Error::other)
            .and_then(|text| file::replace(&self.path(dirs), &text, Some(0o600)))
            .map_err(|error| self.unwritten(dirs, &error))
    }

    /// A sentence that says where something went.
    pub fn stored(&self, dirs: &Dirs, what: &str, refusal: Option<Refusal>) -> String {
        match refusal {
            None => format!("Stored {what} in the keyring (Secret Service)."),
            Some(cause) => format!(
                "Stored {what} in {}, unencrypted and readable only by you (0600), \
                 because the keyring is unavailable: {cause}.",
                dirs.show(&self.path(dirs))
            ),
        }
    }

    fn unwritten(&self, dirs: &Dirs, error: &io::Error) -> Problem {
        Problem::caused(format_args!("cannot write {}", dirs.show(&self.path(dirs))), error)
            .fix("check that you can write its folder, and that the disk is not full")
    }
}

/// Why the keyring did not do as asked.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    cause: String,
    /// It works, and has no such entry.
    pub is_missing: bool,
}

/// On a thread of its own, because a keyring can wait for ever on a dialog that nobody sees.
pub(super) fn keyring<T: Send + 'static>(
    account: &str,
    action: impl FnOnce(&Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let refusal = |cause: &str| Refusal { cause: cause.to_owned(), is_missing: false };
    // Left alone, the client would guess a bus from the user id, whatever the environment says.
    let has_bus = variable("DBUS_SESSION_BUS_ADDRESS").is_some_and(|address| !address.is_empty())
        || variable("XDG_RUNTIME_DIR")
            .is_some_and(|folder| Path::new(&folder).join("bus").exists());
    if !has_bus {
        return Err(refusal("there is no session bus"));
    }
    let (sender, receiver) = mpsc::channel();
    let account = account.to_owned();
    let work = move || {
        let entry = zbus_secret_service_keyring_store::Store::new()
            .and_then(|store| store.build("backstay", &account, None));
        let done = entry.and_then(|entry| action(&entry)).map_err(|error| Refusal {
            is_missing: matches!(error, keyring_core::Error::NoEntry),
            cause: error.to_string(),
        });
        sender.send(done).ok();
    };
    thread::Builder::new().spawn(work).map_err(|error| refusal(&error.to_string()))?;
    receiver.recv_timeout(KEYRING_WAIT).unwrap_or_else(|_| Err(refusal("it did not answer")))
}
