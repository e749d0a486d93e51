//! Reads the files that tell an installer what to fetch.

use serde_json::Value;

/// The files that a list of requirements brings in, from its own folder: other lists, and local packages.
pub fn included(list: &str) -> Vec<String> {
    let mut files = Vec::new();
    for line in list.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let options = ["--requirement", "--constraint", "--editable", "-r", "-c", "-e"];
        let named = options.iter().find_map(|option| line.strip_prefix(option));
        let path = named
            .or_else(|| line.starts_with(['.', '/']).then_some(line))
            .or_else(|| Some(line.split_once("file:")?.1));
        let path = path.and_then(|path| {
            path.split([' ', '\t', '=', '[', ';', '"', '\'']).find(|part| !part.is_empty())
        });
        files.extend(path.filter(|path| !path.contains("://")).map(str::to_owned));
    }
    files
}

/// Whether a manifest, lock file or config can only ask for packages by name, and so from the index.
///
/// It looks for the characters that a URL, an escape or a variable needs, and not for URLs, which
/// have too many spellings.
pub fn names_no_host(file_name: &str, text: &str) -> bool {
    if file_name == "package.json" {
        return serde_json::from_str(text).is_ok_and(|manifest| asks_by_name(&manifest));
    }
    // A setting in such a file can name another file of settings.
    if file_name.ends_with("rc") {
        return text.trim().is_empty();
    }
    // Pip decodes a list as a comment with `coding` says.
    let is_comment = |line: &&str| line.trim_start().starts_with('#') && !line.contains("coding");
    text.split(['\n', '\r']).filter(|line| !is_comment(line) || !line.is_ascii()).all(|line| {
        let line = line.replace("--hash=sha256:", "");
        let is_odd = |c: char| ":\\$".contains(c) || (c.is_control() && c != '\t');
        !line.strip_suffix(" \\").unwrap_or(&line).contains(is_odd)
    }) && !text.contains(['\x0b', '\x0c', '\x1c', '\x1d', '\x1e'])
}

fn asks_by_name(manifest: &Value) -> bool {
    const SOURCES: [&str; 4] = ["overrides", "resolutions", "pnpm", "packageManager"];
    let is_source = |key: &str| key.ends_with("ependencies") || SOURCES.contains(&key);
    let fields = manifest.as_object().into_iter().flatten();
    let mut pending: Vec<&Value> =
        fields.filter(|(key, _)| is_source(key)).map(|(_, value)| value).collect();
    while let Some(value) = pending.pop() {
        match value {
            // `user/repository` is a URL too.
            Value::String(version) if version.contains([':', '/']) => return false,
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) if fields.keys().any(|name| name.contains(':')) => return false,
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_found_in_any_spelling() {
        for (name, text, expected) in [
            (
                "package.json",
                r#"{"homepage": "https://a.test", "dependencies": {"@s/a": "^1"}}"#,
                true,
            ),
            ("package.json", r#"{"devDependencies": {"a": "https\u003a\/\/a.test"}}"#, false),
            ("package.json", r#"{"overrides": {"a": {"b": "user/repository"}}}"#, false),
            ("package.json", "{", false),
            (".npmrc", "globalconfig=more", false),
            ("requirements.txt", "# see: a\na==1 \\\n  --hash=sha256:00\n-r b/c.txt", true),
            ("requirements.txt", "a @ https://a.test/a", false),
            ("requirements.txt", "-i ${URL}", false),
            ("requirements.txt", "# coding: utf-7\na", false),
            ("requirements.txt", "# a\x0ca @ https://a.test/a", false),
            ("uv.toml", r#"index-url = "https\u003a//a.test""#, false),
        ] {
            assert_eq!(names_no_host(name, text), expected, "{text}");
        }
    }
}
