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

/// `__check NUMBER COMMAND…` runs a check, and appends a `Note` to the file that `$__checks` names.
///
/// It is one line, which leaves the command's line numbers right. A pipe with no reader counts as readable,
/// and a failure then counts as SIGPIPE, since Python and Rust ignore that signal and exit with an error.
const FUNCTION: &str = r#"__check() { local __status=0 __noted; "${@:2}" || __status=$?; __noted=$__status; [[ $__status != 0 && -p /dev/fd/1 ]] && builtin read -t 0 -u 1 && __noted=141; { builtin printf '%s %s %s %s\0' "$1" "$__noted" "${EPOCHREALTIME-}" "$PWD" >>"$__checks"; } 2>/dev/null; return "$__status"; }"#;
/// The clock of files' times lags the shell's by up to this many nanoseconds.
const CLOCK_LAG: i64 = 10_000_000;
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

    /// The last run of each check that came to an end in the project. One in a loop must have passed each time.
    pub fn results(self, view: &View, finished: &Finished) -> Vec<RanCheck> {
        let is_stopped = finished.cut == Some(Cut::Stopped);
        let notes: Vec<Note> = match &self.file {
            Some(file) => {
                let all = process::take_file(view, file);
                all.split(|byte| *byte == 0).filter_map(|it| Note::read(it, view)).collect()
            }
            None if is_stopped => Vec::new(),
            None => {
                let status = finished.status.max(finished.has_failed().into());
                vec![Note { number: 0, status, ended_at: None, folder: self.folder }]
            }
        };
        let mut results: Vec<(usize, RanCheck)> = Vec::new();
        for Note { number, status, ended_at, folder } in notes {
            let has_result = !(NO_RESULT.contains(&status) || (is_stopped && status != 0));
            let counts = has_result && folder.starts_with(&view.workspace.project.path);
            let Some(found) = self.found.get(number).filter(|_| counts) else { continue };
            let Found { command, kind, has_writer_after, .. } = found.clone();
            let earlier =
                results.iter().position(|it| it.1.command == command && it.1.folder == folder);
            let in_loop = earlier.map(|at| results.remove(at)).filter(|it| it.0 == number);
            let passed = status == 0 && in_loop.is_none_or(|it| it.1.passed);
            let check = RanCheck { command, kind, folder, passed, has_writer_after, ended_at };
            results.push((number, check));
        }
        results.into_iter().map(|(_, check)| check).collect()
    }
}

/// What `__check` wrote of one run.
struct Note {
    number: usize,
    status: i32,
    ended_at: Option<i64>,
    folder: PathBuf,
}

impl Note {
    fn read(bytes: &[u8], view: &View) -> Option<Self> {
        let mut fields = bytes.splitn(4, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let number = text()?.parse().ok()?;
        let status = text()?.parse().ok()?;
        // It has six decimals, after the locale's own mark.
        let micros = text()?.replace(['.', ','], "").parse::<i64>().ok();
        let ended_at = micros.and_then(|it| it.checked_mul(1000)?.checked_sub(CLOCK_LAG));
        let folder = view.workspace.on_host(OsStr::from_bytes(fields.next()?).as_ref());
        Some(Self { number, status, ended_at, folder })
    }
}
