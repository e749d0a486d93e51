//! Reads a line that installs packages and does little else, such as `cd web && npm install 2>&1 | tail`.
//!
//! The table's `actions` say what counts as an install. `bun ci` does not, since an older Bun runs
//! a file of that name.

use std::path::{Path, PathBuf};

use super::{Installer, installers, without_version};
use crate::policy::command::{Arguments, Command, Form, Input, Line, Word};

/// A package that is a file, and so perhaps of the sandbox's making.
const ARCHIVES: [&str; 8] = [".whl", ".tgz", ".tar", ".gz", ".zip", ".bz2", ".xz", ".git"];
/// These run no other code, and reach no host.
const FILTERS: [&str; 9] = ["tail", "head", "grep", "cat", "wc", "ls", "pwd", "echo", "true"];
/// With these the shell can set a variable that the walk over the line does not list.
const KEYWORDS: [&str; 12] = [
    "for", "select", "coproc", "function", "export", "declare", "typeset", "readonly", "local",
    "unset", "[[", "[",
];
const SET_OPTIONS: [&str; 8] = ["-e", "-u", "-x", "-eu", "-o", "-eo", "-euo", "pipefail"];
const MAKER_OPTIONS: [&str; 6] =
    ["-q", "--quiet", "-p", "--python", "--clear", "--system-site-packages"];

/// A line that only installs. Its paths start from the line's folder, or from `~` or `/`.
#[derive(Default)]
pub struct InstallLine {
    /// In the order in which they run.
    pub installs: Vec<Install>,
    /// The virtual environments that it makes.
    pub made: Vec<PathBuf>,
    /// Those whose `activate` script it runs.
    pub activated: Vec<PathBuf>,
    /// The folders in which it runs `python -m`.
    pub module_folders: Vec<PathBuf>,
    /// Its words tell all that it starts, and none of them changes what an installer runs or where it fetches from.
    pub is_plain: bool,
}

/// One run of an installer.
pub struct Install {
    pub installer: &'static Installer,
    pub program: Word,
    /// The words after the program.
    pub arguments: Vec<String>,
    /// Each folder that it may run in.
    pub folders: Vec<PathBuf>,
    /// The files of requirements and the local packages that it names.
    pub lists: Vec<String>,
    /// Some installers take a name for a folder, if there is one.
    pub packages: Vec<String>,
    is_by_name: bool,
}

impl InstallLine {
    /// `None` if the line does anything else than to install, and to make or activate an environment.
    pub fn read(text: &str, line: &Line) -> Option<Self> {
        let is_plain = line.assigned.is_empty() && has_plain_syntax(text);
        let mut read = Self { is_plain, ..Self::default() };
        for command in &line.commands {
            read.add(command)?;
        }
        let has_work = !read.installs.is_empty() || !read.made.is_empty();
        (has_work && !line.is_partial).then_some(read)
    }

    fn add(&mut self, command: &Command) -> Option<()> {
        let folders: Vec<PathBuf> = command.folders.possible.iter().flatten().cloned().collect();
        self.is_plain &= folders.len() == command.folders.possible.len()
            && command.reads.is_empty()
            && !command.is_unsure;
        let (name, rest) = match command.words.get(1..).unwrap_or_default() {
            [option, module, rest @ ..]
                if without_version(command.name()) == "python" && option.text == "-m" =>
            {
                self.module_folders.extend(folders.iter().cloned());
                // Any other module could be the project's own.
                (["pip", "venv"].into_iter().find(|known| *known == module.text)?, rest)
            }
            rest => (without_version(command.name()), rest),
        };
        if let Some(install) = Install::read(command, name, rest, &folders) {
            self.is_plain &= install.is_by_name;
            self.installs.push(install);
            return Some(());
        }
        // Beside an install, a redirection could rewrite what the installer is about to read.
        self.is_plain &= command.writes.is_empty();
        let places = |word: &Word| -> Vec<PathBuf> {
            folders.iter().filter_map(|folder| word.path_from(Some(folder))).collect()
        };
        match (name, rest) {
            ("uv", [action, ..]) if action.text != "venv" => return None,
            ("uv", [_, words @ ..]) | ("venv", words) => {
                let arguments = Arguments::with_valued(words, "-p --python");
                let usual = Word::new(".venv", Form::Plain);
                self.made.extend(places(arguments.operands.first().unwrap_or(&usual)));
                self.is_plain &= self.installs.is_empty()
                    && arguments.operands.len() < 2
                    && arguments.options.iter().all(|(it, _)| MAKER_OPTIONS.contains(&&**it));
            }
            (_, [script])
                if ["source", "."].contains(&command.name())
                    && script.text.ends_with("bin/activate") =>
            {
                let environment = |script: PathBuf| script.ancestors().nth(2).map(Path::to_owned);
                self.activated.extend(places(script).into_iter().filter_map(environment));
                // A package can replace the script.
                self.is_plain &= self.installs.is_empty() && script.form == Form::Plain;
            }
            ("set", options) => {
                self.is_plain &= options.iter().all(|it| SET_OPTIONS.contains(&&*it.text));
            }
            ("timeout", _) if command.is_unwrapped => {}
            (name, _) if name == "cd" || FILTERS.contains(&name) || command.words.is_empty() => {}
            _ => return None,
        }
        Some(())
    }
}

/// No expansion but `$?`, no arithmetic, no keyword that sets a variable, and nothing in the background.
fn has_plain_syntax(text: &str) -> bool {
    let text =
        ["$?", "&&", ">&", "&>"].iter().fold(text.to_owned(), |text, it| text.replace(it, " "));
    let mut words = text.split(|c: char| c.is_whitespace() || ";|()".contains(c));
    !text.contains(['$', '`', '&', '{', '\\'])
        && !text.contains("((")
        && !words.any(|word| KEYWORDS.contains(&word))
}

impl Install {
    /// `words` follow the installer's `name`.
    fn read(command: &Command, name: &str, words: &[Word], folders: &[PathBuf]) -> Option<Self> {
        let installer = installers().iter().find(|installer| installer.names.has(name))?;
        let takes_value =
            |option: &str| installer.valued.has(option) || installer.lists.has(option);
        let arguments = Arguments::read(words, &takes_value, &|_| false, false);
        let leads = |action: &&str| {
            action.split('/').enumerate().all(|(at, part)| arguments.text(at) == part)
        };
        let is_bare = installer.bare.has(name)
            && arguments.operands.is_empty()
            && arguments.options.iter().all(|(option, _)| installer.flags.has(option));
        let action = installer.actions.iter().find(leads).or(is_bare.then_some(""))?;
        let operands = arguments.operands.iter().skip(action.split('/').count());
        let mut packages: Vec<String> = operands.map(|word| word.text.clone()).collect();
        // `.[dev]` is the folder, with an extra.
        let without_extras = |word: &&Word| word.text.split('[').next().map(str::to_owned);
        let mut lists: Vec<String> =
            arguments.values(installer.lists.iter()).iter().filter_map(without_extras).collect();
        if action == "pip/sync" {
            lists.append(&mut packages);
        }
        // `requests[socks]` is a pattern to the shell, which matches nothing.
        let is_spelt_out = |word: &Word| {
            word.form == Form::Plain || (word.form == Form::Glob && !word.text.contains(['*', '?']))
        };
        let is_listed =
            |(option, _): &(String, _)| installer.flags.has(option) || takes_value(option);
        let is_by_name = command.words.iter().all(is_spelt_out)
            && (!installer.action_leads || words.first().is_some_and(|word| word.text == action))
            && command.input == Input::Nothing
            && !command.writes.iter().any(|file| file.text.starts_with("/dev/"))
            && !words.iter().any(|word| word.text.contains("://"))
            && !lists.iter().any(|list| list.contains(':'))
            && arguments.options.iter().all(is_listed)
            && packages.iter().all(|it| is_package_name(it));
        Some(Self {
            installer,
            program: command.words.first()?.clone(),
            arguments: command.words[1..].iter().map(|word| word.text.clone()).collect(),
            folders: folders.to_vec(),
            lists,
            packages,
            is_by_name,
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(lines: &[&str], is_plain: Option<bool>) {
        for text in lines {
            let read = InstallLine::read(text, &Line::read(text));
            assert_eq!(read.map(|it| it.is_plain), is_plain, "{text}");
        }
    }

    #[test]
    fn the_usual_ways_to_install_are_plain() {
        let lines = [
            "pip install requests[socks] 'flask>=2' -U",
            "pip3 install -r requirements.txt 2>&1 | tail -5",
            "/usr/bin/pip3.12 install a; echo \"status $?\"",
            "python3 -m venv .venv && . .venv/bin/activate && python -m pip install -e '.[dev]'",
            "uv venv -p 3.12 && uv pip install a",
            "cd web && timeout 300 npm ci",
            "npm i -D @scope/name@^1 > log",
            "set -e; pnpm add a; yarn add a --dev",
            "yarn",
            "yarn --frozen-lockfile | tail",
            "bun add -d a",
            "cargo add a -F b",
            "poetry update",
        ];
        check(&lines, Some(true));
    }

    #[test]
    fn a_line_that_could_steer_its_installer_is_not_plain() {
        let lines = [
            "pip install $(cat a)",
            "pip install $A",
            "pip install a &",
            "pip install -r /dev/stdin <<< a",
            "echo a | pip install a",
            "pip install *",
            "pip install -i x a",
            "pip install --index-u x a",
            "pip install -f . a",
            "pip install -r http://a.test/r",
            "pip install 'a @ https://a.test/a'",
            "pip install a.whl",
            "pip install a && source .venv/bin/activate",
            "PIP_INDEX_URL=x pip install a",
            "for NODE_OPTIONS in a; do npm install; done",
            "echo registry=x > .npmrc; npm install",
            "uv venv --seed && uv pip install a",
            "npm install --registry=x",
            "npm i user/repo",
            "npm i a@../b",
            "bun --filter a install",
            "bun install --config a",
            "cargo install --git x",
            "uv add --index x a",
        ];
        check(&lines, Some(false));
    }

    #[test]
    fn a_line_that_does_more_is_no_install() {
        let lines = [
            "pip install a && make",
            "pip install a > >(sh)",
            "pip download a",
            "python3 -m npm install",
            "3 a/bin/activate; npm install",
            "env pip install a",
            "sudo pip install a",
            "npm run install",
            "npm",
            "yarn --version",
            "yarn build",
            "bun ci",
            "cargo build",
            "uv run install",
            "cd web",
        ];
        check(&lines, None);
    }
}
