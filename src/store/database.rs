//! An SQLite file with a format version, which several instances can use at once.

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::problem::Problem;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Format {
    pub file: &'static str,
    /// Entry `n` takes the format from version `n` to `n + 1`. A released entry never changes.
    pub migrations: &'static [&'static str],
    /// Whether the file can give space back.
    pub shrinks: bool,
}

pub struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    pub fn open(data: &Path, format: &Format) -> Result<Self, Problem> {
        let path = data.join(format.file);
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
        Self::connect(Connection::open(&path), path, format)
    }

    /// For commands that only look: where there is no store, none is made.
    pub fn peek(data: &Path, format: &Format) -> Result<Self, Problem> {
        let path = data.join(format.file);
        let connection = if path.exists() {
            Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
        } else {
            Connection::open_in_memory()
        };
        Self::connect(connection, path, format)
    }

    fn connect(
        connection: rusqlite::Result<Connection>,
        path: PathBuf,
        format: &Format,
    ) -> Result<Self, Problem> {
        let mut connection = connection.map_err(|error| failure(&path, &error))?;
        let version = migrate(&mut connection, format).map_err(|error| failure(&path, &error))?;
        if version > format.migrations.len() {
            let known = format.migrations.len();
            return Err(Problem::failed(format!(
                "{} has format {version}, and this Backstay knows formats up to {known}",
                path.display()
            ))
            .fix("update Backstay; the file was not changed"));
        }
        Ok(Self { connection, path })
    }

    /// All of `work` or none. A `durable` one also survives a power cut, with all before it.
    pub fn transaction<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        self.with(|db| {
            db.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }

    pub fn with<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        work(&self.connection).map_err(|error| failure(&self.path, &error))
    }
}

/// Brings an older store up to date, and returns the version that it had.
fn migrate(connection: &mut Connection, format: &Format) -> rusqlite::Result<usize> {
    let version = |connection: &Connection| {
        connection
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
            .map(|v| v as usize)
    };
    connection.busy_timeout(PATIENCE)?;
    // With a write-ahead log, a commit survives a kill without waiting for the disk.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    let found = version(connection)?;
    if found < format.migrations.len() {
        if format.shrinks {
            connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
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
        for (index, migration) in (1u32..).zip(format.migrations).skip(version(&transaction)?) {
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
