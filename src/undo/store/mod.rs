//! Undo's store in the data folder, which several Backstays share. Contents are compressed blobs
//! under their hashes, in SQLite.
//!
//! Start at `BlobStore::put` and `BlobStore::commit`. `records` has the tables of turns and
//! operations, `encoding` the format of entries, and `collect` removes what is old.
//!
//! Blobs are rows so that one transaction makes a snapshot durable, where a file for each would need a
//! flush each. A folder's tree holds its entries' stamps, so the last snapshot is also the stat cache.

pub mod collect;
pub mod encoding;
pub mod layout;
mod locks;
pub mod records;
mod room;
mod waits;
mod whole_files;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use encoding::Stored;
use layout::folder;
pub use locks::ExclusiveLock;
pub use room::{megabytes, release_if_full};
pub use waits::Waits;

use super::entry::{AttributeSet, Class, ContentId, Entry, Hash, Kind, Tree};
use crate::config::UndoSettings;
use crate::diagnostics::OrLog;
use crate::fs::{Attributes, Stamp};
use crate::problem::Problem;
use crate::secrets::stored;
use crate::store::{Database, Format};

const FORMAT: Format = Format {
    file: "undo.db",
    migrations: &[include_str!("format-1.sql"), include_str!("format-2.sql")],
    shrinks: true,
};
/// A larger file is a list of chunks, so that memory stays bounded and a small change stores little.
pub const CHUNK: usize = 1 << 20;
/// Blobs wait in memory up to this size, so that another instance is locked out only briefly.
const BATCH: usize = 8 << 20;

pub struct BlobStore {
    db: Database,
    pub folder: PathBuf,
    pub settings: UndoSettings,
    waits: Arc<Waits>,
    waiting: RefCell<HashMap<Hash, Vec<u8>>>,
    waiting_bytes: Cell<usize>,
    /// Whether blobs were written since the disk was last flushed.
    unsynced: Cell<bool>,
    packer: RefCell<zstd::bulk::Compressor<'static>>,
    unpacker: RefCell<zstd::bulk::Decompressor<'static>>,
    /// The folders in which `child` last looked, the latest at the end.
    recent_trees: RefCell<Vec<(Hash, Tree)>>,
}

/// The bytes that the store's contents take on disk.
pub fn size_on_disk(data: &Path) -> u64 {
    size_of_files(&folder(data)) + size_of_files(&folder(data).join(layout::WHOLE_FILES))
}

fn size_of_files(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let counted = entries.filter(|entry| entry.file_name() != layout::RESERVE);
    counted.filter_map(|entry| entry.metadata().ok()).map(|found| found.len()).sum()
}

/// The hash that an entry has for a file with these bytes.
pub fn content_hash(bytes: &[u8]) -> Hash {
    let hash = |bytes: &[u8]| *blake3::hash(bytes).as_bytes();
    match bytes.len() {
        ..=CHUNK => hash(bytes),
        _ => hash(bytes.chunks(CHUNK).map(hash).collect::<Vec<_>>().as_flattened()),
    }
}

impl BlobStore {
    pub fn open(data: &Path, settings: UndoSettings, waits: Arc<Waits>) -> Result<Self, Problem> {
        let folder = folder(data);
        let no_codec = |error: io::Error| Problem::caused("cannot start the compressor", &error);
        Ok(Self {
            db: Database::open(&folder, &FORMAT)?,
            folder,
            settings,
            waits,
            waiting: RefCell::default(),
            waiting_bytes: Cell::new(0),
            unsynced: Cell::new(true),
            recent_trees: RefCell::default(),
            packer: RefCell::new(zstd::bulk::Compressor::new(1).map_err(no_codec)?),
            unpacker: RefCell::new(zstd::bulk::Decompressor::new().map_err(no_codec)?),
        })
    }

    /// For reading. All writing goes through `commit`.
    pub fn query<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        self.db.read(work)
    }

    /// Where a process's journal keeps files until its call has ended.
    pub fn kept_folder(&self, owner: &str) -> PathBuf {
        self.folder.join(format!("kept-{owner}"))
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Hash, Problem> {
        let hash = *blake3::hash(bytes).as_bytes();
        if !self.has(&hash)? {
            let packed = self
                .packer
                .borrow_mut()
                .compress(bytes)
                .map_err(|error| Problem::caused("cannot compress a file", &error))?;
            self.waiting_bytes.update(|sum| sum + packed.len() + 1024);
            self.waiting.borrow_mut().insert(hash, packed);
            if self.waiting_bytes.get() > BATCH {
                self.commit(false, |_| Ok(()))?;
            }
        }
        Ok(hash)
    }

    /// Stores the waiting blobs and what `work` writes, all or nothing. `durable` waits for the disk.
    pub fn commit<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        self.recent_trees.take();
        let waiting = self.waiting.take();
        let size = self.waiting_bytes.take();
        if size > 0 {
            self.unsynced.set(true);
        }
        let value = self.db.transaction_when_free(
            durable,
            self.waits.begin(waits::STORE_IS_BUSY),
            |db| {
                let mut insert = db.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?;
                waiting.iter().try_for_each(|blob| insert.execute(blob).map(drop))?;
                work(db)
            },
        )?;
        self.unsynced.update(|unsynced| unsynced && !durable);
        Ok(value)
    }

    pub fn needs_sync(&self) -> bool {
        self.unsynced.get() || self.waiting_bytes.get() > 0
    }

    /// `None` if it is missing or damaged. A damaged one is dropped, so that the next scan stores it again.
    fn get(&self, hash: &Hash) -> Result<Option<Vec<u8>>, Problem> {
        const LARGEST: usize = 1 << 30;
        let stored = || {
            self.query(|db| {
                db.prepare_cached("SELECT data FROM blobs WHERE hash = ?")?
                    .query_row([hash], |row| row.get::<_, Vec<u8>>(0))
                    .optional()
            })
        };
        let packed = self
            .waiting
            .borrow()
            .get(hash)
            .cloned()
            .map_or_else(stored, |packed| Ok(Some(packed)))?;
        let bytes = packed.and_then(|packed| {
            let size = zstd::zstd_safe::get_frame_content_size(&packed).ok()??;
            self.unpacker.borrow_mut().decompress(&packed, (size as usize).min(LARGEST)).ok()
        });
        let bytes = bytes.filter(|bytes| blake3::hash(bytes).as_bytes() == hash);
        if bytes.is_none() {
            let wait = self.waits.begin(waits::STORE_IS_BUSY);
            self.db.transaction_when_free(false, wait, |db| {
                db.execute("DELETE FROM blobs WHERE hash = ?", [hash])?;
                db.execute("DELETE FROM heads", [])
            })?;
        }
        Ok(bytes)
    }

    /// The hash and size of what `reader` holds; `None` if it cannot be read, or holds a stored
    /// secret or over `limit` bytes.
    pub fn put_file(&self, reader: impl Read, limit: u64) -> Result<Option<ContentId>, Problem> {
        self.chunk_unless_secret(reader, limit, |chunk| self.put(chunk))
    }

    /// Like `put_file`, but the bytes are not stored.
    pub fn fingerprint(&self, reader: impl Read, limit: u64) -> Result<Option<ContentId>, Problem> {
        self.chunk_unless_secret(reader, limit, |chunk| Ok(*blake3::hash(chunk).as_bytes()))
    }

    fn chunk_unless_secret(
        &self,
        reader: impl Read,
        limit: u64,
        put: impl Fn(&[u8]) -> Result<Hash, Problem>,
    ) -> Result<Option<ContentId>, Problem> {
        let secrets = stored::loaded();
        let mut window = Vec::new();
        let mut is_secret = false;
        let stored = self.chunk(reader, limit, |chunk| {
            is_secret = is_secret || secrets.values.are_in_stream(&mut window, chunk);
            if is_secret { Ok(Hash::default()) } else { put(chunk) }
        })?;
        Ok(stored.filter(|_| !is_secret))
    }

    fn chunk(
        &self,
        reader: impl Read,
        limit: u64,
        mut put: impl FnMut(&[u8]) -> Result<Hash, Problem>,
    ) -> Result<Option<ContentId>, Problem> {
        let mut reader = reader;
        let mut hashes = Vec::new();
        let mut size = 0;
        let mut chunk = Vec::with_capacity(16 << 10);
        loop {
            chunk.clear();
            let Some(count) = reader.by_ref().take(CHUNK as u64).read_to_end(&mut chunk).or_warn()
            else {
                return Ok(None);
            };
            size += count as u64;
            if size > limit {
                return Ok(None);
            }
            if count > 0 || hashes.is_empty() {
                hashes.push(put(&chunk)?);
            }
            if count < CHUNK {
                let hash =
                    if let [only] = hashes[..] { only } else { self.put(hashes.as_flattened())? };
                return Ok(Some(ContentId { hash, size }));
            }
        }
    }

    /// An entry for bytes that no file holds yet.
    pub fn put_bytes(&self, bytes: &[u8], class: Class, mode: u32) -> Result<Entry, Problem> {
        let ContentId { hash, size } =
            self.chunk(bytes, u64::MAX, |chunk| self.put(chunk))?.ok_or_else(damaged)?;
        Ok(Entry::new(Kind::File, class, mode, hash, Stamp { size, ..Stamp::default() }))
    }

    /// The blobs that make up a file or link.
    fn chunks(&self, entry: &Entry) -> Result<Option<Vec<Hash>>, Problem> {
        if entry.stamp.size <= CHUNK as u64 {
            return Ok(Some(vec![entry.hash]));
        }
        Ok(self.get(&entry.hash)?.map(|list| list.as_chunks().0.to_vec()))
    }

    /// Hands over a file's bytes, each chunk verified, and says whether all were there.
    pub fn stream(
        &self,
        entry: &Entry,
        mut sink: impl FnMut(&[u8]) -> Result<(), Problem>,
    ) -> Result<bool, Problem> {
        let Some(hashes) = self.chunks(entry)? else { return Ok(false) };
        let mut whole = File::open(self.whole_file(&entry.hash, entry.stamp.size)).ok();
        for hash in hashes {
            let read = whole.as_ref().and_then(|file| Self::next_chunk(file, &hash));
            if read.is_none() && whole.take().is_some() {
                self.forget_whole_file(entry);
            }
            let Some(chunk) = read.map_or_else(|| self.get(&hash), |read| Ok(Some(read)))? else {
                return Ok(false);
            };
            sink(&chunk)?;
        }
        Ok(true)
    }

    pub fn read(&self, entry: &Entry) -> Result<Option<Vec<u8>>, Problem> {
        let mut bytes = Vec::new();
        let whole = self.stream(entry, |chunk| {
            bytes.extend(chunk);
            Ok(())
        })?;
        Ok(whole.then_some(bytes))
    }

    /// Whether a file's bytes were ever stored. The journal knows some by their hash alone.
    pub fn holds(&self, entry: &Entry) -> Result<bool, Problem> {
        Ok(self.has_blobs(entry)? || self.whole_file(&entry.hash, entry.stamp.size).exists())
    }

    /// Whether they were stored as blobs. A snapshot relies on no whole file, which may have another name.
    pub fn has_blobs(&self, entry: &Entry) -> Result<bool, Problem> {
        let Some(hashes) = self.chunks(entry)? else { return Ok(false) };
        hashes.iter().try_fold(true, |all, hash| Ok(all && self.has(hash)?))
    }

    /// The bytes of a file or link, where `read` would take a missing copy for damage.
    pub fn read_if_held(&self, entry: &Entry) -> Result<Option<Vec<u8>>, Problem> {
        if entry.is_held() && self.holds(entry)? { self.read(entry) } else { Ok(None) }
    }

    /// Like `read_if_held`, but only for a regular file of at most `limit` bytes.
    pub fn read_file(&self, entry: Option<Entry>, limit: u64) -> Result<Option<Vec<u8>>, Problem> {
        let file = entry.filter(|entry| entry.kind == Kind::File && entry.stamp.size <= limit);
        file.map_or(Ok(None), |file| self.read_if_held(&file))
    }

    /// A file of one chunk, by its hash alone.
    pub fn find(&self, hash: &Hash) -> Result<Option<Vec<u8>>, Problem> {
        if self.has(hash)? { self.get(hash) } else { Ok(None) }
    }

    /// Stores the attributes, if they could be read.
    pub fn put_attributes(&self, read: Option<Attributes>) -> Result<AttributeSet, Problem> {
        Ok(match read {
            None => AttributeSet::Unknown,
            Some(attributes) if attributes == Attributes::usual() => AttributeSet::Usual,
            Some(attributes) => AttributeSet::Saved(self.put(&attributes.encode())?),
        })
    }

    pub fn attributes(&self, entry: &Entry) -> Result<Option<Attributes>, Problem> {
        Ok(match entry.attributes {
            AttributeSet::Unknown => None,
            AttributeSet::Usual => Some(Attributes::usual()),
            AttributeSet::Saved(hash) => {
                Some(self.get(&hash)?.as_deref().and_then(Attributes::decode).ok_or_else(damaged)?)
            }
        })
    }

    fn has(&self, hash: &Hash) -> Result<bool, Problem> {
        Ok(self.waiting.borrow().contains_key(hash)
            || self.query(|db| {
                db.prepare_cached("SELECT 1 FROM blobs WHERE hash = ?")?.exists([hash])
            })?)
    }

    /// A folder's entries; none for anything else.
    pub fn tree(&self, entry: Option<&Entry>) -> Result<Tree, Problem> {
        match entry.filter(|entry| entry.kind == Kind::Folder) {
            Some(folder) => {
                self.get(&folder.hash)?.as_deref().and_then(Tree::decode).ok_or_else(damaged)
            }
            None => Ok(Tree::new()),
        }
    }

    /// One entry of a folder. To read a large folder anew for each of its names would take quadratic time.
    pub fn child(&self, folder: Option<&Entry>, name: &OsStr) -> Result<Option<Entry>, Problem> {
        const MAX_RECENT: usize = 32;
        let Some(folder) = folder.filter(|entry| entry.kind == Kind::Folder) else {
            return Ok(None);
        };
        let mut recent = self.recent_trees.borrow_mut();
        let tree = match recent.iter().position(|(hash, _)| *hash == folder.hash) {
            Some(at) => recent.remove(at).1,
            None => self.tree(Some(folder))?,
        };
        let child = super::entry::find(&tree, name).copied();
        if recent.len() == MAX_RECENT {
            recent.remove(0);
        }
        recent.push((folder.hash, tree));
        Ok(child)
    }
}

pub fn damaged() -> Problem {
    Problem::failed("a part of the undo store is missing or damaged")
        .fix("check the disk; the next turn takes a whole new snapshot")
}
