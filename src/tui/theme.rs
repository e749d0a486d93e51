//! The styles of the screen, by role. They are data in `themes/`.

use std::sync::LazyLock;

use ratatui::style::{Modifier, Style};
use serde::Deserialize;
use serde::de::{Deserializer, Error};

macro_rules! roles {
    ($($role:ident),*) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Theme {
            $(#[serde(deserialize_with = "style")] pub $role: Style,)*
        }
    };
}

roles! {
    dim, strong, accent, good, bad, warning, alarm, prompt, reasoning, claim, heading, code, link,
    added, removed, changed_word
}

pub const PLAIN: Style = Style::new();

pub static THEME: LazyLock<Theme> = LazyLock::new(|| {
    toml::from_str(include_str!("../../themes/terminal.toml")).expect("the built-in theme is valid")
});

fn style<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Style, D::Error> {
    String::deserialize(deserializer)?.split_whitespace().try_fold(PLAIN, |style, word| {
        match (Modifier::from_name(&word.to_uppercase()), word.parse()) {
            (Some(modifier), _) => Ok(style.add_modifier(modifier)),
            (None, Ok(colour)) => Ok(style.fg(colour)),
            (None, Err(_)) => Err(Error::custom(format!("{word} is no colour or attribute"))),
        }
    })
}
