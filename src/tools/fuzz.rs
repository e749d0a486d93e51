//! The fuzz targets for a patch, and for a hook's output.

use super::files::patch::{self, Action};
use super::hooks::event::Point;
use super::hooks::verdict::{Ending, Ruling, Verdict};

/// The bytes are a patch, a NUL and a file. Each line of the result comes from one of the two.
pub fn patch(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (given, file) = text.split_once('\0').unwrap_or((&text, ""));
    for operation in patch::parse(given).unwrap_or_default() {
        let Action::Update { hunks, .. } = operation.action else { continue };
        for line in patch::apply(file, &hunks).unwrap_or_default().lines().map(str::trim_end) {
            assert!(file.contains(line) || given.contains(line), "{line:?}");
        }
    }
}

/// Whatever a hook prints, its status 2 holds the call back.
pub fn hook(bytes: &[u8]) {
    let stdout = &String::from_utf8_lossy(bytes);
    let event = serde_json::json!({"tool_name": "Bash", "tool_input": {"command": "true"}});
    let ruling =
        |point, status| Verdict::of(&Ending { status, stdout, stderr: "" }, point, &event).ruling;
    for point in Point::ALL {
        let _ = [None, Some(0), Some(1)].map(|status| ruling(point, status));
    }
    assert!(ruling(Point::BeforeCall, Some(2)) >= Ruling::Block);
}
