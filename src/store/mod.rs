//! The SQLite store, `backstay.db`: projects, conversations, their events, the masks that follow
//! their files, and where content came from.
//!
//! Start with the tables, in `format-1.sql` and `format-2.sql`. `Store` has a file of queries for
//! each subject, and treats an event as JSON text. `database` opens and migrates the file, and also
//! serves undo's own database.

mod conversations;
mod database;
mod masks;
mod origins;
mod projects;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use conversations::WRAPPED;
pub use database::{Database, Format};
pub use masks::MaskRecord;
pub use projects::Project;

use crate::problem::Problem;

const FORMAT: Format = Format {
    file: "backstay.db",
    migrations: &[include_str!("format-1.sql"), include_str!("format-2.sql")],
    shrinks: false,
};

pub struct Store {
    db: Database,
}

impl Store {
    pub fn open(data: &Path) -> Result<Self, Problem> {
        Database::open(data, &FORMAT).map(|db| Self { db })
    }

    /// Opens the store only to look. Where there is none, it gives an empty one and makes no file.
    pub fn peek(data: &Path) -> Result<Self, Problem> {
        Database::peek(data, &FORMAT).map(|db| Self { db })
    }
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// A short name for a project's own files in the data folder.
pub fn project_key(project: &Path) -> String {
    blake3::hash(bytes(project)).to_hex()[..16].to_owned()
}

pub fn path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_or_damaged_store_is_refused_and_left_alone() {
        let data = tempfile::tempdir().unwrap();
        Store::open(data.path())
            .unwrap()
            .db
            .with(|db| db.pragma_update(None, "user_version", 99))
            .unwrap();
        assert!(Store::open(data.path()).err().unwrap().message.contains("has format 99"));

        let damaged = "not a database, but something that the user may want back".repeat(20);
        std::fs::write(data.path().join(FORMAT.file), &damaged).unwrap();
        assert!(
            Store::open(data.path()).err().unwrap().fix.unwrap().contains("move the file away")
        );
        assert_eq!(std::fs::read_to_string(data.path().join(FORMAT.file)).unwrap(), damaged);
    }
}
