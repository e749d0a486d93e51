//! What is known of package managers, and which hosts their configs name. `assets/installers.toml`
//! explains the fields.
//!
//! An install may reach public hosts with no question, under a pass (`net::install_pass`). These
//! modules give `call::assess::install` the pure half of its checks. Start with `line`, which
//! recognises an install. `inputs` and `settings` read the project's files, and `watch` is for the
//! supervisor.

mod inputs;
mod line;
mod settings;
mod watch;

use std::sync::LazyLock;

use serde::Deserialize;

pub use inputs::{included, names_no_host};
pub use line::{Install, InstallLine};
pub use watch::Watch;

use super::command::table::List;
use super::effects::{Address, Scheme};
use crate::protocol::Host;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/installers.toml"))
        .expect("the built-in table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    variables: List,
    shim_configs: List,
    launchers: List,
    probes: Vec<List>,
    script_signs: List,
    python_modules: List,
    installers: Vec<Installer>,
}

/// One package manager's entry in the table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Installer {
    #[serde(rename = "reason")]
    _reason: String,
    names: List,
    actions: List,
    bare: List,
    action_leads: bool,
    flags: List,
    valued: List,
    lists: List,
    variables: List,
    pub inputs: List,
    pub members: List,
    pub spreads: List,
    pub installed: List,
    pub loads: List,
    pub settings: List,
    runs_unseen: List,
    leads_away: List,
    pub variable_files: List,
    pub configs: List,
    pub caches: List,
    pub libraries: List,
    indexes: List,
    pub index_hosts: usize,
    pub uses_python: bool,
    pub runs_in_target: bool,
}

pub fn installers() -> &'static [Installer] {
    &TABLE.installers
}

/// The installer whose variables and libraries also bear on the making of a virtual environment.
pub fn for_environments() -> &'static Installer {
    installers().iter().find(|it| it.names.has("pip")).expect("the built-in table has pip")
}

pub fn shim_configs() -> impl Iterator<Item = &'static str> {
    TABLE.shim_configs.iter()
}

/// Whether `python -m` could import this entry of its folder in place of a module of its own.
pub fn shadows_python_module(file_name: &str, is_package: impl FnOnce() -> bool) -> bool {
    let (module, ending) = file_name.split_once('.').unwrap_or((file_name, ""));
    let is_code = match ending.rsplit('.').next() {
        // Python looks for `org` and has none, so even a plain folder of that name is imported.
        Some("") => module == "org" || is_package(),
        ending => matches!(ending, Some("py" | "pyc" | "so")),
    };
    let is_private = module.starts_with('_') && !module.starts_with("__");
    is_code && (is_private || module == "__future__" || TABLE.python_modules.has(module))
}

/// Whether any command of the line looks like an install, with a pass or without.
pub fn is_likely_in(line: &super::command::Line) -> bool {
    line.commands.iter().any(|command| {
        let words: Vec<&str> = command.words.iter().map(|it| it.text.as_str()).collect();
        let is_pair = |pair: &[&str]| {
            let program = without_version(pair[0].rsplit('/').next().unwrap_or_default());
            installers().iter().any(|it| it.names.has(program) && it.actions.has(pair[1]))
                || matches!((program, pair[1]), ("go", "get" | "mod"))
        };
        words.windows(2).any(is_pair)
    })
}

/// `pip3.12` is `pip`.
fn without_version(program: &str) -> &str {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

impl Installer {
    pub fn name(&self) -> &str {
        self.names.iter().next().unwrap_or_default()
    }

    fn reads(variables: &List, name: &str) -> bool {
        variables.iter().any(|start| name.to_ascii_uppercase().starts_with(start))
    }

    pub fn reads_variable(&self, name: &str) -> bool {
        Self::reads(&TABLE.variables, name) || Self::reads(&self.variables, name)
    }

    pub fn mirrors_in_variable(&self, name: &str, value: &str) -> Vec<Host> {
        let is_own = Self::reads(&self.variables, name);
        // uv writes `name=URL`.
        let urls = value.split([' ', '\n', '=']).filter(|_| is_own && self.is_index(name));
        urls.filter_map(web_host).collect()
    }

    /// Reads INI, TOML and YAML alike: a URL counts if the last word before it is the key of an index.
    pub fn mirrors_in_config(&self, config: &str) -> Vec<Host> {
        let mut mirrors = Vec::new();
        let mut key = "";
        for line in config.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            let words = line.split(|c: char| c.is_whitespace() || "=\"',{}".contains(c));
            for word in words
                .take_while(|word| !word.starts_with('#'))
                .filter(|word| !["", "[", "]", ":"].contains(word))
            {
                match word.contains("://") {
                    true => mirrors.extend(web_host(word).filter(|_| self.is_index(key))),
                    // Bun writes `registry = { url = "…" }`.
                    false if word == "url" && self.is_index(key) => {}
                    false => key = word.trim_end_matches(':'),
                }
            }
        }
        mirrors
    }

    fn is_index(&self, key: &str) -> bool {
        let key = key.to_ascii_lowercase().replace('_', "-");
        self.indexes.iter().any(|ending| key.ends_with(ending))
    }
}

fn web_host(url: &str) -> Option<Host> {
    Address::of_url(url).filter(|address| address.scheme == Scheme::Web).map(|address| address.host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_the_urls_of_index_keys() {
        for (name, config, expected) in [
            (
                "pip",
                "[global]\nindex-url = https://u:made-up@a.test/simple\nextra-index-url =\n  http://b.test:81\n  http://c.test\nproxy = http://x.test\n# index-url = http://x.test",
                "a.test:443 b.test:81 c.test:80",
            ),
            (
                "npm",
                "registry=http://a.test/\n@s:registry=https://b.test\nproxy=http://x.test\n//x.test/:_authToken=made-up",
                "a.test:80 b.test:443",
            ),
            (
                "yarn",
                "npmRegistryServer: \"https://a.test\"\nregistry \"https://b.test\"\nhttpProxy: http://x.test",
                "a.test:443 b.test:443",
            ),
            (
                "bun",
                "[install]\nregistry = { url = \"https://a.test\" }\ninit-author-url=https://x.test",
                "a.test:443",
            ),
            (
                "cargo",
                "[source.m]\nregistry = \"sparse+http://a.test:9/\" # http://x.test\n[registries]\nb = { index = \"https://b.test\" }\n[http]\nproxy = \"http://x.test\"",
                "a.test:9 b.test:443",
            ),
            (
                "uv",
                "[[index]]\nurl = \"https://a.test\"\n[pip]\nextra-index-url = [\"https://b.test\", \"https://c.test\"]",
                "a.test:443 b.test:443 c.test:443",
            ),
        ] {
            let installer =
                installers().iter().find(|installer| installer.names.has(name)).unwrap();
            let found: Vec<String> =
                installer.mirrors_in_config(config).iter().map(Host::to_string).collect();
            assert_eq!(found.join(" "), expected, "{name}");
        }
    }
}
