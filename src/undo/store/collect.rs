//! Keeps the store within its caps of age and size.
//!
//! It finds what nothing refers to with no lock held. It removes that in short batches, each only
//! if nobody has written the store since the search began. Otherwise it leaves the rest to the next time.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use super::encoding::Stored;
use super::room::megabytes;
use super::{BlobStore, CHUNK, damaged, layout, whole_files};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::undo::entry::{AttributeSet, Change, Entry, Hash, Kind, Role, Tree};

const BATCH: usize = 200;
const OF_NEWEST_UNDO: &str = "WITH newest AS (SELECT turn, turns FROM operations ORDER BY id DESC LIMIT 1) SELECT turn FROM newest UNION SELECT value FROM newest, json_each(newest.turns)";

/// What the store's rows lead to.
#[derive(Default)]
struct Wanted {
    blobs: HashSet<Hash>,
    /// By their names.
    whole_files: HashSet<String>,
}

/// Collects once a day, and when the store is over its size. It gives way to any instance that is using it.
pub fn when_due(blobs: &BlobStore) -> Result<(), Problem> {
    let cap = megabytes(blobs.settings.max_mb);
    let age = i64::try_from(blobs.settings.days.saturating_mul(86_400)).unwrap_or(i64::MAX);
    let has_old = blobs
        .query(|db| db.prepare("SELECT 1 FROM turns WHERE at < unixepoch() - ?")?.exists([age]))?;
    let is_due = has_old
        || number(blobs, "SELECT coalesce(max(at), 0) < unixepoch() - 86400 FROM collections")? > 0;
    if !(is_due || used(blobs)? > cap) || blobs.try_alone()?.is_none() {
        return Ok(());
    }
    let owners = owners(blobs)?;
    let live =
        serde_json::json!(owners.iter().filter(|owner| blobs.is_alive(owner)).collect::<Vec<_>>())
            .to_string();
    let newest = number(blobs, "SELECT coalesce(max(id), 0) FROM turns")?;
    let idle = format!(
        "id <= {newest} AND coalesce(owner, '') NOT IN (SELECT value FROM json_each(?1)) AND id NOT IN (SELECT turn FROM operations WHERE NOT finished)"
    );
    blobs.commit(false, |db| {
        db.execute(
            &format!("DELETE FROM turns WHERE {idle} AND at < unixepoch() - ?2"),
            (&live, age),
        )?;
        db.execute("DELETE FROM heads WHERE at < unixepoch() - ?", [age])
    })?;
    let mut is_swept = sweep(blobs)?;
    // The oldest half goes each time. The newest turn with changes, the newest undo and the newest
    // snapshot always stay.
    while is_swept && used(blobs)? > cap / 10 * 9 {
        let dropped = blobs.commit(false, |db| {
            let older = format!("FROM turns WHERE {idle} AND id < (SELECT max(turn) FROM changes) AND id NOT IN ({OF_NEWEST_UNDO})");
            let turns = db.execute(&format!("DELETE FROM turns WHERE id IN (SELECT id {older} ORDER BY id LIMIT (SELECT (count(*) + 1) / 2 {older}))"), [&live])?;
            Ok(turns + db.execute("DELETE FROM heads WHERE rowid IN (SELECT rowid FROM heads ORDER BY at, rowid LIMIT (SELECT count(*) / 2 FROM heads))", [])?)
        })?;
        if dropped == 0 {
            break;
        }
        is_swept = sweep(blobs)?;
    }
    if is_swept {
        let note = "DELETE FROM collections; INSERT INTO collections VALUES (unixepoch())";
        blobs.commit(false, |db| db.execute_batch(note))?;
    }
    remove_leftovers(blobs)?;
    shrink(blobs)
}

fn number(blobs: &BlobStore, query: &str) -> Result<i64, Problem> {
    blobs.query(|db| db.query_row(query, [], |row| row.get(0)))
}

fn column(blobs: &BlobStore, query: &str) -> Result<Vec<Vec<u8>>, Problem> {
    blobs.query(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect())
}

fn owners(blobs: &BlobStore) -> Result<Vec<String>, Problem> {
    let query = "SELECT DISTINCT owner FROM turns WHERE owner NOT NULL";
    blobs.query(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect())
}

fn used(blobs: &BlobStore) -> Result<u64, Problem> {
    let query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    let whole_files = super::size_of_files(&blobs.folder.join(layout::WHOLE_FILES));
    Ok(number(blobs, query)?.cast_unsigned() + whole_files)
}

/// Removes the blobs and files that nothing refers to, and says whether it got to the end.
fn sweep(blobs: &BlobStore) -> Result<bool, Problem> {
    // It changes with each commit of another connection.
    let version = || number(blobs, "PRAGMA data_version");
    let searched = version()?;
    let wanted = wanted(blobs)?;
    let mut unwanted = column(blobs, "SELECT hash FROM blobs")?;
    unwanted
        .retain(|hash| !Hash::try_from(&hash[..]).is_ok_and(|hash| wanted.blobs.contains(&hash)));
    let listed = fs::read_dir(blobs.folder.join(layout::WHOLE_FILES)).into_iter().flatten();
    let mut files: Vec<PathBuf> = listed
        .flatten()
        .filter(|file| !wanted.whole_files.contains(&*file.file_name().to_string_lossy()))
        .map(|file| file.path())
        .collect();
    while !unwanted.is_empty() || !files.is_empty() {
        let Some(_alone) = blobs.try_alone()? else { return Ok(false) };
        if version()? != searched {
            return Ok(false);
        }
        for file in files.drain(files.len().saturating_sub(BATCH)..) {
            fs::remove_file(file).or_log();
        }
        let mut batch = unwanted.drain(unwanted.len().saturating_sub(BATCH)..);
        // A wait for another writer would be one with our lock held.
        let give_way = || Err(Problem::failed(super::waits::STORE_IS_BUSY));
        let removed = blobs.db.transaction_when_free(false, give_way, |db| {
            let mut remove = db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?;
            batch.try_for_each(|hash| remove.execute([hash]).map(drop))
        });
        if removed.or_log().is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn wanted(blobs: &BlobStore) -> Result<Wanted, Problem> {
    // Each comes with whether it stands for all below it. A change lists a folder's entries by themselves.
    let mut pending: Vec<(Entry, bool)> = Vec::new();
    for encoded in column(blobs, "SELECT entry FROM heads UNION ALL SELECT entry FROM bases")? {
        let top = Option::<Entry>::decode(&encoded).ok_or_else(damaged)?;
        pending.extend(top.map(|entry| (entry, true)));
    }
    let lists = "SELECT list FROM changes UNION ALL SELECT list FROM amendments UNION ALL SELECT steps FROM operations";
    for encoded in column(blobs, lists)? {
        let changes = Vec::<Change>::decode(&encoded).ok_or_else(damaged)?.into_iter();
        let changes = changes.filter(|change| change.role != Role::Anchor);
        let entries = changes.flat_map(|change| [change.before, change.after]).flatten();
        pending.extend(entries.map(|entry| (entry, false)));
    }
    let mut wanted = Wanted::default();
    // A file can hold the same bytes as a tree, so being wanted is not having been opened.
    let mut opened = HashSet::new();
    while let Some((entry, is_tree)) = pending.pop() {
        if let AttributeSet::Saved(hash) = entry.attributes {
            wanted.blobs.insert(hash);
        }
        if entry.kind != Kind::Folder {
            wanted.blobs.insert(entry.hash);
            let is_new =
                wanted.whole_files.insert(whole_files::name(&entry.hash, entry.stamp.size));
            if is_new && entry.kind == Kind::File && entry.stamp.size > CHUNK as u64 {
                wanted.blobs.extend(blobs.chunks(&entry)?.into_iter().flatten());
            }
        } else if is_tree && opened.insert(entry.hash) {
            wanted.blobs.insert(entry.hash);
            let tree = blobs.get(&entry.hash)?.as_deref().and_then(Tree::decode);
            pending.extend(tree.into_iter().flatten().map(|(_, child)| (child, true)));
        }
    }
    Ok(wanted)
}

/// Removes what ended processes have left in the store's folder.
fn remove_leftovers(blobs: &BlobStore) -> Result<(), Problem> {
    let mut unclaimed = Vec::new();
    // A new owner makes and locks its file while it uses the store.
    if let Some(_alone) = blobs.try_alone()? {
        // A killed process's files wait for the next start in its project.
        let owners = owners(blobs)?;
        for entry in fs::read_dir(&blobs.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("owner-") && !blobs.is_alive(&name) {
                fs::remove_file(entry.path()).or_log();
            }
            let is_unclaimed =
                |owner: &str| !blobs.is_alive(owner) && !owners.iter().any(|known| known == owner);
            unclaimed
                .extend(name.strip_prefix("kept-").is_some_and(is_unclaimed).then(|| entry.path()));
        }
    }
    unclaimed.iter().for_each(|folder| crate::fs::folders::remove_tree(folder));
    Ok(())
}

/// Gives the free pages back to the disk, a few megabytes in each transaction.
fn shrink(blobs: &BlobStore) -> Result<(), Problem> {
    const PAGES: i64 = 2000;
    for _ in (0..number(blobs, "PRAGMA freelist_count")?).step_by(PAGES as usize) {
        blobs.commit(false, |db| {
            let mut vacuum = db.prepare(&format!("PRAGMA incremental_vacuum({PAGES})"))?;
            vacuum.query_map([], |_| Ok(()))?.try_for_each(|step| step)
        })?;
    }
    blobs.db.shorten_log()
}
