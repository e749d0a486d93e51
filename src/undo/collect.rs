//! Keeps the store within its caps of age and size.

use std::collections::HashSet;

use super::entry::{Change, Entry, Hash, Kind, Role, Stored};
use super::scan::megabytes;
use super::vault::{CHUNK, Vault, damaged};
use crate::problem::Problem;

/// Collects once a day, and when the store is over its size. It gives way to any instance that is using it.
pub fn when_due(vault: &Vault) -> Result<(), Problem> {
    let cap = megabytes(vault.settings.max_mb);
    let age = i64::try_from(vault.settings.days.saturating_mul(86_400)).unwrap_or(i64::MAX);
    let is_true =
        |query: &str| vault.with(|db| db.query_row(query, [], |row| row.get::<_, bool>(0)));
    let has_old = vault
        .with(|db| db.prepare("SELECT 1 FROM turns WHERE at < unixepoch() - ?")?.exists([age]))?;
    let is_due =
        has_old || is_true("SELECT coalesce(max(at), 0) < unixepoch() - 86400 FROM collections")?;
    let lock = vault.lock_file("use.lock")?;
    if !(is_due || used(vault)? > cap) || lock.try_lock().is_err() {
        return Ok(());
    }
    let owners: Vec<String> = vault.with(|db| {
        db.prepare("SELECT DISTINCT owner FROM turns WHERE owner NOT NULL")?
            .query_map([], |row| row.get(0))?
            .collect()
    })?;
    let live =
        serde_json::json!(owners.iter().filter(|owner| vault.is_alive(owner)).collect::<Vec<_>>())
            .to_string();
    let idle = "coalesce(owner, '') NOT IN (SELECT value FROM json_each(?1)) AND id NOT IN (SELECT turn FROM operations WHERE NOT finished)";
    vault.commit(false, |db| {
        db.execute(
            &format!("DELETE FROM turns WHERE {idle} AND at < unixepoch() - ?2"),
            (&live, age),
        )?;
        db.execute("DELETE FROM heads WHERE at < unixepoch() - ?", [age])?;
        db.execute_batch("DELETE FROM collections; INSERT INTO collections VALUES (unixepoch())")
    })?;
    sweep(vault)?;
    // The oldest half goes each time. The newest turn with changes and the newest snapshot always stay.
    while used(vault)? > cap / 10 * 9 {
        let dropped = vault.commit(false, |db| {
            let older = format!("FROM turns WHERE {idle} AND id < (SELECT max(turn) FROM changes)");
            let turns = db.execute(&format!("DELETE FROM turns WHERE id IN (SELECT id {older} ORDER BY id LIMIT (SELECT (count(*) + 1) / 2 {older}))"), [&live])?;
            Ok(turns + db.execute("DELETE FROM heads WHERE rowid IN (SELECT rowid FROM heads ORDER BY at, rowid LIMIT (SELECT count(*) / 2 FROM heads))", [])?)
        })?;
        if dropped == 0 {
            break;
        }
        sweep(vault)?;
    }
    for lock in std::fs::read_dir(&vault.folder).into_iter().flatten().flatten() {
        let name = lock.file_name().to_string_lossy().into_owned();
        if name.starts_with("owner-") && !vault.is_alive(&name) {
            let _ = std::fs::remove_file(lock.path());
        }
        // A killed process's files wait for the next start in its project.
        let is_unclaimed =
            |owner: &str| !vault.is_alive(owner) && !owners.iter().any(|known| known == owner);
        if name.strip_prefix("kept-").is_some_and(is_unclaimed) {
            crate::fs::files::remove_tree(&lock.path());
        }
    }
    vault.with(|db| {
        db.prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .try_for_each(|step| step)?;
        db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
    })
}

fn used(vault: &Vault) -> Result<u64, Problem> {
    let query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    vault.with(|db| db.query_row(query, [], |row| row.get::<_, i64>(0))).map(i64::cast_unsigned)
}

/// Removes the blobs that nothing refers to.
fn sweep(vault: &Vault) -> Result<(), Problem> {
    let column = |query: &str| {
        vault.with(|db| {
            db.prepare(query)?
                .query_map([], |row| row.get::<_, Vec<u8>>(0))?
                .collect::<Result<Vec<_>, _>>()
        })
    };
    let mut pending: Vec<Entry> = Vec::new();
    for encoded in column("SELECT entry FROM heads UNION ALL SELECT entry FROM bases")? {
        pending.extend(Option::<Entry>::decode(&encoded).ok_or_else(damaged)?);
    }
    for encoded in column("SELECT list FROM changes UNION ALL SELECT steps FROM operations")? {
        let changes = Vec::<Change>::decode(&encoded)
            .ok_or_else(damaged)?
            .into_iter()
            .filter(|change| change.role != Role::Anchor);
        // A change lists a folder's entries by themselves.
        pending.extend(
            changes
                .flat_map(|change| [change.before, change.after])
                .flatten()
                .filter(|entry| entry.kind != Kind::Folder),
        );
    }
    let mut wanted: HashSet<Hash> = HashSet::new();
    // A file can hold the same bytes as a tree, so being wanted is not having been opened.
    let mut opened = HashSet::new();
    while let Some(entry) = pending.pop() {
        wanted.insert(entry.hash);
        if entry.kind == Kind::Folder && opened.insert((entry.hash, true)) {
            pending.extend(
                vault
                    .get(&entry.hash)?
                    .as_deref()
                    .and_then(super::entry::Tree::decode)
                    .into_iter()
                    .flatten()
                    .map(|(_, child)| child),
            );
        } else if entry.kind == Kind::File
            && entry.stamp.size > CHUNK as u64
            && opened.insert((entry.hash, false))
        {
            wanted.extend(vault.chunks(&entry)?.into_iter().flatten());
        }
    }
    let unwanted: Vec<Vec<u8>> = column("SELECT hash FROM blobs")?
        .into_iter()
        .filter(|hash| !Hash::try_from(hash.as_slice()).is_ok_and(|hash| wanted.contains(&hash)))
        .collect();
    vault.commit(false, |db| {
        unwanted.iter().try_for_each(|hash| {
            db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash]).map(drop)
        })
    })
}
