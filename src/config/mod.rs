//! The user's settings, and the small private files that Backstay keeps for them: keys, secrets and
//! trust in a project's servers and hooks.
//!
//! `load` reads `config.toml`, lays a profile, the environment and the flags over it, and gives one
//! checked `Settings`. The layers above use that value and never see the file. Start with
//! `settings` for what can be set, and `load` for the order.
//!
//! | Files | Job |
//! |---|---|
//! | `settings`, and a file for each larger section | the shape and the defaults |
//! | `parse/`, `check`, `keys` | text to settings, with a line and a fix for each mistake |
//! | `profiles`, `disposable`, `machine` | named sets of settings, and the conditions of the one for containers |
//! | `edit`, `saved_rules` | changes to the file that keep the user's own layout |
//! | `credentials`, `chatgpt_store`, `secret_store`, `project_trust` | the private files, over `private_index` and `keyring` |
//! | `mcp/`, `peer_settings`, `jsonc` | MCP servers, and the files that were written for other assistants |
//!
//! A new setting is a field, a rule in `check` if its type does not say enough, and an entry in
//! `config.example.toml`. The manual's page is `docs/reference/configuration.md`.

pub mod chatgpt_store;
mod check;
mod containers;
pub mod credentials;
mod dirs;
mod disposable;
mod edit;
mod file;
mod hooks;
mod jsonc;
pub mod keyring;
mod keys;
mod layers;
pub mod load;
mod lsp;
pub mod machine;
pub mod mcp;
mod parse;
pub mod peer_settings;
mod prices;
mod private_index;
mod profiles;
mod project_trust;
mod providers;
mod python;
pub mod references;
mod rules;
mod sandbox;
mod saved_rules;
pub mod secret_store;
mod secrets;
mod settings;
mod terminal;
mod tool_names;
mod wrap;

pub use check::server_url;
pub use containers::{DockerMode, DockerSettings, Size, user_ids};
pub use dirs::Dirs;
pub use disposable::warning as disposable_warning;
pub use edit::{change, set};
pub use file::replace as replace_file;
pub use hooks::{Hook, Matcher};
pub use keys::get;
pub use layers::{Gate, ScreenSettings, ToolRule};
pub use load::{Flags, Variables, load, variable};
pub use lsp::LanguageServer;
pub use mcp::server::McpServer;
pub use peer_settings::PeerSettings;
pub use prices::{Cost, Price, Tier};
pub use project_trust::{Distrust, ProjectTrust, Subject};
pub use providers::{Api, NamedProvider, check_header};
pub use rules::Rule;
pub use sandbox::{
    BackendName, CacheMode, EnvMode, GitMode, NetworkMode, SandboxSettings, WriteProjects,
};
pub use saved_rules::{add_rules, remove_rule};
pub use secrets::{NAME_FIX, SecretSettings, is_secret_name};
pub use settings::{DEFAULT_PROFILE, ModelSettings, Settings, UndoSettings};
pub use tool_names::{TOOL_SPECS, is_mcp_tool, names_tool};
pub use wrap::{Assistant, MixedFile, NeededFiles, is_anchored};
