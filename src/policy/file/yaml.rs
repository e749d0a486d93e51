//! YAML as a tree that remembers its lines. Every scalar is text, so `443` and `"443"` are the same.

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

pub const MAX_DEPTH: usize = 8;

pub struct Node {
    pub line: usize,
    pub value: Value,
}

pub enum Value {
    Empty,
    Text(String),
    List(Vec<Node>),
    /// Each key with its line.
    Map(Vec<(String, usize, Node)>),
}

/// A line and a cause.
pub type Error = (usize, String);

pub fn read(bytes: &[u8]) -> Result<Node, Error> {
    let text = decode(bytes)?;
    let mut events = Events(Parser::new_from_str(text.strip_prefix('\u{feff}').unwrap_or(&text)));
    let mut document = None;
    loop {
        match events.next()? {
            (Event::StreamEnd, _) => {
                return Ok(document.unwrap_or(Node { line: 1, value: Value::Empty }));
            }
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            first => match (events.node(first, 0)?, &document) {
                (Node { value: Value::Empty, .. }, _) => {}
                (node, None) => document = Some(node),
                (node, Some(_)) => return Err((node.line, "a second document starts".into())),
            },
        }
    }
}

fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    // The parser takes a NUL for the end of the file, and would drop the rest.
    match text.find(|c| c == '\0' || (is_broken && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err((text[..at].matches('\n').count() + 1, "this is not UTF-8 text".into())),
        None => Ok(text.into_owned()),
    }
}

struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        match self.0.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                Err((error.marker().line(), format!("this is not YAML: {}", error.info())))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, (event, line): (Event, usize), depth: usize) -> Result<Node, Error> {
        let value = match event {
            _ if depth > MAX_DEPTH => {
                return Err((line, format!("it nests more than {MAX_DEPTH} levels deep")));
            }
            Event::Scalar(text, ScalarStyle::Plain, _, None)
                if ["", "~", "null", "Null", "NULL"].contains(&&*text) =>
            {
                Value::Empty
            }
            Event::Scalar(text, _, _, None) => Value::Text(text.into_owned()),
            Event::SequenceStart(_, None) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => break Value::List(items),
                        item => items.push(self.node(item, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(_, None) => {
                let mut pairs = Vec::new();
                let mut keys = std::collections::BTreeSet::new();
                loop {
                    let (key, line) = match self.next()? {
                        (Event::MappingEnd, _) => break Value::Map(pairs),
                        (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                        (_, line) => return Err((line, "a key must be a word".into())),
                    };
                    if !keys.insert(key.clone()) {
                        return Err((line, format!("the key {key} appears twice")));
                    }
                    let first = self.next()?;
                    pairs.push((key, line, self.node(first, depth + 1)?));
                }
            }
            // A few aliases can stand for gigabytes.
            _ => return Err((line, "aliases and tags are not read; write the value out".into())),
        };
        Ok(Node { line, value })
    }
}
