//! Which images a request carries. The model is told of each that it does not get.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::types::{Message, ToolResult};
use crate::protocol::Image;

/// With more images than this in a request, Anthropic takes only small ones.
const MAX_IMAGES: usize = 20;
/// The bytes of base64 in one request. Gemini takes 20 MB.
const MAX_TOGETHER: usize = 16 << 20;
const UNSEEN: &str = "\n[You cannot see this image: this model takes none, or its server rejected this one. Say so, and go on without it.]";
const DROPPED: &str = "\n[The image was dropped to make room; read it again if you need it.]";

/// The images that this server is not to be sent.
#[derive(Default)]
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

/// Drops the images that the server rejects or has no room for. The newest stay.
pub(super) fn thin_out(messages: &mut [Message], unseen: &Unseen) {
    let mut count = 0;
    let mut bytes = 0;
    for message in messages.iter_mut().rev() {
        let Message::User { results, .. } = message else { continue };
        for result in results.iter_mut().rev() {
            result.images.retain(|image| {
                let remark = if unseen.covers(image) {
                    Some(UNSEEN)
                } else {
                    count += 1;
                    bytes += image.base64.len();
                    (count > MAX_IMAGES || bytes > MAX_TOGETHER).then_some(DROPPED)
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
        let mut messages: Vec<Message> = (0..22).map(message).collect();
        thin_out(&mut messages, &Unseen::default());
        assert!(all(&messages).map(|image| image.width).eq(2..22));
        assert!(format!("{:?}", messages[1]).contains("dropped to make room"));
    }
}
