//! Files that the store holds as they are, in `files/`, and not as blobs.
//!
//! The store gives such a file a name of its own, so taking it in needs no room. That is how what
//! the journal has kept survives a disk that could not hold it twice.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;

use super::layout::WHOLE_FILES;
use super::{BlobStore, CHUNK};
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::problem::Problem;
use crate::undo::entry::{ContentId, Entry, Hash};

/// The size tells a large file from a small one that holds the large one's list of chunks.
pub(super) fn name(hash: &Hash, size: u64) -> String {
    format!("{}-{size}", blake3::Hash::from_bytes(*hash).to_hex())
}

impl BlobStore {
    pub(super) fn whole_file(&self, hash: &Hash, size: u64) -> PathBuf {
        self.folder.join(WHOLE_FILES).join(name(hash, size))
    }

    /// Stores a file that the journal has kept, and that nothing writes any more. As `put_file`
    /// does, it gives the hash and the size.
    pub fn take_in(&self, mut file: File) -> Result<Option<ContentId>, Problem> {
        let Some(found) = file.metadata().or_warn() else { return Ok(None) };
        // A small file packs well, and through another name a file could change.
        let is_better_copied = found.len() <= CHUNK as u64 || found.nlink() > 1;
        if !is_better_copied || found.len() > self.room() {
            let Some(content) = self.fingerprint(&file, u64::MAX)? else { return Ok(None) };
            if self.link_in(&file, &content.hash, content.size).or_log().is_some() {
                return Ok(Some(content));
            }
        }
        file.rewind().or_warn().map_or(Ok(None), |()| self.put_file(file, u64::MAX))
    }

    /// Gives the file a name in the store, unless its content has one.
    pub fn link_in(&self, file: &File, hash: &Hash, size: u64) -> io::Result<()> {
        files::create_private_folder(&self.folder.join(WHOLE_FILES))?;
        match files::link(file.as_fd(), AT_FDCWD, &self.whole_file(hash, size)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            // The next durable commit flushes the name, and not the bytes.
            linked if size > CHUNK as u64 => linked.and_then(|()| file.sync_data()),
            linked => linked,
        }
    }

    /// The store's own file for an entry, if the disk lacks room for a second one.
    pub fn file_to_move_out(&self, entry: &Entry) -> Option<Handle> {
        let path = self.whole_file(&entry.hash, entry.stamp.size).canonicalize().ok();
        let path = path.filter(|_| entry.stamp.size > self.room())?;
        Handle::at(&path).ok().filter(|it| it.metadata.nlink() == 1)
    }

    /// Ends a move out of the store. Until then, other steps and a second try can still read the file here.
    pub fn let_go_if_moved_to(&self, path: &Path, entry: &Entry) {
        let own = files::identity(&self.whole_file(&entry.hash, entry.stamp.size));
        if own.is_some() && own == files::identity(path) {
            self.forget_whole_file(entry);
        }
    }

    pub fn forget_whole_file(&self, entry: &Entry) {
        fs::remove_file(self.whole_file(&entry.hash, entry.stamp.size)).or_log();
    }

    /// The next chunk of a whole file, if it still has this hash.
    pub(super) fn next_chunk(file: &File, hash: &Hash) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        file.take(CHUNK as u64).read_to_end(&mut chunk).or_warn()?;
        (blake3::hash(&chunk).as_bytes() == hash).then_some(chunk)
    }
}
