//! Reads a prompt's blocks into the user's words and their attachments.
//!
//! The user's words count as consent before the reviewer, so only text blocks become words. An attachment
//! leaves its name in the sentence, as `@` does at the screen, and its content goes the way of a tool's output.

use std::path::{Path, PathBuf};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::conversations::Place;
use super::errors::invalid;
use crate::protocol::slash::{self, is_command_word, split};
use crate::protocol::{Attachment, Command, Image, MAX_PROMPT, Status};
use crate::text::first_line;

const MAX_NAME: usize = 500;
/// Stands in the words for an attachment whose name could pass for words of the user's.
const UNNAMED: &str = "[attachment]";

#[derive(Default)]
pub struct Message {
    pub words: String,
    pub attachments: Vec<Attachment>,
}

pub enum Meaning {
    Command(Command),
    ListModes,
}

impl Message {
    pub fn read(blocks: Vec<ContentBlock>, place: &Place) -> Result<Self, Error> {
        let mut message = Self::default();
        let mut follows_text = false;
        for block in blocks {
            let is_text = matches!(block, ContentBlock::Text(_));
            let words = message.take(block, place)?;
            let touches = message.words.ends_with(|last: char| !last.is_whitespace())
                && words.starts_with(|first: char| !first.is_whitespace());
            if touches {
                message.words.push(if is_text && follows_text { '\n' } else { ' ' });
            }
            message.words += &words;
            follows_text = is_text;
        }
        message.words = message.words.trim().to_owned();
        match message.words.len() {
            0 => Err(invalid("the prompt is empty", "say what to do")),
            1..=MAX_PROMPT => Ok(message),
            _ => Err(invalid(
                format!("the prompt is over {} MB", MAX_PROMPT >> 20),
                "put the text in a file, and name the file in the prompt",
            )),
        }
    }

    /// Keeps what the block attaches, and gives its part of the words.
    fn take(&mut self, block: ContentBlock, place: &Place) -> Result<String, Error> {
        let (uri, content) = match block {
            ContentBlock::Text(text) => return Ok(text.text),
            ContentBlock::Image(image) => {
                let content = decoded(&image.data)?;
                if Image::media_type_of(&content).is_none() {
                    return Err(invalid("the image cannot be read", "send PNG, JPEG, GIF or WebP"));
                }
                self.attachments.push(Attachment::Other { source: "image".into(), content });
                return Ok("[image]".into());
            }
            ContentBlock::ResourceLink(link) => (link.uri, None),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(it) => {
                    (it.uri, Some(it.text.into()))
                }
                EmbeddedResourceResource::BlobResourceContents(it) => {
                    (it.uri, Some(text_or_image(&it.blob)?))
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        };
        let file = file_of(&uri);
        let name = match &file {
            Some(path) => file_name(path, &uri, place),
            None => uri.clone(),
        };
        self.attachments.extend(match (file, content) {
            (Some(path), None) => Some(Attachment::Path(path)),
            (Some(path), Some(content)) => Some(Attachment::Buffer { path, content }),
            (None, Some(content)) => Some(Attachment::Other { source: first_line(&uri), content }),
            // The model can fetch an address, if it is one of the web's.
            (None, None) if is_one_word(&name) => None,
            (None, None) => Some(Attachment::Other { source: "link".into(), content: uri.into() }),
        });
        Ok(if is_one_word(&name) { name } else { UNNAMED.into() })
    }

    pub fn is_built_in_command(&self) -> bool {
        slash::find(split(&self.words).0).is_some()
    }

    pub fn meaning(&self, status: &Status) -> Result<Meaning, Error> {
        let (word, rest) = split(&self.words);
        if let Some(command) = slash::find(word) {
            return match (command.read)(rest) {
                Some(command) => Ok(Meaning::Command(command)),
                None if command.usage == slash::MODE.usage && rest.is_empty() => {
                    Ok(Meaning::ListModes)
                }
                None => Err(invalid(
                    format!("{word} cannot be used like that"),
                    format!("write {}", command.usage),
                )),
            };
        }
        if is_command_word(word) && !status.has_command(word) && !Path::new(word).exists() {
            return Err(invalid(
                format!("there is no command {word} in an editor"),
                "type / to see those that there are; to send this as text, put a word before it",
            ));
        }
        Ok(Meaning::Command(Command::Prompt(self.words.clone())))
    }
}

/// Editors differ in how they write a file's address, and a file that is not known as one has no mask.
fn file_of(uri: &str) -> Option<PathBuf> {
    if uri.starts_with('/') {
        return Some(uri.into());
    }
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    Some(PathBuf::from(&*path))
}

/// Relative within the working folder, and with the lines that the address names, as in `src/a.rs#L3:9`.
fn file_name(path: &Path, uri: &str, place: &Place) -> String {
    let inside = path.strip_prefix(&place.folder).ok().filter(|it| !it.as_os_str().is_empty());
    let lines = Url::parse(uri).ok().and_then(|url| Some(format!("#{}", url.fragment()?)));
    format!("{}{}", inside.unwrap_or(path).display(), lines.unwrap_or_default())
}

/// Whether a name can stand among the user's words, without saying something, mentioning another file or
/// running a command.
fn is_one_word(name: &str) -> bool {
    let is_plain = |it: char| it.is_alphanumeric() || "/.-_~:#%+?&".contains(it);
    (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_plain) && !is_command_word(name)
}

fn decoded(data: &str) -> Result<Vec<u8>, Error> {
    STANDARD.decode(data).map_err(|error| {
        invalid(format!("an attachment cannot be read: {error}"), "send its bytes in base64")
    })
}

fn text_or_image(data: &str) -> Result<Vec<u8>, Error> {
    let bytes = decoded(data)?;
    let is_usable = Image::media_type_of(&bytes).is_some() || str::from_utf8(&bytes).is_ok();
    if is_usable { Ok(bytes) } else { Err(unsupported()) }
}

fn unsupported() -> Error {
    invalid(
        "an attachment is neither text nor an image",
        "put it in the project, and name the file",
    )
}
