//! Raw settings become resolved settings, once.

mod check;
mod containers;
pub mod credentials;
mod dirs;
mod edit;
mod file;
mod hooks;
pub mod keyring;
mod keys;
mod layers;
pub mod load;
mod mcp;
mod mcp_trust;
mod parse;
mod private_index;
mod profiles;
mod providers;
mod python;
mod rules;
mod saved_rules;
pub mod secret_store;
mod secrets;
mod settings;
mod terminal;
mod tool_names;

pub use check::server_url;
pub use containers::{DockerMode, DockerSettings, Size, user_ids};
pub use dirs::Dirs;
pub use edit::{change, set};
pub use hooks::Hook;
pub use keys::get;
pub use layers::{Gate, ScreenSettings, ToolRule};
pub use load::{Flags, Variables, load, variable};
pub use mcp::{McpFileError, McpServer};
pub use mcp_trust::McpTrust;
pub use providers::{Api, Price};
pub use rules::Rule;
pub use saved_rules::{add_rules, remove_rule};
pub use secrets::{NAME_FIX, SecretSettings, is_secret_name};
pub use settings::{
    BackendName, CacheMode, DEFAULT_PROFILE, EnvMode, GitMode, ModelSettings, NetworkMode,
    SandboxSettings, Settings, UndoSettings, WriteProjects,
};
pub use tool_names::{TOOL_SPECS, is_mcp_tool, names_tool};
