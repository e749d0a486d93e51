//! Every setting and its default. `config.example.toml` documents each one.

use serde::{Deserialize, Serialize};

use super::containers::{DockerSettings, PythonSettings};
use super::layers::{
    CommandSettings, FileSettings, ScreenSettings, ToolSettings, WorkspaceSettings,
};
use super::prices::Price;
use super::providers::{Api, NamedProvider};
use super::sandbox::{BackendName, NetworkSettings, SandboxSettings};
use crate::protocol::Mode;

/// The resolved settings, with a field for each section of `config.toml`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub model: ModelSettings,
    pub terminal: super::terminal::TerminalSettings,
    pub permissions: Permissions,
    pub reviewer: ReviewerSettings,
    pub sandbox: SandboxSettings,
    pub network: NetworkSettings,
    pub tools: ToolSettings,
    pub files: FileSettings,
    pub workspace: WorkspaceSettings,
    pub commands: CommandSettings,
    pub screen: ScreenSettings,
    pub instructions: InstructionSettings,
    pub mcp: super::mcp::server::McpSettings,
    pub hooks: super::hooks::HookSettings,
    pub lsp: super::lsp::LspSettings,
    pub wrap: super::wrap::WrapSettings,
    pub checks: CheckSettings,
    pub undo: UndoSettings,
    pub docker: DockerSettings,
    pub python: PythonSettings,
    pub secrets: super::secrets::SecretSettings,
}

impl Settings {
    /// Whether `.git`, samples and tracked credential files are masked too.
    pub fn blanks_all(&self) -> bool {
        self.sandbox.is_for_python
            || self.files.refuse_all_credentials
            || (self.sandbox.backend == BackendName::Docker && self.docker.blank_all)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    pub name: Option<String>,
    /// One of `providers`, or a built-in one. It takes the place of `base_url`.
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// In the provider's words. A level that the model is known to lack becomes its nearest.
    pub reasoning_effort: Option<String>,
    /// Whether the model is offered `apply_patch`. Unset: OpenAI's models are.
    pub apply_patch: Option<bool>,
    /// Whether the model is sent images. Unset: unless it is known to take none.
    pub images: Option<bool>,
    pub retries: u32,
    /// How long a server may send no event. Unset: it depends on whether the server is local.
    pub timeout_s: Option<u64>,
    pub providers: Vec<NamedProvider>,
    pub prices: Vec<Price>,
}

impl ModelSettings {
    /// The user's `[[model.providers]]` of this name, which hides a built-in one.
    pub fn own_provider(&self, name: &str) -> Option<&NamedProvider> {
        self.providers.iter().find(|own| own.name == name)
    }

    /// The price that the user has set for this model.
    pub fn price_of(&self, model: &str) -> Option<&Price> {
        self.prices.iter().find(|price| price.model == model)
    }

    /// Switches to this model, and drops a window that was set for another. A window that was set
    /// without a model's name holds for any.
    pub fn choose(&mut self, name: String) {
        if self.name.as_ref().is_some_and(|old| *old != name) {
            self.context_window = None;
        }
        self.name = Some(name);
    }

    /// Switches to this provider, and drops the settings that described another server and its
    /// model.
    pub fn move_to(&mut self, provider: &str) {
        if self.provider.as_deref() != Some(provider) {
            self.name = None;
            self.base_url = None;
            self.api = None;
            self.context_window = None;
            self.max_output_tokens = None;
            self.provider = Some(provider.to_owned());
        }
    }
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            name: None,
            provider: None,
            providers: Vec::new(),
            prices: Vec::new(),
            base_url: None,
            api: None,
            context_window: None,
            max_output_tokens: None,
            reasoning_effort: None,
            apply_patch: None,
            images: None,
            retries: 5,
            timeout_s: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InstructionSettings {
    /// Whether `AGENTS.md`, skills and Markdown commands are read.
    pub enabled: bool,
}

impl Default for InstructionSettings {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    /// More commands that count as tests, written as in `assets/checks.toml`.
    pub commands: Vec<String>,
    /// Whether a model that finishes with unchecked code is told so.
    pub remind: bool,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self { commands: Vec::new(), remind: true }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    pub mode: Mode,
    pub profile: String,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { mode: Mode::default(), profile: DEFAULT_PROFILE.to_owned() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewerSettings {
    pub enabled: bool,
    /// Another model of the same server. Unset: the conversation's.
    pub model: Option<String>,
    /// Unset: it depends on whether the server is local.
    pub timeout_s: Option<u64>,
}

impl Default for ReviewerSettings {
    fn default() -> Self {
        Self { enabled: true, model: None, timeout_s: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoSettings {
    pub max_mb: u64,
    pub days: u64,
    /// The largest file that a snapshot holds.
    pub file_mb: u64,
    /// How much of what git ignores a snapshot holds, in each write root.
    pub ignored_mb: u64,
    pub min_free_mb: u64,
    pub journal: bool,
    /// How much the journal keeps in one turn.
    pub journal_mb: u64,
    /// Names of folders that a build makes anew, beside those with a `CACHEDIR.TAG`.
    pub regenerable: Vec<String>,
}

impl Default for UndoSettings {
    fn default() -> Self {
        Self {
            max_mb: 4096,
            days: 30,
            file_mb: 100,
            ignored_mb: 200,
            min_free_mb: 200,
            journal: true,
            journal_mb: 2048,
            regenerable: vec![".next".into(), "__pycache__".into()],
        }
    }
}

pub const DEFAULT_PROFILE: &str = "default";
