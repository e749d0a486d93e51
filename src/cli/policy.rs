//! `--policy` and the flags that go with it, and `sandbox validate`.

use std::path::{Path, PathBuf};

use super::app::App;
use super::{SHARED, print};
use crate::problem::Problem;
use crate::sandbox::policy_file::{Proof, enforce};
use crate::store::Store;
use crate::workspace::Site;

#[derive(clap::Args, Default)]
#[group(id = "policy_flags")]
pub struct Flags {
    /// Let commands and file tools reach only what this policy file allows
    #[arg(long, global = true, help_heading = SHARED, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Run with what can be enforced of the policy, and list what cannot
    #[arg(long, global = true, help_heading = SHARED, conflicts_with_all = ["enforce", "enforce_net", "fail_closed"])]
    audit: bool,
    /// Enforce the whole policy; that is the default, and this flag only rules out --audit
    #[arg(long, global = true, help_heading = SHARED, hide_short_help = true)]
    enforce: bool,
    /// Enforce the policy's network rules; the default too
    #[arg(long, global = true, help_heading = SHARED, hide_short_help = true)]
    enforce_net: bool,
    /// Run nothing if a part of the policy cannot be enforced; the default too
    #[arg(long, global = true, help_heading = SHARED, hide_short_help = true)]
    fail_closed: bool,
}

impl App {
    /// For a subcommand that only reports.
    pub(super) fn site_under_policy(&self) -> Result<(Site, Store), Problem> {
        let (mut site, store) = self.site()?;
        self.apply_policy(&mut site, Proof::Plan)?;
        Ok((site, store))
    }

    /// Reads the policy file, if one is named. It must come before the first command, and only once.
    pub(super) fn apply_policy(&self, site: &mut Site, proof: Proof) -> Result<(), Problem> {
        let Some(file) = &self.policy.policy else { return Ok(()) };
        let remarks = enforce(site, &self.path(Some(file.clone()))?, self.policy.audit, proof)?;
        print::notes(remarks);
        Ok(())
    }
}

pub fn validate(app: &App, file: &Path) -> Result<(), Problem> {
    let (mut site, _) = app.site()?;
    let remarks = enforce(&mut site, &app.path(Some(file.into()))?, app.policy.audit, Proof::Plan)?;
    print::notes(remarks);
    let is_whole = site.policy.as_ref().is_some_and(|policy| policy.is_whole());
    print::out(format!(
        "{} {}",
        file.display(),
        if is_whole { "is valid" } else { "cannot be enforced in full" }
    ));
    for entry in site.policy.iter().flat_map(|policy| policy.allowed(&site)) {
        print::out(format!("  {entry}"));
    }
    Ok(())
}
