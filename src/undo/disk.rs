//! The user's files as they are now, reached through no link. A restore compares what it finds here
//! with what the turn left, and so tells what the user has changed since.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::entry::{Change, Class, Entry, Kind, Role};
use super::git::refs::{REF_MODE, RefStore, Refs};
use super::git::whole_index;
use super::restore::merge::MAX_MERGED;
use super::snapshot::scan::{self, Limits};
use super::store::{BlobStore, megabytes};
use crate::fs::files::{self, Handle};
use crate::policy::names::Names;
use crate::problem::Problem;
use crate::workspace::Workspace;

/// A larger file with a credential's name is taken for a mask, unread.
const MAX_CREDENTIAL: u64 = 16 << 20;

pub struct Disk<'a> {
    pub blobs: &'a BlobStore,
    pub host: OwnedFd,
    pub project: &'a Path,
    pub refs: Refs,
    names: Names,
}

impl<'a> Disk<'a> {
    pub fn open(blobs: &'a BlobStore, workspace: &'a Workspace) -> Result<Self, Problem> {
        let names = Names::new(&workspace.settings.sandbox, &workspace.dirs)
            .map_err(|error| Problem::caused("cannot read the masks", &error))?;
        let host = files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?;
        Ok(Self { blobs, host, project: &workspace.project.path, refs: Refs::default(), names })
    }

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

    /// What is at a change's path. A file is saved on the way, but if it is large or room is short, only as it is replaced.
    pub fn observe(&self, change: &Change) -> Result<Option<Entry>, Problem> {
        let class = change.either().map_or(Class::Work, |entry| entry.class);
        let read = |path: &Path| self.read(path);
        match &change.role {
            Role::Ref(git_dir) => {
                let value = self.refs.get(git_dir, &change.path, &read)?;
                value.map(|bytes| self.blobs.put_bytes(&bytes, class, REF_MODE)).transpose()
            }
            Role::Index(git_dir) => {
                whole_index(self.blobs, git_dir, self.observe_file(change, class)?, &read)
            }
            _ => self.observe_file(change, class),
        }
    }

    fn observe_file(&self, change: &Change, class: Class) -> Result<Option<Entry>, Problem> {
        let path = &change.path;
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
        // The turn left a large file that was not read again, and a copy is to replace it.
        let is_replaced = change.before.is_some_and(|wanted| wanted.kind == Kind::File);
        if let Some(left_out) = known.iter().flatten().find(|known| {
            !(known.is_held() || (is_replaced && known.kind == Kind::TooLarge && !known.is_dir()))
                && known.is_dir() == found.is_dir()
                && known.stamp.inode == found.stamp.inode
        }) {
            return Ok(Some(Entry { kind: left_out.kind, ..found }));
        }
        if handle.metadata.is_dir() {
            let folder = Entry { kind: Kind::Folder, ..found };
            return scan::with_attributes(self.blobs, &handle, folder).map(Some);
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
                .map(|known| self.blobs.read_if_held(known))
                .collect::<Result<Vec<_>, _>>()?;
            if bytes.is_none() || !versions.contains(&bytes) {
                return Ok(Some(found));
            }
        }
        let hint = known
            .into_iter()
            .flatten()
            .find(|known| known.stamp.of_content() == found.stamp.of_content());
        let stored = match class {
            Class::Git => u64::MAX,
            _ => self.blobs.room_for_undo().min(MAX_MERGED),
        };
        let limits = Limits { read: megabytes(self.blobs.settings.max_mb), stored };
        let entry = scan::save(self.blobs, &handle, class, hint, limits)?;
        scan::with_attributes(self.blobs, &handle, entry).map(Some)
    }

    pub fn ref_store(&self, git_dir: &Path) -> Result<Rc<RefStore>, Problem> {
        self.refs.store(git_dir, &|path| self.read(path))
    }

    pub fn anchor(&self, git_dir: &Path) -> Result<Entry, Problem> {
        self.refs.anchor(git_dir, &|path| self.read(path))
    }

    pub fn branch(&self, git_dir: &Path) -> Result<Option<PathBuf>, Problem> {
        self.refs.branch(git_dir, &|path| self.read(path))
    }
}
