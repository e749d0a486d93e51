//! A picture for a model. It is part of a stored format.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

/// Anthropic's limits on size and side are the lowest. It allows 5 MiB of base64.
const MAX_BYTES: usize = 3_750_000;
const MAX_READ_SIDE: usize = 8000;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: Arc<str>,
    pub width: usize,
    pub height: usize,
}

const SHRINK: &str = "make a smaller copy with a command, and read that";

/// Why an image cannot be sent. The sentence is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ImageError {
    #[error("the image is over 3.75 MB; {SHRINK}")]
    TooManyBytes,
    #[error("the image has a side of over {MAX_READ_SIDE} pixels; {SHRINK}")]
    SideTooLong,
    #[error("the image is damaged")]
    Damaged,
}

impl Image {
    /// Anthropic takes no longer side once a request has over 20 images.
    pub const MAX_SIDE: usize = 2000;

    /// `None` unless the bytes are in a format that every provider takes.
    pub fn read(bytes: &[u8]) -> Option<Result<Self, ImageError>> {
        let media_type = match imagesize::image_type(bytes).ok()? {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif if bytes.contains(&0) => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };

        Some(match imagesize::blob_size(bytes) {
            _ if bytes.len() > MAX_BYTES => Err(ImageError::TooManyBytes),
            Ok(size) if size.width.max(size.height) > MAX_READ_SIDE => Err(ImageError::SideTooLong),
            Ok(size) if size.width.min(size.height) > 0 => Ok(Self {
                media_type: media_type.to_owned(),
                base64: STANDARD.encode(bytes).into(),
                width: size.width,
                height: size.height,
            }),
            _ => Err(ImageError::Damaged),
        })
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// Such as `image/png 640×480`.
    pub fn label(&self) -> String {
        format!("{} {}×{}", self.media_type, self.width, self.height)
    }
}
