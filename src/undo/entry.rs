//! What undo knows of one path, and of a change to it.
//!
//! An entry is *held* if the store can bring it back. One that is too large or unreadable is known
//! by its stamp alone, and is a *gap* in its snapshot.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::fs::Stamp;

pub type Hash = [u8; 32];
/// A folder's entries, sorted by name. With their stamps, they are the stat cache as well.
pub type Tree = Vec<(OsString, Entry)>;

/// One path as a snapshot saw it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    pub class: Class,
    /// The whole `st_mode`.
    pub mode: u32,
    /// The hash of a file's bytes, a link's target or a folder's tree.
    pub hash: Hash,
    pub attributes: AttributeSet,
    pub stamp: Stamp,
    /// The file has hard links. Its other names have entries with the same inode.
    pub has_links: bool,
    /// The file changed so close to the scan that another change could have left the same stamp.
    pub racy: bool,
    pub totals: Totals,
}

/// A file's or folder's owner, ACL and extended attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttributeSet {
    /// A restore leaves those that it finds.
    Unknown,
    /// The file is ours, and has no ACL or attribute.
    Usual,
    Saved(Hash),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Link,
    Folder,
    // Of the rest, only the stamp is known.
    Masked,
    /// For the snapshot's limits, or for the room on the disk.
    TooLarge,
    Unreadable,
    /// A socket, a FIFO or a device.
    Special,
}

/// Whose a path is, which decides its share of the room and how its changes are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Work,
    Ignored,
    Git,
    Objects,
}

/// What the store knows a file's bytes by.
#[derive(Debug, Clone, Copy)]
pub struct ContentId {
    pub hash: Hash,
    pub size: u64,
}

/// Sums over an entry and all below it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub entries: u64,
    pub ignored_bytes: u64,
    /// The entries that are too large or unreadable.
    pub gaps: u64,
}

/// One path before and after. `None` stands for nothing being there.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub role: Role,
}

/// One file's change, from start to end.
pub struct FileChange {
    pub path: PathBuf,
    pub renamed_from: Option<PathBuf>,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// What a changed path means to git. A path in a role is a git folder.
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Plain,
    /// A git folder that was made or removed whole.
    Repository,
    /// Loose, packed or in a reftable.
    Ref(PathBuf),
    /// A file of a reftable. It counts only if the reftable came or went whole, and otherwise its refs do.
    Table(PathBuf),
    Index(PathBuf),
    /// Another part of git's state, such as `HEAD`, or the state of a rebase.
    Control(PathBuf),
    /// A reflog or an object: restored if untouched since, and otherwise left without a word.
    Aside,
    /// An older file that was moved here from where no snapshot reaches, so this is its only copy.
    Arrival,
    /// No file: the entries' hashes say where the git folder's `HEAD` stood.
    Anchor,
}

impl Entry {
    pub fn new(kind: Kind, class: Class, mode: u32, hash: Hash, stamp: Stamp) -> Self {
        let ignored_bytes =
            if kind == Kind::File && class == Class::Ignored { stamp.size } else { 0 };
        let totals = Totals {
            entries: 1,
            ignored_bytes,
            gaps: u64::from(matches!(kind, Kind::TooLarge | Kind::Unreadable)),
        };
        let attributes = AttributeSet::Unknown;
        Self { kind, class, mode, hash, attributes, stamp, has_links: false, racy: false, totals }
    }

    /// The same file with this content.
    pub fn holding(&self, content: ContentId) -> Self {
        let ContentId { hash, size } = content;
        let file = Self::new(Kind::File, self.class, self.mode, hash, Stamp { size, ..self.stamp });
        Self { attributes: self.attributes, has_links: self.has_links, ..file }
    }

    /// Like `holding`, for bytes that no file has had, such as a merge's. They have no old time to
    /// get back.
    pub fn holding_new(&self, content: ContentId) -> Self {
        Self { stamp: Stamp { modified: 0, ..self.stamp }, ..*self }.holding(content)
    }

    pub fn content(&self) -> ContentId {
        ContentId { hash: self.hash, size: self.stamp.size }
    }

    pub fn belongs_to_git(&self) -> bool {
        matches!(self.class, Class::Git | Class::Objects)
    }

    /// Git makes its files anew all the time, so theirs are restored and never compared.
    pub fn same_attributes(&self, other: &Self) -> bool {
        self.attributes == other.attributes
            || [self, other]
                .iter()
                .any(|it| it.attributes == AttributeSet::Unknown || it.belongs_to_git())
    }

    pub fn is_held(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link | Kind::Folder)
    }

    pub fn is_dir(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFDIR
    }

    /// A folder that its owner cannot look into, so that what it holds may be out of date.
    pub fn is_closed(&self) -> bool {
        self.kind == Kind::Folder && self.mode & 0o500 != 0o500 && self.totals.gaps > 0
    }

    /// Whether the two are the same but for the mode and the attributes. A folder's content is its
    /// entries' business.
    pub fn same_content(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (Kind::Folder, Kind::Folder) => true,
            _ if self.is_held() && other.is_held() => {
                (self.kind, self.hash) == (other.kind, other.hash)
            }
            _ => self.stamp.of_content() == other.stamp.of_content(),
        }
    }
}

pub fn same(a: Option<&Entry>, b: Option<&Entry>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => {
            let looks_same = a.mode == b.mode && a.same_attributes(b);
            a.same_content(b) && (looks_same || !(a.is_held() && b.is_held()))
        }
        _ => a.is_none() && b.is_none(),
    }
}

pub fn find<'a>(tree: &'a Tree, name: &OsStr) -> Option<&'a Entry> {
    tree.binary_search_by(|(known, _)| known.as_os_str().cmp(name)).ok().map(|at| &tree[at].1)
}

impl Change {
    pub fn differs(&self) -> bool {
        !same(self.before.as_ref(), self.after.as_ref())
    }

    /// The entry that says what kind of path this is.
    pub fn either(&self) -> Option<&Entry> {
        self.after.as_ref().or(self.before.as_ref())
    }
}
