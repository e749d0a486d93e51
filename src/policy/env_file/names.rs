//! What a setting's name says about its value.

use crate::secrets::scrub::SECRET_ENDINGS;

/// Secrets that env files hold, beyond those that `looks_secret` knows.
const MORE_SECRETS: [&str; 4] = ["MNEMONIC", "PHRASE", "PEPPER", "SK"];
/// These name a subject more often than a secret, as in `AUTH_FLOW` and `MAX_TOKENS`.
const SUBJECTS: [&str; 6] = ["AUTH", "AUTHORIZATION", "JWT", "COOKIE", "WEBHOOK", "TOKENS"];
/// A name that ends in one of these holds a setting about a secret, and not the secret.
const ABOUT: &str = "AGE ALG ALGO ALGORITHM ALIAS AUDIENCE BACKEND DAYS DIR DOMAIN DRIVER ENABLED EXPIRATION EXPIRE EXPIRES \
    EXPIRY FILE FORMAT HASHER HEADER HOST HOURS IN ISSUER LENGTH LIFETIME LIMIT METHOD MINUTES MODE MODEL MS \
    NAME PATH POLICY PORT PREFIX PROVIDER REALM REGION ROUNDS SAMESITE SCHEME SCOPE SCOPES SECONDS SIZE STORAGE \
    STORE STRATEGY SUFFIX TIMEOUT TTL TYPE VERSION";

/// What a setting holds, going by its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Setting,
    /// As `AUTH_FLOW` and `JWT_SIGNING`: plain words are a setting, and anything else is a secret.
    SettingOrSecret,
    Secret,
}

pub fn holds(name: &str) -> Holds {
    let words = words(name);
    let Some(last) = words.last() else { return Holds::Setting };
    let is_secret = |word: &&String| looks_secret(word) || MORE_SECRETS.contains(&word.as_str());
    let secret_words: Vec<&String> = words.iter().filter(is_secret).collect();
    // Alone, `PWD` is the shell's folder, but it is the password in a connection string.
    if last == "PWD" {
        Holds::Secret
    } else if secret_words.is_empty() || ABOUT.split(' ').any(|word| word == last) {
        Holds::Setting
    } else if secret_words.iter().all(|word| SUBJECTS.contains(&word.as_str())) && last != "AUTH" {
        Holds::SettingOrSecret
    } else {
        Holds::Secret
    }
}

/// Whether it holds the name of a user or of a database, which programs print all the time.
pub fn is_login_name(name: &str) -> bool {
    let endings = ["USER", "USERNAME", "NAME", "DB", "DATABASE"];
    words(name).last().is_some_and(|last| endings.contains(&last.as_str()))
}

/// The words of a name, in capitals. `AccountKey`, `account-key` and `ACCOUNT_KEY` have the same
/// two.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in name.chars() {
        if follows_lowercase && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_ascii_lowercase();
        spaced.push(character.to_ascii_uppercase());
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

/// Whole words of a name, so that `MONKEY` and `TOKENIZERS_PARALLELISM` pass.
const SECRET_WORDS: &[&str] = &[
    "KEY",
    "KEYS",
    "PASS",
    "PWD",
    "PW",
    "PAT",
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "JWT",
    "COOKIE",
    "CREDS",
    "DSN",
    "WEBHOOK",
    "SALT",
    "TOKENS",
];

pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name != "PWD"
        && name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
            SECRET_WORDS.contains(&word)
                || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
        })
}
