//! The fuzz targets for a request to the proxy or the SSH agent, and for a host's name.

use std::io::Cursor;

use tokio::io::AsyncReadExt;

pub use super::agent::fuzz::message as ssh_agent;
use super::{head, proxy};
use crate::protocol::Host;

/// What is sent on is one request, for the host that was decided, without our password.
pub fn request(bytes: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let Some((host, sent)) = runtime.block_on(relayed(bytes)) else { return };
    let mut headers = [httparse::EMPTY_HEADER; 2 * head::MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let body = &sent[parsed.parse(&sent).unwrap().unwrap()..];
    let values = |name| head::values(parsed.headers, name).collect::<Vec<_>>();
    assert!(values("proxy-authorization").is_empty());
    assert_eq!(Vec::from_iter(values("host").iter().map(|it| Host::parse(it, 80))), [Some(host)]);
    if values("transfer-encoding").is_empty() {
        assert!(body.len() <= values("content-length").first().map_or(0, |it| it.parse().unwrap()));
    }
}

/// The host that is decided for a client that sends `bytes`, and all that its server then gets.
async fn relayed(mut bytes: &[u8]) -> Option<(Host, Vec<u8>)> {
    let request = proxy::parse(&head::read(&mut bytes).await.ok()?)?;
    let plain = request.plain?;
    let client = tokio::io::join(Cursor::new(bytes), tokio::io::sink());
    let (ours, mut server) = tokio::io::duplex(1 << 10);
    let receiving = async move {
        let mut sent = Vec::new();
        server.read_to_end(&mut sent).await.unwrap();
        sent
    };
    let (_, sent) = tokio::join!(plain.exchange(client, async {}, ours, None), receiving);
    // A broken body can end the exchange before all of the head is sent.
    memchr::memmem::find(&sent, b"\r\n\r\n").map(|_| (request.host, sent.clone()))
}

/// The name that the user is shown is the one that is dialled.
pub fn host(bytes: &[u8]) {
    let Some(host) = Host::parse(&String::from_utf8_lossy(bytes), 443) else { return };
    let shown = host.to_string();
    assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()));
    assert_eq!(Host::parse(&shown, 1), Some(host));
}
