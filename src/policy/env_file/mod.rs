//! Finds the secret-looking values in an env file, or in any other file of settings, one to a line.
//! Once a mask is opened, these are the values that are scrubbed from output.
//!
//!
//! A value is a secret by its name or by its looks, and any value can have one embedded in it. A
//! password that is also the user's or the database's name is no secret. Nor is a setting about a
//! secret, such as `AUTH_MODE` or `JWT_ISSUER`, unless it looks random. Start with `secret_values`.

mod embedded;
pub mod names;
mod settings;
#[cfg(test)]
mod tests;

pub use names::{Holds, holds};
use settings::Setting;

use crate::secrets::scrub::{self, Values};

/// These stand in for a password or switch one off, and hiding them would hide nothing.
const PLACEHOLDERS: &str = "password secret postgres changeme changethis example default development production \
    testing localhost disabled enabled required true false yes off none null";
/// A value with no telling name is a secret from this length on, if it mixes letters and digits.
const MIN_RANDOM: usize = 24;
const MIN_WEAK: usize = 3;
/// Development set-ups use these as passwords, and source code is full of them. Any other word is
/// hidden everywhere: a garbled line does less harm than a password that shows.
const STACK_WORDS: &str = "django laravel symfony drupal wordpress docker mariadb mongodb rabbitmq elastic \
    grafana keycloak airflow prisma spring supabase strapi database postgresql develop developer \
    backend server public private 123456 1234567 12345678 123456789";

#[derive(Clone, Debug, PartialEq)]
pub struct SecretValue {
    pub name: String,
    pub value: String,
    /// It is so short or plain that ordinary text has it too.
    pub is_weak: bool,
}

impl SecretValue {
    fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned(), is_weak: is_weak(value) }
    }
}

/// `public` is text that commands can read anyway, such as a sample.
pub fn secret_values(text: &str, public: &str) -> Vec<SecretValue> {
    let all = settings::read(text);
    let samples = settings::read(public);
    let mut readable: Vec<String> = samples.into_iter().flat_map(|it| it.readings).collect();
    let mut found = Vec::new();
    for Setting { name, readings } in &all {
        let is_secret = readings.iter().any(|value| is_secret(name, value));
        for value in readings {
            if is_secret {
                found.extend(with_lines(value).map(|value| SecretValue::new(name, value)));
            } else if names::is_login_name(name) {
                // A password that is also the user's or the database's name cannot be kept from anyone.
                readable.push(value.clone());
            }
            for part in embedded::secrets(value) {
                // A weak value is known by the name that stands before it.
                let name = part.key.filter(|_| is_weak(&part.text)).unwrap_or(name);
                if !settings::is_reference(&part.text) {
                    found.push(SecretValue::new(name, &part.text));
                }
            }
        }
    }
    // The body of a key, or a file that is only a token.
    let bare = text
        .lines()
        .map(str::trim)
        .filter(|line| looks_random(line) && !line.trim_end_matches('=').contains('='));
    found.extend(bare.map(|line| SecretValue::new("key", line)));

    let mut distinct = Vec::new();
    for secret in found {
        let is_hidden = secret.value.trim().len() >= MIN_WEAK
            && !PLACEHOLDERS.split(' ').any(|word| secret.value.eq_ignore_ascii_case(word))
            && !readable.contains(&secret.value);
        if is_hidden && !distinct.contains(&secret) {
            distinct.push(secret);
        }
    }
    distinct
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_url = value.contains("://");
    let is_secret_url = || ["DSN", "WEBHOOK"].iter().any(|it| name.to_uppercase().contains(it));
    // As in `# The API key: ask the team for one`.
    let is_prose = name.contains(' ') && value.contains(' ');
    let by_name = match names::holds(name) {
        Holds::Setting => false,
        _ if is_url => is_secret_url(),
        Holds::SettingOrSecret => !is_plain(value),
        Holds::Secret => !is_prose,
    };
    by_name || looks_random(value) || (!is_url && scrub::holds_credential_shape(value))
}

/// The value, and each of its lines, since a program may print one alone. The frame of a PEM block and
/// the lines of JSON are the same in every such value.
fn with_lines(value: &str) -> impl Iterator<Item = &str> {
    let is_frame = |line: &str| line.starts_with("-----") || line.starts_with(['"', '{', '}']);
    let own = value.lines().map(str::trim).filter(move |line| !is_frame(line));
    [value].into_iter().chain(own)
}

/// Whether development set-ups use this word in a password's place.
pub fn is_stock_word(value: &str) -> bool {
    [PLACEHOLDERS, STACK_WORDS]
        .iter()
        .flat_map(|list| list.split(' '))
        .any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether a value is a token with no prefix that tells. Hashes and ids are hexadecimal, and do not count.
pub fn is_token(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    looks_random(value)
        && scrub::is_random(value)
        && has(u8::is_ascii_lowercase)
        && has(u8::is_ascii_uppercase)
}

fn is_weak(value: &str) -> bool {
    !Values::can_find(value) || STACK_WORDS.split(' ').any(|word| word == value)
}

/// A number, or words with no capital in their midst.
fn is_plain(value: &str) -> bool {
    let is_word = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
                || word.bytes().all(|byte| byte.is_ascii_uppercase()))
    };
    value.bytes().all(|byte| byte.is_ascii_digit())
        || value.split(['_', '-', '.', ',']).all(is_word)
}

fn looks_random(value: &str) -> bool {
    value.len() >= MIN_RANDOM
        && !value.starts_with('/')
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte))
        && value.bytes().filter(u8::is_ascii_digit).count() >= 2
        && value
            .split(['_', '-'])
            .any(|part| part.len() >= 12 && part.bytes().any(|byte| byte.is_ascii_alphabetic()))
}
