//! The fuzz target for what a command sends to the SSH agent.

use super::HostKey;
use super::sessions::Sessions;

/// No message makes a reader panic.
pub fn message(bytes: &[u8]) {
    let mut sessions = Sessions::default();
    sessions.bind(bytes);
    sessions.signature_of(bytes);
    HostKey::read(bytes).inspect(|key| drop(key.fingerprint()));
}
