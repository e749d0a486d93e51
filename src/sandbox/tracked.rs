//! Keeps git from seeing a masked file as changed.
//!
//! A file whose content git holds hides nothing, so it is exempt. A tracked one that differs shows
//! git's version. An untracked one is ignored, so that `git add -A` does not commit it empty.
//! Git runs in the sandbox and is not trusted: it can only exempt a file whose content it knows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::view::View;
use super::{OWN_FOLDER, files, git};
use crate::policy::plan::{Access, Backing, Region};

type Stamps = Vec<(PathBuf, Option<files::Stamp>)>;
/// Runs a command in a read-only sandbox with this input, and returns its output if it succeeded.
pub type Capture<'a> = &'a dyn Fn(Vec<OsString>, &[u8]) -> Option<Vec<u8>>;

#[derive(Clone)]
pub enum Tracking {
    Held,
    Differs(Backing),
}

#[derive(Default)]
pub struct Tracked {
    stamps: Stamps,
    pub files: BTreeMap<PathBuf, Tracking>,
}

impl Tracked {
    /// Asks git about the files, unless neither they nor an index has changed.
    pub fn review<'a>(&mut self, masks: impl Iterator<Item = &'a PathBuf>, capture: Capture) {
        let mut worktrees: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for path in masks.filter(|path| path.is_file()) {
            if let Some(top) = git::worktree_of(path) {
                worktrees.entry(top).or_default().push(path);
            }
        }
        let indexes = worktrees.keys().filter_map(|top| Some(git::git_dir(top)?.join("index")));
        let watched = worktrees.values().flatten().map(|path| path.to_path_buf()).chain(indexes);
        let stamps: Stamps = watched
            .map(|path| (path.clone(), path.metadata().ok().as_ref().map(files::stamp)))
            .collect();
        if stamps == self.stamps {
            return;
        }
        self.stamps = stamps;
        self.files.clear();
        for (top, paths) in worktrees {
            self.ask(top, &paths, capture);
        }
    }

    fn ask(&mut self, top: &Path, paths: &[&Path], capture: Capture) {
        let git = |words: &[OsString], input: &[u8]| {
            capture(
                [&["git".into(), "-C".into(), top.into(), "cat-file".into()], words].concat(),
                input,
            )
        };
        let staged = |path: &Path| {
            let mut name = OsString::from(":0:");
            name.push(path.strip_prefix(top).unwrap_or(path));
            name
        };
        // A batch has no way to name a path that holds a newline.
        let (odd, plain): (Vec<&Path>, Vec<&Path>) =
            paths.iter().partition(|path| staged(path).as_encoded_bytes().contains(&b'\n'));
        let input: Vec<u8> = plain
            .iter()
            .flat_map(|path| [staged(path).as_encoded_bytes(), b"\n"].concat())
            .collect();
        let output = git(&["--batch=%(objectsize)".into()], &input).unwrap_or_default();
        let mut output = output.as_slice();
        let mut unsure = odd;
        for path in plain {
            match next_blob(&mut output) {
                Some(blob) if files::read_small(path).as_deref() == Some(blob) => {
                    drop(self.files.insert(path.to_owned(), Tracking::Held))
                }
                Some(_) => unsure.push(path),
                None => {}
            }
        }
        // Line endings or a filter may be all that differs.
        for path in unsure {
            let Some(checked_out) = git(&["--filters".into(), staged(path)], b"") else { continue };
            let executable =
                path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0);
            let same = files::read_small(path).as_ref() == Some(&checked_out);
            let differs =
                Tracking::Differs(Backing::Content { bytes: checked_out.into(), executable });
            self.files.insert(path.to_owned(), if same { Tracking::Held } else { differs });
        }
    }
}

/// The next answer of a batch: a size and that many bytes, or a line that says the object is missing.
fn next_blob<'a>(output: &mut &'a [u8]) -> Option<&'a [u8]> {
    let end = output.iter().position(|byte| *byte == b'\n')?;
    let size = std::str::from_utf8(&output[..end]).ok().and_then(|size| size.parse::<usize>().ok());
    *output = &output[end + 1..];
    let (blob, rest) = output.split_at_checked(size?)?;
    *output = rest.get(1..).unwrap_or_default();
    Some(blob)
}

/// Has git in the sandbox ignore the untracked masks, by config that exists only there.
pub fn ignore_untracked(view: &mut View, untracked: &[PathBuf], global: &git::Config) {
    let site = view.site.clone();
    let mut worktrees: BTreeMap<&Path, Vec<u8>> = BTreeMap::new();
    for path in untracked {
        // The project may become a repository within the call.
        let top = git::worktree_of(path).unwrap_or(&site.project.path);
        if let Ok(inside) = path.strip_prefix(top) {
            worktrees.entry(top).or_default().extend([b"\n/", pattern(inside).as_slice()].concat());
        }
    }
    let mut includes = Vec::new();
    for (number, (top, patterns)) in worktrees.iter().enumerate() {
        let git_dir = git::git_dir(top).unwrap_or_else(|| top.join(".git"));
        let theirs = global
            .with_repository(&git_dir, &site)
            .excludes
            .unwrap_or_else(|| site.dirs.xdg_config.join("git/ignore"));
        let theirs = view.read_small(&top.join(theirs)).unwrap_or_default();
        let (list, config) = (
            format!("{OWN_FOLDER}/git/{number}.ignore"),
            format!("{OWN_FOLDER}/git/{number}.config"),
        );
        show(view, &list, [theirs.as_slice(), patterns, b"\n"].concat());
        show(view, &config, format!("[core]\nexcludesFile = {list}\n").into());
        includes.extend(
            [
                b"[includeIf \"gitdir:",
                pattern(&git_dir).as_slice(),
                format!("\"]\npath = {config}\n").as_bytes(),
            ]
            .concat(),
        );
    }
    if includes.is_empty() {
        return;
    }
    let file = format!("{OWN_FOLDER}/git/config");
    show(view, &file, includes);
    view.plan.environment.set_git("include.path", file);
}

fn show(view: &mut View, path: &str, bytes: Vec<u8>) {
    view.plan
        .set(path, Region::new(Access::Read, "it has git ignore the masked files").showing(bytes));
}

/// A glob for a path. A byte that would need an escape becomes a wildcard.
fn pattern(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes
        .map(|byte| if byte.is_ascii_control() || b"\\\"*[ ".contains(byte) { b'?' } else { *byte })
        .collect()
}
