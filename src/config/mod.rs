//! Raw settings become resolved settings, once.

mod check;
mod containers;
pub mod credentials;
mod dirs;
mod edit;
mod file;
mod hooks;
mod keyring;
mod keys;
mod layers;
mod ledger;
mod load;
mod mcp;
mod parse;
mod profiles;
mod providers;
mod rules;
pub mod secret_store;
mod secrets;
mod settings;
mod terminal;

pub use check::server_url;
pub use containers::*;
pub use dirs::Dirs;
pub use edit::{change, set};
pub use hooks::{Hook, HookSettings};
pub use keys::get;
pub use layers::*;
pub use load::{Flags, Variables, load, variable};
pub use mcp::{McpServer, McpSettings, McpTrust, is_mcp_tool, names_tool};
pub use profiles::DEFAULT as DEFAULT_PROFILE;
pub use providers::{NamedProvider, Price};
pub use rules::{Rule, add_rules, remove_rule};
pub use secrets::{NAME_FIX, SecretSettings, is_secret_name};
pub use settings::*;
pub use terminal::{Notify, TerminalSettings};
