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
