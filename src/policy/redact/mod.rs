//! Takes the tokens out of a tool's config, and leaves its other settings working. The planner
//! shows commands the result in place of the real file.
//!
//! `without_tokens` drops the secret lines of a file such as `.npmrc`; start there. `values`
//! empties values and keeps every line, `git` can put back what it took out, and `needed` chooses
//! among these for a masked file.

pub mod git;
mod needed;
pub mod values;

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

pub use needed::rest_of;
pub use values::without_secret_values;

use super::env_file;
use super::env_file::names::looks_secret;
use super::matching::pattern;
use crate::secrets::scrub::{self, user_infos};

static XML_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s)(<(?:password|passphrase|privateKey|httpHeaders)>).*?(</(?:password|passphrase|privateKey|httpHeaders)>)",
    )
});
static INLINE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"((?i-u:token|password|secret)"?[ \t]*(?:=|:|value=)[ \t]*)(?:"[^"]*"|'[^']*')"#)
});
/// Conda puts a channel's token into its path.
static PATH_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(://[^/ \t]+(?:/conda)?)/t/[^/ \t]+/"));
static CAMEL_CASE: LazyLock<Regex> = LazyLock::new(|| pattern("([a-z])([A-Z])"));

pub fn without_tokens(config: &str) -> String {
    let is_xml = config.trim_start_matches('\u{feff}').trim_start().starts_with('<');
    let config = if is_xml { XML_SECRET.replace_all(config, "$1$2") } else { config.into() };
    let has_path = config.contains("/t/");
    let config = if has_path { PATH_TOKEN.replace_all(&config, "$1/") } else { (*config).into() };
    let mut kept = String::new();
    let mut lines = config.split_inclusive('\n').peekable();
    while let Some(whole) = lines.next() {
        let line = without_user_info(whole);
        if !is_xml && sets_secret(&line) {
            skip_value(whole, &mut lines);
        } else if line.contains(['{', '<']) {
            kept.push_str(&INLINE_SECRET.replace_all(&line, "$1\"\""));
        } else {
            kept.push_str(&line);
        }
    }
    kept
}

/// Passes over the rest of the value that `first` begins. Half of one would leak, or not parse.
fn skip_value<'a>(first: &'a str, lines: &mut Peekable<impl Iterator<Item = &'a str>>) {
    if first.trim_start().starts_with(['#', ';']) {
        return;
    }
    let value = first.split_once('=').map_or("", |(_, value)| value.trim());
    let brackets = [("\"\"\"", "\"\"\""), ("'''", "'''"), ("[", "]")];
    let open = brackets.into_iter().find(|(opening, closing)| {
        value.strip_prefix(opening).is_some_and(|rest| !rest.contains(closing))
    });
    if let Some((_, closing)) = open {
        lines.find(|line| line.contains(closing));
        return;
    }
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let starts_below = first.trim_end().trim_end_matches('-').ends_with(['=', ':', '|', '>']);
    let hangs = |line: &str| starts_below && indent(line) > indent(first);
    let mut last = first;
    while let Some(line) = lines.next_if(|line| last.trim_end().ends_with('\\') || hangs(line)) {
        last = line;
    }
}

/// Whether a line of INI, TOML, YAML or properties gives a secret its value.
fn sets_secret(line: &str) -> bool {
    let line = line.trim();
    if line.starts_with('[') || line.ends_with('{') {
        return false;
    }
    // npm scopes a key by its registry, as in `//host/:_authToken=`, and others part it from its
    // value by a colon.
    let scoped = line.split_once('=').or_else(|| line.split_once([' ', '\t']));
    let scoped = scoped.and_then(|(key, _)| key.trim().trim_end_matches(':').rsplit(':').next());
    let leading = line.split_once(['=', ':']).map(|(key, _)| key.trim());
    let leading = leading.filter(|key| !key.contains(['/', '@']));
    scoped.into_iter().chain(leading).any(names_secret)
        || line.to_ascii_lowercase().contains("authorization:")
}

fn names_secret(name: &str) -> bool {
    // Bundler files a login under its host's name, with `__` for each dot.
    let is_bundler_host = name
        .strip_prefix("BUNDLE_")
        .and_then(|name| name.split_once("__"))
        .is_some_and(|(group, _)| !["BUILD", "LOCAL", "MIRROR"].contains(&group));
    let lower = name.to_ascii_lowercase();
    is_bundler_host
        || ["authident", "smtppass", ".login"].iter().any(|ending| lower.ends_with(ending))
        || looks_secret(&CAMEL_CASE.replace_all(name, "${1}_$2"))
}

fn without_user_info(line: &str) -> String {
    let mut kept = String::new();
    let mut from = 0;
    for range in user_infos(line.as_bytes()) {
        kept.push_str(line.get(from..range.start).unwrap_or_default());
        from = from.max(range.end);
    }
    kept + &line[from..]
}

/// Whether a variable's value gives itself away as a credential.
pub fn holds_credential(value: &str) -> bool {
    // Every plan asks this of every variable, so the patterns see only values with a long run in them.
    let mut words = value.split(|c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c)));
    let has_run = words.any(|word| {
        word.len() >= 16 && (word.contains(|c: char| c.is_ascii_digit()) || scrub::is_random(word))
    });
    let lower = value.to_ascii_lowercase();
    let has_setting =
        ["password=", "pwd=", "key=", "secret=", "token="].iter().any(|it| lower.contains(it));
    let is_path = value.starts_with('/');
    user_infos(value.as_bytes()).next().is_some()
        || value.contains("PRIVATE KEY-----")
        || (!is_path
            && (has_run || has_setting)
            && (scrub::holds_credential_shape(value) || env_file::is_token(value)))
}

#[cfg(test)]
mod tests {
    use super::without_tokens;

    #[test]
    fn tokens_go_and_settings_stay() {
        let cases = [
            (
                "registry=https://r.test/\n//r.test/:_authToken=SECRET\n",
                "registry=https://r.test/\n",
            ),
            (
                "[global]\nindex-url = https://me:SECRET@r.test/simple\n",
                "[global]\nindex-url = https://r.test/simple\n",
            ),
            ("[up]\nusername: me\npassword: SECRET\n", "[up]\nusername: me\n"),
            ("npmAuthToken: \"SECRET==\"\nnodeLinker: pnp\n", "nodeLinker: pnp\n"),
            ("[registries.a]\ntoken = \"SECRET\"\n", "[registries.a]\n"),
            ("r = { url = \"u\", token = \"SECRET\" }\n", "r = { url = \"u\", token = \"\" }\n"),
            (
                "<s><id>a</id><password>\nSECRET</password></s>",
                "<s><id>a</id><password></password></s>",
            ),
            (
                "<add key=\"ClearTextPassword\" value=\"SECRET\" />",
                "<add key=\"ClearTextPassword\" value=\"\" />",
            ),
            (
                "[url \"https://SECRET@g.test/\"]\n\tinsteadOf = ssh://git@g.test/\n",
                "[url \"https://g.test/\"]\n\tinsteadOf = ssh://git@g.test/\n",
            ),
            ("[http]\n\textraHeader = Authorization: Basic SECRET\n", "[http]\n"),
            (
                "[credential \"https://g.test\"]\n\thelper = store\n",
                "[credential \"https://g.test\"]\n\thelper = store\n",
            ),
        ];
        for (config, shown) in cases {
            assert_eq!(without_tokens(config), shown);
        }
    }

    #[test]
    fn a_secret_goes_whole_however_it_is_written() {
        for secret in [
            "signingKey=SECRET\n",
            "nexusPass = SECRET\n",
            "sonar.login=SECRET\n",
            "password:SECRET\n",
            "password: SECRET==\n",
            "password =\n  SECRET\n",
            "signingKey=SE\\\nCR\\\nET\n",
            "token = \"\"\"\nSECRET\n\"\"\"\n",
            "credential-provider = [\n  \"cargo:token\",\n]\n",
            "BUNDLE_GEMS__R__TEST: \"SECRET\"\n",
        ] {
            assert_eq!(without_tokens(&format!("a = 1\n{secret}b = 2\n")), "a = 1\nb = 2\n");
        }
        assert_eq!(without_tokens("- https://r.test/t/SECRET/a\n"), "- https://r.test/a\n");
        for above in ["\tsigningKey = SECRET\n", "# my key:\n"] {
            assert_eq!(without_tokens(&format!("{above}    name = a\n")), "    name = a\n");
        }
        for setting in [
            "@auth:registry=https://r.test/\n",
            "BUNDLE_BUILD__PG: \"--with-pg\"\n",
            "npmRegistryServer: \"https://auth.r.test\"\n",
        ] {
            assert_eq!(without_tokens(setting), setting);
        }
    }
}
