//! A provider's `key_command`: the user's own command, which prints a key or a short-lived token.

use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use crate::config::credentials::Key;
use crate::host_programs::{self, HelperError, HostPrograms};
use crate::problem::Problem;
use crate::secrets::scrub;
use crate::sync::lock;
use crate::workspace::Workspace;

/// The clouds' tools hand out a token that they have cached, which may have little time left.
const KEPT_FOR: Duration = Duration::from_secs(300);
const WAIT: Duration = Duration::from_secs(60);

pub struct KeyCommand {
    line: String,
    /// Such as `the key_command of the provider work`. The line itself may hold a secret.
    pub source: String,
    /// It says what commands can write, which changes as projects are registered.
    workspace: Mutex<Arc<Workspace>>,
    /// With its time by the wall clock, which goes on while the machine sleeps.
    last: tokio::sync::Mutex<Option<(Key, SystemTime)>>,
}

impl KeyCommand {
    pub fn new(line: String, source: String, workspace: &Workspace) -> Self {
        Self {
            line,
            source,
            workspace: Arc::new(workspace.clone()).into(),
            last: Default::default(),
        }
    }

    pub fn follow(&self, workspace: Arc<Workspace>) {
        *lock(&self.workspace) = workspace;
    }

    /// Runs the command, unless its last key is recent and not the `rejected` one.
    pub async fn key(&self, rejected: Option<&Key>) -> Result<Key, Problem> {
        let mut last = self.last.lock().await;
        if let Some((key, printed)) = &*last
            && rejected != Some(key)
            && printed.elapsed().is_ok_and(|age| age < KEPT_FOR)
        {
            return Ok(key.clone());
        }
        let fix = "run it in a terminal: it must print the key alone, and ask nothing";
        let failed = |why: &str| Problem::failed(format!("{}: {why}", self.source)).fix(fix);
        let output = match tokio::time::timeout(WAIT, self.run()).await {
            Err(_) => return Err(failed(&format!("it did not end in {} s", WAIT.as_secs()))),
            Ok(Err(error @ HelperError::Writable(_))) => {
                return Err(Problem::failed(format!("{}: {error}", self.source)));
            }
            Ok(Err(error)) => return Err(failed(&scrub::output(&error.to_string()))),
            Ok(Ok(output)) => output,
        };
        let key = Key::new(&output, "its output").map_err(|problem| failed(&problem.message))?;
        *last = Some((key.clone(), SystemTime::now()));
        Ok(key)
    }

    /// Dropping the future kills the command.
    async fn run(&self) -> Result<String, HelperError> {
        let stop = CancellationToken::new();
        let _kills = stop.clone().drop_guard();
        let workspace = lock(&self.workspace).clone();
        let line = self.line.clone();
        let running = tokio::task::spawn_blocking(move || {
            let granted = workspace.policy.iter().flat_map(|policy| policy.write_roots());
            let programs = HostPrograms::new(&workspace, granted.map(|root| root.as_path()))?;
            programs.check_line(&line, &[""])?;
            let mut shell = programs.command("sh")?;
            shell.args(["-c", &line]).process_group(0);
            host_programs::finish("it", shell, b"", &stop)
        });
        running.await.unwrap_or_else(|error| {
            Err(HelperError::NotStarted { program: "it".to_owned(), error: error.into() })
        })
    }
}
