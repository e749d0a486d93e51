//! Address checks and waiting, against a made-up internet. Nothing is dialled.

mod plain;

use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;

use super::streams::{Client, Server};
use super::{head, internet, lending, socks, *};
use crate::policy::environment::Variables;
use crate::policy::exit::Grant;
use crate::policy::why::Denial;
use crate::protocol::Host;
use crate::sync::lock;

/// Every name has these addresses. It logs each lookup and dial.
struct Fake(Vec<IpAddr>, Arc<Mutex<Vec<String>>>);

impl internet::Internet for Fake {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        lock(&self.1).push(name.to_owned());
        std::future::ready(Ok(self.0.clone())).boxed()
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Server>> {
        lock(&self.1).push(address.to_string());
        let (ours, mut theirs) = tokio::io::duplex(64);
        tokio::spawn(async move {
            let (mut reading, mut writing) = tokio::io::split(&mut theirs);
            tokio::io::copy(&mut reading, &mut writing).await
        });
        std::future::ready(Ok(Server::Right(Box::new(ours)))).boxed()
    }
}

impl lending::Lender for Fake {
    fn lend(&self, _: &lending::Loan, _: &CancellationToken) -> lending::Answer {
        Err("it has none".into())
    }
}

struct Bench {
    gateway: Gateway,
    address: SocketAddr,
    exit_queue: UnboundedReceiver<ExitRequest>,
    log: Arc<Mutex<Vec<String>>>,
}

fn host(text: &str) -> Grant {
    Grant::Host(Host::parse(text, 443).unwrap())
}

impl Bench {
    fn new(granted: &[&str], addresses: &[&str]) -> Self {
        Self::behind(Upstream::default(), granted, addresses)
    }

    fn behind(upstream: Upstream, granted: &[&str], addresses: &[&str]) -> Self {
        Self::with(upstream, None, granted, addresses)
    }

    fn with(
        upstream: Upstream,
        pass: Option<Arc<InstallPass>>,
        granted: &[&str],
        addresses: &[&str],
    ) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let log = Arc::default();
        let fake =
            || Fake(addresses.iter().map(|text| text.parse().unwrap()).collect(), Arc::clone(&log));
        let (mut exit_requests, exit_queue) = ExitRequests::new();
        exit_requests.install_pass = pass;
        let gate =
            Gate::new(granted.iter().copied().map(host).collect(), Some(exit_requests), true);
        let setup = Setup {
            password: "pw".into(),
            gate,
            upstream,
            lender: Arc::new(fake()),
            bindings: Vec::new(),
            agent: None,
        };
        let gateway = Gateway::open_to(Box::new(fake()), listener.into(), setup).unwrap();
        Self { gateway, address, exit_queue, log }
    }

    async fn connect(&self, host: &str) -> Client {
        let mut client = TcpStream::connect(self.address).await.unwrap();
        let request =
            format!("CONNECT {host} HTTP/1.1\r\nProxy-Authorization: Basic YTpwdw==\r\n\r\n");
        client.write_all(request.as_bytes()).await.unwrap();
        BufReader::new(client)
    }

    async fn exit_request(&mut self, for_host: &str) -> ExitRequest {
        let exit_request = self.exit_queue.recv().await.unwrap();
        assert_eq!(exit_request.exit.grant, host(for_host));
        exit_request
    }
}

async fn status(client: &mut Client) -> u16 {
    head::status_of(&head::read(client).await.unwrap()).unwrap()
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn only_the_checked_address_is_dialled_and_it_ends_with_the_call() {
    let bench = Bench::new(&["a.test"], &["10.0.0.1", "::ffff:127.0.0.1", "203.0.113.9"]);
    let mut client = bench.connect("A.test.:443").await;
    assert_eq!(status(&mut client).await, 200);
    assert_eq!(*lock(&bench.log), ["a.test", "203.0.113.9:443"]);
    client.write_all(b"x").await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), b'x');
    drop(bench);
    assert!(client.fill_buf().await.unwrap().is_empty());
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn only_the_supervisor_opens_an_installs_pass_and_its_tunnels_end_with_it() {
    let terms = Terms { steering: Steering::Project, ..Terms::default() };
    let pass = Arc::new(InstallPass::new(terms).unwrap());
    let mut bench = Bench::with(Upstream::default(), Some(pass.clone()), &[], &["203.0.113.9"]);
    pass.advance("a guess", Stage::Installing);
    let _early = bench.connect("early.test").await;
    assert!(!bench.exit_request("early.test").await.is_by_pass);

    pass.advance(&pass.key, Stage::Installing);
    let mut client = bench.connect("a.test").await;
    let exit_request = bench.exit_request("a.test").await;
    assert!(exit_request.is_by_pass);
    exit_request.answer.send(Ok(())).unwrap();
    assert_eq!(status(&mut client).await, 200);

    pass.advance(&pass.key, Stage::Over);
    assert!(client.fill_buf().await.unwrap().is_empty());
    pass.advance(&pass.key, Stage::Installing);
    let _late = bench.connect("a.test").await;
    assert!(!bench.exit_request("a.test").await.is_by_pass);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_refused_name_is_never_looked_up() {
    let mut bench = Bench::new(&[], &["203.0.113.9"]);
    let mut client = bench.connect("a.test").await;
    bench
        .exit_request("a.test")
        .await
        .answer
        .send(Err(Denial::Because("no\r\nX: y".into())))
        .unwrap();
    assert!(!head::read(&mut client).await.unwrap().windows(3).any(|part| part == b"\nX:"));
    assert_eq!(status(&mut bench.connect("a.test").await).await, 403);
    assert!(lock(&bench.log).is_empty() && bench.exit_queue.is_empty());
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_private_address_is_asked_about_unless_it_is_named() {
    for private in ["10.0.0.1", "169.254.0.1", "127.0.0.1", "fe80::1", "64:ff9b::a00:1", "0.0.0.0"]
    {
        let named = Host::at(private.parse().unwrap(), 443).to_string();
        for (answer, expected) in [(Err(Denial::Because("no".into())), 403), (Ok(()), 200)] {
            let mut bench = Bench::new(&["a.test"], &[private]);
            let mut client = bench.connect("a.test").await;
            let exit_request = bench.exit_request(&named).await;
            assert_eq!(exit_request.leads_from.map(Grant::Host), Some(host("a.test")));
            exit_request.answer.send(answer).unwrap();
            assert_eq!(status(&mut client).await, expected);
            assert_eq!(lock(&bench.log).contains(&named), expected == 200);
        }
        let bench = Bench::new(&["a.test", &named], &[private]);
        assert_eq!(status(&mut bench.connect("a.test").await).await, 200);
    }
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn behind_a_company_proxy_any_private_address_is_asked_about() {
    let mut variables = Variables::default();
    variables.set("ALL_PROXY", "socks5h://203.0.113.1");
    let mut bench =
        Bench::behind(Upstream::of(&variables), &["a.test"], &["203.0.113.9", "10.0.0.1"]);
    let mut client = bench.connect("a.test").await;
    drop(bench.exit_request("10.0.0.1").await);
    assert_eq!(status(&mut client).await, 403);
    assert_eq!(*lock(&bench.log), ["a.test"]);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_socks_proxy_is_spoken_to_with_its_login() {
    let bench = Bench::new(&["a.test"], &["203.0.113.9"]);
    for (password, name, works) in [("pw", "a.test", true), ("wrong", "a.test", false)] {
        let mut server = Server::Left(TcpStream::connect(bench.address).await.unwrap());
        let connected =
            socks::connect(&mut server, &Host::new(name, 443).unwrap(), Some(("a", password)))
                .await;
        assert_eq!(connected.is_ok(), works);
    }
    assert_eq!(*lock(&bench.log), ["a.test", "203.0.113.9:443"]);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_request_ends_with_its_last_client() {
    let mut bench = Bench::new(&[], &[]);
    let client = bench.connect("0x7f.1:80").await;
    let mut exit_request = bench.exit_request("127.0.0.1:80").await;
    assert!(bench.gateway.gate().is_waiting());
    drop(client);
    exit_request.answer.closed().await;
    assert!(!bench.gateway.gate().is_waiting());
    assert_eq!(bench.gateway.gate().traffic().troubles[0].why, Why::GaveUp);
    let _again = bench.connect("2130706433:80").await;
    bench.exit_request("127.0.0.1:80").await;
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn only_so_many_hosts_wait() {
    let mut bench = Bench::new(&[], &[]);
    let mut waiting = Vec::new();
    for name in (0..gate::MAX_PENDING).map(|number| format!("h{number}.test")) {
        waiting.push((bench.connect(&name).await, bench.exit_request(&name).await));
    }
    assert_eq!(status(&mut bench.connect("one-more.test").await).await, 403);
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn a_body_whose_end_is_in_doubt_is_refused() {
    let bench = Bench::new(&["a.test:80"], &["203.0.113.9"]);
    let send = async |rest: &str| {
        let mut client = TcpStream::connect(bench.address).await.unwrap();
        let head = "POST http://a.test HTTP/1.1\r\nProxy-Authorization: Basic YTpwdw==\r\n";
        client.write_all(format!("{head}{rest}").as_bytes()).await.unwrap();
        status(&mut BufReader::new(client)).await
    };
    assert_eq!(send("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n").await, 400);
    assert_eq!(send("Content-Length: 1\r\nContent-Length: 2\r\n\r\n").await, 400);
    assert_eq!(send("Content-Length: +1\r\n\r\n").await, 400);
    assert_eq!(send("Transfer-Encoding: gzip, chunked\r\n\r\n").await, 400);
}
