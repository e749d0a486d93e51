//! An SQLite file with a format version, which several instances can use at once.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::fs::files;
use crate::problem::{MAKE_ROOM, Problem};
use crate::suspend;

const PATIENCE: Duration = Duration::from_secs(30);
/// How long `transaction_when_free` waits before it asks whether to go on.
const ONE_WAIT: Duration = Duration::from_millis(50);
/// With less room than this, SQLite fails in many ways that do not name the cause.
const LEAST_ROOM: u64 = 1 << 20;

/// A database's file name, and the history of its schema.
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
    /// Puts off Ctrl-Z while the connection closes, since the last one to close locks the file. As
    /// the last field, it outlives the connection.
    closing: Option<suspend::Hold>,
}

impl Database {
    pub fn open(data: &Path, format: &Format) -> Result<Self, Problem> {
        let path = data.join(format.file);
        files::create_private_folder(data)
            .and_then(|()| {
                match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
                    Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
                    _ => Ok(()),
                }
            })
            .map_err(|error| {
                let fix = "make the folder writable, or point XDG_DATA_HOME at one that is";
                Problem::unwritable(format!("cannot create {}", path.display()), &error, fix)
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
        let _hold = suspend::hold();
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
        Ok(Self { connection, path, closing: None })
    }

    /// Commits all of `work` or none. A `durable` transaction also survives a power cut, with all
    /// those before it.
    pub fn transaction<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        self.with(|db| commit(begin(db, durable)?, work))
    }

    /// Like `transaction`, but it waits for another writer for as long as `keep_waiting` succeeds.
    pub fn transaction_when_free<T>(
        &self,
        durable: bool,
        mut keep_waiting: impl FnMut() -> Result<(), Problem>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        loop {
            let hold = suspend::hold();
            match self.impatiently(|db| begin(db, durable)) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
                begun => return self.read(|_| commit(begun?, work)),
            }
            drop(hold);
            keep_waiting()?;
        }
    }

    /// Empties the write-ahead log, unless somebody is using it.
    pub fn shorten_log(&self) -> Result<(), Problem> {
        let truncate = "PRAGMA wal_checkpoint(TRUNCATE)";
        self.with(|_| self.impatiently(|db| db.query_row(truncate, [], |_| Ok(()))))
    }

    fn impatiently<'a, T>(
        &'a self,
        work: impl FnOnce(&'a Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.connection.busy_timeout(ONE_WAIT)?;
        let result = work(&self.connection);
        self.connection.busy_timeout(PATIENCE).and(result)
    }

    /// For work that may write, and so keeps other writers waiting.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        let _hold = suspend::hold();
        self.read(work)
    }

    /// For work that only reads. A reader keeps nobody waiting, so Ctrl-Z need not be put off.
    pub fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Problem> {
        work(&self.connection).map_err(|error| failure(&self.path, &error))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.closing = Some(suspend::hold());
    }
}

fn begin(db: &Connection, durable: bool) -> rusqlite::Result<Transaction<'_>> {
    db.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
    Transaction::new_unchecked(db, TransactionBehavior::Immediate)
}

fn commit<T>(
    transaction: Transaction,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let value = work(&transaction)?;
    transaction.commit().map(|()| value)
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
    let is_full = match error.sqlite_error_code() {
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
            files::free_space(path).is_some_and(|free| free < LEAST_ROOM)
        }
        code => code == Some(ErrorCode::DiskFull),
    };
    if is_full {
        let message = format!("cannot use the store {}: its disk is full", path.display());
        return Problem::failed(message).fix(MAKE_ROOM);
    }
    let fix = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "move the file away, and Backstay starts a new one"
        }
        Some(ErrorCode::DatabaseBusy) => "close the other program that has it open",
        _ => "check that the file and its folder are yours and writable",
    };
    Problem::failed(format!("cannot use the store {}: {error}", path.display())).fix(fix)
}
