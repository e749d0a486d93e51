//! A project's `.mcp.json`. Several assistants and editors read that file, and each has its own names
//! and units for the same fields. They are all brought to those of `McpServer`.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::server::{MAX_SERVERS, McpServer};
use crate::config::check::Flaw;
use crate::config::jsonc::{self, JsonError};

/// Why the file, or one server in it, cannot be used. No message quotes a value, which may be a token.
#[derive(Debug, thiserror::Error)]
pub enum McpFileError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("it has no object `mcpServers` or `servers`")]
    NoServers,
    #[error("it has over {MAX_SERVERS} servers")]
    TooManyServers,
    #[error("it is no object; {}", McpServer::SHAPE)]
    NoObject,
    #[error("`{0}` has the wrong type")]
    WrongType(String),
    #[error("`{0}` contradicts another of its fields; keep one")]
    Contradiction(String),
    #[error(
        "`{0}` may restrict it, and Backstay does not know that field; take it out, or use `enabled_tools`"
    )]
    UnknownRestriction(String),
    #[error("{}; {}", .0.message, .0.fix)]
    Flawed(Flaw),
}

pub struct Described {
    pub name: String,
    pub server: Result<McpServer, McpFileError>,
    /// The fields that mean nothing to Backstay.
    pub ignored: Vec<String>,
}

/// A server that is wrong does not spoil the rest.
pub fn read(path: &Path) -> Result<Vec<Described>, McpFileError> {
    jsonc::read(path)?.map_or(Ok(Vec::new()), |file| servers(&file))
}

fn servers(file: &Map<String, Value>) -> Result<Vec<Described>, McpFileError> {
    let sections = file.iter().filter(|(key, _)| ["mcpservers", "servers"].contains(&&*plain(key)));
    let sections: Option<Vec<_>> = sections.map(|(_, section)| section.as_object()).collect();
    let sections = sections.filter(|all| !all.is_empty()).ok_or(McpFileError::NoServers)?;
    let entries: Vec<_> = sections.into_iter().flatten().collect();
    if entries.len() > MAX_SERVERS {
        return Err(McpFileError::TooManyServers);
    }
    let describe = |(name, entry): (&String, &Value)| {
        let mut ignored = Vec::new();
        let server = server(name, entry, &mut ignored);
        Described { name: name.clone(), server, ignored }
    };
    Ok(entries.into_iter().map(describe).collect())
}

fn server(name: &str, entry: &Value, ignored: &mut Vec<String>) -> Result<McpServer, McpFileError> {
    let mut ours = Map::new();
    for (key, value) in entry.as_object().ok_or(McpFileError::NoObject)? {
        let Some((field, value)) = translated(key, value, ignored) else {
            if may_restrict(key) {
                return Err(McpFileError::UnknownRestriction(key.clone()));
            }
            ignored.push(key.clone());
            continue;
        };
        if value.is_null() {
            continue;
        }
        // One by one, since serde does not name the field that is wrong.
        serde_json::from_value::<McpServer>(json!({field: value}))
            .map_err(|_| McpFileError::WrongType(key.clone()))?;
        if ours.insert(field.to_owned(), value.clone()).is_some_and(|other| other != value) {
            return Err(McpFileError::Contradiction(key.clone()));
        }
    }
    let server: McpServer =
        serde_json::from_value(ours.into()).map_err(|_| McpFileError::NoObject)?;
    // An entry may do no more than switch a server off.
    if !server.disabled {
        server.check(name).map_err(McpFileError::Flawed)?;
    }
    Ok(server)
}

/// Our name for the field, and its value in our form. `None` if we have no such field.
fn translated(
    key: &str,
    value: &Value,
    ignored: &mut Vec<String>,
) -> Option<(&'static str, Value)> {
    let same = value.clone();
    Some(match (&*plain(key), value) {
        ("type" | "transport", Value::String(kind)) => match &*plain(kind) {
            "local" | "stdio" => ("type", "stdio".into()),
            "remote" | "http" => ("type", "http".into()),
            "streamablehttp" => ("type", "streamable-http".into()),
            _ => ("type", same),
        },
        ("type", _) => ("type", same),
        ("command", _) => ("command", same),
        ("args", _) => ("args", as_texts(value)),
        ("env" | "environment", _) => ("env", as_texts(value)),
        ("cwd", _) => ("cwd", same),
        ("url" | "httpurl" | "serverurl", _) => ("url", same),
        ("headers" | "httpheaders", _) => ("headers", as_texts(value)),
        ("hosts", _) => ("hosts", same),
        ("write", _) => ("write", same),
        ("timeouts" | "tooltimeoutsec", _) => ("timeout_s", same),
        // Most count it in milliseconds and some in seconds. Nobody means under a second.
        ("timeout", _) => match value.as_f64().or_else(|| value.as_str()?.parse().ok()) {
            Some(milliseconds @ 1000.0..) => {
                ("timeout_s", ((milliseconds / 1000.0).ceil() as u64).into())
            }
            _ => ("timeout_s", same),
        },
        ("enabled", Value::Bool(is_enabled)) => ("disabled", (!is_enabled).into()),
        ("disabled" | "enabled", _) => ("disabled", same),
        ("enabledtools" | "includetools" | "allowedtools" | "tools", _) => ("enabled_tools", same),
        ("disabledtools" | "excludetools" | "disallowedtools", _) => ("disabled_tools", same),
        ("oauth", Value::Object(fields)) => ("oauth", oauth(fields, ignored)),
        _ => return None,
    })
}

fn oauth(fields: &Map<String, Value>, ignored: &mut Vec<String>) -> Value {
    let mut ours = json!({});
    for (key, value) in fields {
        match (&*plain(key), value) {
            ("clientid", _) => ours["client_id"] = value.clone(),
            ("clientsecret", _) => ours["client_secret"] = value.clone(),
            ("callbackport", _) => ours["callback_port"] = value.clone(),
            ("scopes" | "scope", Value::String(all)) => {
                ours["scopes"] = all.split_whitespace().collect();
            }
            ("scopes", _) => ours["scopes"] = value.clone(),
            _ => ignored.push(format!("oauth.{key}")),
        }
    }
    ours
}

/// `enabled_tools` and `enabledTools` are the same key.
fn plain(key: &str) -> String {
    key.trim().replace(['_', '-'], "").to_lowercase()
}

fn may_restrict(key: &str) -> bool {
    let key = plain(key);
    ["disab", "exclud", "deny", "denied", "block", "readonly"].iter().any(|it| key.contains(it))
}

/// `"PORT": 8080` means the text `8080`.
fn as_texts(collection: &Value) -> Value {
    let text = |item: &Value| match item {
        Value::Number(_) | Value::Bool(_) => item.to_string().into(),
        other => other.clone(),
    };
    match collection {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, item)| !item.is_null());
            set.map(|(key, item)| (key.clone(), text(item))).collect()
        }
        other => other.clone(),
    }
}
