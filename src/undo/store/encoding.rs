//! How entries and changes are written in the store. This is a stored format: add, and change nothing.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::fs::{Attributes, Stamp};
use crate::undo::entry::{AttributeSet, Change, Class, Entry, Kind, Role, Totals};

// An entry's flags.
const IS_RACY: u8 = 1;
const HAS_LINKS: u8 = 2;
const HAS_USUAL_ATTRIBUTES: u8 = 4;
/// The hash of the attributes follows that of the content.
const HAS_SAVED_ATTRIBUTES: u8 = 8;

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
        let (of_attributes, saved) = match self.attributes {
            AttributeSet::Unknown => (0, None),
            AttributeSet::Usual => (HAS_USUAL_ATTRIBUTES, None),
            AttributeSet::Saved(hash) => (HAS_SAVED_ATTRIBUTES, Some(hash)),
        };
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(self.racy, IS_RACY) | flag(self.has_links, HAS_LINKS) | of_attributes;
        out.extend([self.kind as u8, self.class as u8, flags]);
        out.extend(self.mode.to_le_bytes());
        out.extend(self.hash);
        out.extend(saved.iter().flatten());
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
        let [kind, class, flags] = take(bytes)?;
        let mode = u32::from_le_bytes(take(bytes)?);
        let hash = take(bytes)?;
        let attributes = match flags & (HAS_USUAL_ATTRIBUTES | HAS_SAVED_ATTRIBUTES) {
            0 => AttributeSet::Unknown,
            HAS_USUAL_ATTRIBUTES => AttributeSet::Usual,
            _ => AttributeSet::Saved(take(bytes)?),
        };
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
        entry.attributes = attributes;
        entry.racy = flags & IS_RACY != 0;
        entry.has_links = flags & HAS_LINKS != 0;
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
            Role::Table(dir) => (8, Some(dir)),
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
            8 => Role::Table(path()?),
            _ => return None,
        };
        let (before, after) = Stored::read(bytes)?;
        Some(Self { path: own, before, after, role })
    }
}

impl Stored for Attributes {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.owner, self.group].iter().flat_map(|id| id.to_le_bytes()));
        for (name, value) in &self.values {
            (name.clone(), OsString::from_vec(value.clone())).write(out);
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let owner = u32::from_le_bytes(take(bytes)?);
        let group = u32::from_le_bytes(take(bytes)?);
        let values = Vec::<(OsString, OsString)>::read(bytes)?.into_iter();
        let values = values.map(|(name, value)| (name, value.into_vec())).collect();
        Some(Self { owner, group, values })
    }
}
