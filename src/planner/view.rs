//! The files as a command would see them, for code that runs on the host, such as the file tools.
//! Each path is opened through the plan, so a mask or a private folder holds for those tools too.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;

use crate::fs::files::{self, Handle};
use crate::policy::plan::Plan;
use crate::policy::region::Backing;
use crate::workspace::{Workspace, worktree};

/// A plan, with the handles by which to open files as it shows them.
#[derive(Clone)]
pub struct View {
    pub plan: Plan,
    pub workspace: Arc<Workspace>,
    pub scratch: PathBuf,
    pub host: Arc<OwnedFd>,
    /// The root as the conversation's namespaces show it, or else the host's.
    pub(super) holder: Arc<OwnedFd>,
    pub overlays: Option<Arc<super::overlays::Overlays>>,
    pub home_layer: Option<super::layers::HomeLayer>,
}

/// What a `View` finds at a path.
pub enum Node {
    File(Handle),
    /// A stand-in's bytes.
    Content(Arc<[u8]>),
}

impl View {
    /// Where a path leads, with `~` and `$SCRATCH` expanded, and `..` and links followed.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        // Links can spell out 80,000 names, and nothing is found below one that is not there.
        let mut dead_end: Option<Vec<u8>> = None;
        files::resolve(&self.workspace.folder, &self.anchor(path), |step| {
            let bytes = step.as_os_str().as_encoded_bytes();
            if dead_end.as_ref().is_some_and(|above| bytes.starts_with(above)) {
                return None;
            }
            if let Some(text) = self.plan.closure.links.get(step) {
                return Some(text.clone());
            }
            match self.look_at(step) {
                Ok(Node::File(handle)) => {
                    handle.link_target().ok()?.map(|target| self.workspace.on_host(&target))
                }
                Err(error) if is_missing(&error) && self.plan.within(step).next().is_none() => {
                    dead_end = Some([bytes, b"/"].concat());
                    None
                }
                _ => None,
            }
        })
    }

    /// Expands the name with which a path starts, and looks at no file.
    pub fn anchor(&self, path: &Path) -> PathBuf {
        let named = |name: &str, folder: &Path| {
            let forms = [format!("${name}"), format!("${{{name}}}")];
            forms.iter().find_map(|form| Some(folder.join(path.strip_prefix(form).ok()?)))
        };
        let path = named("SCRATCH", &self.scratch)
            .or_else(|| named("HOME", &self.workspace.dirs.home))
            .or_else(|| self.workspace.aliases().iter().find_map(|(name, root)| named(name, root)))
            .unwrap_or_else(|| self.workspace.dirs.expand(path));
        let image = self.workspace.capabilities.image.as_ref();
        match image.and_then(|image| path.strip_prefix(&image.scratch).ok()) {
            Some(rest) => self.scratch.join(rest),
            None => self.workspace.on_host(&path),
        }
    }

    /// Holds a resolved path. If a link has been swapped in since, that is an error and no escape.
    pub fn open(&self, path: &Path) -> io::Result<Node> {
        let node = self.look_at(path)?;
        match self.plan.closed(path) {
            Some(why) => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("it is closed: {why}")))
            }
            None => Ok(node),
        }
    }

    /// Like `open`, for a path that may be closed. What it holds must reach no model.
    pub fn look_at(&self, path: &Path) -> io::Result<Node> {
        let (start, region) = self.plan.at(path);
        if let (Backing::Content { bytes, .. }, false) = (&region.backing, region.shows_nothing()) {
            return if start == path {
                Ok(Node::Content(bytes.clone()))
            } else {
                Err(io::ErrorKind::NotADirectory.into())
            };
        }
        let (base, real) = self.backing(path)?;
        let handle = Handle::open(base, &real)?;
        // In an overlay a file has another identity.
        let real = self.overlays.as_ref().and_then(|_| files::identity(path));
        if real.into_iter().chain([handle.identity()]).any(|identity| self.plan.hides(identity)) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "it is a masked file under another name",
            ));
        }
        Ok(Node::File(handle))
    }

    /// Like `open`, but a file that commands have written to the private home layer is their
    /// version.
    pub fn open_as_command(&self, path: &Path) -> io::Result<Node> {
        match self.own_version(path) {
            Some(place) => Handle::open(&*self.host, &place).map(Node::File),
            None => self.open(path),
        }
    }

    /// Where the private home layer has its own version of a path.
    pub fn own_version(&self, path: &Path) -> Option<PathBuf> {
        let region = self.plan.at(path).1;
        let is_under_layer =
            region.access == crate::policy::region::Access::Read && region.backing == Backing::Host;
        self.home_layer
            .as_ref()
            .filter(|_| is_under_layer)?
            .own_version(path, self.plan.is_closed(path))
    }

    /// Whether the host has something at this closed path, and commands have nothing of their own there.
    pub fn is_closed_off(&self, path: &Path) -> bool {
        self.plan.is_closed(path)
            && path.symlink_metadata().is_ok()
            && self.own_version(path).is_none()
    }

    /// Whether the host has a file of the user's at this path of a temporary folder, and the sandbox none.
    pub fn hides_temporary(&self, path: &Path) -> bool {
        let is_users = |found: std::fs::Metadata| {
            files::is_ours(&found) && (found.is_file() || found.is_dir())
        };
        crate::workspace::locations::is_temporary(path)
            && matches!(self.plan.at(path).1.backing, Backing::Private(_))
            && path.symlink_metadata().is_ok_and(is_users)
                        // Of a worktree there, commands find a folder that only keeps git from pruning it.
            && (self.open(path).is_err() || self.plan.kept_worktrees.iter().any(|it| it.top == path))
    }

    /// Makes the folders above a resolved path, and holds the last one.
    pub fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(Handle, &'a std::ffi::OsStr)> {
        if self.plan.at(path).1.backing == Backing::Transient {
            return Err(io::Error::other("this cache keeps no writes between calls"));
        }
        self.overlays.iter().for_each(|overlays| overlays.touch(path));
        let (base, real) = self.backing(path)?;
        Ok((
            files::make_parent(base, &real)?.0,
            path.file_name().ok_or(io::ErrorKind::IsADirectory)?,
        ))
    }

    fn backing(&self, path: &Path) -> io::Result<(impl AsFd, PathBuf)> {
        let (start, region) = self.plan.at(path);
        match &region.backing {
            Backing::Host | Backing::Transient => {
                match self.overlays.as_ref().and_then(|overlays| overlays.place(path)) {
                    Some(place) => Ok((&*self.holder, place)),
                    None => Ok((&*self.host, path.to_owned())),
                }
            }
            Backing::Private(folder) => Ok((
                &*self.holder,
                folder.join(path.strip_prefix(start).unwrap_or(path)).components().collect(),
            )),
            Backing::Empty | Backing::Content { .. } | Backing::Stub { .. } | Backing::Link(_) => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, region.reason.text()))
            }
        }
    }

    /// What git ignores by this folder's own files.
    pub fn ignore_rules(&self, folder: &Path) -> Gitignore {
        let texts = [".git/info/exclude", ".gitignore"]
            .map(|name| self.read_small(&folder.join(name)).unwrap_or_default());
        worktree::ignore_rules(folder, &texts.join(&b'\n'))
    }

    /// The first megabyte of a file that commands may read.
    pub fn read_small(&self, path: &Path) -> Option<Vec<u8>> {
        match self.open(&self.resolve(path).ok()?).ok()? {
            Node::Content(bytes) => Some(bytes.to_vec()),
            Node::File(handle) => {
                let mut bytes = Vec::new();
                handle.reader().ok()?.take(1 << 20).read_to_end(&mut bytes).ok().map(|_| bytes)
            }
        }
    }
}

fn is_missing(error: &io::Error) -> bool {
    files::is_unreachable(error) || error.raw_os_error() == Some(libc::ENAMETOOLONG)
}
