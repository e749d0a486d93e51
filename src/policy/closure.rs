//! The closed folders of a plan, and what is opened in them. Commands find a closed folder, such as
//! the home, empty but for what is opened.
//!
//! The closure lies across the plan's regions, and is not one of them. So `~/.config/systemd` stays
//! a floor while it is closed, and a write there is judged as one to a floor. `Plan::is_closed`
//! puts the two together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::path_map::PathMap;

#[derive(Clone, PartialEq)]
pub struct Closure {
    /// The deepest mark above a path decides.
    marks: PathMap<Mark>,
    /// The links on the way to what is opened, each with its text. A closed folder shows these too.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Clone, PartialEq)]
pub enum Mark {
    /// With the reason.
    Closed(&'static str),
    Open,
    /// A file of settings, as it was when it was searched. A job must not see a token that is added later.
    Snapshot(Arc<[u8]>),
}

impl Default for Closure {
    fn default() -> Self {
        Self { marks: PathMap::new(), links: BTreeMap::new() }
    }
}

impl Closure {
    pub fn mark(&mut self, path: impl Into<PathBuf>, mark: Mark) {
        self.marks.insert(path.into(), mark);
    }

    /// Takes away the marks at `path` and below it.
    pub fn unmark_within(&mut self, path: &Path) {
        let marked = Vec::from_iter(self.marks.within(path).map(|(it, _)| it.to_owned()));
        for path in marked {
            self.marks.remove(&path);
        }
    }

    /// Opens a path, unless a closed folder such as a home starts just there.
    pub fn open(&mut self, path: &Path) {
        if self.top_of(path).is_some_and(|(top, _)| top != path) {
            self.mark(path, Mark::Open);
        }
    }

    /// The closed folder around `path` and its reason, unless something between the two is opened.
    pub fn top_of(&self, path: &Path) -> Option<(&Path, &'static str)> {
        match self.marks.deepest(path, |_| true)? {
            (top, Mark::Closed(reason)) => Some((top, reason)),
            _ => None,
        }
    }

    /// The innermost closed folder around `path`, whatever is opened in it.
    pub fn around(&self, path: &Path) -> Option<&Path> {
        self.marks.deepest(path, |mark| matches!(mark, Mark::Closed(_))).map(|(top, _)| top)
    }

    /// Every mark, each after those above it.
    pub fn marks(&self) -> impl Iterator<Item = (&Path, &Mark)> {
        self.marks.iter()
    }

    /// Whether `path` is a home folder or holds one. That never opens whole.
    pub fn holds_home(&self, path: &Path, home: &Path) -> bool {
        let is_homes = |folder: &Path| ["/home", "/var/home"].map(Path::new).contains(&folder);
        home.starts_with(path)
            || path == Path::new("/root")
            || is_homes(path)
            || path.parent().is_some_and(is_homes) && self.around(path).is_some()
    }
}

/// Whether a dot file or dot folder lies on the way from `top` to `path`. Programs keep their state in those.
pub fn has_dot(path: &Path, top: &Path) -> bool {
    let inside = path.strip_prefix(top).unwrap_or(path);
    inside.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether `path` is or lies in a dot entry of `top` itself, as `~/.config/app` does and `~/code/.cache` does not.
pub fn is_in_dot_entry(path: &Path, top: &Path) -> bool {
    path.strip_prefix(top)
        .is_ok_and(|inside| inside.as_os_str().as_encoded_bytes().starts_with(b"."))
}
