//! The TOML parser's errors, in a user's words and with a fix.

use super::{Fault, Place, Source};
use crate::config::keys;
use crate::text::line_at;

impl Source<'_> {
    pub(super) fn syntax(&self, error: &toml::de::Error) -> Fault {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.0.lines().nth(line_at(self.0, offset) - 1).unwrap_or_default();
        let name = line.split_once('=').map(|(name, _)| name.trim()).filter(|name| {
            name.len() < 32 && name.chars().all(|c| c.is_ascii_lowercase() || "_.".contains(c))
        });
        let name = name.map(|name| format!("`{name}`: ")).unwrap_or_default();
        let fix = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes"
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "the line holds a no-break or other special space: type a plain one"
        } else if line.contains('\r') {
            "end each line with LF or CRLF, not with CR alone"
        } else if line.starts_with("```") {
            "remove the Markdown fence around the settings"
        } else if error.message().contains("duplicate") {
            "keep only one of the two"
        } else {
            "a line is a [section] or key = value, with text in \"quotes\" and lists in [brackets]"
        };
        self.fault(offset, format!("{name}{}", error.message()), fix)
    }

    pub(super) fn mistyped(&self, error: &toml::de::Error, places: &[Place]) -> Fault {
        let offset = error.span().map_or(0, |span| span.start);
        let place = places.iter().rfind(|place| place.start <= offset).or(places.first());
        let key = place.map_or("", |place| &place.key);
        let message = error.message();
        // Serde keeps an enum's choices nowhere but in this sentence.
        let variant = message.strip_prefix("unknown variant `");
        if let Some((value, choices)) = variant.and_then(|rest| rest.rsplit_once("`, expected")) {
            let choices: Vec<&str> = choices.split('`').skip(1).step_by(2).collect();
            let message = format!("`{key}` cannot be {value:?}");
            return self.fault(offset, message, keys::choice_hint(value, &choices));
        }
        let (wanted, fix) = match message.rsplit_once("expected ").map(|(_, wanted)| wanted) {
            _ if key == "terminal.keys" => {
                ("a key or a list of keys for each action", "write it like { search = \"alt-s\" }")
            }
            Some("a sequence") => ("a list", "write it in brackets, like [\"one\", \"two\"]"),
            Some("u64" | "u32") => ("a whole number, 0 or more", "write digits, with no quotes"),
            Some("f64") => ("a number", "write it like 0.5, with no quotes"),
            Some("a boolean") => ("true or false", "write it with no quotes"),
            _ => ("text", "write it in \"quotes\""),
        };
        self.fault(offset, format!("`{key}` takes {wanted}"), fix)
    }
}
