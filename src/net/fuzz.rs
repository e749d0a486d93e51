//! What must hold for any request to the proxy, and any host name.

use super::proxy;
use crate::protocol::Host;

/// What is sent on is one request, for the host that was decided, without our password.
pub fn request(bytes: &[u8]) {
    let Some(request) = proxy::parse(bytes) else { return };
    let Some(head) = request.plain.map(|plain| plain.head(Some(""))) else { return };
    let mut headers = [httparse::EMPTY_HEADER; 2 * super::plain::MAX_HEADERS];
    let mut sent = httparse::Request::new(&mut headers);
    assert_eq!(sent.parse(&head), Ok(httparse::Status::Complete(head.len())));
    assert_eq!(super::plain::values(sent.headers, "proxy-authorization").count(), 0);
    let named: Vec<_> = super::plain::values(sent.headers, "host").collect();
    assert_eq!(Vec::from_iter(named.iter().map(|it| Host::parse(it, 80))), [Some(request.host)]);
}

/// The name that the user is shown is the one that is dialled.
pub fn host(bytes: &[u8]) {
    let Some(host) = Host::parse(&String::from_utf8_lossy(bytes), 443) else { return };
    let shown = host.to_string();
    assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()));
    assert_eq!(Host::parse(&shown, 1), Some(host));
}
