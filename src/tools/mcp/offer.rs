//! A server's tool, under a name that every provider accepts.

use serde_json::Value;

use crate::secrets::scrub;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 2000;

#[derive(Clone, PartialEq)]
pub struct Offer {
    /// `mcp__SERVER__TOOL`
    pub name: String,
    /// The same with no cut and no hash, as the rules and hooks for other assistants have it.
    pub plain_name: String,
    pub description: String,
    pub schema: Value,
    pub(super) own_name: String,
    /// The server's own claim.
    pub(super) is_read_only: bool,
}

impl Offer {
    pub(super) fn of(server: &str, tool: &rmcp::model::Tool) -> Self {
        let description = scrub::output(tool.description.as_deref().unwrap_or_default());
        let mut schema = (*tool.input_schema).clone();
        schema.shift_remove("$schema");
        Self {
            name: name(server, &tool.name),
            plain_name: plain_name(server, &tool.name),
            description: description[..description.floor_char_boundary(MAX_DESCRIPTION)].to_owned(),
            schema: schema.into(),
            own_name: tool.name.to_string(),
            is_read_only: tool.annotations.as_ref().and_then(|it| it.read_only_hint) == Some(true),
        }
    }
}

fn plain_name(server: &str, tool: &str) -> String {
    format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A name that had to change gets a hash, so that it stays apart from the others.
fn name(server: &str, tool: &str) -> String {
    let plain = plain_name(server, tool);
    if plain == format!("mcp__{server}__{tool}") && plain.len() <= MAX_NAME {
        return plain;
    }
    let hash = blake3::hash(tool.as_bytes()).to_string();
    format!("{}_{}", &plain[..plain.len().min(MAX_NAME - 7)], &hash[..6])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_every_provider_and_stay_apart() {
        assert_eq!(name("a", "get-sum_2"), "mcp__a__get-sum_2");
        let long = "é".repeat(80);
        let tools = ["b.c", "b/c", "b_c", &long, &format!("{long}s")];
        let names = std::collections::BTreeSet::from(tools.map(|tool| name("a", tool)));
        assert_eq!(names.len(), tools.len());
        assert!(names.iter().all(|it| it.len() <= MAX_NAME && crate::config::is_mcp_tool(it)));
    }
}
