//! Learns how each check in a shell line ended, whatever the line does with its status.
//!
//! ```text
//! cd web && npm test 2>&1 | tail      is run as
//! cd web && __check 0 npm test 2>&1 | tail
//! ```
//!
//! `__check` runs its command, notes the status and the folder in a file, and returns that status.
//! So the line does what it would have done.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::process;
use super::shell::request::Shell;
use crate::planner::View;
use crate::policy::checks::{self, Found, RanCheck};
use crate::sandbox::{Cut, Finished};
use crate::workspace::Workspace;

/// It is one line, which leaves the command's line numbers right.
const FUNCTION: &str = r#"__check() { local __status=0; "${@:2}" || __status=$?; { builtin printf '%s %s %s\0' "$1" "$__status" "$PWD" >>"$__checks"; } 2>/dev/null; return "$__status"; }"#;
/// With these a check never came to a result: it was not found or could not be run, or the reader of its
/// pipe has gone, as `head` does.
const NO_RESULT: [i32; 3] = [126, 127, 128 + libc::SIGPIPE];

pub struct CheckWatch {
    /// What to run in the line's place.
    pub script: String,
    found: Vec<Found>,
    /// Where the line starts.
    folder: PathBuf,
    /// `None` if the line is just one check, whose status is the line's.
    file: Option<PathBuf>,
}

impl CheckWatch {
    /// `None` if the line has no check. The shell's script derives its own file from `state_file` too.
    pub fn of(
        request: &Shell,
        folder: &Path,
        state_file: &str,
        workspace: &Workspace,
    ) -> Option<Self> {
        let mut script = request.handles.script.clone();
        let found = checks::find(&script, &request.line, &workspace.settings.checks.commands);
        let is_alone = found.first()?.command == script.trim();
        if !is_alone {
            let mut places: Vec<(usize, usize)> = found.iter().map(|it| it.at).zip(0..).collect();
            places.sort();
            for (at, number) in places.into_iter().rev() {
                script.insert_str(at, &format!("__check {number} "));
            }
            script = format!("{FUNCTION}; {script}");
        }
        let file = (!is_alone).then(|| format!("{state_file}.checks").into());
        Some(Self { script, found, folder: folder.to_owned(), file })
    }

    /// The checks that ran to an end in the project. One that ran more than once must have passed each time.
    pub fn results(self, view: &View, finished: &Finished) -> Vec<RanCheck> {
        let notes = self.file.as_ref().map(|file| process::take_file(view, file));
        let read = |note: &[u8]| {
            let mut fields = note.splitn(3, |byte| *byte == b' ');
            let mut number = || str::from_utf8(fields.next()?).ok()?.parse::<u8>().ok();
            let found = self.found.get(usize::from(number()?))?;
            let status = i32::from(number()?);
            Some((
                found,
                status,
                view.workspace.on_host(OsStr::from_bytes(fields.next()?).as_ref()),
            ))
        };
        let ended: Vec<(&Found, i32, PathBuf)> = match &notes {
            Some(notes) => notes.split(|byte| *byte == 0).filter_map(read).collect(),
            None if finished.cut == Some(Cut::Stopped) => Vec::new(),
            None => vec![(
                &self.found[0],
                finished.status.max(finished.has_failed().into()),
                self.folder.clone(),
            )],
        };
        let mut results: Vec<RanCheck> = Vec::new();
        for (found, status, folder) in ended {
            let is_interrupted = finished.cut == Some(Cut::Stopped) && status != 0;
            if NO_RESULT.contains(&status)
                || is_interrupted
                || !folder.starts_with(&view.workspace.project.path)
            {
                continue;
            }
            let Found { command, kind, has_writer_after, .. } = found.clone();
            match results.iter_mut().find(|it| it.command == command && it.folder == folder) {
                Some(earlier) => earlier.passed &= status == 0,
                None => results.push(RanCheck {
                    command,
                    kind,
                    folder,
                    passed: status == 0,
                    has_writer_after,
                }),
            }
        }
        results
    }
}
