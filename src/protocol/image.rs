//! A picture for a model. It is part of a stored format.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: Arc<str>,
    pub width: usize,
    pub height: usize,
}

/// Why an image cannot be sent. The sentence is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ImageError {
    #[error(
        "the image is over 64 MB or 100 megapixels; make a smaller copy with a command, and read that"
    )]
    TooLarge,
    #[error("the image is damaged")]
    Damaged,
}

impl Image {
    /// Anthropic takes no longer side once a request has over 20 images.
    pub const MAX_SIDE: usize = 2000;

    /// Anthropic's limit is the lowest. It allows 5 MiB of base64.
    pub const MAX_BYTES: usize = 3_750_000;
    /// Of an image that is yet to be scaled.
    pub const MAX_FILE: usize = 64 << 20;
    const MAX_PIXELS: usize = 100_000_000;

    /// `None` unless the bytes start in a format that every provider takes.
    pub fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        match imagesize::image_type(bytes).ok()? {
            ImageType::Png => Some("image/png"),
            ImageType::Jpeg => Some("image/jpeg"),
            ImageType::Gif if bytes.contains(&0) => Some("image/gif"),
            ImageType::Webp => Some("image/webp"),
            _ => None,
        }
    }

    /// The image as it is, which may not fit a request. `None` if the bytes are no image.
    pub fn read(bytes: &[u8]) -> Option<Result<Self, ImageError>> {
        let media_type = Self::media_type_of(bytes)?;
        Some(match imagesize::blob_size(bytes) {
            _ if bytes.len() > Self::MAX_FILE => Err(ImageError::TooLarge),
            Ok(size) if size.width.saturating_mul(size.height) > Self::MAX_PIXELS => {
                Err(ImageError::TooLarge)
            }
            Ok(size) if size.width.min(size.height) > 0 => Ok(Self {
                media_type: media_type.to_owned(),
                base64: STANDARD.encode(bytes).into(),
                width: size.width,
                height: size.height,
            }),
            _ => Err(ImageError::Damaged),
        })
    }

    /// Whether every provider takes it.
    pub fn fits(&self) -> bool {
        self.width.max(self.height) <= Self::MAX_SIDE
            && self.base64.len() / 4 * 3 <= Self::MAX_BYTES
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// Such as `image/png 640×480`.
    pub fn label(&self) -> String {
        format!("{} {}×{}", self.media_type, self.width, self.height)
    }
}
