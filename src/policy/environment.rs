//! Which of the user's variables reach a command. A contained one gets none that looks secret or
//! holds a secret's value, and none that leads to an agent, a bus or a proxy on the host. Start
//! with `Variables::contained`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::env_file::names::looks_secret;
use super::redact;
use crate::config::{EnvMode, SandboxSettings};

/// An environment: the user's own, or one that is derived for a command.
#[derive(Clone, Default, PartialEq)]
pub struct Variables(pub BTreeMap<OsString, OsString>);

/// A shorter value could be an ordinary word.
const MIN_SECRET: usize = 12;
/// Ways to agents, buses, desktops and proxies, none of which can be reached from inside.
const HOST_CHANNELS: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "GIT_ASKPASS",
    "SUDO_ASKPASS",
    "GPG_AGENT_INFO",
    "GPG_TTY",
    "GNOME_KEYRING_CONTROL",
    "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "DOCKER_HOST",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "SESSION_MANAGER",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "KRB5CCNAME",
    "SWAYSOCK",
    "I3SOCK",
    "NVIM",
    "KITTY_LISTEN_ON",
    "XDG_RUNTIME_DIR",
    "BW_SESSION",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "FTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const HOST_PREFIXES: &[&str] = &["BACKSTAY_", "OP_SESSION_", "VSCODE_GIT_", "VSCODE_IPC_"];
const CLEAN: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LANGUAGE",
    "TZ",
    "NO_COLOR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "JAVA_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
];

impl Variables {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Adds a git setting that beats every config file.
    pub fn set_git(&mut self, name: &str, value: impl Into<OsString>) {
        let count = self.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        let count: usize = count.unwrap_or(0);
        self.set(format!("GIT_CONFIG_KEY_{count}"), name);
        self.set(format!("GIT_CONFIG_VALUE_{count}"), value);
        self.set("GIT_CONFIG_COUNT", count.saturating_add(1).to_string());
    }

    /// The absolute paths in a variable that holds one path or a list.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let paths = self.get(name).into_iter().flat_map(std::env::split_paths);
        paths.filter(|path| path.is_absolute()).collect()
    }

    /// What a contained command starts with.
    pub fn contained(&self, settings: &SandboxSettings) -> Self {
        let secrets = self.secret_values(settings);
        let passes = |name: &OsStr, value: &OsStr| {
            let text = name.to_string_lossy();
            let listed = CLEAN.contains(&&*text) || text.starts_with("LC_");
            is_kept(name, settings)
                || ((listed || settings.env == EnvMode::Filtered)
                    && !is_withheld(name, value)
                    && (listed
                        || !secrets.iter().any(|secret| value.to_string_lossy().contains(secret))))
        };
        let mut kept = self.clone();
        kept.0.retain(|name, value| passes(name, value));
        // Git fails when its count names a setting that is gone, so those that pass are numbered anew.
        kept.0.retain(|name, _| !is_git_setting(name));
        for (name, value) in self.git_settings().filter(|_| settings.env == EnvMode::Filtered) {
            let text = format!("{name}={}", value.to_string_lossy());
            let is_secret =
                redact::without_tokens(&text) != text || secrets.iter().any(|it| text.contains(it));
            if !is_secret || name.eq_ignore_ascii_case("user.signingkey") {
                kept.set_git(&name, value);
            }
        }
        kept
    }

    fn git_settings(&self) -> impl Iterator<Item = (String, &OsStr)> {
        let count = self.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        (0..count.unwrap_or(0usize)).map_while(|number| {
            let name =
                self.get(&format!("GIT_CONFIG_KEY_{number}"))?.to_string_lossy().into_owned();
            Some((name, self.get(&format!("GIT_CONFIG_VALUE_{number}"))?))
        })
    }

    /// The names of the user's variables that a command with `environment` lacks.
    pub fn withheld_from<'a>(&'a self, environment: &'a Self) -> impl Iterator<Item = String> + 'a {
        let lacking = self
            .0
            .keys()
            .filter(|name| !environment.0.contains_key(*name) && !is_git_setting(name));
        lacking.map(|name| name.to_string_lossy().into_owned())
    }

    /// The names and values of the secret-like variables.
    pub fn secrets(&self, settings: &SandboxSettings) -> impl Iterator<Item = (String, String)> {
        let secrets = self.0.iter().filter(|(name, _)| {
            looks_secret(&name.to_string_lossy())
                && !is_kept(name, settings)
                && !is_git_setting(name)
        });
        let texts =
            secrets.map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        texts.filter(|(_, value)| value.len() >= MIN_SECRET && !value.starts_with('/'))
    }

    /// Those values must not pass under another name either.
    fn secret_values(&self, settings: &SandboxSettings) -> Vec<String> {
        self.secrets(settings).map(|(_, value)| value).collect()
    }

    /// Keeps programs from waiting on a pager, an editor or a password when nobody can answer.
    pub fn set_unattended(&mut self) {
        for name in ["GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "EDITOR", "VISUAL"] {
            self.set(name, "true");
        }
        for (name, value) in [
            ("PAGER", "cat"),
            ("GIT_PAGER", "cat"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("TERM", "dumb"),
            ("PYTHONUNBUFFERED", "1"),
            // Its look for a newer npm would make `npm test` wait on a question about the registry.
            ("npm_config_update_notifier", "false"),
        ] {
            self.set(name, value);
        }
    }

    /// What a command that runs outside starts with: the user's own variables, but never our key.
    pub fn outside(&self) -> Self {
        let mut all = self.clone();
        all.0.remove(OsStr::new("BACKSTAY_API_KEY"));
        all
    }

    /// Drops these variables, unless `sandbox.env_keep` has them, and any other that holds one's value.
    pub fn without<'a>(
        mut self,
        names: impl Iterator<Item = &'a str>,
        settings: &SandboxSettings,
    ) -> Self {
        let dropped = names.map(OsStr::new).filter(|name| !is_kept(name, settings));
        let values = dropped.filter_map(|name| self.0.remove(name)?.into_string().ok());
        let values: Vec<String> = values.filter(|value| value.len() >= MIN_SECRET).collect();
        self.0.retain(|name, value| {
            is_kept(name, settings) || !values.iter().any(|it| value.to_string_lossy().contains(it))
        });
        self
    }

    /// For a run outside that the user did not see. It keeps the ways to the desktop.
    pub fn without_secrets(mut self, settings: &SandboxSettings) -> Self {
        let secrets = self.secret_values(settings);
        self.0.retain(|name, value| {
            let value = value.to_string_lossy();
            let is_secret = (looks_secret(&name.to_string_lossy()) && !value.starts_with('/'))
                || redact::holds_credential(&value)
                || secrets.iter().any(|secret| value.contains(secret));
            is_kept(name, settings) || !is_secret
        });
        self
    }
}

fn is_kept(name: &OsStr, settings: &SandboxSettings) -> bool {
    name != "BACKSTAY_API_KEY" && settings.env_keep.iter().any(|kept| name == kept.as_str())
}

/// Whether a variable looks like a secret, or leads to something on the host.
pub fn is_withheld(name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    // A switch such as `COREPACK_INTEGRITY_KEYS=` or `SKIP_AUTH=true` holds no secret.
    let is_switch = ["", "0", "1", "true", "false", "yes", "no", "on", "off"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word));
    // A model's limit, as in `MAX_TOKENS=4096`.
    let is_count = name.ends_with("_TOKENS") && value.to_string_lossy().parse::<u32>().is_ok();
    (looks_secret(&name) && !(is_switch || is_count))
        // As `ANTHROPIC_CUSTOM_HEADERS`, which holds a gateway's key under any header's name.
        || name.ends_with("_CUSTOM_HEADERS")
        || leads_to_host(&name)
        || redact::holds_credential(&value.to_string_lossy())
}

pub fn leads_to_host(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    HOST_CHANNELS.contains(&name.as_str())
        || HOST_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn is_git_setting(name: &OsStr) -> bool {
    ["GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"]
        .iter()
        .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survivors(settings: &SandboxSettings, variables: &[(&str, &str)]) -> Vec<OsString> {
        let all =
            Variables(variables.iter().map(|(name, value)| (name.into(), value.into())).collect());
        all.contained(settings).0.into_keys().collect()
    }

    #[test]
    fn secrets_go_by_name_and_by_value() {
        let variables = [
            ("OPENAI_API_KEY", "made-up-key-0123456789"),
            ("ALIAS", "Bearer made-up-key-0123456789"),
            ("PGPASSWORD", "x"),
            ("npm_config__authToken", "x"),
            ("DATABASE_URL", "postgres://app:made-up@db/app"),
            ("SSH_AUTH_SOCK", "/run/agent"),
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "a.b"),
            ("GIT_AUTHOR_NAME", "x"),
            ("MONKEY", "x"),
            ("PATH", "/bin"),
            ("TOKENIZERS_PARALLELISM", "x"),
        ];
        let kept = survivors(&SandboxSettings::default(), &variables);
        assert_eq!(kept, ["GIT_AUTHOR_NAME", "MONKEY", "PATH", "TOKENIZERS_PARALLELISM"]);
    }

    #[test]
    fn a_clean_environment_keeps_what_is_listed_but_never_our_key() {
        let env_keep = vec!["CI_TOKEN".into(), "BACKSTAY_API_KEY".into()];
        let settings = SandboxSettings { env: EnvMode::Clean, env_keep, ..Default::default() };
        let variables =
            [("PATH", "/bin"), ("OTHER", "x"), ("CI_TOKEN", "x"), ("BACKSTAY_API_KEY", "x")];
        assert_eq!(survivors(&settings, &variables), ["CI_TOKEN", "PATH"]);
    }
}
