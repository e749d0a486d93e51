//! An image as a tool's result.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};

use super::outcome::{Failure, Outcome};
use crate::protocol::{Image, ImageError};
use crate::secrets::scrub;

/// Only sheer noise needs more than the first.
const JPEG_QUALITIES: [u8; 3] = [90, 70, 40];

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
    if image.fits() {
        return Ok(image);
    }
    let scaled = scale(bytes).map_err(|_| ImageError::Damaged)?;
    let encode = |write: &dyn Fn(&mut Vec<u8>) -> ImageResult<()>| {
        let mut bytes = Vec::new();
        write(&mut bytes).map_err(|_| ImageError::Damaged)?;
        Image::read(&bytes).unwrap_or(Err(ImageError::Damaged))
    };
    // A screenshot's text stays sharp as a PNG, and a photograph is too large as one.
    if image.media_type != "image/jpeg" {
        let png = encode(&|bytes| scaled.write_to(Cursor::new(bytes), ImageFormat::Png))?;
        if png.fits() {
            return Ok(png);
        }
    }
    let opaque = scaled.to_rgb8();
    for quality in JPEG_QUALITIES {
        let jpeg = encode(&|bytes| {
            opaque.write_with_encoder(JpegEncoder::new_with_quality(bytes, quality))
        })?;
        if jpeg.fits() {
            return Ok(jpeg);
        }
    }
    Err(ImageError::TooLarge)
}

fn scale(bytes: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    // One pixel format, so that the binary holds the scaling code once.
    let whole = DynamicImage::from_decoder(decoder)?.into_rgba8();
    let longest = u64::from(whole.width().max(whole.height()));
    let side = longest.min(Image::MAX_SIDE as u64);
    let shrunk = |length: u32| (u64::from(length) * side / longest).max(1) as u32;
    let mut small = DynamicImage::from(match side < longest {
        true => image::imageops::thumbnail(&whole, shrunk(whole.width()), shrunk(whole.height())),
        false => whole,
    });
    small.apply_orientation(orientation);
    Ok(small)
}
