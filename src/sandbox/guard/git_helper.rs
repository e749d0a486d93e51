//! Runs git for the guard. It runs in the sandbox, since a repository can make git run anything.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::diagnostics::OrLog;
use crate::net::ExitRequests;
use crate::planner::Scope;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::sandbox::handle::Sandbox;
use crate::sandbox::launch::{Launch, Role};
use crate::sandbox::process;
use crate::workspace::locations::{SYSTEM_FOLDERS, bash};

pub struct GitHelper<'a> {
    sandbox: &'a Sandbox,
    scope: &'a Scope,
}

impl<'a> GitHelper<'a> {
    pub fn new(sandbox: &'a Sandbox, scope: &'a Scope) -> Self {
        Self { sandbox, scope }
    }

    /// The output of a bash script that only looks, and runs in `folder`. `None` if it failed.
    pub fn read(
        &self,
        folder: &Path,
        script: &str,
        arguments: &[&OsStr],
        input: &[u8],
    ) -> Option<Vec<u8>> {
        let scope = Scope { read_only: true, grants: Vec::new(), ..self.scope.clone() };
        self.run(scope, folder, script, arguments, input)
    }

    /// Like `read`, for a script that changes the repository.
    pub fn write(&self, folder: &Path, script: &str, input: &[u8]) -> Option<Vec<u8>> {
        self.run(self.scope.clone(), folder, script, &[], input)
    }

    /// What a remote offers. It gets no host or login but those in `used`, and nobody is asked.
    pub fn list_remote(&self, url: &OsStr, used: &[Grant]) -> Option<Vec<u8>> {
        let scope = Scope { read_only: true, grants: used.to_vec(), ..self.scope.clone() };
        self.run(scope, "/".as_ref(), r#"git ls-remote -- "$1""#, &[url], b"")
    }

    fn run(
        &self,
        scope: Scope,
        folder: &Path,
        script: &str,
        arguments: &[&OsStr],
        input: &[u8],
    ) -> Option<Vec<u8>> {
        let fixed = [bash().or_warn()?.into(), "-c".into(), script.into(), "bash".into()];
        let words: Vec<OsString> =
            fixed.into_iter().chain(arguments.iter().map(Into::into)).collect();
        let (output, invocation) = process::piped(words, folder, input).or_warn()?;
        let adjust = |plan: &mut Plan| {
            // A command could have left a git config in the private home folder.
            plan.takes_layers = false;
            let environment = &mut plan.environment;
            environment.set_unattended();
            environment.set("PATH", SYSTEM_FOLDERS.join(":"));
            environment.set("GIT_NO_REPLACE_OBJECTS", "1");
            environment.set("GIT_NO_LAZY_FETCH", "1");
            environment.set("GIT_LITERAL_PATHSPECS", "1");
            environment.set_git("core.hooksPath", "/dev/null");
            environment.set_git("core.fsmonitor", "false");
        };
        let (process, _) = self
            .sandbox
            .launch(
                Launch::new(scope, invocation, Role::Call(ExitRequests::new().0)).adjusting(adjust),
            )
            .or_warn()?;
        process.collect(output)
    }
}
