//! Reads the arguments that a model wrote. Small models are sloppy, so it is lenient where that loses nothing.

use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::outcome::Failure;
use crate::policy::names::{MAX_NAMES, MAX_PATH, is_too_deep};

/// Small models often quote their numbers and booleans.
pub fn lenient<'de, D: Deserializer<'de>, T: FromStr>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let wanted = if std::any::type_name::<T>() == "bool" {
        "true or false"
    } else {
        "a positive whole number"
    };
    text.trim().parse().map(Some).map_err(|_| D::Error::custom(format!("{value} is not {wanted}")))
}

/// A list of ports, or a single one; each may be quoted.
pub fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        single => vec![single],
    };
    let port = |value: &Value| {
        let port = lenient::<_, u16>(value).ok().flatten().filter(|port| *port > 0);
        port.ok_or_else(|| D::Error::custom(format!("{value} is not a port, such as 5173")))
    };
    values.iter().map(port).collect()
}

/// Some models send every optional field, as null.
pub fn without_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(without_nulls);
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(without_nulls);
    }
}

/// Some models send a list or an object as JSON text, or a list's only item bare. `schema` says
/// where one belongs, so a string that only looks like JSON stays a string.
pub fn fit(value: &mut Value, schema: &Value) {
    let is_list = schema["type"] == "array";
    if !is_list && schema["type"] != "object" {
        return;
    }
    let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    if let Some(parsed) = parsed.filter(|it| it.is_array() || it.is_object()) {
        *value = parsed;
    }
    // JSON text that does not parse is no item, and must be reported as it is.
    let is_broken = value.as_str().is_some_and(|text| text.trim_start().starts_with(['[', '{']));
    match value {
        Value::Null => {}
        Value::String(text) if text.is_empty() && is_list => *value = Value::Null,
        Value::Array(items) => items.iter_mut().for_each(|item| fit(item, &schema["items"])),
        _ if is_list && !is_broken => *value = Value::Array(vec![value.take()]),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| fit(field, &schema["properties"][name]))
        }
        _ => {}
    }
}

pub fn read<T: DeserializeOwned>(tool: &str, arguments: &Value) -> Result<T, Failure> {
    if !arguments.is_object() {
        return Err(format!("the arguments of {tool} are not a JSON object; call it again").into());
    }
    let mut arguments = arguments.clone();
    without_nulls(&mut arguments);
    serde_json::from_value(arguments).map_err(|error| bad(tool, error))
}

pub fn bad(tool: &str, why: impl std::fmt::Display) -> Failure {
    format!("bad arguments for {tool}: {why}").into()
}

/// Refuses a path that would cost more to resolve than any real one.
pub fn check_paths<'a>(
    tool: &str,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<(), Failure> {
    if paths.into_iter().any(|path| path.len() > MAX_PATH || is_too_deep(path)) {
        return Err(bad(
            tool,
            format!("a path is over {MAX_PATH} bytes long or {MAX_NAMES} folders deep"),
        ));
    }
    Ok(())
}
