//! Runs one of the user's own programs on the host, for a credential: a git helper, a signer, a model
//! server's `key_command`. Neither the program, nor its folder or variables, may come from anywhere
//! that a command can write.

mod line_words;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use globset::GlobBuilder;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio_util::sync::CancellationToken;

use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::workspace::Workspace;

/// These variables lead to a repository, or to a prompt on the terminal that we are drawing on.
const DROPPED: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_ASKPASS",
    "SSH_ASKPASS",
    "GPG_TTY",
];
const MAX_OUTPUT: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("{}", .0.message)]
    WriteRoots(Problem),
    #[error(transparent)]
    SearchPath(#[from] std::env::JoinPathsError),
    /// Holds the path as the user sees it.
    #[error(
        "commands can write {0}, so it is not used outside the sandbox; move it out of the project"
    )]
    Writable(String),
    #[error("{program} is not installed outside the project")]
    NotInstalled { program: String },
    #[error("cannot run {program}: {error}")]
    NotStarted { program: String, error: io::Error },
    #[error("{program} failed: {said}")]
    Failed { program: String, said: String },
}

pub struct HostPrograms<'a> {
    workspace: &'a Workspace,
    /// What any command can write.
    roots: Vec<PathBuf>,
    environment: Variables,
}

impl<'a> HostPrograms<'a> {
    /// `granted` is what commands can write beside the projects and `sandbox.write_roots`.
    pub fn new(
        workspace: &'a Workspace,
        granted: impl Iterator<Item = &'a Path>,
    ) -> Result<Self, HelperError> {
        let roots = workspace
            .project_folders()
            .chain(granted.map(Path::to_owned))
            .chain(workspace.configured_roots().map_err(HelperError::WriteRoots)?)
            .chain(workspace.dirs.data.canonicalize())
            .collect();
        let mut programs = Self { workspace, roots, environment: Variables::default() };
        let mut environment = workspace.variables.outside();
        environment.0.retain(|name, value| {
            !DROPPED.iter().any(|dropped| name == dropped)
                && !std::env::split_paths(value)
                    .any(|path| path.is_absolute() && programs.is_writable(&path))
        });
        let path = workspace
            .variables
            .paths("PATH")
            .into_iter()
            .filter(|folder| !programs.is_writable(folder));
        let path = path.chain(crate::workspace::locations::SYSTEM_FOLDERS.map(PathBuf::from));
        environment.set("PATH", std::env::join_paths(path)?);
        environment.set("GIT_TERMINAL_PROMPT", "0");
        programs.environment = environment;
        Ok(programs)
    }

    /// Whether a command could have changed it, or a link on the way to it.
    fn is_writable(&self, path: &Path) -> bool {
        files::locate(path).is_none_or(|(real, links)| {
            links
                .iter()
                .chain([&real])
                .any(|step| self.roots.iter().any(|root| step.starts_with(root)))
        })
    }

    pub fn check(&self, path: &Path) -> Result<(), HelperError> {
        if self.is_writable(path) {
            return Err(HelperError::Writable(self.workspace.dirs.show(path)));
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        let named = self.workspace.dirs.expand(name);
        let on_path = self.environment.paths("PATH").into_iter().map(|folder| folder.join(name));
        if name.contains('/') {
            Some(Path::new("/").join(named))
        } else {
            on_path.into_iter().find(|path| path.is_file())
        }
    }

    /// Checks each word of a shell line that could name a file or a program, with each of these in front.
    pub fn check_line(&self, line: &str, prefixes: &[&str]) -> Result<(), HelperError> {
        let words = line_words::of(line, &self.environment);
        let names = words
            .iter()
            .flat_map(|word| prefixes.iter().map(move |prefix| format!("{prefix}{word}")));
        names.filter_map(|name| self.find(&name)).try_for_each(|path| self.check(&path))?;
        words.iter().try_for_each(|word| self.check_wildcards(word))?;
        if words.iter().any(|word| ["cd", "pushd", "-C", "--chdir"].contains(&word.as_str())) {
            self.check_from_each_folder(&words)?;
        }
        Ok(())
    }

    /// Refuses a pattern such as `~/code/*/key.sh` if a write root fits its start, since a command could
    /// create the rest.
    fn check_wildcards(&self, word: &str) -> Result<(), HelperError> {
        let pattern = self.workspace.dirs.expand(word);
        if !pattern.is_absolute() || !word.contains(['*', '?', '[']) {
            return Ok(());
        }
        let fits = |root: &&PathBuf| {
            let start: PathBuf = pattern.iter().take(root.iter().count()).collect();
            let glob = GlobBuilder::new(&start.to_string_lossy()).literal_separator(true).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(root))
        };
        self.roots.iter().find(fits).map_or(Ok(()), |root| self.check(root))
    }

    /// In a line that changes its folder, a relative word can count from any folder that the line leads to.
    fn check_from_each_folder(&self, words: &[String]) -> Result<(), HelperError> {
        let mut places = vec![PathBuf::from("/"), self.workspace.dirs.home.clone()];
        for word in words {
            let mut reached: Vec<PathBuf> =
                places.iter().map(|it| it.join(self.workspace.dirs.expand(word))).collect();
            reached.retain(|path| path.exists());
            reached.iter().try_for_each(|path| self.check(path))?;
            places.extend(
                reached
                    .into_iter()
                    .filter_map(|path| path.canonicalize().ok())
                    .filter(|it| it.is_dir()),
            );
            places.sort();
            places.dedup();
        }
        Ok(())
    }

    /// The checked program, with the trusted variables, in `/`.
    pub fn command(&self, name: &str) -> Result<Command, HelperError> {
        let program = self
            .find(name)
            .ok_or_else(|| HelperError::NotInstalled { program: name.to_owned() })?;
        self.check(&program)?;
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment.0).current_dir("/");
        Ok(command)
    }
}

/// Runs a command that leads a process group of its own, and gives its output or why it failed.
/// `stop` kills the group.
pub fn finish(
    name: &str,
    command: Command,
    input: &[u8],
    stop: &CancellationToken,
) -> Result<String, HelperError> {
    let output = finish_bytes(name, command, input, MAX_OUTPUT, stop)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// Like `finish`, for up to `most` bytes of output that is no text.
pub fn finish_bytes(
    name: &str,
    command: Command,
    input: &[u8],
    most: u64,
    stop: &CancellationToken,
) -> Result<Vec<u8>, HelperError> {
    match wait_for(command, input, most, stop) {
        Ok((true, output, _)) => Ok(output),
        Ok((false, _, errors)) => {
            let said: String = String::from_utf8_lossy(&errors)
                .trim()
                .replace('\n', "; ")
                .chars()
                .take(400)
                .collect();
            Err(HelperError::Failed { program: name.to_owned(), said })
        }
        Err(error) => Err(HelperError::NotStarted { program: name.to_owned(), error }),
    }
}

fn wait_for(
    mut command: Command,
    input: &[u8],
    most: u64,
    stop: &CancellationToken,
) -> io::Result<(bool, Vec<u8>, Vec<u8>)> {
    // Files, since an agent that it starts would keep a pipe open.
    let file = || memfd_create("helper", MFdFlags::MFD_CLOEXEC).map(File::from);
    let mut given = file()?;
    let output = file()?;
    let errors = file()?;
    given.write_all(input)?;
    given.rewind()?;
    command.stdin(given).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    let mut child = command.spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if stop.is_cancelled() {
            killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).or_log();
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    let read = |mut file: File| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    Ok((status.success(), read(output)?, read(errors)?))
}
