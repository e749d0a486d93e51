//! Reads one policy file in the `assay/v1` shape: a fixed list of the paths and hosts that a
//! command may use.
//!
//! Start with `Document::parse`. A malformed file is an `Error`. An entry that is well formed and
//! cannot be enforced is a *gap*, which is reported and left out. `planner::policy_file` follows
//! `extends` and finds the paths on the disk.

pub mod error;
pub mod net;
pub mod yaml;

use error::{Cause, Error};
use net::{Endpoint, Network};
use yaml::{Node, Value};

#[derive(Default)]
pub struct Document {
    /// The files that it extends, each after its line.
    pub extends: Vec<(usize, String)>,
    pub paths: Vec<PathRule>,
    pub network: Network,
    /// The line of the first entry of `net.allow`.
    pub network_line: Option<usize>,
    /// What is well formed and cannot be enforced. It is left out of the rest.
    pub gaps: Vec<Error>,
}

pub struct PathRule {
    pub line: usize,
    pub pattern: String,
    pub is_deny: bool,
    pub rights: Rights,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
    pub execute: bool,
}

impl Rights {
    pub const ALL: Self = Self { read: true, write: true, execute: true };

    fn named(word: &str) -> Option<Self> {
        let rights =
            Self { read: word == "read", write: word == "write", execute: word == "execute" };
        (rights != Self::default()).then_some(rights)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            read: self.read || other.read,
            write: self.write || other.write,
            execute: self.execute || other.execute,
        }
    }

    pub fn words(self) -> Vec<&'static str> {
        let all = [(self.read, "read"), (self.write, "write"), (self.execute, "execute")];
        all.into_iter().filter_map(|(has, word)| has.then_some(word)).collect()
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut document = Self::default();
        for (key, line, node) in pairs(yaml::read(bytes)?, "a policy")? {
            match key.as_str() {
                "api_version" => match node.value {
                    Value::Empty => {}
                    // The format's own tool writes the short form.
                    Value::Text(version) if version == "assay/v1" || version == "1" => {}
                    _ => {
                        return Err(Cause::UnknownVersion.at(line));
                    }
                },
                "extends" if matches!(node.value, Value::Text(_)) => {
                    document.extends.push((line, text(node)?));
                }
                "extends" => {
                    for item in items(node, "extends")? {
                        document.extends.push((item.line, text(item)?));
                    }
                }
                "fs" | "net" => document.section(&key, node)?,
                _ => document.unknown(line, &key, "api_version, extends, fs and net"),
            }
        }
        Ok(document)
    }

    fn unknown(&mut self, line: usize, key: &str, known: &'static str) {
        self.gaps.push(Cause::UnknownKey { key: key.to_owned(), known }.at(line));
    }

    fn section(&mut self, section: &str, node: Node) -> Result<(), Error> {
        for (key, line, node) in pairs(node, section)? {
            let name = format!("{section}.{key}");
            let is_deny = key == "deny";
            if !is_deny && key != "allow" {
                self.unknown(line, &name, "allow and deny");
                continue;
            }
            for item in items(node, &name)? {
                let line = item.line;
                if section == "fs" {
                    let (pattern, rights) = path(item)?;
                    self.paths.push(PathRule { line, pattern, is_deny, rights });
                    continue;
                }
                match Endpoint::parse(&text(item)?, is_deny) {
                    Ok(endpoint) if is_deny => self.network.deny.push(endpoint),
                    Ok(endpoint) => {
                        self.network_line.get_or_insert(line);
                        self.network.allow.push(endpoint);
                    }
                    Err(error) => self.gaps.push(Cause::Endpoint(error).at(line)),
                }
            }
        }
        Ok(())
    }
}

/// `PATH`, `read:PATH`, `read: PATH` or `{path: PATH, access: [read, execute]}`.
fn path(node: Node) -> Result<(String, Rights), Error> {
    let line = node.line;
    let Value::Map(fields) = node.value else {
        let whole = text(node)?;
        let prefixed = whole.split_once(':').and_then(|(word, path)| {
            Some((path.trim_start().to_owned(), Rights::named(word)?)).filter(|it| !it.0.is_empty())
        });
        return Ok(prefixed.unwrap_or((whole, Rights::ALL)));
    };
    let mut paths = Vec::new();
    let mut rights = None::<Rights>;
    for (key, line, node) in fields {
        let mut add = |word: &str| {
            let named =
                Rights::named(word).ok_or_else(|| Cause::UnknownRight(word.to_owned()).at(line))?;
            rights = Some(rights.unwrap_or_default().and(named));
            Ok::<_, Error>(())
        };
        match (key.as_str(), node.value) {
            ("access", Value::List(words)) if !words.is_empty() => {
                words.into_iter().try_for_each(|word| add(&text(word)?))?;
            }
            ("access", value) => add(&text(Node { line, value })?)?,
            (key, value) => {
                if key != "path" {
                    add(key)?;
                }
                paths.push(text(Node { line, value })?);
            }
        }
    }
    let [path] = <[String; 1]>::try_from(paths).map_err(|_| Cause::NotOnePath.at(line))?;
    Ok((path, rights.unwrap_or(Rights::ALL)))
}

fn pairs(node: Node, what: &str) -> Result<Vec<(String, usize, Node)>, Error> {
    match node.value {
        Value::Map(pairs) => Ok(pairs),
        Value::Empty => Ok(Vec::new()),
        _ => Err(Cause::NotMap(what.to_owned()).at(node.line)),
    }
}

fn items(node: Node, what: &str) -> Result<Vec<Node>, Error> {
    match node.value {
        Value::List(items) => Ok(items),
        Value::Empty => Ok(Vec::new()),
        _ => Err(Cause::NotList(what.to_owned()).at(node.line)),
    }
}

fn text(node: Node) -> Result<String, Error> {
    match node.value {
        Value::Text(text) if !text.is_empty() && !text.contains('\0') => Ok(text),
        _ => Err(Cause::NotText.at(node.line)),
    }
}
