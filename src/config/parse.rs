//! The config file's text becomes settings, or a fault with its line and key.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};

use super::{
    DockerMode, Hook, McpServer, NamedProvider, Price, Rule, Settings, ToolRule, check, keys, mcp,
    rules, secrets,
};
use crate::problem::Problem;

const VERSION: u64 = 1;

/// Never quotes a line of the file, where a user may have pasted a key.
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

pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub fn parse(text: &str) -> Result<Settings, Fault> {
    let (source, root) = Source::open(text)?;
    let (settings, places) = source.settings(root)?;
    match conflict(&settings) {
        Some((message, fix)) => {
            let cap = places.iter().find(|place| place.key == "docker.max_writable_size");
            Err(source.fault(cap.map_or(0, |cap| cap.start), message.into(), fix))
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

/// What is wrong with sound keys together, and the fix.
pub fn conflict(settings: &Settings) -> Option<(&'static str, &'static str)> {
    let docker = &settings.docker;
    match (&docker.max_writable_size, docker.mode, &docker.writable) {
        (Some(_), DockerMode::Exec, _) => Some((
            "`docker.max_writable_size` cannot be enforced in `exec` mode, whose container outlives the call",
            "set docker.mode = \"run\"",
        )),
        (Some(_), _, None) => Some((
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
                check::value(key, value)
                    .map_err(|(flaw, fix)| self.fault(start, format!("`{key}`: {flaw}"), fix))?;
            }
        }
        Ok((settings, places))
    }

    fn fault(&self, offset: usize, message: String, fix: impl Into<String>) -> Fault {
        Fault { line: line_at(self.0, offset), message, fix: fix.into() }
    }

    fn syntax(&self, error: &toml::de::Error) -> Fault {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.0.lines().nth(line_at(self.0, offset) - 1).unwrap_or_default();
        let name = line.split_once('=').map(|(name, _)| name.trim()).filter(|name| {
            name.len() < 32 && name.chars().all(|c| c.is_ascii_lowercase() || "_.".contains(c))
        });
        let name = name.map(|name| format!("`{name}`: ")).unwrap_or_default();
        let fix = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes"
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "the line holds a no-break or other special space: type a plain one"
        } else if line.contains('\r') {
            "end each line with LF or CRLF, not with CR alone"
        } else if line.starts_with("```") {
            "remove the Markdown fence around the settings"
        } else if error.message().contains("duplicate") {
            "keep only one of the two"
        } else {
            "a line is a [section] or key = value, with text in \"quotes\" and lists in [brackets]"
        };
        self.fault(offset, format!("{name}{}", error.message()), fix)
    }

    /// Comes first, because a newer format's keys would otherwise be reported as mistakes.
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
            let (key, start) = (keys::join(prefix, name.get_ref()), name.span().start);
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
                (Some(_), uses) if key == "secrets.use" => self.check_secret_uses(uses, start)?,
                (Some(_), value) => {
                    match key.as_str() {
                        "sandbox.allow" => {
                            self.check_rules((&key, start), value, rules::SHAPES, Rule::check)?
                        }
                        "tools.rules" => self.check_rules(
                            (&key, start),
                            value,
                            ToolRule::SHAPE,
                            ToolRule::check,
                        )?,
                        "model.providers" => self.check_rules(
                            (&key, start),
                            value,
                            NamedProvider::SHAPE,
                            NamedProvider::check,
                        )?,
                        "hooks.after_edit" | "hooks.turn_end" => {
                            self.check_rules((&key, start), value, Hook::SHAPE, Hook::check)?
                        }
                        "model.prices" => {
                            self.check_rules((&key, start), value, Price::SHAPE, Price::check)?
                        }
                        _ => {}
                    }
                    let items = value.as_array().into_iter().flat_map(|items| items.iter());
                    let items = items.map(|item| item.span().start).collect();
                    places.push(Place { key, start, items });
                }
            }
        }
        Ok(())
    }

    fn check_rules<T: DeserializeOwned>(
        &self,
        (key, start): (&str, usize),
        rules: &DeValue,
        shape: &'static str,
        check: fn(&T) -> Result<(), check::Flaw>,
    ) -> Result<(), Fault> {
        let (one, many) = match key.starts_with("model.") || key.starts_with("hooks.") {
            true => ("an entry", "entries"),
            false => ("a rule", "rules"),
        };
        let not_a_list = || {
            self.fault(
                start,
                format!("`{key}` is a list of {many}"),
                format!("start each with [[{key}]], in double brackets"),
            )
        };
        for item in rules.as_array().ok_or_else(not_a_list)?.iter() {
            let wrong = |flaw: &str, fix| {
                self.fault(item.span().start, format!("{one} in `{key}` is wrong: {flaw}"), fix)
            };
            let rule = T::deserialize(ValueDeserializer::from(item.clone())).map_err(|error| {
                wrong(&error.message().replace("u16", "a port from 1 to 65535"), shape)
            })?;
            check(&rule).map_err(|(flaw, fix)| wrong(&flaw, fix))?;
        }
        Ok(())
    }

    fn check_servers(&self, servers: &DeValue, start: usize) -> Result<(), Fault> {
        let servers = servers.as_table().filter(|all| all.len() <= mcp::MAX_SERVERS);
        let servers = servers.ok_or_else(|| {
            let message = format!("`mcp.servers` holds up to {} sections", mcp::MAX_SERVERS);
            self.fault(start, message, "start each with [mcp.servers.NAME]")
        })?;
        servers.iter().try_for_each(|(name, fields)| {
            McpServer::deserialize(ValueDeserializer::from(fields.clone()))
                // The parser's words for a wrong type quote the value, which may be a token.
                .map_err(|error| match error.message() {
                    unknown if unknown.starts_with("unknown field") => unknown.to_owned(),
                    _ => "a field has the wrong type".to_owned(),
                })
                .map_err(|flaw| (flaw, McpServer::SHAPE))
                .and_then(|server| server.check(name.get_ref()))
                .map_err(|(flaw, fix)| {
                    self.fault(name.span().start, format!("`mcp.servers.{name}`: {flaw}"), fix)
                })
        })
    }

    fn check_secret_uses(&self, uses: &DeValue, start: usize) -> Result<(), Fault> {
        let wrong = |at, flaw: &str, fix| self.fault(at, format!("`secrets.use`: {flaw}"), fix);
        let uses = uses.as_array().ok_or_else(|| wrong(start, "it is a list", secrets::SHAPE))?;
        uses.iter().try_for_each(|item| {
            secrets::SecretUse::deserialize(ValueDeserializer::from(item.clone()))
                .map_err(|error| (error.message().to_owned(), secrets::SHAPE))
                .and_then(|entry| entry.check())
                .map_err(|(flaw, fix)| wrong(item.span().start, &flaw, fix))
        })
    }

    fn mistyped(&self, error: &toml::de::Error, places: &[Place]) -> Fault {
        let offset = error.span().map_or(0, |span| span.start);
        let place = places.iter().rfind(|place| place.start <= offset).or(places.first());
        let key = place.map_or("", |place| &place.key);
        let message = error.message();
        // Serde keeps an enum's choices nowhere but in this sentence.
        let variant = message.strip_prefix("unknown variant `");
        if let Some((value, choices)) = variant.and_then(|rest| rest.rsplit_once("`, expected")) {
            let choices: Vec<&str> = choices.split('`').skip(1).step_by(2).collect();
            let message = format!("`{key}` cannot be {value:?}");
            return self.fault(offset, message, keys::choice_hint(value, &choices));
        }
        let (wanted, fix) = match message.rsplit_once("expected ").map(|(_, wanted)| wanted) {
            _ if key == "terminal.keys" => {
                ("a key or a list of keys for each action", "write it like { search = \"alt-s\" }")
            }
            Some("a sequence") => ("a list", "write it in brackets, like [\"one\", \"two\"]"),
            Some("u64" | "u32") => ("a whole number, 0 or more", "write digits, with no quotes"),
            Some("f64") => ("a number", "write it like 0.5, with no quotes"),
            Some("a boolean") => ("true or false", "write it with no quotes"),
            _ => ("text", "write it in \"quotes\""),
        };
        self.fault(offset, format!("`{key}` takes {wanted}"), fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Mode;

    #[test]
    fn a_fault_names_its_line_its_key_and_the_fix() {
        let cases = [
            ("[sandbox]\n\nwrite_root = []", 3, "`sandbox.write_root`", "`sandbox.write_roots`"),
            ("[permisions]\nmode = 'plan'", 1, "`permisions`", "`permissions`"),
            ("mode = 'plan'", 1, "`mode`", "`permissions.mode` or `network.mode`"),
            ("[sandbox]\nprocesses = 9", 2, "`sandbox.processes`", "`sandbox.limits.processes`"),
            ("[permissions]\nmode = 'Plan'", 2, "`permissions.mode`", "mean `plan`"),
            ("network.mode = 'all'", 1, "`network.mode`", "proxy, none"),
            ("[permissions]\nmode = plan", 2, "`mode`", "quotes"),
            ("[permissions]\nmode = “plan”", 2, "`mode`", "straight"),
            ("[permissions]\nmode\u{a0}= 'plan'", 2, "`mode`", "no-break"),
            ("[permissions]\rmode = 'plan'", 1, "", "CR alone"),
            ("```toml\n[model]\n```", 1, "", "fence"),
            ("model = 'big'", 1, "`model` is a section", "`name`"),
            ("[sandbox]\nenv = 'clean'\nmask = '.env'", 3, "`sandbox.mask` takes a list", "["),
            ("[sandbox]\nwrite_roots = [\n'/a',\n'b',\n]", 4, "\"b\" is a relative", "~/"),
            ("sandbox.caches = ['default', 'x']", 1, "\"x\" is a relative", "~/"),
            ("sandbox.bwrap = 'bin/bwrap'", 1, "is a relative path", "/"),
            ("sandbox.mask = ['a[']", 1, "not a glob", ".gitignore"),
            ("sandbox.mask = ['$HOME/x']", 1, "not expanded", "~/"),
            ("sandbox.limits.tmp_mb = 0", 1, "`sandbox.limits.tmp_mb`", "from 1"),
            ("sandbox.limits.tmp_mb = -1", 1, "whole number", "digits"),
            ("network.allow = ['example.com']", 1, "`network.allow`", ":443"),
            ("network.allow = ['https://example.com:443']", 1, "`network.allow`", ":443"),
            ("network.allow = ['example.com:70000']", 1, "`network.allow`", ":443"),
            ("model.base_url = 'localhost:8080'", 1, "http://", "/v1"),
            ("[sandbox.allow]\nkind = 'host'", 1, "list of rules", "double brackets"),
            ("\n[[sandbox.allow]]\nkind = 'upload'", 2, "`upload`", "kind = \"host\""),
            ("[[sandbox.allow]]\nkind = 'host'\nhost = 'a.test'", 1, "`port`", "host and port"),
            (
                "[[sandbox.allow]]\nkind = 'host'\nhost = '*.test'\nport = 1",
                1,
                "one host",
                "wildcard",
            ),
            ("[[sandbox.allow]]\nkind = 'write'\nunder = 'notes'", 1, "relative", "~/"),
            (
                "[[sandbox.allow]]\nkind = 'write'\nunder = '/a'\nprojet = '/b'",
                1,
                "`projet`",
                "project",
            ),
            (
                "[docker]\nwritable = ['out']\nmax_writable_size = '1MB'",
                3,
                "`exec` mode",
                "\"run\"",
            ),
            ("[[secrets.use]]\nname = 'A'\nhost = 'a.test'", 1, "`host`", "hosts"),
            ("[[secrets.use]]\nname = 'A'\nhosts = ['*.test:1']", 1, "`hosts`", "wildcard"),
            ("docker.user = '0:0'", 1, "other than root", "1000"),
            ("python.writable = ['../out']", 1, "within the project", "out"),
            ("python.max_writable_size = 'big'", 1, "not a size", "100MB"),
            ("[mcp.servers.a]\ncomand = 'x'", 1, "`comand`", "has a command"),
            ("[mcp.servers.a__b]\ncommand = 'x'", 1, "name is unfit", "no __"),
            ("\n[[hooks.turn_end]]\ncommand = ''", 2, "is empty", "give a value"),
            ("tools.enabled = ['shel']", 1, "is no tool", "run_python"),
            ("\n[[tools.rules]]\naction = 'deny'", 2, "`deny`", "block"),
            ("[[tools.rules]]\naction = 'block'\npath = 'a'", 1, "`path`", "paths"),
            ("[[tools.rules]]\naction = 'block'\npaths = ['a[']", 1, "not a glob", ".gitignore"),
            ("files.denied_patterns = ['!a']", 1, "exception", "narrow"),
            ("commands.ask = ['re:(']", 1, "regular expression", "words"),
            ("screen.threshold = 2", 1, "out of range", "0 to 1"),
            ("version = 2\n[future]\nx = 1", 1, "`version` is 2", "update"),
        ];
        for (text, line, message, fix) in cases {
            let fault = parse(text).unwrap_err();
            let right = fault.message.contains(message) && fault.fix.contains(fix);
            assert!(right && fault.line == line, "{text:?} gave {fault:?}");
        }
    }

    #[test]
    fn a_pasted_secret_is_not_repeated() {
        for text in [
            "[model]\napi_key = 'hunter2'",
            "[model]\napi_key = hunter2",
            "model.base_url = 'https://me:hunter2@example.com/v1'",
            "sandbox.env_keep = ['TOKEN=hunter2']",
        ] {
            assert!(!format!("{:?}", parse(text).unwrap_err()).contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn a_byte_order_mark_and_crlf_are_fine() {
        let text = "\u{feff}version = 1\r\n[permissions]\r\nmode = \"plan\"\r\n";
        assert_eq!(parse(text).unwrap().permissions.mode, Mode::Plan);
    }

    /// In the example, `key = value` is a default and `# key = value` a key that is unset.
    #[test]
    fn the_example_has_every_key_and_its_default() {
        let example = include_str!("../../config.example.toml");
        assert_eq!(parse(example).unwrap(), Settings::default());
        let all_set: Vec<&str> = example
            .lines()
            .map(|line| match line.strip_prefix("# ").and_then(|rest| rest.split_once(" = ")) {
                Some((name, _)) if !name.contains(' ') => &line[2..],
                _ => line,
            })
            .collect();
        let all_set = all_set.join("\n").replace("mode = \"exec\"", "mode = \"run\"");
        parse(&all_set).unwrap();
        let written: Value = toml::from_str(&all_set).unwrap();
        for (key, _) in keys::leaves("", &keys::tree(&Settings::default())) {
            assert!(keys::find(&written, &key).is_some(), "the example lacks {key}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_damage_to_a_file_panics(at in 0usize..3000, junk in "\\PC{0,4}|[\\[\\]=\"'\n.{}]{1,3}") {
            let mut text = include_str!("../../config.example.toml").to_owned();
            text.insert_str(text.floor_char_boundary(at), &junk);
            if let Err(fault) = parse(&text) {
                assert!(fault.line <= text.lines().count() + 1 && !fault.fix.is_empty());
            }
        }
    }
}
