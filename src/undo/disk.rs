//! The user's files as they are now, reached through no link.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::Path;

use super::entry::{Change, Class, Entry, Kind, Role};
use super::git_state::{self, REF_MODE};
use super::scan;
use super::vault::Vault;
use crate::fs::files::{self, Handle};
use crate::policy::names::Names;
use crate::problem::Problem;

/// A larger file with a credential's name is taken for a mask, unread.
const MAX_CREDENTIAL: u64 = 16 << 20;

pub struct Disk<'a> {
    pub vault: &'a Vault,
    pub host: OwnedFd,
    pub names: &'a Names,
}

impl Disk<'_> {
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Problem> {
        let Ok(file) = Handle::open(&self.host, path).and_then(|handle| handle.reader()) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        file.take(1 << 30)
            .read_to_end(&mut bytes)
            .map_err(|error| Problem::caused(format!("cannot read {}", path.display()), &error))?;
        Ok(Some(bytes))
    }

    /// What is at a change's path. A file is saved on the way.
    pub fn observe(&self, change: &Change) -> Result<Option<Entry>, Problem> {
        let (path, class) =
            (&change.path, change.either().map_or(Class::Work, |entry| entry.class));
        if let Role::Ref(git_dir) = &change.role {
            return git_state::read_ref(git_dir, path, &|path| self.read(path))?
                .map(|bytes| self.vault.put_bytes(&bytes, class, REF_MODE))
                .transpose();
        }
        let handle = match Handle::open(&self.host, path) {
            Ok(handle) => handle,
            Err(error) if files::is_unreachable(&error) => return Ok(None),
            // Not knowing what is there must never read as "nothing is".
            Err(_) => {
                return Ok(Some(Entry::new(
                    Kind::Unreadable,
                    class,
                    0,
                    [0; 32],
                    Default::default(),
                )));
            }
        };
        let found = scan::bare(Kind::Masked, class, &handle.metadata);
        let known = [&change.after, &change.before].map(Option::as_ref);
        if let Some(unheld) = known.iter().flatten().find(|known| {
            !known.is_held()
                && known.is_dir() == found.is_dir()
                && known.stamp.inode == found.stamp.inode
        }) {
            return Ok(Some(Entry { kind: unheld.kind, ..found }));
        }
        if handle.metadata.is_dir() {
            return Ok(Some(Entry { kind: Kind::Folder, ..found }));
        }
        // A file with a credential's name may hold one by now, unless it is a version that we know.
        let is_masked = known.iter().flatten().any(|known| known.kind == Kind::Masked);
        if is_masked
            || (class == Class::Work
                && path
                    .file_name()
                    .is_some_and(|name| self.names.credential(name.as_ref(), false).is_some())
                && handle.metadata.is_file())
        {
            let bytes = (handle.metadata.len() < MAX_CREDENTIAL)
                .then(|| self.read(path))
                .transpose()?
                .flatten();
            let versions = known
                .iter()
                .flatten()
                .filter(|known| known.kind == Kind::File)
                .map(|known| self.vault.read(known))
                .collect::<Result<Vec<_>, _>>()?;
            if bytes.is_none() || !versions.contains(&bytes) {
                return Ok(Some(found));
            }
        }
        let hint = known
            .into_iter()
            .flatten()
            .find(|known| known.stamp.of_content() == found.stamp.of_content());
        scan::save(self.vault, &handle, class, hint, scan::megabytes(self.vault.settings.max_mb))
            .map(Some)
    }

    pub fn anchor(&self, git_dir: &Path) -> Result<Entry, Problem> {
        git_state::anchor(git_dir, &|path| self.read(path))
    }
}
