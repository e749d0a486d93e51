//! What the sandbox's `init` process tells Backstay of a system call that changes a path, before
//! the call runs, and Backstay's answer. Both cross to the other process as bytes, so their
//! encoding is here too.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;

use super::ctime::coarse_now;
use super::links::LinkIndex;

#[derive(Debug, Clone, PartialEq)]
pub struct FsEvent {
    /// Absolute, with no link on the way.
    pub path: PathBuf,
    pub act: FsAction,
    /// When the call was made, as `ctime::coarse_now` counts.
    pub at: i64,
    /// Whether the system call waits for an answer.
    pub is_held: bool,
    /// Set if the path is protected, so that only Backstay can let the change through.
    pub asker: Option<Asker>,
}

/// The program that wants to change a protected path. It saves questions and proves nothing, since
/// a command can make git do its bidding: the guard checks what was written.
#[derive(Debug, Clone, Copy, PartialEq)]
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

    pub fn encode(self) -> u8 {
        match self {
            Self::Fails(errno) => (errno as u8).saturating_add(Self::SIMPLE.len() as u8),
            simple => Self::SIMPLE.iter().position(|known| *known == simple).unwrap_or(0) as u8,
        }
    }

    pub fn decode(byte: u8) -> Self {
        let errno = || Self::Fails(Errno::from_raw(i32::from(byte) - Self::SIMPLE.len() as i32));
        Self::SIMPLE.get(usize::from(byte)).copied().unwrap_or_else(errno)
    }
}

/// What the system call is about to do to the path.
#[derive(Debug, Clone, PartialEq)]
pub enum FsAction {
    Create,
    Write,
    /// Also the file that a rename replaces.
    Remove,
    Mode,
    /// It gets another name.
    Link,
    Move(PathBuf),
    /// It has other names, and is about to change. `Answer::Done` says that it is now a private copy.
    Unshare,
    /// Any file may be about to change.
    UnshareAll,
}

const ASKERS: [Option<Asker>; 4] =
    [None, Some(Asker::Git), Some(Asker::Other), Some(Asker::BlindToMasks)];
const SIMPLE: [FsAction; 7] = [
    FsAction::Create,
    FsAction::Write,
    FsAction::Remove,
    FsAction::Mode,
    FsAction::Link,
    FsAction::Unshare,
    FsAction::UnshareAll,
];

impl FsEvent {
    pub fn held(path: PathBuf, act: FsAction) -> Self {
        Self { path, act, at: coarse_now(), is_held: true, asker: None }
    }

    /// Tells the index of a name that this may give a file.
    pub fn note_in(&self, index: &mut LinkIndex) {
        match &self.act {
            FsAction::Create | FsAction::Link => index.note_name(&self.path),
            FsAction::Move(to) => index.note_arrival(to),
            _ => {}
        }
    }

    /// Appends the event. A NUL ends each path, since no path can hold one.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let tag = SIMPLE.iter().position(|act| *act == self.act).unwrap_or(SIMPLE.len());
        let asker = ASKERS.iter().position(|asker| *asker == self.asker).unwrap_or(0);
        out.extend([tag as u8, self.is_held.into(), asker as u8]);
        out.extend(self.at.to_ne_bytes());
        let to = if let FsAction::Move(to) = &self.act { to.as_os_str() } else { "".as_ref() };
        for path in [self.path.as_os_str(), to] {
            out.extend(path.as_bytes());
            out.push(0);
        }
    }

    /// Takes the first event off `bytes`, if all of it is there.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (&[tag, is_held, asker], rest) = bytes.split_first_chunk()?;
        let (at, rest) = rest.split_first_chunk()?;
        let mut parts = rest.splitn(3, |byte| *byte == 0);
        let mut path = || parts.next().map(|part| PathBuf::from(OsStr::from_bytes(part)));
        let from = path()?;
        let to = path()?;
        *bytes = parts.next()?;
        let act = SIMPLE.get(usize::from(tag)).cloned().unwrap_or(FsAction::Move(to));
        Some(Self {
            path: from,
            act,
            at: i64::from_ne_bytes(*at),
            is_held: is_held != 0,
            asker: *ASKERS.get(usize::from(asker))?,
        })
    }
}
