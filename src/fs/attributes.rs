//! What a file is beyond its bytes and its mode: its owner, its access control list (ACL) and its
//! extended attributes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, chown};

use nix::unistd::{getegid, geteuid};

use super::files::{self, Handle};
use crate::diagnostics::OrLog;

const ACL: &str = "system.posix_acl_access";
/// An ordinary write drops this one, since it vouches for the old bytes.
const CAPABILITY: &str = "security.capability";
/// The kernel renews these itself.
const MEASUREMENTS: [&str; 2] = ["security.ima", "security.evm"];

#[derive(Debug, Clone, PartialEq)]
pub struct Attributes {
    pub owner: u32,
    pub group: u32,
    /// The extended attributes. An ACL is one of them.
    pub values: BTreeMap<OsString, Vec<u8>>,
}

impl Attributes {
    /// Those of a file that we make in an ordinary folder.
    pub fn usual() -> Self {
        Self { owner: geteuid().as_raw(), group: getegid().as_raw(), values: BTreeMap::new() }
    }

    pub fn of(file: &Handle) -> io::Result<Self> {
        let path = files::proc_path(file.as_fd());
        let mut values = BTreeMap::new();
        // A file system without attributes has none to lose.
        for name in xattr::list_deref(&path).into_iter().flatten() {
            if !MEASUREMENTS.iter().any(|skipped| name == *skipped) {
                values.extend(xattr::get_deref(&path, &name)?.map(|value| (name, value)));
            }
        }
        Ok(Self { owner: file.metadata.uid(), group: file.metadata.gid(), values })
    }

    /// Gives a file these and no others, as far as our rights go. The caller sets the mode
    /// afterwards, since a change of owner or of ACL changes it.
    pub fn restore(&self, file: BorrowedFd) -> io::Result<()> {
        let is_beyond_our_rights = |error: &io::Error| {
            use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
            matches!(error.kind(), PermissionDenied | Unsupported | InvalidInput)
        };
        self.set(file).into_iter().find(|error| !is_beyond_our_rights(error)).map_or(Ok(()), Err)
    }

    /// Sets all that it can, and returns the failures.
    fn set(&self, file: BorrowedFd) -> Vec<io::Error> {
        let path = files::proc_path(file);
        let mut results =
            vec![chown(&path, Some(self.owner), Some(self.group)).inspect_err(|_| {
                // Only root can give a file away, but any member can keep its group.
                chown(&path, None, Some(self.group)).or_log();
            })];
        // A folder's default ACL would open a new file to people whom the old one kept out. A
        // security module's label cannot be removed.
        let is_unwanted = |name: &OsString| {
            !self.values.contains_key(name) && !name.as_encoded_bytes().starts_with(b"security.")
        };
        let present = xattr::list_deref(&path).into_iter().flatten();
        results.extend(present.filter(is_unwanted).map(|name| xattr::remove_deref(&path, name)));
        // The ACL comes last, since it may take away the right to set the others.
        let (acl, others): (Vec<_>, Vec<_>) =
            self.values.iter().partition(|(name, _)| *name == ACL);
        let ordered = others.into_iter().chain(acl);
        results.extend(ordered.map(|(name, value)| xattr::set_deref(&path, name, value)));
        results.into_iter().filter_map(Result::err).collect()
    }
}

/// Gives new bytes the attributes of the file that they replace. Says whether they got all.
pub(super) fn copy(old: &Handle, new: &File) -> bool {
    Attributes::of(old).or_warn().is_some_and(|mut attributes| {
        attributes.values.remove(OsStr::new(CAPABILITY));
        attributes.set(new.as_fd()).is_empty()
    })
}
