//! Every setting and its default. `config.example.toml` documents each one.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::containers::{DockerSettings, PythonSettings};
use super::layers::{
    CommandSettings, FileSettings, ScreenSettings, ToolSettings, WorkspaceSettings,
};
use super::prices::Price;
use super::providers::{Api, NamedProvider};
use super::rules::Rule;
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub backend: BackendName,
    /// A back end that cannot enforce floors and masks is refused.
    pub require_floors: bool,
    /// An absolute path to bubblewrap, when it is not in a system folder.
    pub bwrap: Option<String>,
    /// More folders that commands can write. Absolute, or starting with `~`.
    pub write_roots: Vec<String>,
    /// More folders and files that commands can read, written likewise.
    pub read_roots: Vec<String>,
    /// Which other registered projects a command can write.
    pub write_projects: WriteProjects,
    /// More masks. Absolute or `~` paths; anything else is a glob within write roots, matched as in `.gitignore`.
    pub mask: Vec<String>,
    /// Exemptions from masks in write roots, written like `mask`. No secret can be unmasked.
    pub unmask: Vec<String>,
    /// Tool caches: `"default"` stands for the built-in table; the rest are absolute or `~` folders.
    pub caches: Vec<String>,
    pub cache_mode: CacheMode,
    /// A conversation's cache layers are dropped when they grow past this.
    pub cache_max_mb: u64,
    /// Layers and scratch folders of conversations that were not opened for this long are removed.
    pub cache_days: u64,
    pub env: EnvMode,
    /// Variables that reach commands although they look secret, or although `env` is `clean`.
    pub env_keep: Vec<String>,
    pub git: GitMode,
    pub allow: Vec<Rule>,
    pub limits: Limits,
    /// Set for `run_python`, whose temporary folders are small, fresh and hold no programs.
    #[serde(skip)]
    pub is_for_python: bool,
    /// Set by the `disposable` profile, and by no key: the machine itself is the sandbox.
    #[serde(skip)]
    pub is_disposable: bool,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            backend: BackendName::default(),
            require_floors: false,
            bwrap: None,
            write_roots: Vec::new(),
            read_roots: Vec::new(),
            write_projects: WriteProjects::default(),
            mask: Vec::new(),
            unmask: Vec::new(),
            caches: vec!["default".to_owned()],
            cache_mode: CacheMode::default(),
            cache_max_mb: 10_240,
            cache_days: 7,
            env: EnvMode::default(),
            env_keep: Vec::new(),
            git: GitMode::default(),
            allow: Vec::new(),
            limits: Limits::default(),
            is_for_python: false,
            is_disposable: false,
        }
    }
}

/// `sandbox.backend`. The variants that `--help` hides cannot run; they are known so that choosing
/// one gets a plain answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum BackendName {
    #[default]
    Auto,
    Bwrap,
    Landlock,
    Docker,
    Local,
    #[value(hide = true)]
    Seatbelt,
    #[value(hide = true)]
    Cloud,
    #[value(hide = true)]
    None,
}

impl BackendName {
    /// The name of the back end that runs, so `auto` gives `bwrap`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto | Self::Bwrap => "bwrap",
            Self::Landlock => "landlock",
            Self::Docker => "docker",
            Self::Local => "local",
            Self::Seatbelt => "seatbelt",
            Self::Cloud => "cloud",
            Self::None => "none",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteProjects {
    /// Those that the command line names by path.
    #[default]
    Named,
    All,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheMode {
    /// Downloads last for the conversation.
    #[default]
    Conversation,
    /// Downloads are dropped after each call.
    Call,
    Readonly,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EnvMode {
    /// The user's variables, less those that look secret.
    #[default]
    Filtered,
    /// A short list only.
    Clean,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GitMode {
    /// Commits, branches and stashes work; config and hooks are floors.
    #[default]
    Write,
    Readonly,
}

/// `[sandbox.limits]`: the time, processes, memory and temporary space of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// For a call that names no `timeout_s`.
    pub timeout_s: u64,
    /// The most that a call can ask for.
    pub max_timeout_s: u64,
    /// Processes and threads of one call or job.
    pub processes: u64,
    /// Memory of one call or job. Unset: three quarters of the machine's.
    pub memory_mb: Option<u64>,
    /// Size of each of `/tmp`, `/var/tmp` and `/dev/shm`.
    pub tmp_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout_s: 600, max_timeout_s: 7200, processes: 4096, memory_mb: None, tmp_mb: 8192 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    pub mode: NetworkMode,
    /// `host:port`s that every command can reach.
    pub allow: Vec<String>,
    /// The only hosts that a package install reaches unasked.
    pub install_hosts: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    /// Only allowed and granted hosts, through our proxy.
    #[default]
    Proxy,
    /// No host can be reached or granted.
    None,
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
