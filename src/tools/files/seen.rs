//! Keeps a file tool from replacing what the user has saved since the model read the file.
//!
//! Each call's result carries the hashes of the files that it showed or wrote, so a resumed
//! conversation knows them too. What the turn's own commands change counts as seen.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use similar::TextDiff;

use super::encoding;
use crate::planner::View;
use crate::protocol::Seen;
use crate::secrets::scrub;
use crate::sync::lock;
use crate::undo::{Hash, Recorded, Undo, content_hash};

const MAX_REMEMBERED_BYTES: usize = 8 << 20;
const MAX_SHOWN_BYTES: usize = 8000;
/// Past this, a diff is coarser but still right.
const PATIENCE: Duration = Duration::from_millis(300);
/// Of a shell line's words.
const MAX_NAMED: usize = 16;

#[derive(Default)]
pub struct Versions {
    /// The latest that were read, to say what has changed in them.
    texts: Mutex<VecDeque<(Hash, Vec<u8>)>>,
    /// Those that a refusal has described. A read of any part of one then counts for the whole.
    described: Mutex<HashSet<Hash>>,
}

fn hex(hash: &Hash) -> String {
    blake3::Hash::from_bytes(*hash).to_hex().to_string()
}

fn entry(path: &Path, hash: Option<&Hash>) -> Seen {
    path.to_str().map(|path| (path.to_owned(), hash.map(hex))).into_iter().collect()
}

fn known(seen: &Seen, path: &Path) -> Option<Hash> {
    let text = seen.get(path.to_str()?)?.as_ref()?;
    Some(*blake3::Hash::from_hex(text).ok()?.as_bytes())
}

/// Only there does undo tell a command's change from the user's.
fn is_followed(view: &View, path: &Path) -> bool {
    view.overlays.is_none() && view.plan.enforced_at(path).1.writes_through()
}

impl Versions {
    /// For a read that showed all of the file, or only a part.
    pub fn read(
        &self,
        seen: &Seen,
        view: &View,
        path: &Path,
        bytes: &[u8],
        is_whole: bool,
    ) -> Seen {
        let hash = content_hash(bytes);
        let counts =
            is_whole || known(seen, path).is_none() || lock(&self.described).contains(&hash);
        // In `plan` mode nothing is writable, and yet that is where files are read.
        let is_in_project =
            view.overlays.is_none() && path.starts_with(&view.workspace.project.path);
        if !counts || !(is_in_project || is_followed(view, path)) {
            return Seen::new();
        }
        let mut texts = lock(&self.texts);
        texts.push_back((hash, bytes.to_vec()));
        while texts.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_REMEMBERED_BYTES {
            texts.pop_front();
        }
        entry(path, Some(&hash))
    }

    /// Why the file must not be replaced whole, with what has changed if `may_quote`.
    pub fn objection(
        &self,
        seen: &Seen,
        view: &View,
        undo: &Undo,
        path: &Path,
        now: &[u8],
        may_quote: bool,
    ) -> Option<String> {
        let hash = content_hash(now);
        let read = known(seen, path).filter(|read| *read != hash && is_followed(view, path))?;
        lock(&self.described).insert(hash);
        let remembered =
            lock(&self.texts).iter().find(|(it, _)| *it == read).map(|it| it.1.clone());
        let old = remembered.or_else(|| undo.content(&read)).filter(|_| may_quote);
        let changed = old.map(|old| {
            let old = encoding::shown(&old);
            let new = encoding::shown(now);
            let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(&*old, &*new);
            // Before the cut, which could leave half a value.
            let diff =
                scrub::output(&lines.unified_diff().context_radius(2).to_string()).into_owned();
            format!(" What has changed:\n{}", crate::text::clipped(&diff, MAX_SHOWN_BYTES))
        });
        Some(format!(
            "{} was not changed: it has changed since you read it, and you would overwrite that. Read it again and keep that change, or use edit_file.{}",
            view.workspace.show(path),
            changed.unwrap_or_default()
        ))
    }
}

/// For a file tool's write. An edit does not show the model what it had missed in the file.
pub fn written(
    seen: &Seen,
    view: &View,
    path: &Path,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
) -> Seen {
    let was_current =
        known(seen, path).zip(before).is_none_or(|(read, it)| read == content_hash(it));
    match was_current && is_followed(view, path) {
        true => entry(path, after.map(content_hash).as_ref()),
        false => Seen::new(),
    }
}

/// For a command: what it changed of the files that the model knew.
pub fn rewritten(seen: &Seen, recorded: &Recorded) -> Seen {
    let own =
        recorded.rewritten.iter().filter(|(path, before, _)| known(seen, path) == Some(*before));
    own.flat_map(|(path, _, after)| entry(path, after.as_ref())).collect()
}

/// For a shell line: the files that it names, since `cat` and its like are reads too.
pub fn named(seen: &Seen, undo: &Undo, words: &[String], folder: &Path, output: &str) -> Seen {
    let paths =
        words.iter().map(|word| folder.join(word).components().collect::<std::path::PathBuf>());
    let files = paths.filter(|path| path.is_file()).take(MAX_NAMED).filter_map(|path| {
        let (hash, bytes) = undo.last_seen(&path)?;
        let is_shown =
            || !bytes.is_empty() && output.contains(String::from_utf8_lossy(&bytes).trim());
        (known(seen, &path).is_none() || is_shown()).then(|| entry(&path, Some(&hash)))
    });
    files.flatten().collect()
}
