//! A file that holds a credential is masked whole, since no pattern finds every secret in it. For a few
//! kinds, work stops without the rest of the file, so those read as their text less the secrets.
//!
//! If what is left could still hold a secret, the whole file is masked after all.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::values::{without_password_options, without_secret_values};
use super::without_tokens;
use crate::policy::credential_file::{self, Candidate, Scrutiny};
use crate::policy::env_file::{self, Holds};
use crate::policy::home_tables;
use crate::policy::setting_line::SettingLine;
use crate::secrets::scrub;

/// What commands find in the masked file at `path`, if it is of such a kind and no credential is left in it.
pub fn rest_of(path: &Path, read: impl FnOnce() -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let name = Path::new(path.file_name()?);
    let remove: fn(&str) -> Option<String> = match () {
        _ if path.ends_with("conda-meta/state") => conda_state,
        _ if home_tables::is_environment_setting(path) => |text| Some(without_secret_values(text)),
        // Its names are those of packages and scripts, such as `jsonwebtoken` and `test:auth`.
        _ if home_tables::is_manifest(name) => |text| Some(scrub::without_shapes(text)),
        _ if home_tables::is_compose_file(name) => compose_file,
        _ if home_tables::is_tool_config(name) => |text| Some(without_tokens(text)),
        _ => return None,
    };
    let bytes = read().filter(|bytes| bytes.len() as u64 <= credential_file::MAX_SIZE)?;
    let text = str::from_utf8(&bytes).ok()?;
    let rest = remove(text).filter(|rest| rest != text)?;
    (!could_hold_secret(path, &rest, text)).then(|| rest.into_bytes())
}

/// A file that is known to have held a secret is judged more strictly than one that may have none.
fn could_hold_secret(path: &Path, rest: &str, whole: &str) -> bool {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        crate::policy::matching::pattern(
            r#"(--(password|requirepass|token)[ =",']+|redis-cli.*[ "']-a[ "',]+|mysql.*[ "']-p["']?)[A-Za-z0-9]"#,
        )
    });
    let candidate =
        Candidate { path, mode: 0o644, size: rest.len() as u64, start: rest.as_bytes() };
    let mut secrets =
        whole.lines().filter_map(SettingLine::of_secret).filter(|it| !it.is_harmless());
    let is_manifest = path.file_name().is_some_and(|name| home_tables::is_manifest(name.as_ref()));
    credential_file::holds_credential(&candidate, Scrutiny::Project)
        || OPTION.is_match(rest)
        || rest.split(|c: char| !c.is_ascii_alphanumeric()).any(env_file::is_token)
        // A health check often repeats the password.
        || (!is_manifest && secrets.any(|secret| rest.contains(secret.value)))
}

fn conda_state(text: &str) -> Option<String> {
    let mut state: Value = serde_json::from_str(text).ok()?;
    let variables = state.get_mut("env_vars")?.as_object_mut()?;
    variables.retain(|name, value| {
        env_file::holds(name) == Holds::Setting
            && !value.as_str().is_some_and(super::holds_credential)
    });
    Some(format!("{state}\n"))
}

/// `None` if a secret stands somewhere that this cannot follow.
fn compose_file(text: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start_matches(['\u{feff}', ' ']).len();
    let mut kept = String::new();
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let is_below = |next: &&str| indent(next) > indent(line) || next.trim().is_empty();
        // A service may be called `auth`, and then a mapping or a list follows.
        let is_text =
            |next: &&str| !(next.contains(':') || next.trim_start().starts_with(['-', '#']));
        let has_text_below =
            lines.peek().is_some_and(|next| indent(next) > indent(line) && is_text(next));
        let secret = SettingLine::of_secret(line)
            .filter(|it| !it.is_harmless() || it.starts_block() || has_text_below);
        let Some(secret) = secret else {
            kept.push_str(line);
            continue;
        };
        if secret.value.starts_with('*') {
            return None;
        }
        let empty = match secret.outer_quote {
            "" if secret.has_colon => " \"\"",
            quote => quote,
        };
        let line_end = &line[line.trim_end_matches(['\r', '\n']).len()..];
        kept.extend([secret.lead.trim_end(), empty, line_end]);
        let is_comment = line.trim_start().starts_with('#');
        while !is_comment && lines.next_if(is_below).is_some() {}
    }
    Some(scrub::without_shapes(&without_password_options(&kept)))
}

#[cfg(test)]
mod tests {
    fn rest(name: &str, text: &str) -> Option<String> {
        let rest = super::rest_of(name.as_ref(), || Some(text.into()))?;
        Some(String::from_utf8(rest).unwrap())
    }

    #[test]
    fn a_compose_files_secret_goes_whole_and_the_file_still_parses() {
        for (line, shown) in [
            ("A_PASSWORD: correct horse staple\r\n", "A_PASSWORD: \"\"\r\n"),
            ("A_SECRET: >-\n  correct\n\n  horse\n", "A_SECRET: \"\"\n"),
            ("A_SECRET:\n  correcthorse\n", "A_SECRET: \"\"\n"),
            ("A_PASSWORD: &word 'it''s77'\n", "A_PASSWORD: &word \"\"\n"),
            ("A_PASSWORD: ${A_PASSWORD:-realpass77}\n", "A_PASSWORD: \"\"\n"),
            ("A_PASSWORD: \"#horse77\" # mine\n", "A_PASSWORD: \"\"\n"),
            ("# A_PASSWORD: old phrase\n  b: 1\n", "# A_PASSWORD: \"\"\n  b: 1\n"),
            ("- A_PASSWORD=$$abcd;efgh ijkl\n", "- A_PASSWORD=\n"),
            ("- \"A_PASSWORD=hunter2hunter2\"\n", "- \"A_PASSWORD=\"\n"),
            (
                "command: redis-server --requirepass hunter2\n",
                "command: redis-server --requirepass \n",
            ),
            (
                "command: [\"srv\", \"--password\", \"hunter2\"]\n",
                "command: [\"srv\", \"--password\", \"\"]\n",
            ),
        ] {
            let around = |line| {
                format!(
                    "auth:\n  secrets: [db_pw]\n{line}B_PASSWORD: 'postgres' # dev\nC_TOKEN: ${{C}}\nREV: 4f2a9c1e7b3d5f60718293a4\n"
                )
            };
            assert_eq!(rest("compose.yml", &around(line)), Some(around(shown)));
        }
        for beyond in [
            "B_PASSWORD: *word",
            "test: [check, hunter2hunter2]",
            "test: [\"redis-cli\", \"-a\", \"other77\"]",
            "command: redis-server --requirepass \"other 77\"",
            "SIGNING: sk.Zq8vN3xK1pLm7Rt5Yw2Bc9Df",
        ] {
            let text = format!("A_PASSWORD: hunter2hunter2\n{beyond}\n");
            assert_eq!(rest("compose.yml", &text), None, "{beyond}");
        }
    }

    #[test]
    fn a_manifest_loses_only_what_has_a_credentials_shape() {
        let manifest = r#"{"scripts": {"test:auth": "exit 1"}, "dependencies": {"a": "https://me:SECRET@r.test/a"}}"#;
        assert_eq!(
            rest("package.json", &manifest.replace("SECRET", "hunter2hunter2")),
            Some(manifest.replace("SECRET", ""))
        );
        assert_eq!(rest("package.json", r#"{"config": {"api_token": "abcd12345xyz"}}"#), None);
    }

    #[test]
    fn a_tools_config_loses_the_whole_setting() {
        let config =
            "org.gradle.parallel=true\nstorePassword=my long phrase\nKEY_PASSWORD=~abc77\n";
        assert_eq!(rest("gradle.properties", config).unwrap(), "org.gradle.parallel=true\n");
    }
}
