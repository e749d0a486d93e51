//! The Secret Service, which holds keys and secrets where there is one.

use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;

use super::load::variable;
use crate::problem::Problem;

/// Long enough to answer the keyring's own unlock dialog.
const KEYRING_WAIT: Duration = Duration::from_secs(120);

/// Why the keyring did not do as asked.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    cause: String,
    /// The keyring works, and has no such entry.
    pub is_missing: bool,
}

/// Runs `action` on an account's entry. It gets a thread of its own, because a keyring can wait for
/// ever on a dialog that nobody sees.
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

pub(super) fn forget(account: &str) -> Result<(), Problem> {
    match keyring(account, Entry::delete_credential) {
        Err(refusal) if !refusal.is_missing => {
            Err(Problem::failed(format!("cannot remove it from the keyring: {refusal}"))
                .fix("run this in your desktop session, with the keyring unlocked"))
        }
        _ => Ok(()),
    }
}
