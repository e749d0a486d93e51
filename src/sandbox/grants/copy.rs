//! Copies a tree with its links, modes and times.

use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use crate::fs::files::{self, Handle};
use crate::fs::{Content, replace};

pub fn copy_tree(from: &Handle, folder: &Handle, name: &Path, depth: usize) -> io::Result<()> {
    if let Some(target) = from.link_target()? {
        return Ok(replace(folder, name.as_os_str(), Content::link_to(&target), None)?);
    }
    if !from.metadata.is_dir() {
        let copy = Content::copy_of(from).mode(from.metadata.permissions().mode() & 0o777);
        return Ok(replace(folder, name.as_os_str(), copy.edit(), None)?);
    }
    if depth > 100 {
        return Err(io::Error::other("its folders nest too deeply"));
    }
    let made = files::make_folders(folder, name)?;
    for (name, _) in from.entries()? {
        copy_tree(&Handle::open(from, name.as_ref())?, &made, name.as_ref(), depth + 1)?;
    }
    // A tool that closes its folder to others has a reason to.
    let mode = from.metadata.permissions().mode() & 0o777;
    fs::set_permissions(files::proc_path(made.as_fd()), fs::Permissions::from_mode(mode))
}
