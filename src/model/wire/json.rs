//! Lenient reads of the JSON that servers send: a field that is missing or of another type counts as empty.

use serde_json::Value;

/// A string field, or nothing when a server left it out or sent null.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count of tokens, small enough that no sum of them overflows.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}

/// A call's arguments, which some servers send as an object in place of its text.
pub fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn object(arguments: &str) -> Option<Value> {
    serde_json::from_str(arguments).ok().filter(Value::is_object)
}
