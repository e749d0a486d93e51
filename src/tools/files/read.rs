//! `read_file`: one bounded page of a file.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::encoding::{self, Text};
use crate::planner::View;
use crate::protocol::{Image, Seen};
use crate::secrets::scrub::Scrubbing;
use crate::text::counted;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::pictures;

const MAX_LINES: usize = 2000;
const MAX_PAGE: usize = 48_000;
const MAX_LINE: usize = 2000;
/// A larger file is streamed, and taken for UTF-8.
const MAX_DECODED: u64 = 4 << 20;

/// `note` gets the file's bytes, and whether the page shows them all.
pub fn page(
    request: &super::request::Read,
    view: &View,
    path: &Path,
    stop: &CancellationToken,
    note: &dyn Fn(&[u8], bool) -> Seen,
) -> Result<Outcome, Failure> {
    let shown = view.workspace.show(path);
    let unreadable = |error: io::Error| super::target::unreadable(&shown, &error);
    let mut file = super::target::open(view, path).map_err(unreadable)?;
    let mut start = Vec::new();
    file.by_ref().take(MAX_DECODED).read_to_end(&mut start).map_err(unreadable)?;
    if Image::media_type_of(&start).is_some() {
        let rest = Image::MAX_FILE as u64 + 1 - MAX_DECODED;
        file.by_ref().take(rest).read_to_end(&mut start).map_err(unreadable)?;
    }
    if let Some(picture) = pictures::outcome(&start) {
        return picture;
    }
    let is_all = (start.len() as u64) < MAX_DECODED;
    let mut has_raw_bytes;
    let text: Option<Box<dyn Read>> = if is_all {
        let decoded = Text::decode(&start);
        has_raw_bytes = decoded.as_ref().is_some_and(|it| it.has_raw_bytes);
        decoded.map(|decoded| Box::new(Cursor::new(decoded.into_bytes())) as _)
    } else {
        has_raw_bytes = str::from_utf8(without_cut_character(&start)).is_err();
        (!encoding::is_binary(&start)).then(|| Box::new(start.as_slice().chain(file)) as _)
    };
    let text = text.ok_or_else(|| {
        format!("{shown} is a binary file; look at it with a command such as file or xxd")
    })?;

    let mut lines = BufReader::with_capacity(64 << 10, Scrubbing::new(text));
    let first = request.offset.unwrap_or(1).max(1);
    let limit = request.limit.filter(|limit| *limit > 0).unwrap_or(MAX_LINES).min(MAX_LINES);
    let mut page = String::new();
    let mut number = 0;
    let mut count = 0;
    while let Some((line, cut)) = next_line(&mut lines, stop).map_err(unreadable)? {
        number += 1;
        if number < first {
            continue;
        }
        if count == limit || page.len() > MAX_PAGE {
            page.push_str(&format!("[the file goes on; read on with offset {number}]"));
            break;
        }
        let whole = if cut > 0 { without_cut_character(&line) } else { &line };
        let cut = cut + line.len() - whole.len();
        has_raw_bytes |= str::from_utf8(whole).is_err();
        let line =
            if has_raw_bytes { encoding::escaped(whole).into() } else { encoding::shown(whole) };
        let more =
            if cut > 0 { format!(" [{cut} more bytes in this line]") } else { String::new() };
        page.push_str(&format!("{number}\t{}{more}\n", line.strip_suffix('\r').unwrap_or(&line)));
        count += 1;
    }
    if has_raw_bytes {
        page.push_str(encoding::ESCAPES_NOTE);
    }
    let region = view.plan.at(path).1;
    if region.is_redacted_mask() || region.is_redacted_floor() {
        page.push_str("[shown less its secret values; the real file has them]");
    }
    let seen = if is_all { note(&start, count == number) } else { Seen::new() };
    match count {
        0 if number == 0 => Ok(Outcome { seen, ..Outcome::ok("[the file is empty]", "empty") }),
        0 => {
            Err(format!("offset {first} is past the end: {shown} has {}", counted(number, "line"))
                .into())
        }
        _ => Ok(Outcome { seen, ..Outcome::ok(page, counted(count, "line")) }),
    }
}

/// A cut can fall inside a character, whose first bytes would then pass for raw bytes.
fn without_cut_character(bytes: &[u8]) -> &[u8] {
    let broken = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    &bytes[..bytes.len() - broken]
}

/// The start of the next line, and how many bytes of it were passed over.
fn next_line(
    lines: &mut impl BufRead,
    stop: &CancellationToken,
) -> io::Result<Option<(Vec<u8>, usize)>> {
    let mut line = Vec::new();
    let mut length = 0;
    loop {
        if stop.is_cancelled() {
            return Err(io::Error::other("interrupted by the user"));
        }
        let buffer = lines.fill_buf()?;
        if buffer.is_empty() && length == 0 {
            return Ok(None);
        }
        let mut rest = buffer;
        let taken = rest.skip_until(b'\n')?;
        let ended = taken == 0 || buffer[taken - 1] == b'\n';
        let part = buffer[..taken].strip_suffix(b"\n").unwrap_or(&buffer[..taken]);
        line.extend(&part[..part.len().min(MAX_LINE - line.len())]);
        length += part.len();
        lines.consume(taken);
        if ended {
            let cut = length - line.len();
            return Ok(Some((line, cut)));
        }
    }
}
