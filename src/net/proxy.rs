//! Serves one connection to the proxy. Its first byte tells the protocol: SOCKS and our own go to
//! their modules, and HTTP is handled here, as a `CONNECT` tunnel or one plain request.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::bound::binding::Caller;
use super::plain::Plain;
use super::refusal::{answer, refuse};
use super::route::Manner;
use super::routes::Routes;
use super::streams::Client;
use super::{head, own, socks};
use crate::protocol::Host;

pub(super) struct Request {
    pub host: Host,
    password: Vec<u8>,
    caller: Caller,
    /// `None` for a tunnel.
    pub plain: Option<Plain>,
}

pub async fn serve(client: TcpStream, routes: Arc<Routes>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut is_known = false;
    loop {
        match client.fill_buf().await?.first() {
            None => return Ok(()),
            Some(&own::MARK) => match own::purpose(&mut client, &routes).await? {
                own::Purpose::Proxy => is_known = true,
                purpose => return own::serve(client, routes, purpose).await,
            },
            Some(&socks::VERSION) => return socks::server::serve(client, &routes, is_known).await,
            Some(_) => return serve_http(client, &routes, is_known).await,
        }
    }
}

async fn serve_http(mut client: Client, routes: &Routes, is_known: bool) -> io::Result<()> {
    let head = head::read(&mut client).await?;
    let Some(request) = parse(&head) else {
        return answer(client, 400, "Bad Request", "this is not a valid request for a proxy").await;
    };
    if !(is_known || routes.is_password(&request.password)) {
        return answer(
            client,
            407,
            "Proxy Authentication Required",
            "use the login in HTTPS_PROXY",
        )
        .await;
    }
    // A company proxy is asked for a tunnel where we speak to the host ourselves.
    let is_relayed = request.plain.is_some() && !routes.swaps_in_plain(&request.host);
    let manner = if is_relayed { Manner::Plain } else { Manner::Tunnel };
    match (routes.reach(&request.host, manner, client.get_ref()).await, request.plain) {
        (Err(trouble), _) => refuse(client, &trouble).await,
        (Ok((server, None)), Some(_)) if routes.swaps_in_plain(&request.host) => {
            routes.swap_in_plain(head, client, server, &request.host).await
        }
        (Ok((server, proxy)), Some(plain)) => {
            plain.relay(client, server, proxy, &request.host, routes).await
        }
        (Ok((server, _)), None) => {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
            routes.join(client, server, &request.host, request.caller).await
        }
    }
}

pub(super) fn parse(head: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; head::MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head).ok().filter(httparse::Status::is_complete)?;
    let login = head::values(parsed.headers, "proxy-authorization")
        .find_map(|value| STANDARD.decode(value.split_once(' ')?.1.trim()).ok())
        .unwrap_or_default();
    let mut fields = login.splitn(2, |byte| *byte == b':');
    let is_borrower = fields.next() == Some(own::BORROWER.as_bytes());
    let caller = if is_borrower { Caller::Borrower } else { Caller::Other };
    let (host, plain) = match parsed.method? {
        "CONNECT" => (Host::parse(parsed.path?, 443)?, None),
        _ => Plain::of(&parsed, head).map(|(host, plain)| (host, Some(plain)))?,
    };
    Some(Request { host, password: fields.next().unwrap_or_default().to_vec(), caller, plain })
}
