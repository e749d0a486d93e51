//! The YAML between the two `---` lines at the top of a skill, a command or a rule.

use serde_json::{Map, Value};

use crate::policy::file::yaml::{self, Node};

/// Each key is in lower case and has `-` for `_`. Every scalar is text.
#[derive(Default)]
pub struct FrontMatter(Map<String, Value>);

#[derive(Debug, thiserror::Error)]
pub enum BadFrontMatter {
    #[error("its front matter has no end; close it with a line of ---")]
    Unclosed,
    #[error("line {line}: {cause}")]
    Yaml { line: usize, cause: String },
    #[error("its front matter is not a list of `key: value` lines")]
    NoFields,
    #[error("`{0}` appears twice in its front matter; keep one")]
    Repeated(String),
    #[error("`{key}` must be {kind}")]
    WrongValue { key: String, kind: &'static str },
}

impl FrontMatter {
    /// Gives the body too.
    pub fn split(text: &str) -> Result<(Self, &str), BadFrontMatter> {
        let is_rule = |line: &str| line.trim_end() == "---";
        let start = text.trim_start();
        let Some((_, rest)) = start.split_once('\n').filter(|(first, _)| is_rule(first)) else {
            return Ok((Self::default(), text));
        };
        let inside = rest.split_inclusive('\n').take_while(|line| !is_rule(line));
        let (front, closing) = rest.split_at(inside.map(str::len).sum());
        if closing.is_empty() {
            return Err(BadFrontMatter::Unclosed);
        }
        let lines_above = text[..text.len() - rest.len()].matches('\n').count();
        let tree = yaml::read(with_quotes(front).as_bytes()).map_err(|error| {
            BadFrontMatter::Yaml { line: lines_above + error.line, cause: error.cause.to_string() }
        })?;
        let mut fields = Map::new();
        match to_json(tree) {
            Value::Null => {}
            Value::Object(written) => {
                for (key, value) in written {
                    if fields.insert(key.to_lowercase().replace('_', "-"), value).is_some() {
                        return Err(BadFrontMatter::Repeated(key));
                    }
                }
            }
            _ => return Err(BadFrontMatter::NoFields),
        }
        Ok((Self(fields), closing.split_once('\n').map_or("", |(_, body)| body)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// On one line.
    pub fn text(&self, key: &str) -> Result<Option<String>, BadFrontMatter> {
        let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = |value: &Value| value.as_str().map(one_line).ok_or_else(|| wrong(key, "text"));
        self.get(key).map(text).transpose()
    }

    pub fn switch(&self, key: &str) -> Result<Option<bool>, BadFrontMatter> {
        let read = |value: &Value| match &*value.as_str().unwrap_or_default().to_lowercase() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(wrong(key, "true or false")),
        };
        self.get(key).map(read).transpose()
    }

    /// The items of a list. A single text is a list of one.
    pub fn list(&self, key: &str) -> Result<Option<Vec<&str>>, BadFrontMatter> {
        let items = match self.get(key) {
            None => return Ok(None),
            Some(Value::Array(items)) => items.iter().map(Value::as_str).collect(),
            Some(single) => single.as_str().map(|text| vec![text]),
        };
        items.map(Some).ok_or_else(|| wrong(key, "text, or a list of texts"))
    }

    /// The globs of `paths`, which a comma outside braces separates too.
    pub fn paths(&self) -> Result<Vec<String>, BadFrontMatter> {
        let mut is_in_braces = false;
        let mut separates = move |c: char| {
            is_in_braces = c == '{' || (is_in_braces && c != '}');
            c == ',' && !is_in_braces
        };
        let mut globs = Vec::new();
        for item in self.list("paths")?.unwrap_or_default() {
            globs.extend(item.split(&mut separates).map(|glob| glob.trim().to_owned()));
        }
        Ok(globs)
    }
}

fn wrong(key: &str, kind: &'static str) -> BadFrontMatter {
    BadFrontMatter::WrongValue { key: key.to_owned(), kind }
}

/// Many published files have values that YAML does not take as plain text, as in `description: Use when:
/// asked`, `argument-hint: [file] [line]` or `paths: **/*.ts`. Their own assistants do, so those values
/// get the quotes that their authors left out.
fn with_quotes(front: &str) -> String {
    const PROSE: [&str; 4] = ["description", "when_to_use", "argument-hint", "compatibility"];
    let lines: Vec<&str> = front.split_inclusive('\n').collect();
    let entries = lines.chunk_by(|_, next| next.starts_with([' ', '\t', '\n'])).map(<[_]>::concat);
    let mend = |entry: String| {
        let Some((key, value)) = entry.split_once(": ") else { return entry };
        let is_prose = PROSE.contains(&key);
        let first = value.trim_start_matches(' ');
        let is_text = |node| to_json(node)[key].is_string();
        let is_sound = yaml::read(entry.as_bytes()).is_ok_and(|node| !is_prose || is_text(node));
        let is_one_word = !key.contains(|c: char| c.is_whitespace() || "#\"'{[".contains(c));
        if is_sound || !is_one_word || first.starts_with(['\n', '"', '\'', '|', '>', '#']) {
            return entry;
        }
        // What follows a line break may be a field that was indented by mistake, and may restrict.
        if !is_prose && value.trim_end().contains('\n') || hides_field(value) {
            return entry;
        }
        let quoted = value.trim().replace('\'', "''");
        let line_breaks = "\n".repeat(value.matches('\n').count() - quoted.matches('\n').count());
        format!("{key}: '{quoted}'{line_breaks}")
    };
    entries.map(mend).collect()
}

/// Whether a later line of a value starts like `disable-model-invocation: true`.
fn hides_field(value: &str) -> bool {
    let is_key = |word: &str| word.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    value.lines().skip(1).any(|line| line.trim().split_once(':').is_some_and(|it| is_key(it.0)))
}

pub fn to_json(node: Node) -> Value {
    match node.value {
        yaml::Value::Empty => Value::Null,
        yaml::Value::Text(text) => text.into(),
        yaml::Value::List(items) => items.into_iter().map(to_json).collect(),
        yaml::Value::Map(pairs) => {
            pairs.into_iter().map(|(key, _, it)| (key, to_json(it))).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FrontMatter;

    #[test]
    fn a_description_is_read_in_the_forms_that_people_write() {
        for (front, expected) in [
            ("description: Does a thing", "Does a thing"),
            ("description: \"Says \\\"a\\\"\" # why", "Says \"a\""),
            ("description: >-\n  Does a\n\n  thing\nname: a", "Does a thing"),
            ("description:\n  Does a\n  thing", "Does a thing"),
            ("description: Use when: it's due\n  or late\nname: a", "Use when: it's due or late"),
            ("description: [beta] does it\nargument-hint: [a] [b]", "[beta] does it"),
            ("description: `a` it is\nargument-hint: [a]", "`a` it is"),
            ("Description: 4\nmetadata:\n  description: not this", "4"),
        ] {
            let text = format!("\n--- \n{front}\n---\nbody\n---\nmore");
            let (fields, body) = FrontMatter::split(&text).unwrap();
            assert_eq!(fields.text("description").unwrap().unwrap(), expected);
            assert!(fields.text("argument-hint").is_ok());
            assert_eq!(body, "body\n---\nmore");
        }
    }

    #[test]
    fn front_matter_that_could_hide_a_restriction_is_refused() {
        for (text, cause) in [
            ("---\ndisable-model-invocation: true\nbody", "has no end"),
            ("---\ndescription: a\n  disable-model-invocation: true\n---", "line 3"),
            ("---\ndisable-model-invocation:true\n---", "key: value"),
            ("---\nuser-invocable: no\nuser_invocable: yes\n---", "appears twice"),
            ("---\ndescription: \"open\nuser-invocable: no\n---", "not YAML"),
        ] {
            let said = FrontMatter::split(text).err().unwrap().to_string();
            assert!(said.contains(cause), "{text}: {said}");
        }
    }
}
