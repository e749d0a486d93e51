//! Follows the programs that an install starts, and ends its pass before a package's code can run.
//!
//! Until then only the user's own programs have run, so nothing races us, and a held call means what it says.
//! For `cd web && npm install`:
//!
//! | Who starts | What | So |
//! |---|---|---|
//! | bash | `npm install` | the pass opens |
//! | `env`, in its own place | `node` | no change: it is the user's, and no child |
//! | node | `git ls-remote …` | no change: the table lists it as a probe |
//! | node | `sh -c 'node install.js'` | the pass ends, for every process and for good |
//!
//! Yarn runs some of a package's code with no new program. There a file that it writes first ends the pass.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::caller::{Caller, WORD, words};
use super::forward::Forwards;
use super::helper;
use super::process_table::State;
use super::wire::WatchedInstall;
use crate::fs::{ctime, files};
use crate::net::Stage;
use crate::net::own::Purpose;
use crate::policy::install::Watch;

const MAX_ARGUMENTS: usize = 1024;
/// No word that we compare is longer.
const MAX_WORD: usize = 4096;
const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];

pub struct InstallWatch {
    watch: Watch,
    key: String,
    stage: Stage,
    /// The stage that the proxy knows of.
    reported: Stage,
    has_shell: bool,
    /// The installer has run an environment's interpreter, and so has finished making that environment.
    has_probed_environment: bool,
    /// It has since put packages there, which the interpreter would load as it starts.
    has_filled_environment: bool,
}

impl InstallWatch {
    pub fn new(install: WatchedInstall) -> Self {
        Self {
            watch: install.watch,
            key: install.key,
            has_shell: false,
            reported: Stage::Unwatched,
            stage: Stage::Unwatched,
            has_probed_environment: false,
            has_filled_environment: false,
        }
    }

    pub fn report(&mut self, forwards: &Forwards) -> std::io::Result<()> {
        if self.stage != self.reported {
            forwards.tell(&Purpose::Install { key: self.key.clone(), stage: self.stage })?;
            self.reported = self.stage;
        }
        Ok(())
    }

    pub fn see_exec(&mut self, call: &libc::seccomp_notif) {
        // The first program is our own shell. The proxy starts after it, and could not yet take a report.
        if !std::mem::replace(&mut self.has_shell, true) {
            return;
        }
        if self.stage == Stage::Unwatched {
            let is_as_left = self.watch.libraries.iter().all(|library| self.is_old(library));
            self.stage = if is_as_left { Stage::Watched } else { Stage::Over };
        }
        if self.stage != Stage::Over {
            self.stage = self.stage_after(call).unwrap_or(Stage::Over);
        }
    }

    pub fn see_write(&mut self, file: &Path) {
        if self.stage == Stage::Installing && Watch::is_script_sign(file) {
            self.stage = Stage::Over;
        }
        let has_part = |name: &str| file.iter().any(|part| part == name);
        if self.stage == Stage::Installing
            && PACKAGE_FOLDERS.into_iter().any(has_part)
            && !has_part("__pycache__")
        {
            self.has_filled_environment |= self.has_probed_environment;
            if self.watch.runs_in_target {
                self.stage = Stage::Over;
            }
        }
    }

    /// `None` if the program may be a package's or a command's, or if that cannot be told.
    fn stage_after(&mut self, call: &libc::seccomp_notif) -> Option<Stage> {
        (libc::c_long::from(call.data.nr) == libc::SYS_execve).then_some(())?;
        let caller = Caller::new(call.pid as i32).ok()?;
        let named = read_word(&caller, call.data.args[0] as usize)?;
        let folder = std::fs::read_link(format!("/proc/{}/cwd", call.pid)).ok()?;
        let program = folder.join(OsStr::from_bytes(&named));
        // A search of the `PATH` tries each folder.
        if program.try_exists().is_ok_and(|exists| !exists) {
            return Some(self.stage);
        }
        let mut files = [Some(program.clone()), interpreter(&program)].into_iter().flatten();
        files.all(|file| self.is_users(&file)).then_some(())?;
        if !State::of(caller.process)?.is_fresh_fork {
            return Some(self.stage);
        }
        let arguments = read_arguments(&caller, call.data.args[1] as usize)?;
        let parent = std::fs::read_link(format!("/proc/{}/exe", call.pid)).ok()?;
        if !Watch::is_launcher(parent.file_name()?.to_str()?) {
            let name = program.file_name()?.to_str()?;
            let is_python = name.starts_with("python");
            self.has_probed_environment |= is_python && self.is_vouched(&program);
            let is_harmless =
                Watch::is_probe(name, &arguments) && !(is_python && self.has_filled_environment);
            return is_harmless.then_some(self.stage);
        }
        match self.watch.installs.iter().position(|install| *install == arguments) {
            None => Some(self.stage),
            Some(0) if self.stage == Stage::Watched => Some(Stage::Installing),
            // A later install reads what the first one's packages have brought.
            Some(_) => None,
        }
    }

    /// Whether no command could have written the program, a link on the way to it, or its libraries.
    fn is_users(&self, program: &Path) -> bool {
        let Some((real, links)) = files::locate(program) else { return false };
        let is_as_left = |path: &PathBuf| {
            self.is_vouched(path)
                || (self.is_old(path) && !self.watch.roots.iter().any(|it| path.starts_with(it)))
        };
        // A write to an overlay gives each folder above it a new ctime, so one look covers a whole toolchain.
        let prefix = real.ancestors().nth(2).filter(|prefix| {
            prefix.parent().is_some() && !self.watch.shared_prefixes.iter().any(|it| it == prefix)
        });
        links.iter().chain([&real]).all(is_as_left)
            && (self.is_vouched(&real) || prefix.is_none_or(|prefix| self.is_old(prefix)))
    }

    fn is_vouched(&self, path: &Path) -> bool {
        // Git starts our own helper for a login, and ssh for a tunnel.
        path.starts_with(helper::FOLDER)
            || self.watch.vouched.iter().any(|folder| path.starts_with(folder))
    }

    /// What is not there holds no code.
    fn is_old(&self, path: &Path) -> bool {
        !path
            .symlink_metadata()
            .is_ok_and(|found| ctime::is_after(&found, self.watch.baseline_time))
    }
}

/// The program that a script's first line names, which the kernel starts without another `execve`.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let start = files::read_start(script, 256).ok()?;
    let mut words = start.strip_prefix(b"#!")?.split(u8::is_ascii_whitespace);
    words.find(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into())
}

/// The words after the program's own name.
fn read_arguments(caller: &Caller, list: usize) -> Option<Vec<String>> {
    let mut arguments = Vec::new();
    for index in 1..MAX_ARGUMENTS {
        match *words(&caller.read(list.checked_add(index * WORD)?, WORD).ok()?).first()? {
            0 => return Some(arguments),
            at => arguments.push(String::from_utf8_lossy(&read_word(caller, at)?).into_owned()),
        }
    }
    None
}

/// Reads in aligned pieces, since the page after a string may not be mapped.
fn read_word(caller: &Caller, at: usize) -> Option<Vec<u8>> {
    const PIECE: usize = 256;
    let mut word = Vec::new();
    while word.len() < MAX_WORD {
        let next = at.checked_add(word.len())?;
        let piece = caller.read(next, PIECE - next % PIECE).ok()?;
        word.extend(piece.iter().take_while(|byte| **byte != 0));
        if piece.contains(&0) {
            break;
        }
    }
    Some(word)
}
