//! The numbers and ids that git's binary formats share.
//!
//! Each `take` function removes a value from the front of a slice, or gives `None` if the slice
//! is too short. Numbers of a fixed width are big-endian.

pub const SHA1_LENGTH: usize = 20;
pub const SHA256_LENGTH: usize = 32;

pub fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Option<&'a [u8]> {
    bytes.split_off(..length)
}

/// A number of `width` bytes, at most eight.
pub fn take_number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(take(bytes, width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// As `take_number`, for a length or a position.
pub fn take_size(bytes: &mut &[u8], width: usize) -> Option<usize> {
    take_number(bytes, width)?.try_into().ok()
}

/// A varint has seven bits a byte, high bits first, and the top bit set in all bytes but the last.
/// Each continuation also adds one, so a number has only one spelling: `80 00` is 128.
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0u64;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(u64::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

/// As `take_varint`, for a length.
pub fn take_varint_size(bytes: &mut &[u8]) -> Option<usize> {
    take_varint(bytes)?.try_into().ok()
}

/// A varint length, and that many bytes.
pub fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_varint_size(bytes)?;
    take(bytes, length)
}

/// The low `width` bytes of a number.
pub fn put_number(out: &mut Vec<u8>, number: u64, width: usize) {
    out.extend(&number.to_be_bytes()[8 - width..]);
}

pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    let start = out.len();
    out.push(value as u8 & 0x7f);
    while value >= 128 {
        value = value / 128 - 1;
        out.push(value as u8 | 0x80);
    }
    out[start..].reverse();
}

pub fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    put_varint(out, string.len() as u64);
    out.extend(string);
}

/// How many bytes two names share at their start.
pub fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// The bytes of an object id. `None` unless it is `id_length` bytes in hex.
pub fn parse_id(hex: &[u8], id_length: usize) -> Option<Vec<u8>> {
    if hex.len() != id_length * 2 {
        return None;
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    hex.chunks(2).map(|pair| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8)).collect()
}

/// The bytes of an id of either hash. `None` for the id of zeros too, which names no object.
pub fn object_id(hex: &[u8]) -> Option<Vec<u8>> {
    parse_id(hex, SHA1_LENGTH).or_else(|| parse_id(hex, SHA256_LENGTH)).filter(|id| !is_null(id))
}

/// Git writes an id of zeros for "no object", and for a checksum that it skipped.
pub fn is_null(id: &[u8]) -> bool {
    id.iter().all(|byte| *byte == 0)
}
