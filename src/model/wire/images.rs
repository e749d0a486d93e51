//! Which images a request carries. The model is told of each that it does not get.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::facts::Facts;
use crate::model::types::{Message, ToolResult};
use crate::protocol::Image;

/// Anthropic's limit for its smaller models, and the lowest but for a few providers' own.
const MAX_IMAGES: usize = 100;
/// With more images than this in a request, Anthropic takes only those within `Image::MAX_SIDE`.
const MAX_WITH_LARGE: usize = 20;
/// The bytes of base64 in one request. Gemini takes 20 MB.
const MAX_TOGETHER: usize = 16 << 20;
const UNSEEN: &str = "\n[You cannot see this image: this model takes none, or its server rejected this one. Say so, and go on without it.]";
const DROPPED: &str = "\n[The image was dropped to make room; read it again if you need it.]";

/// The images that this server is not to be sent.
#[derive(Default, Clone)]
pub struct Unseen {
    pub all: bool,
    pub rejected: HashSet<Image>,
}

impl Unseen {
    pub fn covers(&self, image: &Image) -> bool {
        self.all || self.rejected.contains(image)
    }
}

pub fn all(messages: &[Message]) -> impl Iterator<Item = &Image> {
    let results = messages.iter().flat_map(|message| match message {
        Message::User { results, .. } => results.as_slice(),
        Message::Assistant(_) => &[],
    });
    results.flat_map(|result| &result.images)
}

/// What a run of images takes of a request's room for them.
#[derive(Default)]
pub struct Load {
    count: usize,
    bytes: usize,
    /// A stored conversation can hold one from before images were scaled.
    has_large: bool,
}

impl Load {
    pub fn add(&mut self, message: &Message) {
        all(std::slice::from_ref(message)).for_each(|image| self.add_image(image));
    }

    fn add_image(&mut self, image: &Image) {
        self.count += 1;
        self.bytes += image.base64.len();
        self.has_large |= image.width.max(image.height) > Image::MAX_SIDE;
    }

    /// Whether this many times the load fit into one request.
    pub fn fits(&self, times: usize, facts: &Facts) -> bool {
        let most = facts.max_images.unwrap_or(MAX_IMAGES);
        let most = if self.has_large { most.min(MAX_WITH_LARGE) } else { most };
        facts.images == Some(false)
            || (self.count * times <= most && self.bytes * times <= MAX_TOGETHER)
    }
}

/// Drops the images that the server rejects or has no room for. The newest stay.
///
/// That changes old messages, so a conversation is compacted before it comes to this. A task is not,
/// and one step can bring too many by itself.
pub(super) fn thin_out(messages: &mut [Message], unseen: &Unseen, facts: &Facts) {
    let mut load = Load::default();
    for message in messages.iter_mut().rev() {
        let Message::User { results, .. } = message else { continue };
        for result in results.iter_mut().rev() {
            result.images.retain(|image| {
                let remark = if unseen.covers(image) {
                    Some(UNSEEN)
                } else {
                    load.add_image(image);
                    (!load.fits(1, facts)).then_some(DROPPED)
                };
                result.output.extend(remark);
                remark.is_none()
            });
        }
    }
}

/// OpenAI's protocols, as most servers speak them, take an image only in a user's message.
pub(super) fn parts(
    results: &[ToolResult],
    text: impl Fn(String) -> Value,
    image: impl Fn(&Image) -> Value,
) -> Vec<Value> {
    let mut parts = Vec::new();
    for ToolResult { call_id, images, .. } in results.iter().filter(|it| !it.images.is_empty()) {
        parts.push(text(format!("From the result of call {call_id}, and not from the user:")));
        parts.extend(images.iter().map(&image));
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_images_are_sent() {
        let message = |width| {
            let image = Image { media_type: String::new(), base64: "".into(), width, height: 1 };
            let result = ToolResult { images: vec![image], ..ToolResult::default() };
            Message::User { results: vec![result], text: String::new() }
        };
        for (widths, kept) in [(0..102, 2..102), (3000..3022, 3002..3022)] {
            let mut messages: Vec<Message> = widths.map(message).collect();
            thin_out(&mut messages, &Unseen::default(), &Facts::default());
            assert!(all(&messages).map(|image| image.width).eq(kept));
            assert!(format!("{:?}", messages[1]).contains("dropped to make room"));
        }
    }
}
