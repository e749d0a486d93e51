//! Hands the draft to the user's own editor.

use std::fs;
use std::io::Read;
use std::process::{Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::MAX_PROMPT;

const FILE: &str = "prompt.md";

pub struct Editor {
    name: String,
    folder: TempDir,
    process: Pid,
    exit: JoinHandle<std::io::Result<ExitStatus>>,
}

impl Editor {
    pub fn open(draft: &str) -> Result<Self, Problem> {
        let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
        let name = named.into_iter().find(|name| !name.trim().is_empty()).unwrap_or("vi".into());
        let failed = |error| Problem::caused("cannot start the editor", &error);
        let folder = tempfile::Builder::new().prefix("backstay-").tempdir().map_err(failed)?;
        let file = folder.path().join(FILE);
        fs::write(&file, draft).map_err(failed)?;
        // Through a shell, since the variable may hold arguments. Not in the project, where an editor
        // might load settings that a command wrote.
        let mut child = Command::new("/bin/sh")
            .args(["-c", &format!("exec {name} \"$1\""), "sh"])
            .arg(&file)
            .current_dir(folder.path())
            .spawn()
            .map_err(failed)?;
        let process = Pid::from_raw(child.id().cast_signed());
        Ok(Self { name, folder, process, exit: tokio::task::spawn_blocking(move || child.wait()) })
    }

    /// The edited text. It can be cancelled, and must not be called again once it has resolved.
    pub async fn finished(&mut self) -> Result<String, Problem> {
        if !matches!((&mut self.exit).await, Ok(Ok(status)) if status.success()) {
            let problem =
                Problem::failed(format!("{} failed, so the draft is unchanged", self.name));
            return Err(problem.fix("set VISUAL or EDITOR to your editor"));
        }
        let mut bytes = Vec::new();
        fs::File::open(self.folder.path().join(FILE))
            .and_then(|file| file.take(MAX_PROMPT as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Problem::caused("cannot read the edited draft", &error))?;
        if bytes.len() > MAX_PROMPT {
            let most = MAX_PROMPT >> 20;
            return Err(Problem::failed(format!(
                "the text is over {most} MB, so the draft is unchanged"
            ))
            .fix("put the text in a file, and name the file in the prompt"));
        }
        Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").trim_end().to_owned())
    }

    pub fn terminate(&self) {
        // It may have just ended by itself.
        kill(self.process, Signal::SIGTERM).or_log();
    }
}
