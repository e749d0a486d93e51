//! Whether a line is a lone package install, as far as its words tell. `assets/installers.toml` explains the fields.

use std::sync::LazyLock;

use serde::Deserialize;

use super::command::table::List;
use super::command::{Arguments, Form, Input, Line};
use super::effects::{Address, Scheme};
use super::host::Host;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/installers.toml")).expect("the built-in table parses")
});
/// A package that is a file, and so perhaps of the sandbox's making.
const ARCHIVES: [&str; 8] = [".whl", ".tgz", ".tar", ".gz", ".zip", ".bz2", ".xz", ".git"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    variables: List,
    installers: Vec<Installer>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Installer {
    #[serde(rename = "reason")]
    _reason: String,
    names: List,
    actions: List,
    flags: List,
    valued: List,
    lists: List,
    pub helpers: List,
    variables: List,
    pub inputs: List,
    pub members: List,
    pub spreads: List,
    pub configs: List,
    indexes: List,
}

pub struct Install {
    pub installer: &'static Installer,
    /// The files of requirements that it names.
    pub lists: Vec<String>,
    /// Some installers take a name for a folder, if there is one.
    pub packages: Vec<String>,
}

pub fn installers() -> &'static [Installer] {
    &TABLE.installers
}

/// Whether the line installs packages, with nothing beside that but a `cd`, an environment's set-up and filters.
pub fn only_installs(line: &Line) -> bool {
    const BESIDE: [&str; 7] = ["cd", "tail", "head", "grep", "echo", "true", "set"];
    let words = |command: &super::command::Command| {
        let mut words: Vec<String> = command.words.iter().map(|word| word.text.clone()).collect();
        words.iter_mut().take(1).for_each(|program| *program = command.name().to_owned());
        let is_module =
            command.name().starts_with("python") && words.get(1).is_some_and(|it| it == "-m");
        words.split_off(if is_module { 2 } else { 0 })
    };
    let installs = |words: &Vec<String>| {
        let name = words
            .first()
            .map(|name| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        let installer = installers()
            .iter()
            .find(|installer| name.is_some_and(|name| installer.names.has(name)));
        let operands = || words.iter().skip(1).filter(|word| !word.starts_with('-'));
        installer.is_some_and(|it| {
            it.actions.iter().any(|action| {
                operands().map(String::as_str).take(action.split('/').count()).eq(action.split('/'))
            })
        })
    };
    let is_beside =
        |words: &Vec<String>| match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["source" | ".", script] => script.ends_with("bin/activate"),
            [] | ["venv", ..] | ["uv", "venv", ..] => true,
            [name, ..] => BESIDE.contains(&name),
        };
    let all: Vec<Vec<String>> = line.commands.iter().map(words).collect();
    !line.is_partial
        && all.iter().any(installs)
        && all.iter().all(|words| installs(words) || is_beside(words))
}

impl Install {
    pub fn read(line: &Line) -> Option<Self> {
        let [command] = line.commands.as_slice() else { return None };
        let name = command.name().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let installer = installers().iter().find(|installer| installer.names.has(name))?;
        // `requests[socks]` is a pattern to the shell, which matches nothing.
        let is_spelt_out = command.words.iter().all(|word| {
            word.form == Form::Plain
                || (word.form == Form::Glob && !word.text.contains(['*', '?', '{']))
        });
        if !(line.is_single()
            && is_spelt_out
            && line.assigned.is_empty()
            && command.input == Input::Nothing)
        {
            return None;
        }
        let takes_value =
            |option: &str| installer.valued.has(option) || installer.lists.has(option);
        let arguments = Arguments::read(&command.words[1..], &takes_value, &|_| false, false);
        let leads = |action: &&str| {
            action.split('/').enumerate().all(|(at, part)| arguments.text(at) == part)
        };
        let action = installer.actions.iter().find(leads)?;
        let operands = arguments.operands.iter().skip(action.split('/').count());
        let mut packages: Vec<String> = operands.map(|word| word.text.clone()).collect();
        let mut lists: Vec<String> =
            arguments.values(installer.lists.iter()).iter().map(|it| it.text.clone()).collect();
        if action == "pip/sync" {
            lists.append(&mut packages);
        }
        let is_known =
            |(option, _): &(String, _)| installer.flags.has(option) || takes_value(option);
        let names_url = command.words.iter().any(|word| word.text.contains("://"));
        (arguments.options.iter().all(is_known)
            && !names_url
            && packages.iter().all(|it| is_package_name(it)))
        .then_some(Self { installer, lists, packages })
    }
}

/// No path, no URL and no `user/repository`; `@scope/name` is a name.
fn is_package_name(word: &str) -> bool {
    let name = word
        .strip_prefix('@')
        .and_then(|scoped| scoped.split_once('/'))
        .map_or(word, |(_, name)| name);
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !word.contains([':', '#', '\\'])
        && !name.contains('/')
        && !name.split('@').skip(1).any(|version| version.trim_start().starts_with('.'))
        && !ARCHIVES.iter().any(|ending| word.to_lowercase().ends_with(ending))
}

impl Installer {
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
        let (mut mirrors, mut key) = (Vec::new(), "");
        for line in config.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            let words = line.split(|c: char| c.is_whitespace() || "=\"',{}".contains(c));
            for word in words
                .take_while(|word| !word.starts_with('#'))
                .filter(|word| !["", "[", "]", ":"].contains(word))
            {
                match word.contains("://") {
                    true => mirrors.extend(web_host(word).filter(|_| self.is_index(key))),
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

/// The files that a list of requirements brings in, from its own folder: other lists, and local packages.
pub fn included(list: &str) -> Vec<String> {
    let mut files = Vec::new();
    for line in list.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let options = ["--requirement", "--constraint", "--editable", "-r", "-c", "-e"];
        let named = options.iter().find_map(|option| line.strip_prefix(option));
        let path = named
            .or_else(|| line.starts_with(['.', '/']).then_some(line))
            .or_else(|| Some(line.split_once("file:")?.1));
        let path = path.and_then(|path| {
            path.split([' ', '\t', '=', '[', ';', '"', '\'']).find(|part| !part.is_empty())
        });
        files.extend(path.filter(|path| !path.contains("://")).map(str::to_owned));
    }
    files
}

/// The words of the scripts that an install runs from a `package.json`.
pub fn script_words(manifest: &str) -> Vec<String> {
    const HOOKS: [&str; 8] = [
        "preinstall",
        "install",
        "postinstall",
        "prepublish",
        "preprepare",
        "prepare",
        "postprepare",
        "dependencies",
    ];
    let manifest: serde_json::Value = serde_json::from_str(manifest).unwrap_or_default();
    let (mut words, mut pending): (Vec<String>, Vec<String>) =
        (Vec::new(), HOOKS.map(str::to_owned).into());
    while let Some(name) = pending.pop() {
        for word in manifest["scripts"][&name].as_str().map(Line::read).unwrap_or_default().words {
            if !words.contains(&word) && words.len() < 1000 {
                // As in `npm run build`.
                pending.push(word.clone());
                words.push(word);
            }
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_install_by_name_counts() {
        let lone = [
            "pip install requests[socks] 'flask>=2' -U",
            "pip3 install -r requirements.txt 2>&1",
            "/usr/bin/pip3.12 install a",
            "npm install",
            "npm i -D @scope/name@^1 > log",
            "pnpm add a",
            "yarn add a --dev",
            "cargo fetch",
            "cargo add a -F b",
            "poetry update",
            "uv sync --frozen",
            "uv pip install a",
        ];
        let not = [
            "pip install a && ls",
            "pip install a; ls",
            "pip install a | tail",
            "pip install $(cat a)",
            "pip install `a`",
            "pip install $A",
            "pip install a &",
            "(pip install a)",
            "pip install -r /dev/stdin <<< a",
            "pip install *",
            "pip install a > >(sh)",
            "pip install -i x a",
            "pip install --index-u x a",
            "pip install --extra-index-url=x a",
            "pip install -f . a",
            "pip install -r http://a.test/r",
            "pip install 'a @ https://a.test/a'",
            "pip install git+ssh://a.test/a",
            "pip install .",
            "pip install -e .",
            "pip install a.whl",
            "pip download a",
            "PIP_INDEX_URL=x pip install a",
            "env pip install a",
            "sudo pip install a",
            "python3 -m pip install a",
            "npm install --registry=x",
            "npm install --@s:registry x",
            "npm i user/repo",
            "npm i github:a",
            "npm i a@../b",
            "npm run install",
            "npm publish",
            "cargo install --git x",
            "cargo install --path .",
            "cargo add a --registry b",
            "cargo --config a=b fetch",
            "cargo build",
            "uv add --index x a",
            "uv run install",
            "poetry add --source x a",
        ];
        for line in lone.into_iter().chain(not) {
            assert_eq!(Install::read(&Line::read(line)).is_some(), lone.contains(&line), "{line}");
        }
    }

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
