//! An image as a tool's result.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};

use super::outcome::{Failure, Outcome};
use crate::protocol::{Image, ImageError};
use crate::secrets::scrub;

const JPEG_QUALITY: u8 = 90;

/// `None` if the bytes are no image.
pub fn read(bytes: &[u8]) -> Option<Result<Image, Failure>> {
    let image = Image::read(bytes)?;
    if scrub::known().are_in(bytes) {
        return Some(Err(Failure::error(
            "the image's file holds a secret's value, so it is not shown",
        )));
    }
    Some(image.and_then(|image| fitted(image, bytes)).map_err(Failure::error))
}

pub fn outcome(bytes: &[u8]) -> Option<Result<Outcome, Failure>> {
    let size = imagesize::blob_size(bytes).ok();
    Some(read(bytes)?.map(|image| {
        let label = match size
            .filter(|size| size.width != image.width || size.height != image.height)
        {
            Some(size) => format!("{}, scaled from {}×{}", image.label(), size.width, size.height),
            None => image.label(),
        };
        Outcome { images: vec![image], ..Outcome::ok(format!("[{label}]"), label) }
    }))
}

/// An image is scaled before it is first sent, since changing it later would empty the provider's cache.
fn fitted(image: Image, bytes: &[u8]) -> Result<Image, ImageError> {
    if image.width.max(image.height) <= Image::MAX_SIDE {
        return Ok(image);
    }
    let scaled = scale(bytes).map_err(|_| ImageError::Damaged)?;
    let encode = |write: &dyn Fn(&mut Vec<u8>) -> ImageResult<()>| {
        let mut bytes = Vec::new();
        write(&mut bytes).map_err(|_| ImageError::Damaged)?;
        Image::read(&bytes).unwrap_or(Err(ImageError::Damaged))
    };
    let as_jpeg = || {
        encode(&|bytes| {
            scaled.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(bytes, JPEG_QUALITY))
        })
    };
    if image.media_type == "image/jpeg" {
        return as_jpeg();
    }
    // A screenshot's text stays sharp as a PNG, and a photograph is too large as one.
    encode(&|bytes| scaled.write_to(Cursor::new(bytes), ImageFormat::Png)).or_else(|_| as_jpeg())
}

fn scale(bytes: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let side = Image::MAX_SIDE as u32;
    // One pixel format, so that the binary holds the scaling code once.
    let whole = DynamicImage::from_decoder(decoder)?.into_rgba8();
    let shrunk = |length: u32| (length * side / whole.width().max(whole.height())).max(1);
    let small = image::imageops::thumbnail(&whole, shrunk(whole.width()), shrunk(whole.height()));
    let mut small = DynamicImage::from(small);
    small.apply_orientation(orientation);
    Ok(small)
}
