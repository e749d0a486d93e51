//! The names in a folder that the snapshot left out, one level at a time.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use super::PreImages;
use crate::diagnostics::OrLog;
use crate::fs::Attributes;
use crate::fs::files::Handle;
use crate::fs::observer::LossCause;
use crate::undo::entry::{Class, Entry, Kind};
use crate::undo::snapshot::scan::bare;
use crate::undo::store::encoding::Stored;

/// A folder's entries, each with its target if it is a link, and otherwise with its encoded attributes.
pub type Listing = Vec<(OsString, (Entry, OsString))>;

impl PreImages {
    /// Notes what a left-out folder holds, before any name in it changes.
    pub(super) fn open(&mut self, path: &Path, folder: &Handle) -> Result<(), LossCause> {
        let inode = folder.metadata.ino();
        let Some(class) = self
            .class_of(folder)
            .filter(|_| folder.metadata.is_dir() && !self.opened.contains(&inode))
        else {
            return Ok(());
        };
        let listing = self.list(path, folder, class).or_log().ok_or(LossCause::Unreadable)?;
        self.write(listing.encode().as_slice(), &self.place("list", inode))?;
        self.learn(inode, &listing);
        Ok(())
    }

    pub(super) fn learn(&mut self, inode: u64, listing: &Listing) {
        self.opened.insert(inode);
        let entries = listing
            .iter()
            .map(|(_, (entry, _))| entry)
            .filter(|entry| entry.kind == Kind::TooLarge);
        self.left_out
            .extend(entries.map(|entry| ((entry.stamp.inode, entry.is_dir()), entry.class)));
    }

    pub fn list(&self, path: &Path, folder: &Handle, class: Class) -> io::Result<Listing> {
        let mut listing = Listing::new();
        for (name, _) in folder.entries()? {
            let child = match Handle::open(folder, name.as_ref()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                other => other?,
            };
            let kind = match child.metadata.file_type() {
                _ if self.is_masked(&path.join(&name), &child) => Kind::Masked,
                kind if kind.is_symlink() => Kind::Link,
                kind if kind.is_dir() || kind.is_file() => Kind::TooLarge,
                _ => Kind::Special,
            };
            let detail = match child.link_target()? {
                Some(target) => target.into(),
                None => OsString::from_vec(
                    Attributes::of(&child).map(|it| it.encode()).unwrap_or_default(),
                ),
            };
            listing.push((name, (bare(kind, class, &child.metadata), detail)));
        }
        listing.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(listing)
    }

    pub fn listing(&self, inode: u64) -> Option<Listing> {
        Listing::decode(&fs::read(self.place("list", inode)).ok()?)
    }
}
