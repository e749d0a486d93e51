//! Output for a terminal or a pipe. It is inert, and a reader that has gone causes no panic.

use std::io::{self, Write};

use serde_json::Value;

use crate::text::inert;

/// Returns whether somebody is still reading.
pub fn out(text: impl AsRef<str>) -> bool {
    writeln!(io::stdout(), "{}", inert(text.as_ref())).is_ok()
}

pub fn err(text: impl AsRef<str>) -> bool {
    writeln!(io::stderr(), "{}", inert(text.as_ref())).is_ok()
}

/// Under Backstay's name, since a command's own errors go to the same stream.
pub fn notes(notes: impl IntoIterator<Item = String>) {
    for note in notes {
        err(format!("backstay: {note}"));
    }
}

/// One line. JSON escapes the ASCII controls itself; the other disguises are escaped here.
pub fn json(value: &Value) -> bool {
    let mut line = String::new();
    for character in value.to_string().chars() {
        if crate::text::is_disguise(character) {
            line.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            line.push(character);
        }
    }
    writeln!(io::stdout(), "{line}").is_ok()
}

pub fn indented(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}{line}")).collect::<Vec<_>>().join("\n")
}
