//! Loads the user's key files into an `ssh-agent` on the host that lasts for one call. It starts
//! only once that call may use the user's SSH login, and commands reach it only through the relay
//! in `net::agent`.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::UserSsh;
use super::keys::{Key, Private};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::host_programs::HelperError;
use crate::net::{LentKeys, UnusableKey};
use crate::sandbox::egress::host_helper::HostHelper;
use crate::workspace::Workspace;

const SOCKET: &str = "agent";
/// The shell ends the agent when its own input closes, and that happens even if Backstay is killed.
const RUN_AGENT: &str = r#""$0" -D -a "$1" </dev/null & read -r _; kill $!"#;
const START_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error(
        "it has a passphrase, and nothing can ask for that here. The user must add it to their SSH agent with `ssh-add`, outside Backstay, which must be started with that agent's SSH_AUTH_SOCK"
    )]
    Locked,
    #[error(transparent)]
    Program(#[from] HelperError),
    #[error("ssh-agent did not start: {0}")]
    Start(#[from] io::Error),
}

struct KeyAgent {
    shell: Child,
    /// Within the data folder, which no command can see.
    folder: TempDir,
    /// A socket's path has room for only about a hundred bytes, so it is reached through this.
    held: File,
}

/// `named` are the keys that the command picks itself.
pub fn lend_keys(host: &HostHelper, workspace: &Workspace, named: &[PathBuf]) -> LentKeys {
    let configured = UserSsh::of(workspace).key_files.into_iter().map(|file| file.path);
    let mut paths: Vec<PathBuf> = Vec::new();
    for path in named.iter().cloned().chain(configured) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    let mut agent = None;
    let mut unusable = Vec::new();
    for path in paths {
        let key = Key::read(&path);
        let added = match key.private {
            Private::Absent => continue,
            Private::Locked => Err(KeyError::Locked),
            Private::Usable => add(&mut agent, &path, host, workspace),
        };
        if let Err(error) = added {
            let cause = format!("the key {} cannot be lent: {error}", workspace.dirs.show(&path));
            unusable.push(UnusableKey { public: key.public, cause });
        }
    }
    LentKeys {
        socket: agent.as_ref().map(KeyAgent::socket),
        unusable,
        keeper: Some(Box::new(agent)),
    }
}

/// Starts the agent for the first key that needs it.
fn add(
    agent: &mut Option<KeyAgent>,
    key: &Path,
    host: &HostHelper,
    workspace: &Workspace,
) -> Result<(), KeyError> {
    let agent = match agent {
        Some(agent) => agent,
        None => agent.insert(KeyAgent::start(host, workspace)?),
    };
    let mut command = host.command("ssh-add")?;
    command.arg("-q").arg(key).current_dir(agent.folder.path());
    command.env("SSH_AUTH_SOCK", SOCKET).env("SSH_ASKPASS_REQUIRE", "never");
    host.finish("ssh-add", command, b"")?;
    Ok(())
}

impl KeyAgent {
    fn start(host: &HostHelper, workspace: &Workspace) -> Result<Self, KeyError> {
        let program = host.command("ssh-agent")?;
        let folder = tempfile::tempdir_in(&workspace.dirs.data)?;
        let held = File::open(folder.path())?;
        let mut shell = host.command("sh")?;
        shell.args(["-c", RUN_AGENT]).arg(program.get_program()).arg(SOCKET);
        shell.current_dir(folder.path());
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let agent = Self { shell: shell.spawn()?, folder, held };
        let started = Instant::now();
        while let Err(error) = UnixStream::connect(agent.socket()) {
            if started.elapsed() > START_PATIENCE || host.is_stopped() {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(agent)
    }

    fn socket(&self) -> PathBuf {
        files::proc_path(self.held.as_fd()).join(SOCKET)
    }
}

impl Drop for KeyAgent {
    fn drop(&mut self) {
        // The wait closes the shell's input first.
        self.shell.wait().or_log();
    }
}
