//! The roles that a theme gives a style to.

use ratatui::style::Style;

macro_rules! roles {
    ($($role:ident),*) => {
        #[derive(Clone, Copy, Default)]
        pub struct Theme {
            $(pub $role: Style,)*
        }

        impl Theme {
            pub(super) const ROLES: &[&str] = &[$(stringify!($role)),*];

            pub(super) fn role(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($role) => Some(&mut self.$role),)*
                    _ => None,
                }
            }
        }
    };
}

roles! {
    text, dim, strong, accent, good, bad, warning, alarm, prompt, reasoning, claim, heading, code,
    link, added, removed, changed_word, selection, found, syntax_tag, syntax_string,
    syntax_constant, syntax_function, syntax_keyword, syntax_builtin
}

pub const PLAIN: Style = Style::new();
