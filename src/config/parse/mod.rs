//! Turns the text of `config.toml`, or of a profile, into settings or into a `Fault` with a line
//! and a fix.
//!
//! Serde's errors name neither the key nor what was meant. So `Source::walk` first compares the
//! keys with the shape of `Settings` and notes where each starts, then serde reads the types, and
//! then `check` judges each value. `entries` checks the lists of tables, and `explaining` rewords
//! the parser's own errors.

mod entries;
mod explaining;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::check::{self, Flaw};
use super::containers::DockerMode;
use super::keys;
use super::settings::Settings;
use crate::problem::Problem;
use crate::text::line_at;

const VERSION: u64 = 1;

/// A mistake in a file of settings. It never quotes a line of the file, where a user may have
/// pasted a key.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
    pub fix: String,
}

impl Fault {
    pub fn in_file(self, file: &str) -> Problem {
        Problem::usage(format!("{file}:{}: {}", self.line, self.message)).fix(self.fix)
    }
}

pub fn parse(text: &str) -> Result<Settings, Fault> {
    let (source, root) = Source::open(text)?;
    let (settings, places) = source.settings(root)?;
    match conflict(&settings) {
        Some(Flaw { message, fix }) => {
            let cap = places.iter().find(|place| place.key == "docker.max_writable_size");
            Err(source.fault(cap.map_or(0, |cap| cap.start), message, fix))
        }
        None => Ok(settings),
    }
}

pub struct Profile {
    pub extends: Option<String>,
    /// Only the keys that it sets.
    pub values: Vec<(String, Value)>,
}

pub fn profile(text: &str) -> Result<Profile, Fault> {
    let (source, mut root) = Source::open(text)?;
    let extends = root.get_mut().remove("extends").map(|name| {
        name.get_ref().as_str().map(str::to_owned).ok_or_else(|| {
            let fix = "write it like extends = \"strict\"";
            source.fault(name.span().start, "`extends` takes one profile's name".into(), fix)
        })
    });
    let (settings, places) = source.settings(root)?;
    let tree = keys::tree(&settings);
    let value = |place: Place| keys::find(&tree, &place.key).map(|it| (place.key, it.clone()));
    let values = places.into_iter().filter_map(value).collect();
    Ok(Profile { extends: extends.transpose()?, values })
}

/// What is wrong with a combination of keys, each of which is valid alone.
pub fn conflict(settings: &Settings) -> Option<Flaw> {
    let docker = &settings.docker;
    match (&docker.max_writable_size, docker.mode, &docker.writable) {
        (Some(_), DockerMode::Exec, _) => Some(Flaw::new(
            "`docker.max_writable_size` cannot be enforced in `exec` mode, whose container outlives the call",
            "set docker.mode = \"run\"",
        )),
        (Some(_), _, None) => Some(Flaw::new(
            "`docker.max_writable_size` has no folders to limit",
            "name them in docker.writable",
        )),
        _ => None,
    }
}

/// Where a key, and each item of its list, starts.
struct Place {
    key: String,
    start: usize,
    items: Vec<usize>,
}

struct Source<'a>(&'a str);

impl<'a> Source<'a> {
    fn open(text: &'a str) -> Result<(Self, Spanned<DeTable<'a>>), Fault> {
        let source = Self(text.trim_start_matches('\u{feff}'));
        let mut root = DeTable::parse(source.0).map_err(|error| source.syntax(&error))?;
        source.take_version(root.get_mut())?;
        Ok((source, root))
    }

    fn settings(&self, root: Spanned<DeTable>) -> Result<(Settings, Vec<Place>), Fault> {
        let mut places = Vec::new();
        self.walk("", root.get_ref(), &keys::tree(&Settings::default()), &mut places)?;
        places.sort_by_key(|place| place.start);
        let settings = Settings::deserialize(Deserializer::from(root))
            .map_err(|error| self.mistyped(&error, &places))?;
        let tree = keys::tree(&settings);
        for Place { key, start, items } in &places {
            let values = match keys::find(&tree, key) {
                Some(Value::Array(values)) => items.iter().zip(values).collect(),
                value => Vec::from_iter(value.map(|value| (start, value))),
            };
            for (&start, value) in values {
                check::value(key, value).map_err(|flaw| {
                    self.fault(start, format!("`{key}`: {}", flaw.message), flaw.fix)
                })?;
            }
        }
        Ok((settings, places))
    }

    fn fault(&self, offset: usize, message: String, fix: impl Into<String>) -> Fault {
        Fault { line: line_at(self.0, offset), message, fix: fix.into() }
    }

    /// Checks and removes `version`. This comes first, because a newer format's keys would
    /// otherwise be reported as mistakes.
    fn take_version(&self, root: &mut DeTable) -> Result<(), Fault> {
        let Some(version) = root.remove("version") else { return Ok(()) };
        let number = version.get_ref().as_integer().and_then(|number| number.as_str().parse().ok());
        let (message, fix) = match number {
            Some(VERSION) => return Ok(()),
            Some(newer) if newer > VERSION => (
                format!("`version` is {newer}, and this Backstay reads version {VERSION}"),
                "update Backstay".to_owned(),
            ),
            _ => ("`version` names no known format".into(), format!("write version = {VERSION}")),
        };
        Err(self.fault(version.span().start, message, fix))
    }

    fn walk(
        &self,
        prefix: &str,
        table: &DeTable,
        shape: &Value,
        places: &mut Vec<Place>,
    ) -> Result<(), Fault> {
        for (name, value) in table {
            let key = keys::join(prefix, name.get_ref());
            let start = name.span().start;
            match (shape.get(name.get_ref().as_ref()), value.get_ref()) {
                (None, _) => {
                    return Err(self.fault(
                        start,
                        format!("unknown key `{key}`"),
                        keys::hint(&key),
                    ));
                }
                (Some(_), servers) if key == "mcp.servers" => {
                    self.check_servers(servers, start)?;
                    places.push(Place { key, start, items: Vec::new() });
                }
                (Some(section @ Value::Object(_)), DeValue::Table(table)) => {
                    self.walk(&key, table, section, places)?;
                }
                (Some(Value::Object(section)), _) => {
                    let first = section.keys().next().map_or("", String::as_str);
                    let fix = format!("write [{key}], and below it keys such as `{first}`");
                    return Err(self.fault(start, format!("`{key}` is a section"), fix));
                }
                (Some(_), uses) if key == "secrets.use" => {
                    self.check_secret_uses(uses, start)?;
                    places.push(Place { key, start, items: Vec::new() });
                }
                (Some(_), value) => {
                    self.check_entries(&key, start, value)?;
                    let items = value.as_array().into_iter().flat_map(|items| items.iter());
                    let items = items.map(|item| item.span().start).collect();
                    places.push(Place { key, start, items });
                }
            }
        }
        Ok(())
    }
}
