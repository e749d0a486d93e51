//! Loads the policy file that the flags name, for a run and for `sandbox validate`.

use std::path::Path;

use super::app::App;
use super::print;
use crate::problem::Problem;
use crate::sandbox::policy_file::{Proof, enforce};
use crate::store::Store;
use crate::workspace::Workspace;

impl App {
    /// For a subcommand that only reports.
    pub(super) fn workspace_under_policy(&self) -> Result<(Workspace, Store), Problem> {
        let (mut workspace, store) = self.workspace()?;
        self.apply_policy(&mut workspace, Proof::Plan)?;
        Ok((workspace, store))
    }

    /// Reads the policy file, if one is named. It must come before the first command, and only once.
    pub(super) fn apply_policy(
        &self,
        workspace: &mut Workspace,
        proof: Proof,
    ) -> Result<(), Problem> {
        let Some(file) = &self.policy.policy else { return Ok(()) };
        let remarks =
            enforce(workspace, &self.path(Some(file.clone()))?, self.policy.audit, proof)?;
        print::notes(remarks);
        Ok(())
    }
}

pub fn validate(app: &App, file: &Path) -> Result<(), Problem> {
    let (mut workspace, _) = app.workspace()?;
    let remarks =
        enforce(&mut workspace, &app.path(Some(file.into()))?, app.policy.audit, Proof::Plan)?;
    print::notes(remarks);
    let is_whole = workspace.policy.as_ref().is_some_and(|policy| policy.is_whole());
    print::out(format!(
        "{} {}",
        file.display(),
        if is_whole { "is valid" } else { "cannot be enforced in full" }
    ));
    for entry in workspace.policy.iter().flat_map(|policy| policy.allowed(&workspace.dirs)) {
        print::out(format!("  {entry}"));
    }
    Ok(())
}
