//! Starts a local model server that is installed and not running.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::providers::{self, LocalServer};
use crate::problem::Problem;
use crate::workspace::Workspace;

const LOOKS: u32 = 80;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

pub struct Installed {
    server: &'static LocalServer,
    program: PathBuf,
}

/// The servers on the `PATH`, except any in a place that commands can write.
pub fn installed(is_writable: &dyn Fn(&Path) -> bool) -> Vec<Installed> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let find = |server: &'static LocalServer| {
        let name = server.start.as_ref()?.first()?;
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        let mut programs = folders.filter_map(|folder| folder.join(name).canonicalize().ok());
        let program = programs.find(|program| {
            let runs = program
                .metadata()
                .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
            runs && !is_writable(program)
        })?;
        Some(Installed { server, program })
    };
    providers::local().iter().filter_map(find).collect()
}

impl Installed {
    pub fn name(&self) -> &str {
        &self.server.name
    }

    /// Starts the server, and returns once it offers a model. It outlives Backstay, as a server
    /// that the user started would.
    pub async fn start(&self, workspace: &Workspace) -> Result<String, Problem> {
        let dirs = &workspace.dirs;
        let name = self.name();
        let log = dirs.xdg_state.join("backstay/model-server.log");
        let spawn = || {
            std::fs::create_dir_all(dirs.xdg_state.join("backstay"))?;
            let output = File::create(&log)?;
            Command::new(&self.program)
                .args(self.server.start.iter().flatten().skip(1))
                .envs(
                    self.server
                        .variables
                        .iter()
                        .filter(|(name, _)| std::env::var_os(name).is_none()),
                )
                .current_dir(&dirs.home)
                .stdin(Stdio::null())
                .stderr(output.try_clone()?)
                .stdout(output)
                .process_group(0)
                .spawn()
        };
        let mut child =
            spawn().map_err(|error| Problem::caused(format!("cannot start {name}"), &error))?;
        let log = dirs.show(&log);
        let id = child.id();
        let fix = format!(
            "give it a model, as with `{}`",
            self.server.needs.as_deref().unwrap_or_default()
        );
        for _ in 0..LOOKS {
            if super::search::resolve(&workspace.settings.model, workspace).await?.is_some() {
                return Ok(format!(
                    "Started {name} as process {id}, which goes on when you leave; its log is {log}."
                ));
            }
            if let Ok(Some(status)) = child.try_wait() {
                return Err(Problem::failed(format!(
                    "{name} ended at once ({status}); its log is {log}"
                ))
                .fix(format!("if it was running already, {fix}")));
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        Err(Problem::failed(format!(
            "{name} runs as process {id}, and offers no model; its log is {log}"
        ))
        .fix(fix))
    }
}
