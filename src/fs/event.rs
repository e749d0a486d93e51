//! What the sandbox's `init` process tells Backstay of a system call that changes a path, before
//! the call runs, and Backstay's answer. Both cross to the other process as bytes, so their
//! encoding is here too.

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::Stamp;
use super::ctime::coarse_now;
use super::links::LinkIndex;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FsEvent {
    /// Absolute, with no link on the way.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub act: FsAction,
    /// When the call was made, as `ctime::coarse_now` counts.
    pub at: i64,
    /// Whether the system call waits for an answer.
    pub is_held: bool,
    /// Set if the path is protected, so that only Backstay can let the change through.
    pub asker: Option<Asker>,
    /// The file that the call found, if it has no other name. Backstay cannot look unless the call waits.
    pub found: Option<Stamp>,
}

/// The program that wants to change a protected path. It saves questions and proves nothing, since
/// a command can make git do its bidding: the guard checks what was written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Asker {
    Git,
    Other,
    /// It is about to stage or commit, and lacks the settings that have git pass over masks.
    BlindToMasks,
}

/// Backstay's answer to a held call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    GoOn,
    /// Like `GoOn`, and undo holds each file of the same folder that has not changed since this time.
    FolderIsSaved(i64),
    /// For a pin, which is a folder or a link above a protected path: the call is an ordinary one
    /// after all.
    NotMediated,
    /// Backstay has carried it out. An `open` gets `/dev/null`.
    Done,
    /// An `open` of a floor gets a descriptor that only reads. Formatters open each file to read and
    /// write, and most find nothing to change.
    ReadOnly,
    Fails(Errno),
}

impl Answer {
    const SIMPLE: [Self; 4] = [Self::GoOn, Self::NotMediated, Self::Done, Self::ReadOnly];
    const FOLDER_IS_SAVED: i64 = 4;
    const FAILS: i64 = 5;

    /// A tag and a number.
    pub fn encode(self) -> [[u8; 8]; 2] {
        let words = match self {
            Self::FolderIsSaved(since) => [Self::FOLDER_IS_SAVED, since],
            Self::Fails(errno) => [Self::FAILS, errno as i64],
            simple => [Self::SIMPLE.iter().position(|it| *it == simple).unwrap_or(0) as i64, 0],
        };
        words.map(i64::to_ne_bytes)
    }

    pub fn decode(words: [[u8; 8]; 2]) -> Self {
        match words.map(i64::from_ne_bytes) {
            [Self::FOLDER_IS_SAVED, since] => Self::FolderIsSaved(since),
            [tag @ 0..Self::FOLDER_IS_SAVED, _] => Self::SIMPLE[tag as usize],
            [_, errno] => Self::Fails(Errno::from_raw(errno as i32)),
        }
    }
}

/// What the system call is about to do to the path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FsAction {
    Create,
    Write,
    /// Also the file that a rename replaces.
    Remove,
    Mode,
    /// It gets another name.
    Link,
    Move(#[serde(with = "path_bytes")] PathBuf),
    /// It has other names, and is about to change. `Answer::Done` says that it is now a private copy.
    Unshare,
    /// Any file may be about to change.
    UnshareAll,
}

impl FsEvent {
    pub fn held(path: PathBuf, act: FsAction) -> Self {
        Self { path, act, at: coarse_now(), is_held: true, asker: None, found: None }
    }

    /// Tells the index of a name that this may give a file.
    pub fn note_in(&self, index: &mut LinkIndex) {
        match &self.act {
            FsAction::Create | FsAction::Link => index.note_name(&self.path),
            FsAction::Move(to) => index.note_arrival(to),
            _ => {}
        }
    }

    /// Appends the event.
    pub fn encode(&self, out: &mut Vec<u8>) -> io::Result<()> {
        postcard::to_io(self, out).map(drop).map_err(io::Error::other)
    }

    /// Takes the first event off `bytes`, if all of it is there.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (event, rest) = postcard::take_from_bytes(bytes).ok()?;
        *bytes = rest;
        Some(event)
    }
}

/// Serde's own form of a path takes only UTF-8.
mod path_bytes {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        <&[u8]>::deserialize(from).map(|bytes| OsStr::from_bytes(bytes).into())
    }
}
