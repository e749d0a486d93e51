//! What a call asks of its plan, beyond what every call gets.

use std::path::PathBuf;

use crate::policy::exit::Grant;

/// What makes one call's plan differ from another's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    pub read_only: bool,
    /// The paths that the call names, which may lie in other registered projects.
    pub named: Vec<PathBuf>,
    /// The closed paths that the user's own line names: that of a hook, an MCP server or `sandbox run`.
    pub opened: Vec<PathBuf>,
    pub grants: Vec<Grant>,
}
