//! The JSON Schema of `exec --output-schema`: reads it, checks an answer against it, and words both for the model.
//!
//! No provider's structured output is used, so it works with every model, and beside tool calls.

use std::io::{self, Read};
use std::path::Path;

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::Value;
use url::Url;

use crate::problem::Problem;
use crate::protocol::Reply;
use crate::secrets::scrub;
use crate::text::clipped;

/// All of it goes into the model's window.
const MAX_SCHEMA: usize = 256 << 10;
/// The most bytes of the validator's errors that are passed on.
const MAX_ERRORS: usize = 4000;

pub struct OutputSchema {
    source: Value,
    compiled: Schemas,
    root: SchemaIndex,
}

/// Why a schema's file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadSchema {
    #[error("{0}")]
    Unreadable(#[from] io::Error),
    #[error("it is over {} KB", MAX_SCHEMA >> 10)]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("it refers to {0}, and no other file or address is read")]
    Foreign(String),
    #[error("its pattern {0} cannot be read")]
    Pattern(String),
    #[error("it is not a valid JSON Schema: {0}")]
    Invalid(String),
}

/// Why an answer is not taken.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("{0}")]
    Invalid(String),
}

impl OutputSchema {
    /// `file` is absolute.
    pub fn read(file: &Path) -> Result<Self, BadSchema> {
        let mut bytes = Vec::new();
        std::fs::File::open(file)?.take(MAX_SCHEMA as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_SCHEMA {
            return Err(BadSchema::TooLarge);
        }
        let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
        if is_broken {
            return Err(BadSchema::NotText);
        }
        Self::compile(serde_json::from_str(&text)?, file)
    }

    fn compile(source: Value, file: &Path) -> Result<Self, BadSchema> {
        let address = Url::from_file_path(file).expect("the path is absolute");
        let mut compiler = Compiler::new();
        // The default loader reads files. This one knows no scheme, and the drafts' own schemas are built in.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        compiler.add_resource(address.as_str(), source.clone())?;
        let mut compiled = Schemas::new();
        let root = compiler.compile(address.as_str(), &mut compiled)?;
        Ok(Self { source, compiled, root })
    }

    /// The reply's JSON as it is stored and shown, which is with known secrets scrubbed.
    pub fn check(&self, reply: &Reply) -> Result<Value, Misfit> {
        let text = scrub::values(reply.texts().last().unwrap_or_default());
        let answer =
            serde_json::from_str(&text).or_else(|error| match only_fenced_block(&text) {
                Some(block) => serde_json::from_str(&block),
                None => Err(error),
            })?;
        self.compiled
            .validate(&answer, self.root)
            .map_err(|error| Misfit::Invalid(listed_errors(&error)))?;
        Ok(answer)
    }

    pub(super) fn instructions(&self) -> String {
        format!(
            "A program reads your last message of this turn. Work as usual, and then let that message be one JSON value that fits this JSON Schema, with no other words. This holds for this turn only.\n{}",
            self.source
        )
    }
}

impl BadSchema {
    pub fn problem(&self, file: &Path) -> Problem {
        let fix = match self {
            Self::Unreadable(_) => "name a readable file that holds a JSON Schema",
            Self::TooLarge => "leave out what the answer does not need",
            Self::NotText => "save it as UTF-8",
            Self::NotJson(_) => "write it as plain JSON, with no comments or trailing commas",
            Self::Foreign(_) => {
                "copy what a $ref names into $defs; $schema can name draft 4, 6, 7, 2019-09 or 2020-12"
            }
            Self::Pattern(_) => {
                "write it as a regular expression with no look-around or back-reference"
            }
            Self::Invalid(_) => "correct it, or name its draft in $schema if that is not 2020-12",
        };
        Problem::usage(format!("cannot use the schema {}: {self}", file.display())).fix(fix)
    }
}

impl From<CompileError> for BadSchema {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::LoadUrlError { url, .. } => Self::Foreign(url),
            CompileError::InvalidRegex { regex, .. } => Self::Pattern(regex),
            CompileError::ValidationError { src, .. } => match bad_pattern(&src) {
                Some(pattern) => Self::Pattern(pattern),
                None => Self::Invalid(listed_errors(&src)),
            },
            other => Self::Invalid(format!("{other:#}")),
        }
    }
}

/// The check against the draft's own schema meets most patterns before the compiler does.
fn bad_pattern(error: &ValidationError) -> Option<String> {
    match &error.kind {
        boon::ErrorKind::Format { got, want: "regex", .. } => Some(got.to_string()),
        _ => error.causes.iter().find_map(bad_pattern),
    }
}

/// Leaves out the outermost error, which only says where the schema's file lies.
fn listed_errors(error: &ValidationError) -> String {
    let causes: Vec<String> = error.causes.iter().map(ToString::to_string).collect();
    clipped(&causes.join("\n"), MAX_ERRORS)
}

/// `None` if there are several, since any of them could be the answer.
fn only_fenced_block(markdown: &str) -> Option<String> {
    let mut blocks: Vec<String> = Vec::new();
    let mut is_within = false;
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                is_within = true;
                blocks.push(String::new());
            }
            Event::Text(text) if is_within => blocks.last_mut()?.push_str(&text),
            _ => is_within = false,
        }
    }
    blocks.pop().filter(|_| blocks.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::Block;

    #[test]
    fn an_answer_is_the_whole_text_or_its_only_fenced_block() {
        let source = json!({"type": "array", "items": {"type": "string"}});
        let schema = OutputSchema::compile(source, Path::new("/made-up/schema.json")).unwrap();
        for (text, expected) in [
            (" [\"a\"]\n", Some("a")),
            ("[\"```\"]", Some("```")),
            ("```json\r\n[\"a\"]\r\n```", Some("a")),
            ("Here it is:\n~~~\n[\n\"a\"]\n~~~\nThat is all.", Some("a")),
            ("```\n[\"a\"]\n```\nor\n```\n[\"b\"]\n```", None),
            ("[\"a\"] or so", None),
            ("```json\n[1]\n```", None),
        ] {
            let blocks = vec![Block::Text { text: text.into(), provider: Value::Null }];
            let answer = schema.check(&Reply { blocks, ..Reply::default() }).ok();
            assert_eq!(answer, expected.map(|item| json!([item])), "{text}");
        }
    }
}
