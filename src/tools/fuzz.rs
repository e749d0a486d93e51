//! What must hold for any patch.

use super::files::patch::{self, Action};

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
