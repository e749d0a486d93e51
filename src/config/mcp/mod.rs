//! What is kept of MCP servers: their settings (`server`), a project's `.mcp.json` (`project_file`),
//! the edits of `backstay mcp add` and `remove` (`editing`), and OAuth log-ins (`logins`).

pub mod editing;
pub mod logins;
pub mod project_file;
pub mod server;
