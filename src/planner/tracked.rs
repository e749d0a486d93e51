//! Asks git what it holds of the files that have a mask's name. One whose content git holds hides
//! nothing, so it is exempt.
//!
//! Git runs in the sandbox and is not trusted: it can only exempt a file whose content it knows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::fs::Stamp;
use crate::fs::files;
use crate::workspace::worktree;

type Stamps = Vec<(PathBuf, Option<Stamp>)>;
/// Runs a command in a read-only sandbox with this input, and returns its output if it succeeded.
pub type Capture<'a> = &'a dyn Fn(Vec<OsString>, &[u8]) -> Option<Vec<u8>>;

/// How a tracked file with a mask's name compares with git's index.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracking {
    Held,
    Differs,
    /// It differs, and the repository reads it through a filter of its own, which would take the place of ours.
    HasOwnFilter,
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
            if let Some(top) = worktree::worktree_of(path) {
                worktrees.entry(top).or_default().push(path);
            }
        }
        let indexes =
            worktrees.keys().filter_map(|top| Some(worktree::git_dir(top)?.join("index")));
        let watched = worktrees.values().flatten().map(|path| path.to_path_buf()).chain(indexes);
        let stamps: Stamps = watched
            .map(|path| (path.clone(), path.metadata().ok().as_ref().map(Stamp::of)))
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
                    self.files.insert(path.to_owned(), Tracking::Held);
                }
                Some(_) => unsure.push(path),
                None => {}
            }
        }
        // Line endings or a filter may be all that differs.
        for path in unsure {
            let Some(checked_out) = git(&["--filters".into(), staged(path)], b"") else { continue };
            let has_filter = || {
                let words = [
                    "git".into(),
                    "-C".into(),
                    top.into(),
                    "check-attr".into(),
                    "filter".into(),
                    "--".into(),
                    path.into(),
                ];
                capture(words.into(), b"").is_none_or(|said| !said.ends_with(b": unspecified\n"))
            };
            let tracking = match files::read_small(path) == Some(checked_out) {
                true => Tracking::Held,
                false if has_filter() => Tracking::HasOwnFilter,
                false => Tracking::Differs,
            };
            self.files.insert(path.to_owned(), tracking);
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
