//! The SQLite store: projects, conversations, their events, and the masks that follow their files.

mod conversations;
mod masks;
mod projects;

use std::ffi::OsString;
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

pub use masks::MaskRecord;
pub use projects::Project;

use crate::problem::Problem;

/// Entry `n` takes the format from version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql")];
const FILE: &str = "backstay.db";
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    pub fn open(data: &Path) -> Result<Self, Problem> {
        let path = data.join(FILE);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(data)
            .and_then(|()| {
                match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
                    Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
                    _ => Ok(()),
                }
            })
            .map_err(|error| {
                Problem::caused(format!("cannot create {}", path.display()), &error)
                    .fix("make the folder writable, or point XDG_DATA_HOME at one that is")
            })?;
        Self::connect(Connection::open(&path), path)
    }

    /// For commands that only look: where there is no store, none is made.
    pub fn peek(data: &Path) -> Result<Self, Problem> {
        let path = data.join(FILE);
        let connection = if path.exists() {
            Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
        } else {
            Connection::open_in_memory()
        };
        Self::connect(connection, path)
    }

    fn connect(connection: rusqlite::Result<Connection>, path: PathBuf) -> Result<Self, Problem> {
        let mut connection = connection.map_err(|error| failure(&path, &error))?;
        let version = migrate(&mut connection).map_err(|error| failure(&path, &error))?;
        if version > MIGRATIONS.len() {
            let known = MIGRATIONS.len();
            return Err(Problem::failed(format!(
                "{} has format {version}, and this Backstay knows formats up to {known}",
                path.display()
            ))
            .fix("update Backstay; the file was not changed"));
        }
        Ok(Self { connection, path })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Problem> {
        work(&self.connection).map_err(|error| failure(&self.path, &error))
    }
}

/// Brings an older store up to date, and returns the version that it had.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    let version = |connection: &Connection| {
        connection
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
            .map(|v| v as usize)
    };
    connection.busy_timeout(PATIENCE)?;
    // With a write-ahead log, a commit survives a kill without waiting for the disk.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    let found = version(connection)?;
    if found < MIGRATIONS.len() {
        // The busy timeout does not cover this switch, which two first starts can race for.
        let started = std::time::Instant::now();
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
                || started.elapsed() > PATIENCE
            {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (index, migration) in (1u32..).zip(MIGRATIONS).skip(version(&transaction)?) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", index)?;
        }
        transaction.commit()?;
    }
    Ok(found)
}

fn failure(path: &Path, error: &rusqlite::Error) -> Problem {
    let fix = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "free some disk space",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "move the file away, and Backstay starts a new one"
        }
        Some(ErrorCode::DatabaseBusy) => "close the other program that has it open",
        _ => "check that the file and its folder are yours and writable",
    };
    Problem::failed(format!("cannot use the store {}: {error}", path.display())).fix(fix)
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn path(bytes: Vec<u8>) -> PathBuf {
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
            .connection
            .pragma_update(None, "user_version", 99)
            .unwrap();
        assert!(Store::open(data.path()).err().unwrap().message.contains("has format 99"));

        let damaged = "not a database, but something that the user may want back".repeat(20);
        std::fs::write(data.path().join(FILE), &damaged).unwrap();
        assert!(
            Store::open(data.path()).err().unwrap().fix.unwrap().contains("move the file away")
        );
        assert_eq!(std::fs::read_to_string(data.path().join(FILE)).unwrap(), damaged);
    }
}
