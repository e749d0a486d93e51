//! What a setting's value must be beyond its type: a range, an absolute path, a glob that compiles.
//! `parse` calls `value` for each key that the file sets, and adds the key and its line to a
//! `Flaw`.

use std::net::Ipv6Addr;
use std::path::Component;
use std::sync::LazyLock;

use reqwest::Url;
use serde_json::Value;

use super::tool_names::{BUILT_IN, is_mcp_tool};
use crate::problem::Problem;

/// Far above any use, and low enough that no conversion to bytes or to a deadline overflows.
const MAX_NUMBER: u64 = 1_000_000_000;

/// Why a value is wrong, and the fix.
#[derive(Debug, Clone, PartialEq)]
pub struct Flaw {
    /// What is wrong, without the key's name or place, which the caller puts in front.
    pub message: String,
    pub fix: &'static str,
}

impl Flaw {
    pub fn new(message: impl Into<String>, fix: &'static str) -> Self {
        Self { message: message.into(), fix }
    }

    /// As the user sees it. `source` says where the value came from, such as a variable's name.
    pub fn in_source(self, source: &str) -> Problem {
        Problem::usage(format!("{source}: {}", self.message)).fix(self.fix)
    }
}

/// Checks one value, or one item of a list.
pub fn value(key: &str, value: &Value) -> Result<(), Flaw> {
    match (key, value) {
        ("model.retries", Value::Number(number)) => {
            require(number.as_u64() <= Some(100), value, "is too large", "use at most 100")
        }
        ("tools.parallel_tasks", Value::Number(number)) => {
            let fits = number.as_u64().is_some_and(|number| (1..=16).contains(&number));
            require(fits, value, "is out of range", "use a number from 1 to 16")
        }
        ("docker.max_writable_size" | "python.max_writable_size", Value::Number(_)) => Ok(()),
        ("screen.threshold", Value::Number(number)) => {
            let fits = number.as_f64().is_some_and(|number| number > 0.0 && number <= 1.0);
            require(fits, value, "is out of range", "use a number from 0 to 1, other than 0")
        }
        // A NaN has no JSON.
        ("screen.threshold", Value::Null) => Err(Flaw::new("it is no number", "write it like 0.5")),
        (_, Value::Number(number)) => {
            let fits = number.as_u64().is_some_and(|number| (1..=MAX_NUMBER).contains(&number));
            require(fits, value, "is out of range", "use a number from 1 to 1000000000")
        }
        (_, Value::String(text)) => {
            require(!text.trim().is_empty(), value, "is empty", "give a value, or remove it")?;
            let plain = !text.contains('\0');
            require(plain, value, "holds a NUL character", "remove that character")?;
            self::text(key, text, value)
        }
        _ => Ok(()),
    }
}

fn text(key: &str, text: &str, value: &Value) -> Result<(), Flaw> {
    let rooted = text.starts_with('/') || text == "~" || text.starts_with("~/");
    let root_fix = "start it with / or ~/";
    if ["sandbox.", "network.", "files."].iter().any(|section| key.starts_with(section)) {
        // A mask with a stray space would match nothing, and say nothing.
        require(text == text.trim(), value, "has a space at one end", "remove the space")?;
    }
    match key {
        "model.base_url" => server_url(text).map(drop),
        "sandbox.caches" if text == "default" => Ok(()),
        "sandbox.bwrap" | "sandbox.write_roots" | "sandbox.read_roots" | "sandbox.caches" => {
            require(rooted, value, "is a relative path", root_fix)
        }
        "tools.enabled" | "screen.approve_tools" => {
            let is_tool =
                BUILT_IN.iter().any(|name| name == text) || text == "mcp" || is_mcp_tool(text);
            static FIX: LazyLock<String> = LazyLock::new(|| {
                let names = BUILT_IN.join(", ");
                format!("the tools are {names}, and mcp, mcp__SERVER or mcp__SERVER__TOOL")
            });
            require(is_tool, value, "is no tool", &FIX)
        }
        "commands.ask" => match text.strip_prefix("re:") {
            Some(expression) => require(
                regex::Regex::new(expression).is_ok(),
                value,
                "is not a regular expression",
                "correct it, or write the command's words with no re:",
            ),
            None => require(
                text.split_whitespace().all(|word| globset::Glob::new(word).is_ok()),
                value,
                "holds a word that is not a glob",
                "write words such as \"kubectl delete *\", or a regular expression after re:",
            ),
        },
        "files.denied_patterns" | "files.unasked_writes" if text.starts_with(['!', '#']) => {
            Err(Flaw::new(
                format!("{value} would be an exception or a comment"),
                "narrow the other patterns instead, or put a \\ before it",
            ))
        }
        "sandbox.mask" | "sandbox.unmask" | "files.denied_patterns" | "files.unasked_writes" => {
            let expands = text.starts_with("$HOME") || text.starts_with("${");
            require(!expands, value, "names a variable, which is not expanded", root_fix)?;
            match globset::Glob::new(text) {
                Err(error) if !rooted || key.starts_with("files.") => Err(Flaw::new(
                    format!("{value} is not a glob: {}", error.kind()),
                    "write it as in .gitignore, such as \"secrets/*.json\"",
                )),
                _ => Ok(()),
            }
        }
        "undo.regenerable" => require(
            !text.contains(['/', '*']),
            value,
            "is not a folder's name",
            "write the bare name, like \"build\"",
        ),
        "docker.user" => {
            let is_user = super::containers::user_ids(text).is_some_and(|(user, _)| user != 0);
            require(
                is_user,
                value,
                "is no user other than root",
                "write the numbers, like \"1000:1000\"",
            )
        }
        "docker.workspace" => {
            let is_free = text.starts_with('/')
                && text.len() > 1
                && !text.contains("..")
                && !["/run", "/proc", "/dev", "/sys", "/tmp"]
                    .iter()
                    .any(|top| std::path::Path::new(text).starts_with(top));
            require(
                is_free,
                value,
                "is no place for the project",
                "use an absolute path, like \"/workspace\"",
            )
        }
        "docker.writable" | "python.writable" => {
            let mut parts = std::path::Path::new(text)
                .components()
                .filter(|part| *part != Component::CurDir)
                .peekable();
            let is_inside = parts.peek().is_some()
                && !text.starts_with('~')
                && parts.all(|part| matches!(part, Component::Normal(_)));
            require(
                is_inside,
                value,
                "is not a folder within the project",
                "use a relative path, like \"out\"",
            )
        }
        "docker.max_writable_size" | "python.max_writable_size" => require(
            super::containers::Size::Written(text.into()).bytes().is_some(),
            value,
            "is not a size",
            "write it like \"100MB\"",
        ),
        "sandbox.env_keep" => {
            let named = !text.contains(|c: char| c == '=' || c == '$' || c.is_whitespace());
            let flaw = Flaw::new("an item is not a variable's name", "give only the name");
            named.then_some(()).ok_or(flaw)
        }
        "network.allow" | "network.install_hosts" => {
            let fix = "write it like \"example.com:443\", with no wildcard";
            require(is_host_and_port(text), value, "is not a host and a port", fix)
        }
        _ => Ok(()),
    }
}

fn require(holds: bool, value: &Value, flaw: &str, fix: &'static str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::new(format!("{value} {flaw}"), fix)) }
}

pub fn is_host_and_port(text: &str) -> bool {
    let Some((host, port)) = text.rsplit_once(':') else { return false };
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.strip_suffix('.').unwrap_or(host).split('.').all(is_label),
    };
    is_host && !port.starts_with('+') && port.parse::<u16>().is_ok_and(|port| port != 0)
}

/// A model server's address in the one spelling under which its key is stored.
/// A flaw never quotes the text, which may hold a password.
pub fn server_url(text: &str) -> Result<String, Flaw> {
    let example = "write it like http://localhost:11434/v1";
    let url = Url::parse(text.trim())
        .map_err(|error| Flaw::new(format!("not a URL: {error}"), example))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Flaw::new("the URL does not start with http:// or https://", example));
    }
    if !url.username().is_empty() || url.password().is_some() {
        let fix = "remove them, and store the server's key with `backstay login`";
        return Err(Flaw::new("the URL holds a user name or password", fix));
    }
    if url.query().is_some() || url.fragment().is_some() {
        let fix =
            "remove it; a [[model.providers]] takes parameters as query = { name = \"value\" }";
        return Err(Flaw::new("the URL has a part after ? or #", fix));
    }
    // People paste the address of the endpoint as often as that of the server.
    let url = url.as_str().trim_end_matches('/');
    let endpoints = ["/chat/completions", "/responses", "/messages"];
    Ok(endpoints.iter().find_map(|endpoint| url.strip_suffix(endpoint)).unwrap_or(url).to_owned())
}
