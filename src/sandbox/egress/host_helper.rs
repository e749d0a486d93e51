//! Runs the user's credential helper, signer or `ssh-agent` on the host. Neither the program, nor its config,
//! folder or variables, may come from anywhere that a command can write.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio_util::sync::CancellationToken;

use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::policy::environment::Variables;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::jail;
use crate::workspace::{Workspace, repository};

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

pub struct HostHelper<'a> {
    workspace: &'a Workspace,
    plan: &'a Plan,
    stop: &'a CancellationToken,
    /// What this call or another can write.
    roots: Vec<PathBuf>,
    environment: Variables,
}

impl<'a> HostHelper<'a> {
    pub fn new(
        workspace: &'a Workspace,
        plan: &'a Plan,
        stop: &'a CancellationToken,
    ) -> Result<Self, HelperError> {
        let roots = workspace
            .project_folders()
            .chain(plan.write_roots().map(Path::to_owned))
            .chain(workspace.configured_roots().map_err(HelperError::WriteRoots)?)
            .chain(workspace.dirs.data.canonicalize())
            .collect();
        let mut helper = Self { workspace, plan, stop, roots, environment: Variables::default() };
        let mut environment = workspace.variables.outside();
        environment.0.retain(|name, value| {
            !DROPPED.iter().any(|dropped| name == dropped)
                && !std::env::split_paths(value)
                    .any(|path| path.is_absolute() && helper.is_writable(&path))
        });
        let path = workspace
            .variables
            .paths("PATH")
            .into_iter()
            .filter(|folder| !helper.is_writable(folder));
        let path = path.chain(crate::workspace::locations::SYSTEM_FOLDERS.map(PathBuf::from));
        environment.set("PATH", std::env::join_paths(path)?);
        environment.set("GIT_TERMINAL_PROMPT", "0");
        helper.environment = environment;
        Ok(helper)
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

    fn check(&self, path: &Path) -> Result<(), HelperError> {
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

    /// Checks each word of a `credential.helper` that could name a file or a program.
    pub fn check_helper(&self, line: &str) -> Result<(), HelperError> {
        let line = line.trim_start_matches('!').replace("${HOME}", "~").replace("$HOME", "~");
        let quoted = shlex::split(&line).unwrap_or_default();
        let bare = line.split(|c: char| c.is_whitespace() || "\"'`=;|&<>(){}".contains(c));
        let words = quoted.iter().map(String::as_str).chain(bare).filter(|word| !word.is_empty());
        let names = words.flat_map(|word| [word.to_owned(), format!("git-credential-{word}")]);
        names.filter_map(|name| self.find(&name)).try_for_each(|path| self.check(&path))
    }

    /// The system's and the user's git settings, in order.
    pub fn git_settings(&self) -> Result<Vec<(String, String)>, HelperError> {
        for file in repository::Config::global(self.workspace).files {
            // One that lies in a project is a floor, but only if it was there when the call began.
            let real = files::locate(&file).map_or(file, |(real, _)| real);
            if !self.plan.enforced_at(&real).1.access.is_protected()
                || self.plan.at(&real).1.presence.identity().is_none()
            {
                self.check(&real)?;
            }
        }
        let listed = self.run("git", &["config", "--list", "-z"], b"")?;
        let pairs = listed.split('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// The program's output, or why it failed.
    pub fn run(&self, name: &str, words: &[&str], input: &[u8]) -> Result<String, HelperError> {
        let mut command = self.command(name)?;
        command.args(words);
        self.finish(name, command, input)
    }

    /// The checked program, with the trusted variables, in `/` and with no terminal.
    pub fn command(&self, name: &str) -> Result<Command, HelperError> {
        let program = self
            .find(name)
            .ok_or_else(|| HelperError::NotInstalled { program: name.to_owned() })?;
        self.check(&program)?;
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment.0).current_dir("/");
        jail::detach(&mut command, None);
        Ok(command)
    }

    /// Whether the call that this serves has ended.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Runs what `command` made, and gives its output or why it failed.
    pub fn finish(
        &self,
        name: &str,
        command: Command,
        input: &[u8],
    ) -> Result<String, HelperError> {
        match self.wait_for(command, input) {
            Ok((true, output, _)) => Ok(output),
            Ok((false, _, errors)) => {
                let said: String = errors.trim().replace('\n', "; ").chars().take(400).collect();
                Err(HelperError::Failed { program: name.to_owned(), said })
            }
            Err(error) => Err(HelperError::NotStarted { program: name.to_owned(), error }),
        }
    }

    fn wait_for(&self, mut command: Command, input: &[u8]) -> io::Result<(bool, String, String)> {
        // Files, since an agent that it starts would keep a pipe open.
        let file = || memfd_create("lender", MFdFlags::MFD_CLOEXEC).map(File::from);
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
            if self.stop.is_cancelled() {
                killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).or_log();
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        let read = |mut file: File| -> io::Result<String> {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok((status.success(), read(output)?, read(errors)?))
    }
}
