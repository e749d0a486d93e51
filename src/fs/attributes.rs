//! Gives a new file the owner, access control list (ACL) and extended attributes of the one that it replaces.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};

use xattr::FileExt;

use super::files::{self, Handle};

const ACL: &str = "system.posix_acl_access";
/// These vouch for the old bytes, and an ordinary write drops or renews them too.
const OF_THE_CONTENT: [&str; 3] = ["security.capability", "security.ima", "security.evm"];

/// Copies all that it can, and returns the first failure. The caller sets the mode afterwards,
/// since a change of owner or of ACL changes it.
pub fn copy(old: &Handle, new: &File) -> io::Result<()> {
    let mut copied = copy_owner(old, new);
    let path = files::proc_path(old.as_fd());
    // A file system without attributes has none to lose.
    let names: Vec<OsString> = xattr::list_deref(&path).into_iter().flatten().collect();
    let copy_one = |name: &OsString| match xattr::get_deref(&path, name)? {
        Some(value) => new.set_xattr(name, &value),
        None => Ok(()),
    };
    for name in &names {
        if name != ACL && !OF_THE_CONTENT.iter().any(|skipped| name == skipped) {
            copied = copied.and(copy_one(name));
        }
    }
    // The ACL comes last, since it may take away the right to set the others.
    match names.iter().find(|name| *name == ACL) {
        Some(acl) => copied.and(copy_one(acl)),
        // The folder's default ACL would open the new file to people whom the old one kept out.
        None if matches!(new.get_xattr(ACL), Ok(Some(_))) => copied.and(new.remove_xattr(ACL)),
        None => copied,
    }
}

fn copy_owner(old: &Handle, new: &File) -> io::Result<()> {
    let group = Some(old.metadata.gid());
    fchown(new, Some(old.metadata.uid()), group).inspect_err(|_| {
        // Only root can give a file away, but any member can keep its group.
        let _ = fchown(new, None, group);
    })
}
