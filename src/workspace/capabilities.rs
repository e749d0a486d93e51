//! What a back end can do, as plain data. Each back end states its own, and the rest of Backstay asks
//! these questions and never which back end it has.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq)]
pub struct Capabilities {
    /// Commands are held to their plan. Without this they have the user's full rights.
    pub confines: bool,
    /// Backstay's supervisor runs beside each command. The journal, git's mediator, policy files and an
    /// install's pass all rest on it.
    pub has_supervisor: bool,
    /// A path within an open folder can be hidden, or shown with other contents.
    pub covers_paths: bool,
    /// Files can be laid over the host's own, as rehearsals and ssh's stand-in config need.
    pub overlays_host: bool,
    /// The only way to the network is Backstay's proxy.
    pub forces_proxy: bool,
    pub job_sees: JobSees,
    pub ports: Ports,
    pub temporary_folder: TemporaryFolder,
    /// Set where commands see an image's files in place of the host's.
    pub image: Option<ImageLayout>,
    /// Set where commands can write only some folders of the project.
    pub writable: Option<WritableFolders>,
    /// If it cannot start, each command asks to run without it. Otherwise that is an error.
    pub is_optional: bool,
}

/// What a background job can learn of a call that runs beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobSees {
    Nothing,
    /// The call's processes, and so a secret's value that they pass to each other.
    Processes,
    /// The call's processes and their variables, and so the password with which the proxy fills in
    /// a bound secret.
    Variables,
}

/// How the user reaches a server that a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ports {
    /// By a `publish` exit, or `/ports`.
    Published,
    /// The server listens on the host's own loopback.
    OnHost,
    Unreachable,
}

/// Where commands keep their temporary files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemporaryFolder {
    /// The conversation's namespaces have their own `/tmp`, `/var/tmp` and `/dev/shm`.
    InNamespaces,
    /// A folder of the conversation appears at `/tmp`.
    MountedAtTmp,
    /// `$TMPDIR` names a folder of the conversation.
    InVariable,
    Hosts,
}

/// Where a command finds the host's folders among an image's files.
#[derive(Debug, Clone, PartialEq)]
pub struct ImageLayout {
    pub project: PathBuf,
    pub scratch: PathBuf,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WritableFolders {
    /// Relative to the project.
    pub names: Vec<String>,
    /// In bytes, for all of them together.
    pub max_size: Option<u64>,
}
