//! What language servers have found, as the model and the screen get it.

use crate::protocol::notes::NEW_ERRORS;

/// New errors, a line for each.
#[derive(Default)]
pub struct Findings {
    pub lines: Vec<String>,
    pub servers: Vec<String>,
}

impl Findings {
    /// For the model. Empty if there are none.
    pub fn text(&self) -> String {
        match self.lines.is_empty() {
            true => String::new(),
            false => {
                format!("{NEW_ERRORS}{}:]\n{}", self.servers.join(" and "), self.lines.join("\n"))
            }
        }
    }
}
