//! What undo knows of one path, and how that is stored. The encoding is a stored format.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub type Hash = [u8; 32];
/// A folder's entries, sorted by name. With their stamps, they are the stat cache as well.
pub type Tree = Vec<(OsString, Entry)>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    pub class: Class,
    /// The whole `st_mode`.
    pub mode: u32,
    /// Of a file's bytes, a link's target or a folder's tree.
    pub hash: Hash,
    pub stamp: Stamp,
    /// It changed so close to the scan that another change could have left the same stamp.
    pub racy: bool,
    pub totals: Totals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Link,
    Folder,
    // Of the rest, only the stamp is known.
    Masked,
    TooLarge,
    Unreadable,
    /// A socket, a FIFO or a device.
    Special,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Work,
    Ignored,
    Git,
    Objects,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

/// Sums over an entry and all below it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub entries: u64,
    pub ignored_bytes: u64,
    /// Those that are too large or unreadable.
    pub gaps: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub role: Role,
}

/// What a changed path means to git. A path in a role is a git folder.
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Plain,
    /// A git folder that was made or removed whole.
    Repository,
    /// Loose or packed.
    Ref(PathBuf),
    Index(PathBuf),
    /// Such as `HEAD`, or the state of a rebase.
    Control(PathBuf),
    /// A reflog or an object: restored if untouched since, and otherwise left without a word.
    Aside,
    /// An older file that was moved here from where no snapshot reaches, so this is its only copy.
    Arrival,
    /// No file: the entries' hashes say where the git folder's `HEAD` stood.
    Anchor,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self::new(
            metadata.ino(),
            metadata.len(),
            (metadata.mtime(), metadata.mtime_nsec()),
            (metadata.ctime(), metadata.ctime_nsec()),
        )
    }

    pub fn new(inode: u64, size: u64, modified: (i64, i64), changed: (i64, i64)) -> Self {
        let nanoseconds = |(seconds, rest): (i64, i64)| {
            seconds.saturating_mul(1_000_000_000).saturating_add(rest)
        };
        Self { inode, size, modified: nanoseconds(modified), changed: nanoseconds(changed) }
    }

    /// What a rename or a `chmod` leaves alone.
    pub fn of_content(self) -> (u64, u64, i64) {
        (self.inode, self.size, self.modified)
    }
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
        Self { kind, class, mode, hash, stamp, racy: false, totals }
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

    /// The same but for the mode. A folder's content is its entries' business.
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
            a.same_content(b) && (a.mode == b.mode || !(a.is_held() && b.is_held()))
        }
        _ => a.is_none() && b.is_none(),
    }
}

pub fn find<'a>(tree: &'a Tree, name: &OsStr) -> Option<&'a Entry> {
    tree.binary_search_by(|(known, _)| known.as_os_str().cmp(name)).ok().map(|at| &tree[at].1)
}

impl Change {
    /// The entry that says what kind of path this is.
    pub fn either(&self) -> Option<&Entry> {
        self.after.as_ref().or(self.before.as_ref())
    }
}

/// A value in the store: little-endian numbers, and lengths before bytes.
pub trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(bytes: &mut &[u8]) -> Option<Self>;

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        Self::read(&mut bytes).filter(|_| bytes.is_empty())
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

const KINDS: [Kind; 7] = [
    Kind::File,
    Kind::Link,
    Kind::Folder,
    Kind::Masked,
    Kind::TooLarge,
    Kind::Unreadable,
    Kind::Special,
];
const CLASSES: [Class; 4] = [Class::Work, Class::Ignored, Class::Git, Class::Objects];

impl Stored for Entry {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.kind as u8, self.class as u8, u8::from(self.racy)]);
        out.extend(self.mode.to_le_bytes());
        out.extend(self.hash);
        let Stamp { inode, size, modified, changed } = self.stamp;
        let totals = [self.totals.entries, self.totals.ignored_bytes, self.totals.gaps];
        for number in [inode, size, modified.cast_unsigned(), changed.cast_unsigned()]
            .iter()
            .chain(if self.kind == Kind::Folder { &totals[..] } else { &[] })
        {
            out.extend(number.to_le_bytes());
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let [kind, class, racy] = take(bytes)?;
        let (mode, hash) = (u32::from_le_bytes(take(bytes)?), take(bytes)?);
        let mut number = || take(bytes).map(u64::from_le_bytes);
        let stamp = Stamp {
            inode: number()?,
            size: number()?,
            modified: number()?.cast_signed(),
            changed: number()?.cast_signed(),
        };
        let mut entry = Self::new(
            *KINDS.get(usize::from(kind))?,
            *CLASSES.get(usize::from(class))?,
            mode,
            hash,
            stamp,
        );
        entry.racy = racy != 0;
        if entry.kind == Kind::Folder {
            entry.totals = Totals { entries: number()?, ignored_bytes: number()?, gaps: number()? };
        }
        Some(entry)
    }
}

impl Stored for OsString {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend((self.len() as u32).to_le_bytes());
        out.extend(self.as_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = u32::from_le_bytes(take(bytes)?);
        Some(OsStr::from_bytes(bytes.split_off(..length as usize)?).to_owned())
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(self.is_some()));
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if take(bytes)? == [0] { Some(None) } else { T::read(bytes).map(Some) }
    }
}

/// A list runs to the end of its bytes.
impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| T::read(bytes))).collect()
    }
}

impl Stored for Change {
    fn write(&self, out: &mut Vec<u8>) {
        let (tag, git_dir) = match &self.role {
            Role::Plain => (0, None),
            Role::Repository => (1, None),
            Role::Ref(dir) => (2, Some(dir)),
            Role::Index(dir) => (3, Some(dir)),
            Role::Control(dir) => (4, Some(dir)),
            Role::Aside => (5, None),
            Role::Anchor => (6, None),
            Role::Arrival => (7, None),
        };
        out.push(tag);
        [&self.path]
            .into_iter()
            .chain(git_dir)
            .for_each(|path| path.as_os_str().to_owned().write(out));
        (self.before, self.after).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let [tag] = take(bytes)?;
        let mut path = || OsString::read(bytes).map(PathBuf::from);
        let own = path()?;
        let role = match tag {
            0 => Role::Plain,
            1 => Role::Repository,
            2 => Role::Ref(path()?),
            3 => Role::Index(path()?),
            4 => Role::Control(path()?),
            5 => Role::Aside,
            6 => Role::Anchor,
            7 => Role::Arrival,
            _ => return None,
        };
        let (before, after) = Stored::read(bytes)?;
        Some(Self { path: own, before, after, role })
    }
}
