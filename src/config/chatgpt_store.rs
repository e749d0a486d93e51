//! What a sign-in with ChatGPT leaves on this machine.
//!
//! `chatgpt.json` holds this host's id and each registration, which outlast a sign-out. It holds
//! tokens only when the Secret Service will not take them, and it says who is signed in, so a start
//! with no sign-in never calls the keyring.
//!
//! A refresh token works once. So tokens are read and written only through `Locked`, which one
//! thread of one process has at a time.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use keyring_core::Entry;
use serde::{Deserialize, Serialize};

use super::dirs::Dirs;
use super::keyring::{Refusal, forget, keyring};
use super::private_index::PrivateIndex;
use crate::fs::files::create_private_folder;
use crate::problem::Problem;

const INDEX_FILE: PrivateIndex =
    PrivateIndex { file: "chatgpt.json", command: "backstay login chatgpt" };
/// The other indexes lock the whole data folder. This lock is held across a request, so it is apart.
const LOCK_FILE: &str = "chatgpt.lock";
/// Long enough for the holder to wait for the keyring's dialog and then for the server.
const LOCK_WAIT: Duration = Duration::from_secs(180);
const LOCK_PAUSE: Duration = Duration::from_millis(25);

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// Empty before the first sign-in.
    #[serde(default)]
    pub host_id: String,
    /// Whether the user has been told what using the plan means, which happens once.
    #[serde(default)]
    pub welcomed: bool,
    /// The one last used comes first.
    #[serde(default)]
    pub registrations: Vec<Registration>,
}

/// Names a registration, and the only addresses that may receive its tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegistrationId {
    pub issuer: String,
    pub api_url: String,
    pub client_id: String,
}

/// A client id that OpenAI has issued to Backstay, for one user in one workspace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    #[serde(flatten)]
    pub id: RegistrationId,
    /// Absent until an id token has been verified.
    pub account: Option<Account>,
    /// The user has withheld the plan, so the next sign-in must ask for consent again.
    #[serde(default)]
    pub needs_consent: bool,
    /// Absent when signed out.
    tokens: Option<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub subject: String,
    pub email: Option<String>,
    /// What the user knows it by. Unlike the email address, it is unique among the registrations.
    pub label: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Keyring,
    File(Tokens),
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: String,
    /// When the access token expires, in Unix seconds.
    pub expires_at: u64,
}

impl Index {
    /// Takes no lock, and never calls the keyring.
    pub fn read(dirs: &Dirs) -> Result<Self, Problem> {
        INDEX_FILE.read(dirs)
    }

    pub fn find(&self, id: &RegistrationId) -> Option<&Registration> {
        self.registrations.iter().find(|known| known.id == *id)
    }

    /// Adds the registration if it is new.
    pub fn entry(&mut self, id: &RegistrationId) -> &mut Registration {
        let position = self.registrations.iter().position(|known| known.id == *id);
        let position = position.unwrap_or_else(|| {
            let new =
                Registration { id: id.clone(), account: None, needs_consent: false, tokens: None };
            self.registrations.insert(0, new);
            0
        });
        &mut self.registrations[position]
    }
}

impl Registration {
    pub fn is_signed_in(&self) -> bool {
        self.tokens.is_some()
    }

    pub fn label(&self) -> &str {
        self.account.as_ref().map_or(&self.id.client_id, |account| &account.label)
    }
}

/// The index as it was read after the lock was taken. Every method can block.
pub struct Locked {
    pub index: Index,
    dirs: Dirs,
    _lock: File,
}

impl Locked {
    pub fn take(dirs: &Dirs) -> Result<Self, Problem> {
        let lock = lock(dirs)?;
        Ok(Self { index: Index::read(dirs)?, dirs: dirs.clone(), _lock: lock })
    }

    pub fn write(&self) -> Result<(), Problem> {
        INDEX_FILE.write(&self.dirs, &self.index)
    }

    /// `None` when signed out, or if the user has deleted the keyring's entry.
    pub fn tokens(&self, id: &RegistrationId) -> Result<Option<Tokens>, Problem> {
        let unread = |cause: &str| {
            Problem::failed(format!("cannot get the ChatGPT sign-in from the keyring: {cause}"))
                .fix("unlock the keyring, or sign in again with `backstay login chatgpt`")
        };
        match self.place(id) {
            None => Ok(None),
            Some(Place::File(tokens)) => Ok(Some(tokens.clone())),
            Some(Place::Keyring) => match keyring(&self.keyring_name(id), Entry::get_password) {
                // The parser's own message could quote a token.
                Ok(text) => serde_json::from_str(&text).map_err(|_| unread("it is damaged")),
                Err(refusal) if refusal.is_missing => Ok(None),
                Err(refusal) => Err(unread(&refusal.to_string())),
            },
        }
    }

    /// Puts the tokens in the keyring, or else in the file. Gives a sentence that says which.
    pub fn keep(&mut self, id: &RegistrationId, tokens: &Tokens) -> Result<String, Problem> {
        if let Some(Place::File(_)) = self.place(id) {
            // The file's spent token goes first, in case the process ends while the keyring hangs.
            self.set_place(id, Some(Place::File(tokens.clone())))?;
        }
        let refusal = self.put_in_keyring(id, tokens).err();
        match (&refusal, self.place(id)) {
            (None, Some(Place::Keyring)) | (Some(_), Some(Place::File(_))) => {}
            (None, _) => self.set_place(id, Some(Place::Keyring))?,
            (Some(refusal), _) => {
                tracing::warn!("the ChatGPT sign-in goes to a file, not the keyring: {refusal}");
                self.set_place(id, Some(Place::File(tokens.clone())))?;
            }
        }
        Ok(INDEX_FILE.stored(&self.dirs, "the sign-in", refusal))
    }

    /// Signs out on this machine. The registration stays.
    pub fn clear(&mut self, id: &RegistrationId) -> Result<(), Problem> {
        // Tokens that fell back to the file can have left their predecessors in the keyring.
        let forgotten = forget(&self.keyring_name(id));
        if let Some(Place::Keyring) = self.place(id) {
            forgotten?;
        }
        self.set_place(id, None)
    }

    fn place(&self, id: &RegistrationId) -> Option<&Place> {
        self.index.find(id)?.tokens.as_ref()
    }

    /// After a failure, the index is again what the file holds.
    fn set_place(&mut self, id: &RegistrationId, place: Option<Place>) -> Result<(), Problem> {
        let before = std::mem::replace(&mut self.index.entry(id).tokens, place);
        self.write().inspect_err(|_| self.index.entry(id).tokens = before)
    }

    fn put_in_keyring(&self, id: &RegistrationId, tokens: &Tokens) -> Result<(), Refusal> {
        let text = serde_json::json!(tokens).to_string();
        keyring(&self.keyring_name(id), move |entry| entry.set_password(&text))
    }

    /// The addresses are part of the name, so no edit of the file can send these tokens elsewhere.
    /// The host id keeps apart two data folders that share a keyring.
    fn keyring_name(&self, id: &RegistrationId) -> String {
        format!("chatgpt {} {} {} {}", id.issuer, id.api_url, id.client_id, self.index.host_id)
    }
}

fn lock(dirs: &Dirs) -> Result<File, Problem> {
    let path = dirs.data.join(LOCK_FILE);
    let failed = |error: io::Error| {
        let what = format!("cannot lock {}", dirs.show(&path));
        Problem::unwritable(what, &error, "check that you can write its folder")
    };
    create_private_folder(&dirs.data).map_err(failed)?;
    let file = File::options().append(true).create(true).mode(0o600).open(&path).map_err(failed)?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(LOCK_PAUSE);
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Problem::failed(
                    "another Backstay does not let go of the ChatGPT sign-in",
                )
                .fix("resume it if it is suspended, and check that the disk is not full"));
            }
        }
    }
}
