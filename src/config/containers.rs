//! The settings of the Docker back end and of `run_python`.

use serde::{Deserialize, Serialize};

/// `[docker]`: the container in which commands run under the Docker back end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DockerSettings {
    pub image: String,
    pub mode: DockerMode,
    /// Unset: `DOCKER_HOST`, or else the first of the usual sockets.
    pub host: Option<String>,
    /// `uid:gid`. Unset: the user's own, or for root the project's owner.
    pub user: Option<String>,
    pub network: String,
    pub read_only_root: bool,
    pub capabilities: Vec<String>,
    pub no_new_privileges: bool,
    pub memory_mb: u64,
    pub cpus: u64,
    pub processes: u64,
    /// Where the project appears.
    pub workspace: String,
    /// Whether `.git`, samples and tracked credential files are blanked too.
    pub blank_all: bool,
    /// If set, only these folders of the project can be written.
    pub writable: Option<Vec<String>>,
    pub max_writable_size: Option<Size>,
}

impl Default for DockerSettings {
    fn default() -> Self {
        Self {
            image: "debian:stable-slim".into(),
            mode: DockerMode::Exec,
            host: None,
            user: None,
            network: "none".into(),
            read_only_root: true,
            capabilities: Vec::new(),
            no_new_privileges: true,
            memory_mb: 1024,
            cpus: 1,
            processes: 256,
            workspace: "/workspace".into(),
            blank_all: true,
            writable: None,
            max_writable_size: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DockerMode {
    /// One container for the conversation.
    Exec,
    /// A new container for each command.
    Run,
}

/// `[python]`: where `run_python` runs. `Settings::for_python` derives its sandbox from these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PythonSettings {
    pub backend: PythonBackend,
    pub image: String,
    pub allow_unsandboxed: bool,
    /// Folders of the project, by relative path.
    pub writable: Vec<String>,
    pub max_writable_size: Option<Size>,
}

impl Default for PythonSettings {
    fn default() -> Self {
        Self {
            backend: PythonBackend::Docker,
            image: "python:3-slim".into(),
            allow_unsandboxed: false,
            writable: Vec::new(),
            max_writable_size: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PythonBackend {
    Docker,
    Bwrap,
    Local,
    Off,
}

/// A number of bytes, or text such as `100MB`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    Bytes(u64),
    Written(String),
}

impl Size {
    /// Units count in 1024s, as Docker's do. `None` if it is no size.
    pub fn bytes(&self) -> Option<u64> {
        let text = match self {
            Self::Bytes(bytes) => return Some(*bytes),
            Self::Written(text) => text.to_ascii_lowercase(),
        };
        let (number, unit) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|known| *known == unit.trim().trim_end_matches('b').trim_end_matches('i'))?;
        Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
    }
}

/// Reads `uid:gid`, or a `uid` that stands for both.
pub fn user_ids(text: &str) -> Option<(u32, u32)> {
    let (user, group) = text.split_once(':').unwrap_or((text, text));
    user.parse().ok().zip(group.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let read = |text: &str| Size::Written(text.into()).bytes();
        assert_eq!(
            ["12", "2k", "1.5 MB", "1GiB"].map(read),
            [12, 2048, 3 << 19, 1 << 30].map(Some)
        );
        assert_eq!(["", "MB", "-1", "3 miles"].map(read), [None; 4]);
    }
}
