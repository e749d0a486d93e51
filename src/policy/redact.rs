//! Takes the tokens out of a tool's config, and leaves its other settings working.

use std::sync::LazyLock;

use regex::Regex;

use super::environment::looks_secret;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a built-in pattern compiles")
}

static XML_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s)(<(?:password|passphrase|privateKey|httpHeaders)>).*?(</(?:password|passphrase|privateKey|httpHeaders)>)",
    )
});
static INLINE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"((?i-u:token|password|secret)"?[ \t]*(?:=|:|value=)[ \t]*)(?:"[^"]*"|'[^']*')"#)
});

pub fn without_tokens(config: &str) -> String {
    let is_xml = config.trim_start_matches('\u{feff}').trim_start().starts_with('<');
    let config = if is_xml { XML_SECRET.replace_all(config, "$1$2") } else { config.into() };
    let mut kept = String::new();
    for line in config.split_inclusive('\n') {
        let line = without_user_info(line);
        if !is_xml && sets_secret(&line) {
            continue;
        }
        if line.contains(['{', '<']) {
            kept.push_str(&INLINE_SECRET.replace_all(&line, "$1\"\""));
        } else {
            kept.push_str(&line);
        }
    }
    kept
}

/// Whether a line of INI, TOML, YAML or properties gives a secret its value.
fn sets_secret(line: &str) -> bool {
    let line = line.trim();
    let Some((key, value)) = line.split_once('=').or_else(|| line.split_once([' ', '\t'])) else {
        return false;
    };
    // npm scopes a key by its registry: `//host/:_authToken`.
    let key = key.trim().trim_end_matches(':');
    let name = key.rsplit(':').next().unwrap_or(key);
    let opens_block = line.starts_with('[') || value.trim_end().ends_with('{');
    let is_login = name.to_ascii_lowercase().ends_with("authident")
        || value.to_ascii_lowercase().contains("authorization:")
        || (name.starts_with("BUNDLE_")
            && name.contains("__")
            && value.contains(':')
            && !value.contains("://"));
    !opens_block && (looks_secret(name) || is_login)
}

/// The ranges of `user:password@` in the URLs of a text. A lone user name counts on the web, where it is a token.
fn user_infos(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    text.match_indices("://").filter_map(|(at, _)| {
        let start = at + 3;
        let authority =
            text[start..].split(|c: char| c == '/' || c == '"' || c.is_whitespace()).next()?;
        let info = &authority[..authority.rfind('@')?];
        let on_web = text[..at].ends_with("http") || text[..at].ends_with("https");
        (on_web || info.contains(':')).then(|| start..start + info.len() + 1)
    })
}

fn without_user_info(line: &str) -> String {
    let mut kept = String::new();
    let mut from = 0;
    for range in user_infos(line) {
        kept.push_str(line.get(from..range.start).unwrap_or_default());
        from = from.max(range.end);
    }
    kept + &line[from..]
}

/// Whether a variable's value gives itself away as a credential.
pub fn holds_credential(value: &str) -> bool {
    user_infos(value).next().is_some() || value.contains("PRIVATE KEY-----")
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
}
