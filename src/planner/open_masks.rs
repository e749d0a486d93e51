//! The masks that a grant opens to one command: whether the command read them, and whether a file that it
//! wrote must be masked in turn to keep their secrets in. `origins` acts on the answer.
//!
//! Any file that is a copy becomes a mask. If the command read a mask, so does a file under a
//! mask's name that holds one of the secret values, looks like a credential, or is not text.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::sys::inotify::AddWatchFlags;

use super::mask_values::{secret_values, text_of};
use crate::fs::watcher::Watcher;
use crate::policy::env_file::SecretValue;
use crate::policy::plan::Plan;
use crate::secrets::scrub::{self, Values};
use crate::sync::lock;

pub struct OpenMasks {
    /// The masks as they were when the command started. It may delete one, and reading one later
    /// would count as an open.
    at_start: Vec<Contents>,
    /// `None` once a mask was opened, or if that cannot be told.
    watch: Mutex<Option<Watcher>>,
}

#[derive(Clone, PartialEq)]
struct Contents {
    mask: PathBuf,
    text: String,
    values: Vec<SecretValue>,
}

impl Contents {
    fn of(mask: &Path) -> Self {
        Self { mask: mask.to_owned(), text: text_of(mask), values: secret_values(mask) }
    }
}

impl OpenMasks {
    pub fn new(masks: &[PathBuf]) -> Self {
        let at_start = masks.iter().map(|mask| Contents::of(mask)).collect();
        Self { at_start, watch: Mutex::new(None) }
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        self.at_start.iter().any(|contents| contents.mask == path)
    }

    /// Watches the masks and their copies, which open with them. It must come before the command starts.
    ///
    /// The watch is on the real files, so an open by the user's editor counts too, which errs on the safe
    /// side. So does a change of a file's links: the new file that has replaced it is not watched.
    pub fn watch(&self, plan: &Plan) {
        let copies = plan.copies.iter().filter(|(_, origin)| self.contains(origin));
        let masks = self.at_start.iter().map(|contents| &contents.mask);
        let mut files = masks.chain(copies.map(|(copy, _)| copy));
        let notifier = Watcher::new();
        let events =
            AddWatchFlags::IN_OPEN | AddWatchFlags::IN_ATTRIB | AddWatchFlags::IN_MOVE_SELF;
        let sees_all = notifier.as_ref().is_some_and(|inotify| {
            // A watch on a folder does not see into its subfolders.
            files.all(|file| file.is_file() && inotify.add_watch(file, events).is_ok())
        });
        *lock(&self.watch) = sees_all.then_some(notifier);
    }

    fn may_have_been_read(&self) -> bool {
        let mut watch = lock(&self.watch);
        watch.take_if(|notifier| {
            !matches!(notifier.as_ref().map(|it| it.read_events()), Some(Err(Errno::EAGAIN)))
        });
        watch.is_none()
    }

    /// For the files that the command has written up to now.
    pub(super) fn leak_test(&self) -> LeakTest {
        let were_read = self.may_have_been_read();
        let mut versions = self.at_start.clone();
        if were_read {
            // The user may have changed a mask while a job ran.
            let current = self.at_start.iter().map(|contents| Contents::of(&contents.mask));
            versions.extend(current.filter(|contents| !self.at_start.contains(contents)));
        }
        for contents in versions.iter_mut().filter(|_| !were_read) {
            // Anyone can come up with a weak password.
            contents.values.retain(|secret| !secret.is_weak);
        }
        LeakTest { were_read, masks: versions.into_iter().map(Searchers::new).collect() }
    }
}

/// Tells whether a file gives away the secrets of a command's open masks.
pub(super) struct LeakTest {
    were_read: bool,
    masks: Vec<Searchers>,
}

impl LeakTest {
    /// The mask whose secrets a file with these bytes would give away. `None` stands for bytes that
    /// could not be read.
    ///
    /// Any file counts if it is a copy. One with a credential's name is also suspect for a single value,
    /// for a credential that the secrets may have fetched or unlocked, and for bytes that cannot be searched.
    pub(super) fn source_of(
        &self,
        bytes: Option<&[u8]>,
        has_credential_name: bool,
    ) -> Option<&Path> {
        let copied = bytes.and_then(|it| self.masks.iter().find(|mask| mask.is_copied_to(it)));
        let suspected = || {
            let text = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
            let Some(text) = text.filter(|text| !text.contains('\0')) else {
                return self.masks.first();
            };
            let shown = self.masks.iter().find(|mask| mask.shows_in(text));
            shown.or_else(|| self.masks.first().filter(|_| scrub::holds_credential_shape(text)))
        };
        let source = match copied {
            None if self.were_read && has_credential_name => suspected(),
            copied => copied,
        };
        source.map(|mask| &*mask.contents.mask)
    }
}

/// What finds one mask's secrets in other files. Most commands write none that needs all of them.
struct Searchers {
    contents: Contents,
    /// Each value as `NAME=value`.
    settings: OnceCell<Values>,
    /// For each name, the readings of its value. A weak one is left out, since ordinary text has it too.
    each_value: OnceCell<Vec<Values>>,
    /// The whole text, which may hold a secret that does not look like one.
    text: OnceCell<Values>,
}

impl Searchers {
    fn new(contents: Contents) -> Self {
        Self {
            contents,
            settings: OnceCell::new(),
            each_value: OnceCell::new(),
            text: OnceCell::new(),
        }
    }

    /// A build may well put one value into its output, which is no copy. The scrubber sees to that.
    fn is_copied_to(&self, bytes: &[u8]) -> bool {
        let settings = self.settings.get_or_init(|| {
            let settings = self.contents.values.iter().flat_map(|secret| {
                ["", "\"", "'"].map(|quote| format!("{}={quote}{}", secret.name, secret.value))
            });
            let settings: Vec<String> = settings.collect();
            Values::of(settings.iter().map(|setting| ("", setting.as_str())))
        });
        let each = self.each_value();
        settings.are_in(bytes) || (each.len() > 1 && each.iter().all(|value| value.are_in(bytes)))
    }

    /// Whether any one value is in the text, forwards or backwards.
    fn shows_in(&self, text: &str) -> bool {
        let whole = self.text.get_or_init(|| Values::of([("", self.contents.text.as_str())]));
        let backwards: String = text.lines().flat_map(|line| line.chars().rev()).collect();
        let mut searchers = self.each_value().iter().chain([whole]);
        searchers.any(|it| it.are_in(text.as_bytes()) || it.are_in(backwards.as_bytes()))
    }

    fn each_value(&self) -> &[Values] {
        self.each_value.get_or_init(|| {
            let strong: Vec<_> = self.contents.values.iter().filter(|it| !it.is_weak).collect();
            let by_name = strong.chunk_by(|a, b| a.name == b.name);
            by_name.map(|same| Values::of(same.iter().map(|it| ("", it.value.as_str())))).collect()
        })
    }
}
