//! Tells a file that holds a credential by what is in it, where its name does not say so.
//!
//! A wrong yes costs a question, and a wrong no leaks a key. How much evidence is asked for depends on
//! where the file lies: in a project most settings are needed, and in a program's dot folder few are.
//!
//! In a folder of the user's, a password store or a name such as `passwords.txt` is enough. In a
//! dot folder, so is a file that only its owner can read, an SQLite database, or a file that is or
//! sets one long random word.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::env_file::{self, Holds};
use super::redact::values::may_hold_one;
use super::setting_line::SettingLine;
use super::{home_tables, names, redact};
use crate::secrets::scrub;

/// A larger file is no configuration.
pub const MAX_SIZE: u64 = 128 << 10;
/// Among the many files of a cache, a larger one than this is no login.
pub const MAX_SIZE_IN_CACHE: u64 = 16 << 10;

const SETTINGS_ENDINGS: &str = "json jsonc json5 yaml yml toml ini cfg conf config cnf properties xml plist hcl \
    tfvars tfstate vars env envrc rc secret secrets token local ovpn pubxml publishsettings kubeconfig ppk p8 asc http";
/// People paste keys into these, though not within a project.
const NOTE_ENDINGS: &str = "txt md csv tsv org text note gradle";
const BACKUP_ENDINGS: &str = "bak backup orig old save";
const STORE_ENDINGS: &str = "kdbx keychain jks keystore gpg keytab";
const SOURCE_ENDINGS: &str = "js cjs mjs jsx ts tsx py pyc rb rs go c h cc cpp hpp java kt cs swift php pl lua sh \
    bash zsh fish html css svg sql";
const SHELL_ENDINGS: &str = "sh bash zsh fish";
const TELLING_WORDS: &str = "password passwords passwd secret secrets credential credentials creds token tokens \
    apikey apikeys accesskeys privatekey auth cookies wallet mnemonic kubeconfig";
const TELLING_PAIRS: [[&str; 2]; 5] = [
    ["api", "key"],
    ["api", "keys"],
    ["private", "key"],
    ["recovery", "codes"],
    ["backup", "codes"],
];

/// A name, the sign after it, and a value of one word.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u:([\w.-]+))["']?[ \t]*(=>|[:=>])[ \t]*["']?([^\s"'<,;}]+)["']?[ \t]*(?m:[,;<#}\r]|$)"#)
        .expect("a built-in pattern compiles")
});

/// Where a file lies, from the place that asks for the most evidence to the one that asks for the
/// least.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Scrutiny {
    /// An installed toolchain, whose sample settings must go on working.
    Toolchain,
    Project,
    /// Deep in a program's cache, where a login can have any name and a telling name may be a download's.
    Cache,
    /// A folder of the user's that is not a project.
    Elsewhere,
    /// A program's dot folder in a home.
    State,
}

pub struct Candidate<'a> {
    pub path: &'a Path,
    pub mode: u32,
    pub size: u64,
    /// The whole content, unless the file is larger than `MAX_SIZE`.
    pub start: &'a [u8],
}

/// Whether a file is worth reading. A source file is not, but for the start-up
/// scripts in a dot folder.
pub fn is_candidate(path: &Path, scrutiny: Scrutiny) -> bool {
    let name = Path::new(path.file_name().unwrap_or_default());
    let ending = ending(name);
    let is_settings = match ending.as_deref() {
        Some(ending) => {
            is_in(SETTINGS_ENDINGS, ending) || is_dot_file(name) && !is_in(SOURCE_ENDINGS, ending)
        }
        None => {
            scrutiny > Scrutiny::Project
                || is_dot_file(name)
                || is_telling(name)
                || names_settings(name)
        }
    };
    let ends_in = |list| ending.as_deref().is_some_and(|ending| is_in(list, ending));
    let is_wanted = match scrutiny {
        Scrutiny::State => !ends_in(SOURCE_ENDINGS) || ends_in(SHELL_ENDINGS),
        _ if is_settings || home_tables::is_environment_setting(path) => true,
        _ if ends_in("txt") && home_tables::is_manifest(name) => true,
        Scrutiny::Cache => !ends_in(SOURCE_ENDINGS),
        // A file such as `secrets.sh` may be no program, but a list of variables.
        _ if ends_in(SHELL_ENDINGS) => {
            is_telling(name) || name.file_stem().is_some_and(|it| names_settings(it.as_ref()))
        }
        Scrutiny::Elsewhere => ends_in(NOTE_ENDINGS) || ends_in(STORE_ENDINGS),
        Scrutiny::Project | Scrutiny::Toolchain => ends_in("txt csv") && is_telling(name),
    };
    is_wanted && (scrutiny == Scrutiny::State || !(names::is_sample(name) || is_lock_file(name)))
}

pub fn holds_credential(file: &Candidate, scrutiny: Scrutiny) -> bool {
    let name = Path::new(file.path.file_name().unwrap_or_default());
    let is_setting = home_tables::is_environment_setting(file.path);
    let is_script =
        file.start.starts_with(b"#!") || ending(name).is_some_and(|it| is_in(SHELL_ENDINGS, &it));
    let is_program = (is_script && !is_setting && !only_assigns(file.start))
        || file.start.starts_with(b"\x7fELF");
    if file.start.trim_ascii().is_empty() || (is_program && scrutiny < Scrutiny::State) {
        return false;
    }
    let is_telling = is_telling(name);
    let is_store = ending(name).is_some_and(|ending| is_in(STORE_ENDINGS, &ending));
    let is_kept_private = file.mode & 0o044 == 0 || file.start.starts_with(b"SQLite format 3");
    match scrutiny {
        Scrutiny::Elsewhere | Scrutiny::State if is_telling || is_store => return true,
        Scrutiny::State if is_kept_private && !is_program => return true,
        Scrutiny::Cache if is_telling && is_kept_private => return true,
        _ if file.size > MAX_SIZE => return false,
        _ => {}
    }
    let (text, ..) = encoding_rs::UTF_8.decode(file.start);
    if text.contains('\0') {
        return false;
    }
    if is_setting {
        return redact::without_secret_values(&text) != text
            || sets_secret(&text, Scrutiny::Project);
    }
    let scrutiny = if scrutiny == Scrutiny::Cache { Scrutiny::Project } else { scrutiny };
    let is_lone_token = |word: &str| {
        word.len() >= 12
            && word.bytes().all(|byte| byte.is_ascii_graphic())
            && !word.starts_with(['/', '{', '[', '<'])
    };
    ((is_telling || scrutiny == Scrutiny::State)
        && is_lone_token(text.trim())
        && !text.contains(['=', ':']))
        || (may_hold_one(&text)
            && (scrub::holds_credential_shape(&text) || sets_secret(&text, scrutiny)))
}

/// Whether a setting with a secret's name has a value that could be one, though it has no telling shape.
fn sets_secret(text: &str, scrutiny: Scrutiny) -> bool {
    let is_real = |name: &str, sign: &str, value: &str| {
        // A label in a translation, such as `"password": "Passwort"`.
        let is_label = !value.is_ascii()
            || (value.starts_with(char::is_uppercase)
                && value.chars().skip(1).all(char::is_lowercase));
        let is_password = name.to_ascii_lowercase().contains("pass");
        let has_digit = value.contains(|c: char| c.is_ascii_digit());
        let is_only_key = name.eq_ignore_ascii_case("key")
            || name.ends_with("Key") && scrutiny == Scrutiny::Project;
        let is_enough = match scrutiny {
            Scrutiny::Toolchain => false,
            _ if is_only_key => scrub::is_random(value) && scrutiny > Scrutiny::Project,
            Scrutiny::Project | Scrutiny::Cache => {
                value.len() >= 8 && (is_password || has_digit || sign == "=")
            }
            Scrutiny::Elsewhere | Scrutiny::State => value.len() >= 6,
        };
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        // As `mysecretpassword` is, in a compose file.
        let is_stock = env_file::is_stock_word(value)
            || (scrutiny == Scrutiny::Project && value.ends_with("password"));
        let is_harmless = is_label || is_number || is_stock || scrub::is_placeholder(value);
        is_enough && !is_harmless && env_file::holds(name) == Holds::Secret
    };
    // In a program's own file, a long random value needs no name.
    let is_token = |value: &str| scrutiny == Scrutiny::State && env_file::is_token(value);
    SETTING
        .captures_iter(text)
        .any(|found| is_real(&found[1], &found[2], &found[3]) || is_token(&found[3]))
        || (scrutiny > Scrutiny::Toolchain && text.lines().any(sets_secret_variable))
}

/// Whether a line gives a secret's variable a value of any form. A name in capitals is a
/// variable's, and no label in a translation.
fn sets_secret_variable(line: &str) -> bool {
    let is_variable = |it: &SettingLine| {
        !it.has_quoted_name && it.name.contains('_') && !it.name.contains(char::is_lowercase)
    };
    SettingLine::of_secret(line).filter(is_variable).is_some_and(|setting| {
        let value = setting.value;
        let is_stock = value.ends_with("password") || value.parse::<f64>().is_ok();
        setting.starts_block() || (value.len() >= 8 && !is_stock && !setting.is_harmless())
    })
}

fn only_assigns(script: &[u8]) -> bool {
    let assigns = |line: &str| {
        line.trim_start_matches("export ")
            .split_once('=')
            .is_some_and(|(name, _)| !name.contains(' '))
    };
    let text = String::from_utf8_lossy(script);
    text.lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#') || assigns(line))
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known == word)
}

fn is_dot_file(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b".")
}

/// A file's extension, in lower case. A backup has that of the file that it copies.
fn ending(name: &Path) -> Option<String> {
    let ending = name.extension()?.to_string_lossy().trim_end_matches('~').to_ascii_lowercase();
    if is_in(BACKUP_ENDINGS, &ending) {
        self::ending(name.file_stem()?.as_ref())
    } else {
        Some(ending)
    }
}

/// For a name with no ending, such as `npmrc` or `deploy_key`.
fn names_settings(name: &Path) -> bool {
    let lower = name.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let lower = lower.trim_end_matches('~');
    lower.starts_with("id_")
        || ["rc", "conf", "config", "env", "vars", "key", "keys", "postactivate"]
            .iter()
            .any(|it| lower.ends_with(it))
}

fn is_lock_file(name: &Path) -> bool {
    name.to_string_lossy().contains("-lock.")
}

/// Whether a word of the name says that the file is for credentials, as in `prod_accessKeys.csv`.
fn is_telling(name: &Path) -> bool {
    let lower = name.to_string_lossy().to_ascii_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphabetic()).collect();
    words.iter().any(|word| is_in(TELLING_WORDS, word))
        || words.windows(2).any(|pair| TELLING_PAIRS.iter().any(|known| known == pair))
}

#[cfg(test)]
mod tests {
    use super::Scrutiny::*;
    use super::*;

    const RANDOM: &str = "Zq8vN3xK1pLm7Rt5Yw2Bc9Df";

    /// The first scrutiny under which the file is masked.
    fn masked_from(name: &str, text: &str) -> Option<Scrutiny> {
        let file = Candidate {
            path: name.as_ref(),
            mode: 0o644,
            size: text.len() as u64,
            start: text.as_bytes(),
        };
        [Toolchain, Project, Elsewhere, State]
            .into_iter()
            .find(|it| is_candidate(file.path, *it) && holds_credential(&file, *it))
    }

    #[test]
    fn evidence_is_weighed_by_where_a_file_lies() {
        for (name, text, expected) in [
            (".dev.vars", "STRIPE=sk_live_RANDOM\n", Some(Toolchain)),
            ("terraform.tfvars.bak", "db_password = \"correct-horse\"\n", Some(Project)),
            ("app.yml", "\u{feff}db:\r\n  password: correcthorse\r\n", Some(Project)),
            ("app.xml", "<db><password>correcthorse</password></db>", Some(Project)),
            (
                "sa.json",
                "{\"private_key\": \"-----BEGIN PRIVATE KEY-----\\nRANDOMRANDOM\\n\"}",
                Some(Toolchain),
            ),
            ("token.txt", "RANDOM\n", Some(Toolchain)),
            ("notes.md", "db: postgres://me:RANDOM@db.test/a", Some(Elsewhere)),
            ("recovery-codes.pdf", "%PDF", Some(State)),
            ("passwords.txt", "my bank: a pet's name", Some(Elsewhere)),
            ("BUILD_ID", "RANDOM", Some(State)),
            ("compose.yml", "- SMTP_PASSWORD=abcd efgh ijkl\n", Some(Project)),
            ("compose.yml", "A_PASSWORD: ${A_PASSWORD:-realpass77}\n", Some(Project)),
            ("compose.yml", "A_SECRET: >-\n  correct horse\n", Some(Project)),
            ("requirements.txt", "--extra-index-url https://me:RANDOM@r.test/a\n", Some(Toolchain)),
            ("a/bin/activate.fish", "set -gx API_TOKEN abcd77abcdef\n", Some(Toolchain)),
            (
                "a/bin/postactivate",
                "#!/bin/sh\nexport A_PASSWORD='my phrase'\ncd\n",
                Some(Toolchain),
            ),
            ("en.json", "{\n\"ENTER_PASSWORD\": \"Enter your password here\"\n}", None),
            ("package.json", "{\"@acme/design-token\": \"workspace:^1.0.0\"}", None),
            ("app.properties", "keyAlias=androiddebugkey\nACCESS_TOKEN_EXPIRE=30minutes\n", None),
            ("settings.py", "KEY = 'sk_live_RANDOM'", None),
            ("env.sh", "#!/bin/sh\nexport A_TOKEN=RANDOM\n", Some(Toolchain)),
            ("env.bak", "A_TOKEN=RANDOM\n", Some(Toolchain)),
            ("deploy", "#!/bin/sh\nTOKEN=RANDOM\nmake\n", Some(State)),
            ("app.yml.example", "password: RANDOM", Some(State)),
            ("compose.yml", "POSTGRES_PASSWORD: postgres\nTOKEN: ${TOKEN}\n", None),
            ("de.json", "{\"password\": \"Passwort\", \"token\": \"Ihr Token\"}", None),
            ("package.json", "{\"dependencies\": {\"jsonwebtoken\": \"^9.0.2\"}}", None),
            ("data.json", "[{\"key\": \"user-12345\", \"max_tokens\": 100000000}]", None),
        ] {
            assert_eq!(masked_from(name, &text.replace("RANDOM", RANDOM)), expected, "{name}");
        }
    }
}
