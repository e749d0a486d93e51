//! Changes keys in the config file and leaves the rest of it as the user wrote it.

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::dirs::Dirs;
use super::parse::{self, Fault};
use super::settings::Settings;
use super::{disposable, file, keys, load, profiles};
use crate::problem::Problem;

const MAX_BROKEN_LINES: usize = 50;

pub fn set(dirs: &Dirs, key: &str, value: &str) -> Result<(), Problem> {
    // No later change could make such a config load.
    if key == "permissions.profile" {
        let own = parse::parse(&load::text(dirs)?).unwrap_or_default();
        let chosen = profiles::apply_named(own, value.to_owned(), dirs);
        chosen.iter().try_for_each(|settings| disposable::check(settings, false))?;
    }
    change(dirs, &[(key, Some(value))])
}

/// Sets or removes each key, all in one step. Faults elsewhere in the file do not stop it.
pub fn change(dirs: &Dirs, changes: &[(&str, Option<&str>)]) -> Result<(), Problem> {
    let mut values = Vec::new();
    for &(key, text) in changes {
        values.push((key, text.map(|text| typed(key, text)).transpose()?));
    }
    update(dirs, |old| {
        edited(old, values).map_err(|fault| fault.in_file(&dirs.show(&dirs.config_file())))
    })
}

/// Replaces the file's text in one step, while no other instance can.
pub fn update(
    dirs: &Dirs,
    edit: impl FnOnce(&str) -> Result<String, Problem>,
) -> Result<(), Problem> {
    let path = dirs.config_file();
    let unwritten = |error| {
        let what = format!("cannot write {}", dirs.show(&path));
        Problem::unwritable(what, &error, "check that you can write its folder")
    };
    let _lock = file::lock(&dirs.config).map_err(unwritten)?;
    let old = load::text(dirs)?;
    let new = edit(&old)?;
    if new == old { Ok(()) } else { file::replace(&path, &new, None).map_err(unwritten) }
}

/// Reads what was typed as TOML, as plain text or as a comma-separated list: whichever the key takes.
fn typed(key: &str, text: &str) -> Result<Value, Problem> {
    let tree = keys::tree(&Settings::default());
    let actions_keys = key.starts_with("terminal.keys.").then(|| Vec::<String>::new().into());
    let default =
        keys::find(&tree, key).or(actions_keys.as_ref()).ok_or_else(|| keys::unknown(key))?;
    if default.is_object() {
        return Err(Problem::usage(format!("`{key}` is a section"))
            .fix(format!("`backstay config get {key}` lists its keys")));
    }
    let plain = if default.is_array() && !text.starts_with('[') {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        // A comma inside a glob's braces separates nothing.
        Value::from(if text.contains('{') { Array::from_iter([text]) } else { items.collect() })
    } else {
        Value::from(text)
    };
    let accept = |value: Value| match parse::parse(&format!("{key} = {value}")) {
        Ok(_) => Ok(value),
        Err(fault) => Err(Problem::usage(fault.message).fix(fault.fix)),
    };
    match text.parse::<Value>() {
        Ok(value @ (Value::String(_) | Value::Array(_))) => accept(value),
        Ok(value) => accept(value).or_else(|problem| accept(plain).map_err(|_| problem)),
        Err(_) => accept(plain),
    }
}

fn edited(old: &str, values: Vec<(&str, Option<Value>)>) -> Result<String, Fault> {
    reworked(old, |document| {
        for (key, value) in values {
            put(document.as_table_mut(), &key.split('.').collect::<Vec<_>>(), value);
        }
    })
}

/// The text after `edit`, with the byte order mark and the line ends that it had.
pub fn reworked(old: &str, edit: impl FnOnce(&mut DocumentMut)) -> Result<String, Fault> {
    let body = old.trim_start_matches('\u{feff}');
    let Some((mut document, broken)) = parse_around_broken_values(&body.replace("\r\n", "\n"))
    else {
        return parse::parse(old).map(|_| old.to_owned());
    };
    if document.get("version").and_then(Item::as_integer).is_some_and(|version| version > 1) {
        parse::parse(old)?;
    }
    edit(&mut document);
    let mut new = document.to_string();
    for (stand_in, written) in broken {
        new = new.replace(&stand_in, &written);
    }
    if old.contains("\r\n") {
        new = new.replace('\n', "\r\n");
    }
    Ok(format!("{}{new}", &old[..old.len() - body.len()]))
}

/// Swaps each value that is not TOML for a stand-in, so that `mode = plan` can be mended by `set`.
fn parse_around_broken_values(text: &str) -> Option<(DocumentMut, Vec<(String, String)>)> {
    let mut lines: Vec<String> = text.split('\n').map(str::to_owned).collect();
    let mut broken = Vec::new();
    for _ in 0..MAX_BROKEN_LINES {
        let text = lines.join("\n");
        let error = match text.parse() {
            Ok(document) => return Some((document, broken)),
            Err(error) => error,
        };
        let offset = toml_edit::TomlError::span(&error)?.start;
        let line = lines.get_mut(crate::text::line_at(&text, offset) - 1)?;
        let (name, written) = line.split_once('=')?;
        let stand_in = format!("\"{:032x}\"", fastrand::u128(..));
        broken.push((stand_in.clone(), written.trim_start().to_owned()));
        *line = format!("{name}= {stand_in}");
    }
    None
}

pub fn put(table: &mut dyn TableLike, path: &[&str], value: Option<Value>) {
    match (path, value) {
        ([], _) => {}
        ([name], None) => drop(table.remove(name)),
        ([name], Some(mut value)) => match table.get_mut(name).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(name, Item::Value(value.decorated(" ", "")))),
        },
        ([name, rest @ ..], value) => {
            if value.is_some() && !table.get(name).is_some_and(Item::is_table_like) {
                let mut section = Table::new();
                section.set_implicit(true);
                table.remove(name);
                table.insert(name, Item::Table(section));
            }
            if let Some(section) = table.get_mut(name).and_then(Item::as_table_like_mut) {
                put(section, rest, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(old: &str, key: &str, text: &str) -> String {
        edited(old, vec![(key, Some(typed(key, text).unwrap()))]).unwrap()
    }

    #[test]
    fn only_the_value_changes() {
        let cases = [
            ("", "[permissions]\nmode = \"plan\"\n"),
            (
                "# top\n[permissions]\n# why\nmode  = 'auto' # note\n",
                "# top\n[permissions]\n# why\nmode  = \"plan\" # note\n",
            ),
            ("\u{feff}permissions.mode = 'auto'\r\n", "\u{feff}permissions.mode = \"plan\"\r\n"),
            ("permissions = { mode = 'auto' }\n", "permissions = { mode = \"plan\" }\n"),
            (
                "[model]\nname = big one\n[permissions]\nmode = auto\n",
                "[model]\nname = big one\n[permissions]\nmode = \"plan\"\n",
            ),
        ];
        for (old, new) in cases {
            assert_eq!(after(old, "permissions.mode", "plan"), new);
        }
    }

    #[test]
    fn a_new_key_fits_every_way_to_write_its_section() {
        for old in ["sandbox = { env = 'clean' }", "sandbox.env = 'clean'", "sandbox = 1", "# a"] {
            let new = after(old, "sandbox.limits.processes", "7");
            assert_eq!(parse::parse(&new).unwrap().sandbox.limits.processes, 7, "{new}");
        }
    }

    #[test]
    fn what_is_typed_takes_the_keys_type() {
        let cases = [
            ("model.name", "4.5", "\"4.5\""),
            ("model.retries", "0", "0"),
            ("network.allow", "a.test:1, b.test:2", "[\"a.test:1\", \"b.test:2\"]"),
            ("sandbox.mask", "*.{pem,key}", "[\"*.{pem,key}\"]"),
            ("sandbox.mask", "['a']", "['a']"),
            ("sandbox.mask", "", "[]"),
        ];
        for (key, text, written) in cases {
            assert_eq!(typed(key, text).unwrap().to_string(), written);
        }
        assert!(typed("sandbox.limits.processes", "0").unwrap_err().message.contains("range"));
    }

    #[test]
    fn a_file_whose_sections_are_unclear_or_newer_is_left_alone() {
        for old in ["[model\nname = 'a'", "version = 2"] {
            assert_eq!(edited(old, vec![("model.name", None)]).unwrap_err().line, 1);
        }
    }
}
