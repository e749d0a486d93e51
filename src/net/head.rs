//! Reads the head of an HTTP message and no byte beyond it, so that the socket can go on as a
//! tunnel or be handed to hyper.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub const MAX_HEADERS: usize = 200;
const MAX_HEAD: usize = 64 << 10;

pub async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while head.len() < MAX_HEAD {
        let start = head.len();
        from.take(MAX_HEAD as u64).read_until(b'\n', &mut head).await?;
        if !head[start..].ends_with(b"\n") {
            return Err(io::Error::other("it closed the connection without an answer"));
        }
        if head[start..].trim_ascii().is_empty() {
            return Ok(head);
        }
    }
    Err(io::Error::other("its headers are too long"))
}

pub fn status_of(head: &[u8]) -> io::Result<u16> {
    let code = head.strip_prefix(b"HTTP/1.").and_then(|rest| rest.get(2..5));
    let status = code.and_then(|code| str::from_utf8(code).ok()?.parse().ok());
    status.ok_or_else(|| io::Error::other("its answer is not HTTP"))
}

/// A value that is not text reads as `?`, so that it still counts.
pub fn values<'a>(headers: &'a [httparse::Header], name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| str::from_utf8(header.value).unwrap_or("?").trim())
}
