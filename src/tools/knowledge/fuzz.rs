//! The fuzz target for a skill, a command or a custom agent, which any repository can bring.

use super::{Agent, Document, markdown};
use crate::tools::peers::patterns::Pattern;

/// The bytes are a file, a NUL and what was typed after its name. None makes a reader panic.
pub fn document(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (file, typed) = text.split_once('\0').unwrap_or((&text, ""));
    let _ = (Agent::parse(file, "name", "name.md".into(), true), Pattern::parse_list(typed));
    assert!(markdown::prose_mentions(file).iter().all(|mention| file.contains(mention)));
    if let Ok(document) = Document::parse(file) {
        let _ = (document.help(), document.fill(typed, &[]));
    }
}
