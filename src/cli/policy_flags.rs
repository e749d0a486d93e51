//! `--policy` and the flags that go with it.

use std::path::PathBuf;

#[derive(clap::Args, Clone, Default)]
#[group(id = "policy_flags")]
pub struct Flags {
    /// Let commands and file tools reach only what this policy file allows
    #[arg(long, global = true, help_heading = SHARED, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Run with what can be enforced of the policy, and list what cannot
    #[arg(long, global = true, help_heading = SHARED, conflicts_with_all = ["enforce", "enforce_net", "fail_closed"])]
    pub audit: bool,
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

/// Keeps a subcommand's own options together in its help.
pub const SHARED: &str = "Shared options";
