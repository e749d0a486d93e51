//! The last scrub of all that is stored, shown, or sent to a model.

use std::borrow::Cow;

use serde_json::Value;

use crate::protocol::Event;
use crate::secrets::scrub;

/// A known value can also come in a note, a file's name or an error.
pub fn event(event: Event) -> Event {
    if scrub::known().is_empty() {
        return event;
    }
    let Ok(mut body) = serde_json::to_value(&event) else { return event };
    let kind = body["type"].take();
    if !scrub_strings(&mut body) {
        return event;
    }
    body["type"] = kind;
    // It only fails if a value is one of the format's own words, which hides nothing.
    serde_json::from_value(body).unwrap_or(event)
}

/// Tells whether it changed any.
fn scrub_strings(value: &mut Value) -> bool {
    let each = |changed, value| scrub_strings(value) | changed;
    match value {
        Value::String(text) => match scrub::values(text) {
            Cow::Owned(scrubbed) => {
                *text = scrubbed;
                true
            }
            Cow::Borrowed(_) => false,
        },
        Value::Array(items) => items.iter_mut().fold(false, each),
        Value::Object(fields) => fields.values_mut().fold(false, each),
        _ => false,
    }
}
