//! The list of tools. A new one is a file that implements `Tool`, a row here, and its description for
//! the model in `assets/tools.json`.

use std::sync::LazyLock;

use serde_json::Value;

use super::outcome::Failure;
use super::tool::Request;
use super::{ask_user, fetch, files, job, lsp, mcp, plan, python, shell, skill, task};
use crate::config::{TOOL_SPECS, is_mcp_tool};
use crate::protocol::ToolSpec;

/// It is given the tool's name, and the arguments that the model wrote.
type Parser = fn(&str, &Value) -> Result<Request, Failure>;

const TOOLS: &[(&str, Parser)] = &[
    ("shell", shell::parse),
    ("job", job::parse),
    ("read_file", files::parse),
    ("write_file", files::parse),
    ("edit_file", files::parse),
    ("apply_patch", files::parse),
    ("search", files::parse),
    ("list_files", files::parse),
    ("find_symbol", lsp::lookup::parse),
    ("fetch_url", fetch::parse),
    ("plan", plan::parse),
    ("ask_user", ask_user::parse),
    ("task", task::parse),
    ("skill", skill::parse),
    ("run_python", python::parse),
];

pub fn is_built_in(name: &str) -> bool {
    TOOLS.iter().any(|(known, _)| *known == name)
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    match TOOLS.iter().find(|(known, _)| *known == name) {
        Some((_, parse)) => parse(name, arguments),
        None if name == mcp::loading::LOADER => mcp::loading::parse(name, arguments),
        None if name == mcp::reading::READER => mcp::reading::parse(name, arguments),
        None if is_mcp_tool(name) => mcp::call::parse(name, arguments),
        None => Err(format!("there is no tool called {name}").into()),
    }
}

static SPECS: LazyLock<Vec<ToolSpec>> =
    LazyLock::new(|| serde_json::from_str(TOOL_SPECS).expect("the built-in tools parse"));

/// The built-in tools, as the model is offered them.
pub fn specs() -> Vec<ToolSpec> {
    SPECS.clone()
}

/// Gives a built-in tool's arguments the shape that it declares. It comes before any rule or hook reads them.
pub fn fit_arguments(name: &str, arguments: &mut Value) {
    if let Some(spec) = SPECS.iter().find(|spec| spec.name == name) {
        super::arguments::fit(arguments, &spec.parameters);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn each_tool_has_a_description_and_each_description_a_tool() {
        let described: BTreeSet<String> = super::specs().into_iter().map(|it| it.name).collect();
        assert_eq!(described, super::TOOLS.iter().map(|(name, _)| name.to_string()).collect());
    }
}
