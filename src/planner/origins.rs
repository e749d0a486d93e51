//! Masks by origin. A file with a mask's name is an ordinary one if a command wrote it with no access
//! to a secret, and stays so until its content changes in some other way. If a mask was open to the
//! command, `open_masks` says whether the file would give that mask's secrets away.
//!
//! The journal tells which such paths a command touches. The planner then looks at each, once nothing
//! has it open for writing, and stores a digest of its content. A file that is masked already is never
//! taken: the kernel refused that touch.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::mask_values::files_of;
use super::open_masks::OpenMasks;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::lease::has_writer;
use crate::policy::credential_file::{self, Scrutiny};
use crate::policy::names::Names;
use crate::problem::Problem;
use crate::store::Store;
use crate::sync::lock;

/// A held system call has run by this time after it was let go, in nanoseconds.
const LEEWAY: i64 = 40_000_000;
const MAX_NEW_FILES: usize = 20_000;
const MAX_COPY: u64 = 1 << 20;
/// A larger file with a mask's name stays a mask, since every plan would have to read it.
const MAX_PLAIN: u64 = 16 << 20;

/// Shared by the planner and every running command.
#[derive(Default)]
pub struct Origins {
    pending: Mutex<BTreeMap<PathBuf, Pending>>,
    /// Each file that a command made from a mask, with that mask.
    copies: Mutex<Vec<(PathBuf, PathBuf)>>,
}

#[derive(Clone)]
struct Pending {
    touched_at: i64,
    /// The file was moved here, perhaps as a folder, and so its own times say nothing.
    was_moved: bool,
    /// When its author ended.
    ended: Option<Instant>,
    /// The masks that were open to its author.
    open_masks: Option<Arc<OpenMasks>>,
}

impl Pending {
    /// Whether a file with these bytes holds nothing from its author's open masks.
    fn is_harmless(&self, bytes: Option<&[u8]>) -> bool {
        self.open_masks.as_ref().is_none_or(|it| it.leak_test().source_of(bytes, true).is_none())
    }
}

/// What a command can read that others cannot.
pub struct Exposure {
    pub open_masks: Option<Arc<OpenMasks>>,
    /// Whether it gets the value of a stored secret.
    pub has_secret: bool,
}

/// One command's part.
pub struct Author {
    exposure: Exposure,
    /// The folders that are searched for masks.
    roots: Vec<PathBuf>,
    project: PathBuf,
    touched: BTreeSet<PathBuf>,
    /// Under an open mask, every file that it wrote.
    made: BTreeSet<PathBuf>,
}

impl Author {
    pub fn new(exposure: Exposure, roots: Vec<PathBuf>, project: PathBuf) -> Self {
        Self { exposure, roots, project, touched: BTreeSet::new(), made: BTreeSet::new() }
    }

    pub fn see(&mut self, touch: &FsEvent, names: &Names, origins: &Origins) {
        let (path, was_moved) = match &touch.act {
            FsAction::Create | FsAction::Write => (&touch.path, false),
            FsAction::Move(to) => (to, true),
            _ => return,
        };
        let open_masks = &self.exposure.open_masks;
        if open_masks.as_ref().is_some_and(|masks| masks.contains(path)) {
            return;
        }
        let has_masks_name = names.has_credential_name(path);
        let is_moved_folder = || was_moved && (touch.path.is_dir() || path.is_dir());
        if !self.exposure.has_secret
            && (has_masks_name || self.may_be_masked_by_content(path) || is_moved_folder())
        {
            let open_masks = open_masks.clone();
            let pending = Pending { touched_at: touch.at, was_moved, ended: None, open_masks };
            lock(&origins.pending).insert(path.clone(), pending);
            self.touched.insert(path.clone());
        }
        if open_masks.is_some() && (has_masks_name || self.made.len() < MAX_NEW_FILES) {
            self.made.insert(path.clone());
        }
    }

    fn may_be_masked_by_content(&self, path: &Path) -> bool {
        let scrutiny =
            if path.starts_with(&self.project) { Scrutiny::Project } else { Scrutiny::State };
        // The index does not look into these, and they are most of what commands write.
        let is_unsearched = path
            .iter()
            .any(|part| [".git", "node_modules", "site-packages"].iter().any(|it| part == *it));
        !is_unsearched && credential_file::is_candidate(path, scrutiny)
    }

    /// For when the command has ended. Gives the files that have become masks for what it wrote into them.
    pub fn finish(self, names: &Names, origins: &Origins) -> Vec<PathBuf> {
        let mut pending = lock(&origins.pending);
        for path in &self.touched {
            pending.entry(path.clone()).and_modify(|it| it.ended = Some(Instant::now()));
        }
        let Some(open_masks) = &self.exposure.open_masks else { return Vec::new() };
        let leak_test = open_masks.leak_test();
        let mut new_masks = Vec::new();
        for path in self.made {
            let Some(root) = self.roots.iter().find(|root| path.starts_with(root)) else {
                continue;
            };
            let inside = path.strip_prefix(root).unwrap_or(&path);
            if !path.symlink_metadata().is_ok_and(|it| it.is_file())
                || inside.iter().any(|part| part == ".git")
                || names.is_unmasked(root, &path, false)
            {
                continue;
            }
            let is_vendored = inside.iter().any(|part| names.is_vendored(part.as_ref()));
            let has_masks_name = names.has_credential_name(&path) && !is_vendored;
            let limit = if has_masks_name { MAX_PLAIN } else { MAX_COPY };
            let bytes = files::read_up_to(&path, limit);
            let source = leak_test.source_of(bytes.as_deref(), has_masks_name);
            if let Some(mask) = source.filter(|mask| mask.starts_with(root)) {
                lock(&origins.copies).push((path.clone(), mask.to_owned()));
                new_masks.push(path);
            }
        }
        new_masks
    }
}

impl Origins {
    /// For a file that a file tool has written.
    pub fn note_written(&self, path: &Path) {
        let pending = Pending {
            touched_at: 0,
            was_moved: false,
            ended: Some(Instant::now()),
            open_masks: None,
        };
        lock(&self.pending).insert(path.to_owned(), pending);
    }

    pub(super) fn has_pending(&self) -> bool {
        !lock(&self.pending).is_empty()
    }

    pub(super) fn take_copies(&self) -> Vec<(PathBuf, PathBuf)> {
        std::mem::take(&mut lock(&self.copies))
    }

    /// Stores the content of those `candidates` that commands have written, and gives those that one is
    /// still writing. The candidates would be masks, as the index saw them at `looked`, and are not masked yet.
    pub(super) fn settle(
        &self,
        candidates: &[&Path],
        looked: Instant,
        store: &Store,
    ) -> Result<Vec<PathBuf>, Problem> {
        let mut pending = lock(&self.pending);
        let now = coarse_now();
        let mut unfinished = Vec::new();
        let mut kept = BTreeSet::new();
        for candidate in candidates {
            for file in files_of(candidate).unwrap_or_default() {
                let touch = file.ancestors().find_map(|above| {
                    pending.get_key_value(above).filter(|(_, it)| above == file || it.was_moved)
                });
                let Some(((path, touch), held)) = touch.zip(Handle::at(&file).ok()) else {
                    continue;
                };
                let is_changed =
                    touch.was_moved || files::changed_at(&held.metadata) >= touch.touched_at;
                let is_open = || held.reader().is_ok_and(|file| has_writer(&file));
                let is_unfinished =
                    touch.ended.is_none() && (now - touch.touched_at < LEEWAY || is_open());
                let content = Content::of(&held);
                if !touch.is_harmless(content.as_ref().map(|it| it.bytes.as_slice())) {
                    continue;
                }
                if is_unfinished {
                    unfinished.push(candidate.to_path_buf());
                    kept.insert(path.clone());
                } else if let Some(content) = content.filter(|_| is_changed) {
                    store.remember_plain(&file, &content.digest())?;
                }
            }
        }
        // A file becomes a candidate only once the index has seen what was written into it.
        let unseen_since = now - LEEWAY - looked.elapsed().as_nanos() as i64;
        pending.retain(|path, it| {
            match (it.ended, it.ended.is_none().then(|| Handle::at(path).ok()).flatten()) {
                _ if kept.contains(path) => true,
                (Some(ended), _) => ended >= looked,
                (None, None) => now - it.touched_at < 25 * LEEWAY,
                (None, Some(held)) => {
                    // The file's time is read last, so that it shows the write of a writer that has just left.
                    let is_open = held.reader().is_ok_and(|file| has_writer(&file));
                    let changed_at =
                        path.symlink_metadata().map_or(0, |now| files::changed_at(&now));
                    is_open || it.touched_at.max(changed_at) >= unseen_since
                }
            }
        });
        Ok(unfinished)
    }
}

/// A file's bytes, or a link's target.
struct Content {
    is_link: bool,
    bytes: Vec<u8>,
}

impl Content {
    fn of(held: &Handle) -> Option<Self> {
        if let Some(target) = held.link_target().ok()? {
            return Some(Self {
                is_link: true,
                bytes: target.into_os_string().into_encoded_bytes(),
            });
        }
        let file = held.reader().ok().filter(|_| held.metadata.len() <= MAX_PLAIN)?;
        let mut bytes = Vec::new();
        file.take(MAX_PLAIN + 1).read_to_end(&mut bytes).ok()?;
        Some(Self { is_link: false, bytes })
    }

    fn digest(&self) -> [u8; 32] {
        let kind = if self.is_link { b"link" } else { b"file" };
        blake3::Hasher::new().update(kind).update(&self.bytes).finalize().into()
    }
}

fn digest(path: &Path) -> Option<[u8; 32]> {
    Some(Content::of(&Handle::at(path).ok()?)?.digest())
}

/// Whether commands wrote, or could read before, all that lies at `path`.
pub(super) fn is_plain(path: &Path, store: &Store) -> Result<bool, Problem> {
    let Some(files) = files_of(path) else { return Ok(false) };
    for file in files {
        // To read a mask that is open to a command would count as that command's read.
        if !store.was_ever_plain(&file)? {
            return Ok(false);
        }
        match digest(&file) {
            Some(digest) if store.is_plain(&file, &digest)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// For a file that commands can read, since git holds its content. It stays plain if git drops it.
pub(super) fn remember_plain(path: &Path, store: &Store) -> Result<(), Problem> {
    digest(path).map_or(Ok(()), |digest| store.remember_plain(path, &digest))
}
