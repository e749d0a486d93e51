//! `[sandbox]` and `[network]`: what commands can read, write and reach.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::rules::Rule;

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
