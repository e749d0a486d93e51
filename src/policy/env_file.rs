//! Finds the secret-looking values in an env file, or in any other file of settings, one to a line.

use super::environment::looks_secret;
use crate::screen::scrub::{self, Values, user_infos};

/// These stand in for a password, and are also words that ordinary output is full of.
const PLACEHOLDERS: [&str; 14] = [
    "password",
    "secret",
    "postgres",
    "changeme",
    "changethis",
    "example",
    "default",
    "development",
    "production",
    "testing",
    "localhost",
    "disabled",
    "enabled",
    "required",
];
/// A name that ends so holds a setting about a secret, and not the secret.
const ABOUT: [&str; 12] = [
    "_PATH",
    "_FILE",
    "_DIR",
    "_NAME",
    "_HOST",
    "_TYPE",
    "_PROVIDER",
    "_ALGORITHM",
    "_HEADER",
    "_DOMAIN",
    "_MINUTES",
    "_SECONDS",
];
/// A value with no telling name is a secret from this length on, if it mixes letters and digits.
const MIN_RANDOM: usize = 24;

/// Each value with its name. `public` is text that commands can read anyway, such as a sample.
pub fn secret_values(text: &str, public: &str) -> Vec<(String, String)> {
    let all = settings(text);
    let is_secret = |(name, value): &&(&str, String)| {
        let name = name.to_ascii_uppercase();
        let is_plain_url =
            value.contains("://") && !["DSN", "WEBHOOK"].iter().any(|word| name.contains(word));
        (looks_secret(&name) && !is_plain_url && !ABOUT.iter().any(|ending| name.ends_with(ending)))
            || looks_random(value)
            || (!value.contains("://") && scrub::holds_credential_shape(value))
    };
    let (secret, plain): (Vec<_>, Vec<_>) = all.iter().partition(is_secret);
    let mut found: Vec<(String, String)> =
        secret.into_iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
    for (name, value) in &all {
        let logins = user_infos(value.as_bytes()).filter_map(|range| value.get(range));
        let passwords = logins
            .map(|login| login.trim_end_matches('@'))
            .map(|login| login.split_once(':').map_or(login, |(_, password)| password));
        found.extend(passwords.map(|password| ((*name).to_owned(), password.to_owned())));
    }
    // The body of a key, or a file that is only a token.
    let bare = text
        .lines()
        .map(str::trim)
        .filter(|line| looks_random(line) && !line.trim_end_matches('=').contains('='));
    found.extend(bare.map(|line| ("key".to_owned(), line.to_owned())));

    let public = settings(public);
    found.retain(|(_, value)| {
        Values::can_find(value)
            && !value.starts_with('$')
            && !PLACEHOLDERS.contains(&&*value.to_ascii_lowercase())
            && !plain.iter().copied().chain(&public).any(|(_, known)| known == value)
    });
    found.dedup();
    found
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

/// Reads `NAME=value` and `name: value`, with or without `export`, quotes and a comment.
fn settings(text: &str) -> Vec<(&str, String)> {
    let mut found = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        let line = rest.split('\n').next().unwrap_or_default();
        let mut used = line.len();
        if let Some((name, value)) = line.split_once(['=', ':']) {
            let name =
                name.trim().trim_start_matches(['#', '-', '{', ' ']).trim_start_matches("export ");
            let start = line.len() - value.trim_start().len();
            let quote = value.trim_start().chars().next().filter(|it| "\"'`".contains(*it));
            let value = match quote.and_then(|quote| quoted(&rest[start + 1..], quote)) {
                Some(inner) => {
                    used = used.max(start + inner.len() + 2);
                    inner.replace("\\\"", "\"")
                }
                None => value.split(" #").next().unwrap_or_default().trim().to_owned(),
            };
            found.push((name.trim().trim_matches(['"', '\'']), value));
        }
        rest = rest.get(used + 1..).unwrap_or_default();
    }
    found
}

/// The text up to the closing quote, which may lie on a later line.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let end =
        text.match_indices(quote).map(|(at, _)| at).find(|at| !text[..*at].ends_with('\\'))?;
    Some(&text[..end])
}

#[cfg(test)]
mod tests {
    use super::secret_values;

    #[test]
    fn secret_values_are_found_however_the_file_is_written() {
        for (text, expected) in [
            ("SECRET_KEY=made-up-value\nDEBUG=yes-please\n", &["made-up-value"][..]),
            ("\u{feff}export API_TOKEN = \"made up # too\"  # mine\r\n", &["made up # too"]),
            ("DB_PASSWORD='made-up-1' \r\nDB_NAME=shop_dev\r\n", &["made-up-1"]),
            ("# OLD_TOKEN=made-up-old\nTOKEN=made-up-new # note", &["made-up-old", "made-up-new"]),
            ("DATABASE_URL=postgres://shop:made-up-pw@localhost/shop\n", &["made-up-pw"]),
            ("PRIVATE_KEY=\"first made-up\nsecond\"\nPORT=80808080\n", &["first made-up\nsecond"]),
            ("STRIPE=a1b2c3d4e5f6g7h8i9j0k1l2m3\n", &["a1b2c3d4e5f6g7h8i9j0k1l2m3"]),
            ("db:\n  password: made-up-yaml\n", &["made-up-yaml"]),
            ("{\n  \"client_secret\": \"made-up-json\",\n}", &["made-up-json"]),
            (
                "POSTGRES_PASSWORD=postgres\nAUTH_URL=http://localhost:3000\nKEY_FILE=certs/dev.pem",
                &[],
            ),
            ("DB_USER=shopper\nDB_PASSWORD=shopper\nSAMPLE_KEY=from-the-sample\n", &[]),
        ] {
            let found = secret_values(text, "SAMPLE_KEY=from-the-sample");
            assert_eq!(
                found.iter().map(|(_, value)| value).collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
    }
}
