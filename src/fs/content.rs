//! What `replace` puts at a name, and the few ways in which its callers differ.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::attributes::Attributes;
use super::files::{Handle, Identity};

/// Writes a file's bytes. It may be called twice, and starts afresh each time.
pub type Fill<'a> = &'a dyn Fn(&mut File) -> io::Result<()>;

pub(super) enum Body<'a> {
    File(Source<'a>),
    Link(&'a Path),
    Fifo,
    NameOf(&'a Handle),
}

pub(super) enum Source<'a> {
    Bytes(&'a [u8]),
    Copy(&'a Handle),
    Fill(Fill<'a>),
}

/// The new version of a name. Unless it is an `edit`, it takes the place of any file or link. Other
/// names of the old file keep the old bytes, but for `under_all_names_of`.
pub struct Content<'a> {
    pub(super) body: Body<'a>,
    pub(super) mode: Option<u32>,
    pub(super) attributes: Option<&'a Attributes>,
    pub(super) modified: Option<SystemTime>,
    pub(super) temporary: Option<&'static str>,
    pub(super) is_edit: bool,
    pub(super) all_names_of: Option<Identity>,
    pub(super) is_durable: bool,
    pub(super) must_be_new: bool,
}

impl<'a> Content<'a> {
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::of(Body::File(Source::Bytes(bytes)))
    }

    /// The bytes of a regular file.
    pub fn copy_of(file: &'a Handle) -> Self {
        Self::of(Body::File(Source::Copy(file)))
    }

    pub fn filled_by(fill: Fill<'a>) -> Self {
        Self::of(Body::File(Source::Fill(fill)))
    }

    pub fn link_to(target: &'a Path) -> Self {
        Self::of(Body::Link(target))
    }

    /// A hard link to another file, which stays as it is.
    pub fn name_of(file: &'a Handle) -> Self {
        Self::of(Body::NameOf(file))
    }

    pub fn fifo() -> Self {
        Self::of(Body::Fifo)
    }

    fn of(body: Body<'a>) -> Self {
        Self {
            body,
            mode: None,
            attributes: None,
            modified: None,
            temporary: None,
            is_edit: false,
            all_names_of: None,
            is_durable: false,
            must_be_new: false,
        }
    }

    /// With none, a file keeps its mode, and a new one gets the usual mode.
    pub fn mode(self, mode: impl Into<Option<u32>>) -> Self {
        Self { mode: mode.into(), ..self }
    }

    /// With none, a file keeps those that it has.
    pub fn attributes(self, attributes: Option<&'a Attributes>) -> Self {
        Self { attributes, ..self }
    }

    /// With none, the file counts as modified now.
    pub fn modified(self, time: impl Into<Option<SystemTime>>) -> Self {
        Self { modified: time.into(), ..self }
    }

    /// Uses this temporary name and not a random one, so that a second try removes what a kill left.
    pub fn by_way_of(self, temporary: &'static str) -> Self {
        Self { temporary: Some(temporary), ..self }
    }

    /// The new bytes reach the disk before they replace old ones, so a power cut leaves one or the other.
    pub fn durable(self) -> Self {
        Self { is_durable: true, ..self }
    }

    /// Fails if anything has the name.
    pub fn only_if_absent(self) -> Self {
        Self { must_be_new: true, ..self }
    }

    /// Saves as an editor does: durably, and only over a regular file that we may write. That file is
    /// written in place where a new one could not stand for it: it has an owner that we cannot give, or is
    /// a mount point, or its folder is read-only. A file with other names never is.
    pub fn edit(self) -> Self {
        Self { is_edit: true, ..self.durable() }
    }

    /// Lets an edit of this very file be made in place, so that its other names get it too.
    pub fn under_all_names_of(self, file: Option<Identity>) -> Self {
        Self { all_names_of: file, ..self }
    }
}

impl Source<'_> {
    pub(super) fn write_to(&self, file: &mut File) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => io::Write::write_all(file, bytes),
            Self::Copy(from) => io::copy(&mut from.reader()?, file).map(drop),
            Self::Fill(fill) => fill(file),
        }
    }
}
