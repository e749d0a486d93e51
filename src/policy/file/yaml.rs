//! YAML as a tree that remembers its lines. Every scalar is text, so `443` and `"443"` are the same.
//!
//! A byte order mark, CRLF and comments change nothing. An empty section reads as `Value::Empty`,
//! which counts as left out.

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::error::{Cause, Error};

const MAX_DEPTH: usize = 8;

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
            (event, line) => match (events.node(event, line, 0)?, &document) {
                (Node { value: Value::Empty, .. }, _) => {}
                (node, None) => document = Some(node),
                (node, Some(_)) => return Err(Cause::SecondDocument.at(node.line)),
            },
        }
    }
}

fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    // The parser takes a NUL for the end of the file, and would drop the rest.
    match text.find(|c| c == '\0' || (is_broken && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Cause::NotUtf8.at(text[..at].matches('\n').count() + 1)),
        None => Ok(text.into_owned()),
    }
}

struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        match self.0.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                Err(Cause::NotYaml(error.info().to_string()).at(error.marker().line()))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, event: Event, line: usize, depth: usize) -> Result<Node, Error> {
        let value = match event {
            _ if depth > MAX_DEPTH => {
                return Err(Cause::TooDeep(MAX_DEPTH).at(line));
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
                        (event, line) => items.push(self.node(event, line, depth + 1)?),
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
                        (_, line) => return Err(Cause::KeyIsNoWord.at(line)),
                    };
                    if !keys.insert(key.clone()) {
                        return Err(Cause::RepeatedKey(key).at(line));
                    }
                    let (value, value_line) = self.next()?;
                    pairs.push((key, line, self.node(value, value_line, depth + 1)?));
                }
            }
            // A few aliases can stand for gigabytes.
            _ => return Err(Cause::AliasOrTag.at(line)),
        };
        Ok(Node { line, value })
    }
}
