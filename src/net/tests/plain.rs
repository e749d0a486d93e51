//! Plain HTTP through the proxy, between a client and a server that the test plays byte by byte.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::net::gate::Gate;
use crate::net::streams::Client;
use crate::net::upstream::Upstream;
use crate::net::{Gateway, Setup, head};
use crate::policy::exit::Grant;
use crate::protocol::Host;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Both ends of one relayed request.
struct Ends {
    client: Client,
    server: Client,
    _gateway: Gateway,
}

impl Ends {
    /// Sends a request. `rest` is all that follows its first line and its login.
    async fn open(method: &str, path: &str, rest: &str) -> Self {
        let origin = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = Host::parse(&origin.local_addr().unwrap().to_string(), 80).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let setup = Setup {
            password: "pw".into(),
            gate: Gate::new(vec![Grant::Host(host.clone())], None, true),
            upstream: Upstream::default(),
            lender: std::sync::Arc::new(super::Fake(Vec::new(), Default::default())),
            bindings: Vec::new(),
            agent: None,
        };
        let gateway = Gateway::open(listener.into(), setup).unwrap();
        let login = "Proxy-Authorization: Basic YTpwdw==";
        let request = format!("{method} http://{host}{path} HTTP/1.1\r\n{login}\r\n{rest}");
        send(&mut client, &request).await;
        let (server, _) = soon(origin.accept()).await.unwrap();
        Self { client: BufReader::new(client), server: BufReader::new(server), _gateway: gateway }
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), work).await.expect("it took too long")
}

async fn send(to: &mut (impl AsyncWriteExt + Unpin), text: &str) {
    soon(to.write_all(text.as_bytes())).await.unwrap();
}

async fn read_head(from: &mut Client) -> String {
    String::from_utf8(soon(head::read(from)).await.unwrap()).unwrap()
}

async fn read_rest(from: &mut Client) -> String {
    let mut text = String::new();
    soon(from.read_to_string(&mut text)).await.unwrap();
    text
}

async fn expect(from: &mut Client, text: &str) {
    let mut bytes = vec![0; text.len()];
    soon(from.read_exact(&mut bytes)).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), text);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_second_request_never_follows_the_first() {
    let large = "x".repeat(30_000);
    for (framing, body) in [
        ("Content-Length: 0", ""),
        ("Content-Length: 30000", &large),
        ("Transfer-Encoding: chunked", "3\r\nabc\r\n0\r\n\r\n"),
    ] {
        let rest = format!("{framing}\r\n\r\n{body}GET http://b.test/ HTTP/1.1\r\n\r\n");
        let mut ends = Ends::open("POST", "/", &rest).await;
        ends.client.shutdown().await.unwrap();
        read_head(&mut ends.server).await;
        // The server sees the client close its side, and can still answer.
        assert_eq!(read_rest(&mut ends.server).await, body);
        send(&mut ends.server, OK).await;
        assert!(read_rest(&mut ends.client).await.ends_with("\r\n\r\nok"));
    }
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn the_headers_of_a_hop_end_there_and_the_others_keep_their_spelling() {
    let headers = "Host: b.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\nx-OWN: 1\r\n\r\n";
    let mut ends = Ends::open("GET", "?q=\"a\"", headers).await;
    let host = format!("Host: {}", ends.server.get_ref().local_addr().unwrap());
    let request = read_head(&mut ends.server).await;
    let mut lines: Vec<&str> = request.trim_end().lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["Connection: close", "GET /?q=%22a%22 HTTP/1.1", &host, "x-OWN: 1"]);

    send(&mut ends.server, "HTTP/1.1 200 Fine\r\nETag: 1\r\nConnection: keep-alive\r\n").await;
    send(&mut ends.server, "Content-Length: 0\r\nKeep-Alive: timeout=5\r\n\r\n").await;
    let expected = "HTTP/1.1 200 Fine\r\nETag: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    assert_eq!(read_rest(&mut ends.client).await, expected);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn both_bodies_stream_and_the_server_learns_when_the_client_leaves() {
    let mut ends =
        Ends::open("PUT", "/", "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n").await;
    assert!(read_head(&mut ends.client).await.starts_with("HTTP/1.1 100"));
    read_head(&mut ends.server).await;
    send(&mut ends.server, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n").await;
    read_head(&mut ends.client).await;
    for part in ["a", "b"] {
        send(&mut ends.client, part).await;
        expect(&mut ends.server, part).await;
        send(&mut ends.server, part).await;
        expect(&mut ends.client, part).await;
    }
    drop(ends.client);
    assert_eq!(read_rest(&mut ends.server).await, "");
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn an_answer_arrives_though_the_server_did_not_wait_for_the_request() {
    for answer in [OK, "HTTP/1.0 200 OK\r\n\r\nok"] {
        let mut ends = Ends::open("PUT", "/", "Content-Length: 8000000\r\n\r\n").await;
        send(&mut ends.server, answer).await;
        ends.server.shutdown().await.unwrap();
        send(&mut ends.client, &"x".repeat(8_000_000)).await;
        assert!(read_rest(&mut ends.client).await.ends_with("\r\n\r\nok"));
    }
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn the_client_is_told_why_there_is_no_answer() {
    for (answer, why) in [("", "without an answer"), ("SSH-2.0-x\r\n", "is not HTTP")] {
        let mut ends = Ends::open("GET", "/", "\r\n").await;
        read_head(&mut ends.server).await;
        send(&mut ends.server, answer).await;
        drop(ends.server);
        let told = read_rest(&mut ends.client).await;
        assert!(told.starts_with("HTTP/1.1 502") && told.contains(why), "{told}");
    }
}
