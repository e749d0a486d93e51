//! Empties the secret values in a shell's start-up file, or in settings of any format. Every line stays,
//! so an `if` around an `export` still parses.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::policy::env_file::{self, Holds};
use crate::policy::matching::pattern;
use crate::secrets::scrub;

/// What leads up to a value, with the name in it as fish, csh or all others write it; and the value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"((?:set +(?:-[a-zA-Z-]+ +)*|setenv +)([A-Za-z0-9_]+) +|([A-Za-z0-9_.-]+)(?:=| = |: ))("(?:[^"\\]|\\.)*"|\$?'[^']*'|\$\{[^\n]*\}|\$\([^\n]*\)|[^ \t\r\n;"']+)"#,
    )
});
/// A password among a program's options, as in an alias.
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(--(?:password|requirepass|token|api-key)(?: +|", *")|sshpass +-p *|redis-cli [^\n]*-a +|mysql[a-z]* [^\n]* -p| -u +[^ \n:]+:)[^ \r\n'"$-][^ \r\n'"]*"#,
    )
});

pub fn without_secret_values(text: &str) -> String {
    if !(may_hold_one(text)
        || text.contains(" -p")
        || text.contains(" -u ")
        || text.contains(" -a "))
    {
        return text.to_owned();
    }
    let text = with_emptied_assignments(text);
    scrub::without_shapes(&without_password_options(&text))
}

pub(super) fn without_password_options(text: &str) -> Cow<'_, str> {
    OPTION.replace_all(text, "$1")
}

fn with_emptied_assignments(text: &str) -> String {
    let emptied = ASSIGNMENT.replace_all(text, |found: &Captures| {
        let name = found.get(2).or(found.get(3)).map_or("", |name| name.as_str());
        let written = &found[4];
        let is_literal = written.starts_with('\'') || written.starts_with("$'");
        let value = written.strip_prefix("$'").unwrap_or(written).trim_matches(['"', '\'']);
        match is_secret(name, value, is_literal) {
            // It may stand within quotes, as a header does.
            true if found[1].ends_with(": ") && !written.starts_with(['"', '\'']) => {
                found[1].to_owned()
            }
            true => format!("{}\"\"", &found[1]),
            // An alias may set a variable within its quotes.
            false if written.starts_with(['"', '\'']) => {
                let quote = &written[..1];
                let inner = &written[1..written.len() - 1];
                format!("{}{quote}{}{quote}", &found[1], with_emptied_assignments(inner))
            }
            false => found[0].to_owned(),
        }
    });
    emptied.into_owned()
}

fn is_secret(name: &str, value: &str, is_literal: bool) -> bool {
    // In `${A:-word}`, the word is what counts.
    let default =
        value.strip_prefix("${").and_then(|inner| inner.split_once(":-")).filter(|_| !is_literal);
    let value = default.map_or(value, |(_, word)| word.trim_end_matches('}'));
    let is_path =
        value.starts_with(['/', '~']) && !env_file::is_token(value.trim_start_matches('/'));
    let is_elsewhere = is_path || (!is_literal && value.starts_with(['$', '`']));
    // A manifest pins `jsonwebtoken = "9.3"`, or a revision.
    let is_pin = name == "rev"
        || (value.contains('.')
            && value
                .trim_start_matches(['=', '^', '>'])
                .bytes()
                .all(|it| it.is_ascii_digit() || it == b'.'));
    let is_setting = is_pin
        || value.len() < 4
        || env_file::is_stock_word(value)
        || name.eq_ignore_ascii_case("signingkey");
    let is_random = value.len() >= 20
        && scrub::is_random(value)
        && !value.contains([' ', '.', ':', ';', '=', '\\']);
    !is_elsewhere && !is_setting && (env_file::holds(name) == Holds::Secret || is_random)
}

/// False for most text, and much quicker than the patterns, which take milliseconds to compile.
pub fn may_hold_one(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c)));
    ["pass", "pw", "secret", "token", "key", "cred", "auth", "mnemonic"]
        .iter()
        .any(|it| lower.contains(it))
        || scrub::user_infos(text.as_bytes()).next().is_some()
        || words.any(|word| {
            word.len() >= 16
                && (word.contains(|c: char| c.is_ascii_digit()) || scrub::is_random(word))
        })
}

#[cfg(test)]
mod tests {
    use super::without_secret_values;

    #[test]
    fn values_go_and_every_line_stays() {
        for (text, shown) in [
            (
                "if true; then\n  export API_TOKEN=plainword\nfi\n",
                "if true; then\n  export API_TOKEN=\"\"\nfi\n",
            ),
            ("# export DB_PASS='two words' # old\r\n", "# export DB_PASS=\"\" # old\r\n"),
            ("export ACME=Zq8vN3xK1pLm7Rt5Yw2Bc9Df", "export ACME=\"\""),
            (
                "A_PASSWORD='$ummer77' B_PASSWORD=$'abcd' C_PASSWORD=${C:-abcd}",
                "A_PASSWORD=\"\" B_PASSWORD=\"\" C_PASSWORD=\"\"",
            ),
            ("export A_SECRET=/Zq8vN3xK1pLm7Rt5Yw2Bc9Df", "export A_SECRET=\"\""),
            ("alias a='curl -H \"X-Api-Key: abcdefgh\"'", "alias a='curl -H \"X-Api-Key: \"'"),
            ("set -gx OPENAI_KEY abcdefgh", "set -gx OPENAI_KEY \"\""),
            ("[env]\nNPM_TOKEN = \"abcdefgh\"\n", "[env]\nNPM_TOKEN = \"\"\n"),
            ("alias db='PGPASSWORD=abcdefgh psql'", "alias db='PGPASSWORD=\"\" psql'"),
            ("alias db='mysql -u me -pabcdefgh'", "alias db='mysql -u me -p'"),
            ("export DB=postgres://me:abcdefgh@db.test/a", "export DB=postgres://me:@db.test/a"),
        ] {
            assert_eq!(without_secret_values(text), shown);
        }
        let harmless = "export GH_TOKEN=$(gh auth token)\nexport KEYTIMEOUT=1\nPASS=${D:-$(pass show d)}\ntoken=\"${1:-default}\"\nexport SSH_KEY=~/.ssh/a\n\
            export PATH=\"$HOME/node-v22.1.0-linux-x64/bin:$PATH\"\nPS1='\\[\\033[01;32m\\]\\u@\\h'\n";
        assert_eq!(without_secret_values(harmless), harmless);
    }
}
