//! Whether this machine and its back end can enforce a policy.
//!
//! Landlock cannot take a path out of a folder that it has opened. So there an audit drops an allow
//! that holds a secret, and only the guard keeps a floor within a writable allow.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::config::NetworkMode;
use crate::planner::Scope;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Presence};
use crate::problem::Problem;
use crate::sandbox::handle::Sandbox;
use crate::sandbox::launch::{Invocation, Launch, Role, null_streams};
use crate::store::Store;
use crate::workspace::locations::system_program;
use crate::workspace::policy_file::{Policy, Rule, refusal};
use crate::workspace::{Folder, Workspace};

/// How far a policy is tried before it counts as enforced.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// Nothing is started.
    Plan,
    /// A sandbox is started under the policy, with a program that does nothing.
    Launch,
}

/// Puts the file in force at `workspace`, and gives what the user should be told. With `audits`, what
/// cannot be enforced is only listed.
pub fn enforce(
    workspace: &mut Workspace,
    file: &Path,
    audits: bool,
    proof: Proof,
) -> Result<Vec<String>, Problem> {
    let mut policy = Policy::load(file, workspace)?;
    let name = workspace.show(file);
    let has_kernel = workspace.capabilities.has_supervisor;
    if !has_kernel {
        let backend = workspace.settings.sandbox.backend.name();
        policy.gaps.push(format!("{name}: the {backend} back end enforces no part of a policy"));
    }
    if let (NetworkMode::None, Some(origin)) =
        (workspace.settings.network.mode, &policy.network_origin)
    {
        policy
            .gaps
            .push(format!("{origin}: network.mode is none, so no connection can be allowed"));
    }
    if !workspace.capabilities.covers_paths {
        policy.drop_nested_denies(workspace);
    }
    if has_kernel && (audits || policy.gaps.is_empty()) {
        policy.try_out(workspace, audits, proof).map_err(|problem| Problem {
            fix: problem.fix,
            ..refusal(format!("{name}: {}", problem.message))
        })?;
    }
    if let (false, Some(gap)) = (audits, policy.gaps.first()) {
        return Err(refusal(gap)
            .fix("change the policy or the back end; --audit runs with the rest, and lists each such line"));
    }
    let remarks = policy.remarks();
    workspace.policy = has_kernel.then(|| Arc::new(policy));
    Ok(remarks)
}

impl Policy {
    fn try_out(
        &mut self,
        workspace: &Workspace,
        audits: bool,
        proof: Proof,
    ) -> Result<(), Problem> {
        let under = |policy: &Self| Workspace {
            policy: Some(Arc::new(policy.clone())),
            ..workspace.clone()
        };
        let data = &workspace.dirs.data;
        let sandbox = Sandbox::start(under(self), Folder::traceless(data)?, Store::peek(data)?)?;
        let plan = sandbox.view(Scope::default())?.plan;
        self.warn_of_outranked(&plan, workspace);
        if !workspace.capabilities.covers_paths {
            self.find_open_masks(&plan, workspace);
        }
        if proof == Proof::Plan || !(audits || self.gaps.is_empty()) {
            return Ok(());
        }
        sandbox.move_to(under(self))?;
        let invocation = Invocation::new(
            vec![system_program("true").unwrap_or_else(|| "/bin/true".into()).into()],
            workspace.folder.clone(),
            null_streams()?,
        );
        let (process, _) =
            sandbox.launch(Launch::new(Scope::default(), invocation, Role::Alone))?;
        process.wait(None, Some(Duration::from_secs(60)), &Default::default(), &mut |_| {});
        Ok(())
    }

    fn warn_of_outranked(&mut self, plan: &Plan, workspace: &Workspace) {
        for Rule { origin, path, rights, .. } in &self.allow {
            let shown = workspace.show(path);
            let region = plan.at(path).1;
            if region.access.is_hidden() || (rights.write && region.access.is_protected()) {
                let stays = if region.access.is_hidden() { "hidden" } else { "read-only" };
                self.warnings.push(format!("{origin}: {shown} stays {stays}: {}", region.reason));
            } else if !rights.write && region.writes_through() {
                self.warnings.push(format!(
                    "{origin}: another entry makes {shown} writable; `write` in fs.deny takes that away"
                ));
            }
        }
    }

    /// Landlock only allows, so nothing can be taken out of a folder that it has opened.
    fn drop_nested_denies(&mut self, workspace: &Workspace) {
        let is_nested = |deny: &mut Rule| {
            let mut around = self.allow.iter().filter(|it| deny.rights.read || it.rights.write);
            around.any(|allow| deny.path.starts_with(&allow.path) && deny.path != allow.path)
        };
        for Rule { origin, path, .. } in self.deny.extract_if(.., is_nested) {
            let shown = workspace.show(&path);
            self.gaps.push(format!(
                "{origin}: the landlock back end cannot deny {shown} within an allow"
            ));
        }
    }

    /// Not even an audit opens a secret, so an allow that holds one is dropped.
    fn find_open_masks(&mut self, plan: &Plan, workspace: &Workspace) {
        self.allow.retain(|Rule { origin, path, rights, .. }| {
            let masks = plan.within(path).filter(|(path, region)| {
                rights.write
                    && region.access.is_protected()
                    && region.backing != Backing::Host
                    && region.presence != Presence::Absent
                    && plan.above(path).writes_through()
            });
            let worst = masks.max_by_key(|(_, region)| region.access != Access::Mask);
            let Some((mask, region)) = worst else { return true };
            let mask = workspace.show(mask);
            self.gaps.push(format!(
                "{origin}: the landlock back end cannot mask {mask} in a write root"
            ));
            region.access == Access::Mask
        });
    }
}
