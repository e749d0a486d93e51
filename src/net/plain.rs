//! Relays one plain HTTP request. Nothing after its body is passed on: the next request may be for
//! another host, which a company proxy would serve.

use std::io;

use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::net::tcp::WriteHalf;

use super::gate::Why;
use super::upstream::{self, Proxy};
use super::{Client, Routes, Server, proxy, pump};
use crate::policy::exit::Grant;
use crate::protocol::Host;
use crate::screen::scrub::{Scrubber, Values};

pub const MAX_HEADERS: usize = 200;
const MAX_HEAD: usize = 64 << 10;
/// These concern one hop only.
const OF_THE_HOP: [&str; 5] =
    ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];

pub struct Plain {
    method: String,
    authority: String,
    path: String,
    version: u8,
    headers: Vec<u8>,
    /// `None` for a body in chunks.
    length: Option<u64>,
}

impl Plain {
    pub fn of(request: &httparse::Request) -> Option<(Host, Self)> {
        let rest = request.path?.strip_prefix("http://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = Host::parse(authority, 80)?;
        let all = |name| values(request.headers, name).collect::<Vec<_>>();
        // A body whose end is in doubt could hide a second request.
        let length = match (&all("content-length")[..], &all("transfer-encoding")[..]) {
            ([], []) => Some(0),
            ([length], []) if !length.starts_with('+') => Some(length.parse().ok()?),
            ([], [coding])
                if coding.eq_ignore_ascii_case("chunked") && request.version == Some(1) =>
            {
                None
            }
            _ => return None,
        };
        let shown = host.to_string();
        let plain = Self {
            method: request.method?.to_owned(),
            authority: shown.strip_suffix(":80").unwrap_or(&shown).to_owned(),
            path: format!("{}{path}", if path.starts_with('/') { "" } else { "/" }),
            version: request.version?,
            headers: passed_on(request.headers),
            length,
        };
        Some((host, plain))
    }

    /// What is sent on. `login` is there for a proxy, though it may be empty.
    pub fn head(&self, login: Option<&str>) -> Vec<u8> {
        let Self { method, authority, path, version, headers, .. } = self;
        let origin = login.map(|_| format!("http://{authority}")).unwrap_or_default();
        let login = login.unwrap_or_default();
        let start =
            format!("{method} {origin}{path} HTTP/1.{version}\r\nHost: {authority}\r\n{login}");
        [start.as_bytes(), headers].concat()
    }

    pub async fn relay(
        self,
        mut client: Client,
        mut server: Server,
        proxy: Option<Proxy>,
        host: &Host,
        routes: &Routes,
    ) -> io::Result<()> {
        let login = proxy.as_ref().map(Proxy::authorization).unwrap_or_default();
        let (head, length) = (self.head(proxy.is_some().then_some(&login)), self.length);
        let (answers, mut requests) = pump::halves(&mut server);
        let mut body = BufReader::new(io::Cursor::new(client.buffer().to_vec()));
        let buffered = client.buffer().len();
        client.consume(buffered);
        let (reading, mut writing) = client.get_mut().split();
        let sending = async {
            let mut body = (&mut body).chain(BufReader::new(reading));
            requests.write_all(&head).await?;
            requests.flush().await?;
            // A server may answer without reading all of it.
            let _ = pass_body(&mut body, &mut requests, length).await;
            tokio::io::copy(&mut body, &mut tokio::io::sink()).await?;
            requests.shutdown().await?;
            std::future::pending().await
        };
        let answering = pass_answer(answers, &mut writing, &login, proxy.is_some());
        let passed = tokio::select! {
            sent = sending => sent,
            passed = answering => passed,
        };
        match (passed?, proxy) {
            (Err(error), proxy) => {
                let cause = proxy
                    .map_or_else(|| error.to_string(), |proxy| proxy.blame(&error).to_string());
                let trouble = routes.gate.note(Grant::Host(host.clone()), Why::Failed(cause));
                proxy::refuse(client, &trouble).await
            }
            _ => client.shutdown().await,
        }
    }
}

pub async fn pass_body(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    length: Option<u64>,
) -> io::Result<()> {
    if let Some(length) = length {
        return tokio::io::copy_buf(&mut from.take(length), to).await.map(drop);
    }
    loop {
        let Ok(httparse::Status::Complete((_, size))) =
            httparse::parse_chunk_size(&read_line(from).await?)
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        to.write_all(format!("{size:x}\r\n").as_bytes()).await?;
        if tokio::io::copy_buf(&mut from.take(size), to).await? < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        to.write_all(b"\r\n").await?;
        if size == 0 {
            return to.flush().await;
        }
        read_line(from).await?;
    }
}

/// The inner error is one that came before the answer, and that the client can still be told.
async fn pass_answer(
    mut from: pump::Source<'_>,
    to: &mut WriteHalf<'_>,
    login: &str,
    is_from_proxy: bool,
) -> io::Result<io::Result<()>> {
    // A proxy's error page, or its answer to TRACE, can quote our request.
    let secret = login.split_whitespace().last();
    let mut scrubber = Scrubber::starring(Values::of(secret.map(|it| ("login", it))).into());
    loop {
        let (status, head) = match read_head(&mut from).await.and_then(|head| closing(&head)) {
            Ok((407, _)) if is_from_proxy => return Ok(Err(upstream::refusal(407))),
            Ok(answer) => answer,
            Err(error) => return Ok(Err(error)),
        };
        to.write_all(&scrubber.finish(&head)).await?;
        if status >= 200 {
            break;
        }
    }
    if secret.is_none() {
        return pump::pour(from, to).await.map(Ok);
    }
    loop {
        let bytes = from.fill_buf().await?;
        let count = bytes.len();
        if count == 0 {
            return to.write_all(&scrubber.finish(&[])).await.map(Ok);
        }
        to.write_all(&scrubber.pass(bytes)).await?;
        from.consume(count);
    }
}

/// An answer's status, and its head as one that ends the connection.
fn closing(head: &[u8]) -> io::Result<(u16, Vec<u8>)> {
    let status = status_of(head)?;
    if status < 200 {
        return Ok((status, head.to_vec()));
    }
    let is_kept = |line: &&[u8]| {
        let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
        !line.trim_ascii().is_empty()
            && !OF_THE_HOP.iter().any(|hop| hop.as_bytes().eq_ignore_ascii_case(name))
    };
    let lines = head.split_inclusive(|byte| *byte == b'\n').filter(is_kept);
    Ok((status, lines.chain([&b"Connection: close\r\n\r\n"[..]]).flatten().copied().collect()))
}

fn passed_on(headers: &[httparse::Header]) -> Vec<u8> {
    let kept = headers
        .iter()
        .filter(|header| !OF_THE_HOP.iter().any(|hop| header.name.eq_ignore_ascii_case(hop)));
    kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat())
        .chain(*b"Connection: close\r\n\r\n")
        .collect()
}

/// A value that is not text reads as `?`, so that it still counts.
pub fn values<'a>(headers: &'a [httparse::Header], name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| str::from_utf8(header.value).unwrap_or("?").trim())
}

pub fn status_of(head: &[u8]) -> io::Result<u16> {
    let code = head.strip_prefix(b"HTTP/1.").and_then(|rest| rest.get(2..5));
    let status = code.and_then(|code| str::from_utf8(code).ok()?.parse().ok());
    status.ok_or_else(|| io::Error::other("its answer is not HTTP"))
}

pub async fn read_head(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while head.len() < MAX_HEAD {
        let line = read_line(from).await?;
        head.extend(&line);
        if line.trim_ascii().is_empty() {
            return Ok(head);
        }
    }
    Err(io::Error::other("its headers are too long"))
}

async fn read_line(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(MAX_HEAD as u64).read_until(b'\n', &mut line).await?;
    if line.ends_with(b"\n") {
        Ok(line)
    } else {
        Err(io::Error::other("it closed the connection without an answer"))
    }
}
