//! Empties the secret values in a shell's start-up file, or in settings of any format. Every line stays,
//! so an `if` around an `export` still parses.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::pattern;
use crate::policy::credential_file::may_hold_one;
use crate::policy::env_file::{self, Holds};
use crate::screen::scrub;

/// What leads up to a value, with the name in it as fish, csh or all others write it; and the value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"((?:set +(?:-[a-zA-Z-]+ +)*|setenv +)([A-Za-z0-9_]+) +|([A-Za-z0-9_.-]+)(?:=| = |: ))("(?:[^"\\]|\\.)*"|'[^']*'|[^ \t\r\n;"']+)"#,
    )
});
/// A password among a program's options, as in an alias.
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(--(?:password|token|api-key) +|sshpass +-p *|mysql[a-z]* [^\n]* -p| -u +[^ \n:]+:)[^ \r\n'"$-][^ \r\n'"]*"#,
    )
});

pub fn without_secret_values(text: &str) -> String {
    if !(may_hold_one(text) || text.contains(" -p") || text.contains(" -u ")) {
        return text.to_owned();
    }
    let text = with_emptied_assignments(text);
    scrub::without_shapes(&OPTION.replace_all(&text, "$1"))
}

fn with_emptied_assignments(text: &str) -> String {
    let emptied = ASSIGNMENT.replace_all(text, |found: &Captures| {
        let name = found.get(2).or(found.get(3)).map_or("", |name| name.as_str());
        let written = &found[4];
        let value = written.trim_matches(['"', '\'']);
        match is_secret(name, value) {
            true => format!("{}\"\"", &found[1]),
            // An alias may set a variable within its quotes.
            false if value.len() < written.len() => {
                let (quote, inner) = (&written[..1], &written[1..written.len() - 1]);
                format!("{}{quote}{}{quote}", &found[1], with_emptied_assignments(inner))
            }
            false => found[0].to_owned(),
        }
    });
    emptied.into_owned()
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_elsewhere = value.starts_with(['/', '~', '`'])
        || value.starts_with("$(")
        || (value.starts_with('$') && !value.contains(":-"));
    let is_setting = value.len() < 4
        || env_file::is_stock_word(value)
        || name.eq_ignore_ascii_case("signingkey");
    let is_random = value.len() >= 20
        && scrub::is_random(value)
        && !value.contains([' ', '.', ':', ';', '=', '\\']);
    !is_elsewhere && !is_setting && (env_file::holds(name) == Holds::Secret || is_random)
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
            ("set -gx OPENAI_KEY abcdefgh", "set -gx OPENAI_KEY \"\""),
            ("[env]\nNPM_TOKEN = \"abcdefgh\"\n", "[env]\nNPM_TOKEN = \"\"\n"),
            ("alias db='PGPASSWORD=abcdefgh psql'", "alias db='PGPASSWORD=\"\" psql'"),
            ("alias db='mysql -u me -pabcdefgh'", "alias db='mysql -u me -p'"),
            ("export DB=postgres://me:abcdefgh@db.test/a", "export DB=postgres://me:@db.test/a"),
        ] {
            assert_eq!(without_secret_values(text), shown);
        }
        let harmless = "export GH_TOKEN=$(gh auth token)\nexport KEYTIMEOUT=1\nexport SSH_KEY=~/.ssh/a\n\
            export PATH=\"$HOME/node-v22.1.0-linux-x64/bin:$PATH\"\nPS1='\\[\\033[01;32m\\]\\u@\\h'\n";
        assert_eq!(without_secret_values(harmless), harmless);
    }
}
