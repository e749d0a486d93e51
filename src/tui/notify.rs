//! The bytes that ask a terminal for the user's attention.

use crate::protocol::Notify;
use crate::text::inert;

const BELL: &str = "\x07";

pub fn sequence(how: Notify, text: &str) -> String {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let terminal = format!("{} {}", variable("TERM"), variable("TERM_PROGRAM")).to_lowercase();
    let is_one_of = |names: &[&str]| names.iter().any(|name| terminal.contains(name));
    let in_tmux = !variable("TMUX").is_empty();
    let shows_notices = !in_tmux && is_one_of(&["foot", "ghostty", "iterm", "kitty", "wezterm"]);
    // A semicolon would start another field.
    let text = inert(text).replace([';', '\n', '\t'], " ");
    let notice = if is_one_of(&["foot", "rxvt"]) {
        format!("\x1b]777;notify;Backstay;{text}\x07")
    } else {
        format!("\x1b]9;Backstay: {text}\x07")
    };
    match how {
        Notify::Off => String::new(),
        Notify::Auto if shows_notices => notice,
        Notify::Auto | Notify::Bell => BELL.to_owned(),
        Notify::Desktop if in_tmux => format!("\x1bPtmux;\x1b{notice}\x1b\\"),
        Notify::Desktop => notice,
    }
}
