//! Runs the user's credential helper, signer or `ssh-agent` on the host, for one call.

use std::process::Command;

use tokio_util::sync::CancellationToken;

use crate::fs::files;
use crate::host_programs::{self, HelperError, HostPrograms};
use crate::policy::plan::Plan;
use crate::sandbox::jail;
use crate::workspace::{Workspace, repository};

pub struct HostHelper<'a> {
    programs: HostPrograms<'a>,
    workspace: &'a Workspace,
    plan: &'a Plan,
    stop: &'a CancellationToken,
}

impl<'a> HostHelper<'a> {
    pub fn new(
        workspace: &'a Workspace,
        plan: &'a Plan,
        stop: &'a CancellationToken,
    ) -> Result<Self, HelperError> {
        let programs = HostPrograms::new(workspace, plan.write_roots())?;
        Ok(Self { programs, workspace, plan, stop })
    }

    /// Checks each word of a `credential.helper` that could name a file or a program.
    pub fn check_helper(&self, line: &str) -> Result<(), HelperError> {
        self.programs.check_line(line.trim_start_matches('!'), &["", "git-credential-"])
    }

    /// The system's and the user's git settings, in order.
    pub fn git_settings(&self) -> Result<Vec<(String, String)>, HelperError> {
        for file in repository::Config::global(self.workspace).files {
            // One that lies in a project is a floor, but only if it was there when the call began.
            let real = files::locate(&file).map_or(file, |(real, _)| real);
            if !self.plan.enforced_at(&real).1.access.is_protected()
                || self.plan.at(&real).1.presence.identity().is_none()
            {
                self.programs.check(&real)?;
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
        let mut command = self.programs.command(name)?;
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
        host_programs::finish(name, command, input, self.stop)
    }
}
