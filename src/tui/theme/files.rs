//! Reads themes: the built-in ones, and the user's own, which come first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use ratatui::style::{Modifier, Style};
use toml::Spanned;

use super::roles::{PLAIN, Theme};
use crate::problem::Problem;
use crate::tui::fuzzy::suggest;

const BUILT_IN: [(&str, &str); 4] = [
    ("terminal", include_str!("../../../themes/terminal.toml")),
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("colour-blind", include_str!("../../../themes/colour-blind.toml")),
];
const ATTRIBUTES: [&str; 5] = ["bold", "dim", "italic", "underlined", "reversed"];
const MOST_BYTES: u64 = 64 * 1024;

pub struct Themes {
    /// The folder of the user's own themes.
    pub folder: PathBuf,
    /// That folder, as a user would write it.
    pub shown: String,
}

pub fn terminal() -> Theme {
    let file = File { name: String::new(), text: BUILT_IN[0].1.to_owned() };
    file.over(|_| Ok(Theme::default())).expect("the built-in theme is valid")
}

impl Themes {
    pub fn names(&self) -> Vec<String> {
        let own = fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|entry| {
            Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned())
        });
        let own: BTreeSet<String> = own.filter(|name| built_in(name).is_none()).collect();
        BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own).collect()
    }

    pub fn load(&self, name: &str) -> Result<Theme, Problem> {
        self.load_for(name, &[])
    }

    /// `heirs` are the user's files on the way here. So `dark.toml` can inherit the built-in `dark`.
    fn load_for(&self, name: &str, heirs: &[&str]) -> Result<Theme, Problem> {
        let is_heir = heirs.contains(&name);
        let own = if is_heir { None } else { self.read(name)? };
        let file = match (own, built_in(name)) {
            (Some(file), _) => file,
            (None, Some(_)) if name == BUILT_IN[0].0 => return Ok(terminal()),
            (None, Some(text)) => File { name: name.to_owned(), text: text.to_owned() },
            (None, None) if is_heir => {
                let circle = format!("{} → {name}", heirs.join(" → "));
                return Err(Problem::usage(format!("themes inherit in a circle: {circle}"))
                    .fix(format!("change `inherits` in one of them, in {}", self.shown)));
            }
            (None, None) => {
                let heir = heirs.last().map(|heir| format!(", which {heir} inherits"));
                let message = format!("there is no theme `{name}`{}", heir.unwrap_or_default());
                return Err(Problem::usage(message).fix(suggest(name, &self.names())));
            }
        };
        file.over(|parent| self.load_for(parent, &[heirs, &[name]].concat()))
    }

    fn read(&self, name: &str) -> Result<Option<File>, Problem> {
        let path = self.folder.join(format!("{name}.toml"));
        if name.contains('/') || path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let name = format!("{}/{name}.toml", self.shown);
        let text = path.metadata().and_then(|found| match found.is_file() {
            true if found.len() <= MOST_BYTES => fs::read_to_string(&path),
            _ => Err(std::io::Error::other("it is no regular file of at most 64 KB")),
        });
        match text {
            Ok(text) => Ok(Some(File { name, text })),
            Err(error) => Err(Problem::usage(format!("cannot read {name}: {error}"))
                .fix("make it a readable TOML file in UTF-8")),
        }
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|theme| theme.0 == name).map(|theme| theme.1)
}

struct File {
    name: String,
    text: String,
}

impl File {
    /// Lays its styles over those of the theme that it inherits.
    fn over(&self, parent: impl FnOnce(&str) -> Result<Theme, Problem>) -> Result<Theme, Problem> {
        let mut lines: BTreeMap<String, Spanned<String>> =
            toml::from_str(&self.text).map_err(|error| {
                self.fault(error.span().map_or(0, |span| span.start), error.message())
                    .fix("write each line as role = \"style\", such as accent = \"blue bold\"")
            })?;
        let inherits = lines.remove("inherits").map(Spanned::into_inner);
        let mut theme = parent(inherits.as_deref().unwrap_or(BUILT_IN[0].0))?;
        for (role, written) in lines {
            let fault = |message: String| self.fault(written.span().start, &message);
            let slot = theme.role(&role).ok_or_else(|| {
                let known = [Theme::ROLES, &["inherits"]].concat();
                fault(format!("unknown role `{role}`")).fix(suggest(&role, &known))
            })?;
            *slot = style(written.get_ref()).map_err(|unknown| {
                fault(format!("`{role}`: {unknown}")).fix(format!(
                    "use a name such as blue, 0 to 255 or #rrggbb; `on` before a background; {}",
                    ATTRIBUTES.join(", ")
                ))
            })?;
        }
        Ok(theme)
    }

    fn fault(&self, offset: usize, message: &str) -> Problem {
        let line = crate::text::line_at(&self.text, offset);
        Problem::usage(format!("{}:{line}: {message}", self.name))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is no colour or attribute")]
struct UnknownWord<'a>(&'a str);

fn style(written: &str) -> Result<Style, UnknownWord<'_>> {
    let mut style = PLAIN;
    let mut words = written.split_whitespace();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(attribute) if ATTRIBUTES.contains(&word) => style.add_modifier(attribute),
            _ if word == "on" => {
                let colour = words.next().ok_or(UnknownWord(word))?;
                style.bg(colour.parse().map_err(|_| UnknownWord(colour))?)
            }
            _ => style.fg(word.parse().map_err(|_| UnknownWord(word))?),
        };
    }
    Ok(style)
}
