//! Finds the settings with which an installer would run code that the supervisor takes for its own.
//!
//! The files are INI, YAML, TOML or a format of Yarn's, and a key has many spellings. So any word
//! counts as a key, which at worst costs a pass.

use super::Installer;

impl Installer {
    /// Whether a config, or a variable's name, has it run code in its own process.
    pub fn runs_code_unseen(&self, text: &str) -> bool {
        keys(text).any(|key| self.runs_unseen.iter().any(|known| key.ends_with(known)))
    }

    /// Whether this input of the project could have it run other code with no new program to show for it.
    pub fn is_taken_over_by(&self, file_name: &str, text: &str) -> bool {
        if self.variable_files.has(file_name) {
            // An installer's own variables are in upper case, and git's too.
            let mut names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            return names.any(|name| {
                name.starts_with(|c: char| c.is_ascii_uppercase()) && self.reads_variable(name)
            });
        }
        self.settings.has(file_name)
            && (self.runs_code_unseen(text)
                || keys(text).any(|key| self.leads_away.has(&key))
                || text.lines().any(could_hide_key))
    }
}

/// `shell-emulator`, `shellEmulator` and `SHELL_EMULATOR` all give `shellemulator`.
fn keys(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words.map(|word| word.replace(['-', '_'], "").to_ascii_lowercase())
}

/// An escape or a variable can spell any key. A variable in a value, as for a token, is usual.
fn could_hide_key(line: &str) -> bool {
    let key = line.split_once('=').map_or(line, |(key, _)| key);
    line.contains('\\') || key.contains("${")
}

#[cfg(test)]
mod tests {
    use crate::policy::install::installers;

    #[test]
    fn a_setting_that_runs_code_is_found_in_any_spelling() {
        for (name, file, text, expected) in [
            ("pnpm", ".npmrc", "save-prefix=~\n//a.test/:_authToken=${TOKEN}", false),
            ("pnpm", ".npmrc", "shell-emulator=true", true),
            ("pnpm", ".npmrc", "shell-emu${NONE-}lator=true", true),
            ("pnpm", ".npmrc", "globalconfig=more", true),
            ("pnpm", "pnpm-workspace.yaml", "shellEmulator: true", true),
            ("pnpm", "pnpm-workspace.yaml", r#""shell\x45mulator": true"#, true),
            ("pnpm", "package.json", r#"{"scripts": {"a": "b --prefix \"c\""}}"#, false),
            ("yarn", ".yarnrc", "--install.frozen-lockfile true", false),
            ("yarn", ".yarnrc", "--install.cwd other", true),
            ("yarn", ".yarnrc", "yarn-path a.js", true),
            ("yarn", ".yarnrc", "yarnPath a.js", true),
            ("bun", "bunfig.toml", "[test]\npreload = ['./a.ts']", false),
            ("bun", "bunfig.toml", "[install.security]\nscanner = 'a'", true),
            ("bun", ".env", "NODE_ENV=development\nTITLE=home", false),
            ("bun", ".env.local", "export GIT_SSH_COMMAND=a", true),
        ] {
            let installer = installers().iter().find(|it| it.names.has(name)).unwrap();
            assert_eq!(installer.is_taken_over_by(file, text), expected, "{file}: {text}");
        }
    }
}
