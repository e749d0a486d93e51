//! What can be told from a key file without using it: its public half, and whether it has a passphrase.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::fs::files;
use crate::net::take_ssh_string;

const MAX_BYTES: u64 = 64 << 10;
/// From OpenSSH's `PROTOCOL.key`. After it come the cipher, the key derivation and its options, the
/// count of keys, and the public key, none of which is encrypted.
const MAGIC: &[u8] = b"openssh-key-v1\0";

#[derive(Default)]
pub struct Key {
    /// As the agent's protocol has it. Unknown for a PEM key with no `.pub` file.
    pub public: Option<Vec<u8>>,
    pub private: Private,
}

/// Whether a key file's private half can be used.
#[derive(Default, PartialEq)]
pub enum Private {
    /// The file is a public key, which only picks one of an agent's keys.
    #[default]
    Absent,
    Usable,
    Locked,
}

impl Key {
    pub fn read(path: &Path) -> Self {
        let text = text_of(path);
        if !text.contains("PRIVATE KEY-----") {
            return Self { public: public_in_line(&text), private: Private::Absent };
        }
        Self::of_openssh(&text).unwrap_or_else(|| Self {
            public: public_in_line(&text_of(&path.with_added_extension("pub"))),
            private: if text.contains("ENCRYPTED") { Private::Locked } else { Private::Usable },
        })
    }

    fn of_openssh(text: &str) -> Option<Self> {
        let body: String = text.lines().filter(|it| !it.starts_with('-')).map(str::trim).collect();
        let bytes = STANDARD.decode(body).ok()?;
        let mut rest = bytes.strip_prefix(MAGIC)?;
        let cipher = take_ssh_string(&mut rest)?;
        take_ssh_string(&mut rest)?;
        take_ssh_string(&mut rest)?;
        let public = take_ssh_string(&mut rest.get(4..)?)?;
        let private = if cipher == b"none" { Private::Usable } else { Private::Locked };
        Some(Self { public: Some(public.to_vec()), private })
    }

    /// The text of a `.pub` file, with no comment.
    pub fn public_line(&self) -> Option<String> {
        let public = self.public.as_deref()?;
        let kind = str::from_utf8(take_ssh_string(&mut { public })?).ok()?;
        Some(format!("{kind} {}\n", STANDARD.encode(public)))
    }
}

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&files::read_up_to(path, MAX_BYTES).unwrap_or_default()).into_owned()
}

/// A line of a `.pub` file starts with the key's kind, which the key repeats.
fn public_in_line(line: &str) -> Option<Vec<u8>> {
    let mut words = line.split_whitespace();
    let kind = words.next()?;
    let public = STANDARD.decode(words.next()?).ok()?;
    (take_ssh_string(&mut public.as_slice())? == kind.as_bytes()).then_some(public)
}
