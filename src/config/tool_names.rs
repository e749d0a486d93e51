//! The names by which settings refer to tools, built in or from an MCP server.

use std::sync::LazyLock;

use serde::Deserialize;

pub const TOOL_SPECS: &str = include_str!("../../assets/tools.json");

/// The names of the built-in tools.
pub(super) static BUILT_IN: LazyLock<Vec<String>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Spec {
        name: String,
    }
    let specs: Vec<Spec> = serde_json::from_str(TOOL_SPECS).expect("the built-in tools parse");
    specs.into_iter().map(|spec| spec.name).collect()
});

pub(super) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether a name in the config means this tool. `mcp` and `mcp__SERVER` mean all below them.
pub fn names_tool(name: &str, tool: &str) -> bool {
    tool.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
}

pub fn is_mcp_tool(name: &str) -> bool {
    name.strip_prefix("mcp__").is_some_and(is_word)
}
