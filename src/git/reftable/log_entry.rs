//! One reflog entry, as the value of a log record and as a line of `.git/logs/<name>`.
//!
//! ```text
//! <old id> <new id> <name> <<email>> <seconds> <zone>[\t<message>]\n
//! ```

use crate::git::encoding::{
    is_null, parse_id, put_string, put_varint, take, take_number, take_string, take_varint,
};
use crate::git::hex;

/// A line with no message has no tab, unless `git reflog expire` rewrote it. A record keeps the
/// two apart by this message, which git never writes itself because it trims messages.
const TAB_ONLY: &[u8] = b" ";

#[derive(Default)]
pub struct LogEntry<'a> {
    old_id: Vec<u8>,
    new_id: Vec<u8>,
    name: &'a [u8],
    email: &'a [u8],
    seconds: u64,
    /// The digits of the offset from UTC as a number: -230 for `-0230`.
    zone: i16,
    /// Without the newline that ends it in a record.
    message: &'a [u8],
}

impl<'a> LogEntry<'a> {
    /// The record by which git says that a log exists although it has no entry.
    pub fn marker(id_length: usize) -> Self {
        Self { old_id: vec![0; id_length], new_id: vec![0; id_length], ..Self::default() }
    }

    pub fn is_marker(&self) -> bool {
        is_null(&self.old_id) && is_null(&self.new_id) && self.name.is_empty()
    }

    pub fn take_value(bytes: &mut &'a [u8], id_length: usize) -> Option<Self> {
        Some(Self {
            old_id: take(bytes, id_length)?.to_vec(),
            new_id: take(bytes, id_length)?.to_vec(),
            name: take_string(bytes)?,
            email: take_string(bytes)?,
            seconds: take_varint(bytes)?,
            zone: take_number(bytes, 2)? as i16,
            message: take_string(bytes).map(|text| text.strip_suffix(b"\n").unwrap_or(text))?,
        })
    }

    /// The value of a record, with the message cut so that it takes at most `limit` bytes.
    pub fn to_value(&self, limit: usize) -> Option<Vec<u8>> {
        let mut value = [&self.old_id[..], &self.new_id].concat();
        put_string(&mut value, self.name);
        put_string(&mut value, self.email);
        put_varint(&mut value, self.seconds);
        value.extend(self.zone.to_be_bytes());
        // The message's length takes up to four bytes, and its newline one.
        let room = limit.checked_sub(value.len() + 5)?;
        let message = self.message.get(..room).unwrap_or(self.message);
        put_string(&mut value, &[message, b"\n"].concat());
        Some(value)
    }

    pub fn parse_line(line: &'a [u8], id_length: usize) -> Option<Self> {
        let mut rest = line.strip_suffix(b"\n").filter(|line| !line.contains(&0))?;
        let old_id = parse_id(take_until(&mut rest, b" ")?, id_length)?;
        let new_id = parse_id(take_until(&mut rest, b" ")?, id_length)?;
        let name = take_until(&mut rest, b" <")?;
        let email = take_until(&mut rest, b"> ")?;
        let seconds = parse_number(take_until(&mut rest, b" ")?)?;
        let (zone, message) = match take_until(&mut rest, b"\t") {
            Some(zone) if rest.is_empty() => (zone, TAB_ONLY),
            Some(zone) => (zone, rest),
            None => (rest, &[][..]),
        };
        Some(Self { old_id, new_id, name, email, seconds, zone: parse_number(zone)?, message })
    }

    /// Bytes that would end a field early become `?`, so a record cannot forge a second line.
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = format!("{} {} ", hex(&self.old_id), hex(&self.new_id)).into_bytes();
        put_without(&mut line, self.name, b"\0\n<>");
        line.extend(b" <");
        put_without(&mut line, self.email, b"\0\n<>");
        line.extend(format!("> {} {:+05}", self.seconds, self.zone).bytes());
        if !self.message.is_empty() {
            line.push(b'\t');
        }
        if self.message != TAB_ONLY {
            put_without(&mut line, self.message, b"\0\n");
        }
        line.push(b'\n');
        line
    }
}

/// Takes the text before `separator`, and drops the separator.
fn take_until<'a>(text: &mut &'a [u8], separator: &[u8]) -> Option<&'a [u8]> {
    let field = take(text, memchr::memmem::find(text, separator)?)?;
    take(text, separator.len())?;
    Some(field)
}

fn parse_number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn put_without(line: &mut Vec<u8>, field: &[u8], forbidden: &[u8]) {
    line.extend(field.iter().map(|byte| if forbidden.contains(byte) { b'?' } else { *byte }));
}
