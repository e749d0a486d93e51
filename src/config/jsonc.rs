//! JSON as people write it for their editors and assistants: with comments and trailing commas.

use std::collections::BTreeSet;
use std::path::Path;

use jsonc_parser::errors::ParseError;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value};

use super::file;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it is not JSON: {0}")]
    NotJson(#[from] ParseError),
    #[error("it holds no JSON object")]
    NoObject,
    #[error("the key {0:?} appears twice in one object; keep one")]
    RepeatedKey(String),
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Map<String, Value>>, JsonError> {
    file::read(path)?.map(|text| parse(&text)).transpose()
}

pub fn parse(text: &str) -> Result<Map<String, Value>, JsonError> {
    // A missing comma could as well be a missing colon or quote.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let text = text.trim_start_matches('\u{feff}');
    let tree = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)?.value;
    let tree = tree.ok_or(JsonError::NoObject)?;
    refuse_repeated_keys(&tree)?;
    match tree.into() {
        Value::Object(fields) => Ok(fields),
        _ => Err(JsonError::NoObject),
    }
}

/// The later value would silently replace a server, or a list of restrictions.
fn refuse_repeated_keys(value: &ast::Value) -> Result<(), JsonError> {
    match value {
        ast::Value::Array(array) => array.elements.iter().try_for_each(refuse_repeated_keys),
        ast::Value::Object(object) => {
            let mut keys = BTreeSet::new();
            object.properties.iter().try_for_each(|property| {
                let key = property.name.as_str();
                // Where comments are not allowed, people write them under this key.
                if !keys.insert(key) && !key.starts_with("//") {
                    return Err(JsonError::RepeatedKey(key.to_owned()));
                }
                refuse_repeated_keys(&property.value)
            })
        }
        _ => Ok(()),
    }
}
