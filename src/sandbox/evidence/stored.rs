//! The format in which a baseline lies on disk: one JSON value a line. The first is the `Header`,
//! and each later one a `Line`. A kill can cut only the last line short.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::activity::{Contents, FileState};
use crate::fs::Stamp;
use crate::policy::version::Version;

pub const VERSION: u32 = 1;
const SECOND: i64 = 1_000_000_000;

/// Paths are `OsString`s, which survive JSON when they are not UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    /// When the baseline was taken, by the clock that file times come from.
    pub began_at: i64,
    /// The write roots and what was protected in them, each after those above it.
    pub regions: Vec<(OsString, Was)>,
    pub links: Vec<OsString>,
    /// Whether the journal would have told of a ref that moved.
    pub is_mediated: bool,
    pub write_grants: Vec<OsString>,
    pub granted: Vec<OsString>,
    pub configs: Vec<(OsString, Vec<File>)>,
    pub repositories: Vec<Repository>,
}

/// What a path was to the commands of a baseline.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Was {
    Writable,
    /// A floor, with its inode and time of birth, by which it is known after the user has moved it.
    Floor(u64, u64),
    Closed,
}

#[derive(Serialize, Deserialize)]
pub struct Repository {
    pub common: OsString,
    pub top: OsString,
    pub loose: Vec<String>,
    /// The files beside this one that hold its other tips. Those are many, and seldom change.
    pub lists: Vec<String>,
}

/// Something that happened after the `Header` was written.
#[derive(Serialize, Deserialize)]
pub enum Line {
    /// A floor was lifted, and held these files. It replaces an earlier line for that floor.
    Lifted(OsString, Vec<File>),
    Accepted(OsString),
    Granted(OsString),
    MovedRefs,
    Fetched,
    /// The guard is about to move `path` to `kept_at`.
    Taking {
        path: OsString,
        reason: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replaced_mask: bool,
        kept_at: OsString,
    },
}

#[derive(Serialize, Deserialize)]
pub struct File {
    path: OsString,
    /// In Base64.
    bytes: Option<String>,
    is_link: bool,
    mode: u32,
    /// Its inode, its size, and the seconds and nanoseconds of its ctime.
    stamp: (u64, u64, i64, i64),
    has_other_names: bool,
}

pub fn paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<OsString> {
    paths.into_iter().map(Into::into).collect()
}

pub fn files(contents: &Contents) -> Vec<File> {
    let file = |(path, state): (&PathBuf, &FileState)| File {
        path: path.into(),
        bytes: state.version.as_ref().map(|version| STANDARD.encode(&version.bytes)),
        is_link: state.version.as_ref().is_some_and(|version| version.is_link),
        mode: state.mode,
        stamp: (
            state.stamp.inode,
            state.stamp.size,
            state.stamp.changed / SECOND,
            state.stamp.changed % SECOND,
        ),
        has_other_names: state.has_other_names,
    };
    contents.iter().map(file).collect()
}

pub fn contents(files: &[File]) -> Contents {
    let entry = |file: &File| {
        let bytes = file.bytes.as_ref().and_then(|text| STANDARD.decode(text).ok());
        let (inode, size, seconds, nanos) = file.stamp;
        let changed = seconds.saturating_mul(SECOND).saturating_add(nanos);
        let state = FileState {
            version: bytes.map(|bytes| Version { bytes, is_link: file.is_link }),
            mode: file.mode,
            stamp: Stamp { inode, size, modified: 0, changed },
            has_other_names: file.has_other_names,
        };
        (Path::new(&file.path).to_owned(), state)
    };
    files.iter().map(entry).collect()
}
