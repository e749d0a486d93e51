//! What an answer for the conversation holds a run outside to: its line, its folder, and the files that it could run.
//!
//! Those files are its program, a file that it names, a `Makefile` or another file that runs later, and
//! every source file if it runs the project's code. A change to any of them ends the answer.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs::Stamp;
use crate::fs::folders;
use crate::planner::View;
use crate::policy::assessment::Program;
use crate::policy::command::Line;
use crate::policy::effects::Effects;
use crate::policy::names;
use crate::protocol::OutsideRun;

/// No answer for these outlasts its call.
const BECOME_ROOT: [&str; 6] = ["sudo", "sudoedit", "doas", "su", "pkexec", "run0"];

const SOURCES: &str = "py pyc js cjs mjs jsx ts cts mts tsx node rb pl php lua bash zsh rs go c cc cpp h java kt class jar so";

/// `None` for a line that must be allowed anew each time. `text` and `line` are the part that runs outside.
pub fn describe(
    text: &str,
    line: &Line,
    programs: &[Program],
    folder: &Path,
    view: &View,
) -> Option<OutsideRun> {
    let names_root = line
        .words
        .iter()
        .flat_map(|word| word.split([' ', '/']))
        .any(|word| BECOME_ROOT.contains(&word));
    if names_root {
        return None;
    }
    let mut watched: BTreeSet<PathBuf> =
        programs.iter().filter_map(|program| program.path.clone()).collect();
    let start = line.commands.last().and_then(|command| command.folders.likely.as_ref());
    let start = view.resolve(&folder.join(view.anchor(start?))).ok()?;
    // A file that it is given may be a script, whatever its name.
    let named = line
        .words
        .iter()
        .map(|word| start.join(view.anchor(word.rsplit('=').next().unwrap_or(word).as_ref())));
    watched.extend(named.filter(|path| path.is_file()));
    let effects = Effects::of(line);
    let runs_project = effects.opaque && programs.iter().any(|program| program.untrusted)
        || !effects.projects.is_empty();
    for root in view.plan.write_roots().filter(|root| view.plan.indexed.iter().any(|it| it == root))
    {
        watched.extend(could_run_in(root, runs_project, view));
    }
    let mut digest = blake3::Hasher::new();
    for path in [&start].into_iter().chain(&watched) {
        let stamp = path.metadata().ok().filter(|it| it.is_file()).as_ref().map(Stamp::of);
        digest.update(format!("{path:?} {stamp:?}\n").as_bytes());
    }
    Some(OutsideRun {
        line: text.trim().to_owned(),
        folder: folder.to_str()?.to_owned(),
        files: digest.finalize().to_hex().to_string(),
    })
}

/// The files that run later. If the line runs the project's own code, any source file may, also a package's.
fn could_run_in(root: &Path, runs_project: bool, view: &View) -> Vec<PathBuf> {
    let names = &view.plan.names;
    let ignored = view.ignore_rules(root);
    let mut found = Vec::new();
    let mut pending = vec![(root.to_owned(), false)];
    while let Some((folder, is_ignored)) = pending.pop() {
        for entry in folders::list(&folder).into_iter().flatten().flatten() {
            let (path, name, Ok(metadata)) = (entry.path(), entry.file_name(), entry.metadata())
            else {
                continue;
            };
            let is_ignored = is_ignored || ignored.matched(&path, metadata.is_dir()).is_ignore();
            if !metadata.is_dir() {
                let is_source = path
                    .extension()
                    .is_some_and(|ending| SOURCES.split(' ').any(|it| ending == it));
                // Build output is full of new executables.
                let is_executable = metadata.mode() & 0o100 != 0 && (runs_project || !is_ignored);
                found.extend(
                    names::runs_later(&path, is_executable || (runs_project && is_source))
                        .then_some(path),
                );
            } else if name != ".git" && (runs_project || !names.is_vendored(name.as_ref())) {
                pending.push((path, is_ignored));
            }
        }
    }
    found
}
