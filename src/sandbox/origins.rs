//! Masks by origin. A file with a mask's name is an ordinary one if a command wrote it with no access
//! to a secret, and stays so until its content changes in some other way.
//!
//! The journal tells which such paths a command touches. The planner then looks at each, once nothing
//! has it open for writing, and stores a digest of its content. A file that is masked already is never
//! taken: the kernel refused that touch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::launcher::has_writer;
use super::launcher::touch::{Act, Touch, coarse_now};
use crate::fs::files::{self, Handle};
use crate::policy::names::Names;
use crate::problem::Problem;
use crate::screen::scrub::{self, Values};
use crate::store::Store;
use crate::sync::lock;

/// A held system call has run by this time after it was let go, in nanoseconds.
const LEEWAY: i64 = 40_000_000;
/// A folder with more files than this is not one that a command made for a test key.
const MAX_FILES: usize = 200;
const MAX_NEW_FILES: usize = 20_000;
const MAX_COPY: u64 = 1 << 20;

/// Shared by the planner and every running command.
#[derive(Default)]
pub struct Origins {
    pending: Mutex<BTreeMap<PathBuf, Pending>>,
    /// Each file that a command made from a mask, with that mask.
    copies: Mutex<Vec<(PathBuf, PathBuf)>>,
}

#[derive(Clone, Copy)]
struct Pending {
    touched_at: i64,
    /// It was moved here, perhaps as a folder, and so its own times say nothing.
    was_moved: bool,
    is_over: bool,
}

/// What a command can read that others cannot.
#[derive(Clone, PartialEq)]
pub enum Exposure {
    None,
    /// The masks that are open to it.
    Masks(Vec<PathBuf>),
    /// A stored secret, or a lent token.
    Secret,
}

/// One command's part.
pub struct Author {
    pub exposure: Exposure,
    touched: BTreeSet<PathBuf>,
    /// Under an open mask, every file that it wrote.
    made: BTreeSet<PathBuf>,
}

impl Author {
    pub fn new(exposure: Exposure) -> Self {
        Self { exposure, touched: BTreeSet::new(), made: BTreeSet::new() }
    }

    pub fn see(&mut self, touch: &Touch, names: &Names, origins: &Origins) {
        let (path, was_moved) = match &touch.act {
            Act::Create | Act::Write => (&touch.path, false),
            Act::Move(to) => (to, true),
            _ => return,
        };
        let has_masks_name = names.has_credential_name(path);
        match self.exposure {
            Exposure::None
                if has_masks_name || (was_moved && (touch.path.is_dir() || path.is_dir())) =>
            {
                let pending = Pending { touched_at: touch.at, was_moved, is_over: false };
                lock(&origins.pending).insert(path.clone(), pending);
                self.touched.insert(path.clone());
            }
            Exposure::Masks(_) if has_masks_name || self.made.len() < MAX_NEW_FILES => {
                self.made.insert(path.clone());
            }
            _ => {}
        }
    }

    /// For when the command has ended.
    pub fn finish(self, names: &Names, origins: &Origins) {
        let mut pending = lock(&origins.pending);
        for path in &self.touched {
            pending.entry(path.clone()).and_modify(|it| it.is_over = true);
        }
        let Exposure::Masks(masks) = &self.exposure else { return };
        let secrets: Vec<Secrets> = masks.iter().map(|mask| Secrets::of(mask)).collect();
        for path in self
            .made
            .iter()
            .filter(|path| !masks.contains(path) && !path.iter().any(|part| part == ".git"))
        {
            let bytes = files::read_up_to(path, MAX_COPY).unwrap_or_default();
            let source = secrets
                .iter()
                .position(|it| it.are_copied_to(&bytes))
                .or(names.has_credential_name(path).then_some(0));
            lock(&origins.copies).extend(source.map(|at| (path.clone(), masks[at].clone())));
        }
    }
}

/// What tells a copy of one mask.
struct Secrets {
    each: Vec<Values>,
    /// Each as `NAME=value`.
    lines: Values,
}

impl Secrets {
    fn of(mask: &Path) -> Self {
        let values = secret_values(mask);
        let lines = values.iter().flat_map(|(name, value)| {
            ["", "\"", "'"].map(|quote| format!("{name}={quote}{value}"))
        });
        let lines: Vec<String> = lines.collect();
        Self {
            each: values.iter().map(|(name, value)| Values::of([(&**name, &**value)])).collect(),
            lines: Values::of(lines.iter().map(|line| ("", line.as_str()))),
        }
    }

    /// A build may well put one value into its output, which is no copy. The scrubber sees to that.
    fn are_copied_to(&self, bytes: &[u8]) -> bool {
        self.lines.are_in(bytes)
            || (self.each.len() > 1 && self.each.iter().all(|value| value.are_in(bytes)))
    }
}

impl Origins {
    /// For a file that a file tool has written.
    pub fn note_written(&self, path: &Path) {
        lock(&self.pending)
            .insert(path.to_owned(), Pending { touched_at: 0, was_moved: false, is_over: true });
    }

    pub fn has_pending(&self) -> bool {
        !lock(&self.pending).is_empty()
    }

    pub fn take_copies(&self) -> Vec<(PathBuf, PathBuf)> {
        std::mem::take(&mut lock(&self.copies))
    }

    /// Stores the content of those `candidates` that commands have written, and gives those that one is
    /// still writing. The candidates have a mask's name, and are not masked yet.
    pub fn settle(&self, candidates: &[&Path], store: &Store) -> Result<Vec<PathBuf>, Problem> {
        let mut pending = lock(&self.pending);
        let (now, mut unfinished, mut kept) = (coarse_now(), Vec::new(), BTreeSet::new());
        for candidate in candidates {
            for file in files_of(candidate).unwrap_or_default() {
                let touch = file.ancestors().find_map(|above| {
                    pending.get_key_value(above).filter(|(_, it)| above == file || it.was_moved)
                });
                let Some(((path, touch), held)) = touch.zip(hold(&file)) else { continue };
                let is_changed =
                    touch.was_moved || files::changed_at(&held.metadata) >= touch.touched_at;
                let is_open = || held.reader().is_ok_and(|file| has_writer(&file));
                if !touch.is_over && (now - touch.touched_at < LEEWAY || is_open()) {
                    unfinished.push(candidate.to_path_buf());
                    kept.insert(path.clone());
                } else if let Some(digest) = digest(&held).filter(|_| is_changed) {
                    store.remember_plain(&file, &digest)?;
                }
            }
        }
        pending.retain(|path, it| {
            kept.contains(path)
                || (!it.is_over && now - it.touched_at < 25 * LEEWAY && !path.exists())
        });
        Ok(unfinished)
    }
}

fn hold(path: &Path) -> Option<Handle> {
    Handle::open(files::open_root().ok()?, path).ok()
}

/// The path itself, or the files in a folder.
fn files_of(path: &Path) -> Option<Vec<PathBuf>> {
    if !path.symlink_metadata().ok()?.is_dir() {
        return Some(vec![path.to_owned()]);
    }
    let entries: Vec<_> = files::walk(path).take(MAX_FILES + 1).collect::<Result<_, _>>().ok()?;
    let files = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
    (entries.len() <= MAX_FILES).then(|| files.map(|entry| entry.path()).collect())
}

fn digest(held: &Handle) -> Option<[u8; 32]> {
    let mut hasher = blake3::Hasher::new();
    match held.link_target().ok()? {
        Some(target) => hasher.update(b"link").update(target.as_os_str().as_encoded_bytes()),
        None if held.metadata.len() > 16 * MAX_COPY => return None,
        None => hasher.update(b"file").update_reader(held.reader().ok()?).ok()?,
    };
    Some(hasher.finalize().into())
}

/// Whether commands wrote, or could read before, all that lies at `path`.
pub fn is_plain(path: &Path, store: &Store) -> Result<bool, Problem> {
    let Some(files) = files_of(path) else { return Ok(false) };
    for file in files {
        match hold(&file).as_ref().and_then(digest) {
            Some(digest) if store.is_plain(&file, &digest)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// For a file that commands can read, since git holds its content. It stays plain if git drops it.
pub fn remember_plain(path: &Path, store: &Store) -> Result<(), Problem> {
    hold(path)
        .as_ref()
        .and_then(digest)
        .map_or(Ok(()), |digest| store.remember_plain(path, &digest))
}

/// The secret-looking values in a mask, each with its name. A value that a sample beside it has too is none.
fn secret_values(mask: &Path) -> Vec<(String, String)> {
    let text = |path: &Path| {
        String::from_utf8_lossy(&files::read_small(path).unwrap_or_default()).into_owned()
    };
    let of_file = |file: PathBuf| {
        let samples = ["example", "sample", "template", "dist"]
            .map(|ending| text(&file.with_added_extension(ending)));
        crate::policy::env_file::secret_values(&text(&file), &samples.join("\n"))
    };
    files_of(mask).unwrap_or_default().into_iter().flat_map(of_file).collect()
}

/// Keeps a mask's secret values out of all output from now on.
pub fn scrub_values_of(mask: &Path) {
    for (name, value) in secret_values(mask) {
        scrub::learn(&name, &value);
    }
}
