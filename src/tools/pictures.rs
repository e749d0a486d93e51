//! An image as a tool's result.

use super::outcome::{Failure, Outcome};
use crate::protocol::Image;
use crate::secrets::scrub;

/// `None` if the bytes are no image.
pub fn read(bytes: &[u8]) -> Option<Result<Image, String>> {
    Some(Image::read(bytes)?.map_err(|error| error.to_string()).and_then(|image| {
        match scrub::known().are_in(bytes) {
            true => Err("the image's file holds a secret's value, so it is not shown".to_owned()),
            false => Ok(image),
        }
    }))
}

pub fn outcome(bytes: &[u8]) -> Option<Result<Outcome, Failure>> {
    Some(read(bytes)?.map_err(Failure::from).map(|image| {
        let outcome = Outcome::ok(format!("[{}]", image.label()), image.label());
        Outcome { images: vec![image], ..outcome }
    }))
}
