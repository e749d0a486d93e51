//! Relays one plain HTTP request with hyper, once `proxy` has decided its host. Nothing after its
//! body is passed on: the next request may be for another host, which a company proxy would serve.

use std::error::Error;
use std::io::{self, Cursor};
use std::os::fd::AsFd;
use std::sync::Mutex;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::answer::{self, Answer};
use super::gate::Why;
use super::routes::Routes;
use super::server_side::ServerSide;
use super::streams::{Client, Stream};
use super::upstream::{self, Proxy};
use super::{head, refusal};
use crate::diagnostics::OrLog;
use crate::policy::exit::Grant;
use crate::protocol::Host;
use crate::secrets::scrub::Values;
use crate::sync::lock;

/// These headers concern one hop only. hyper answers `Expect` itself, and without `Trailer` it
/// passes on no trailers.
const OF_THE_HOP: [&str; 6] =
    ["keep-alive", "proxy-connection", "proxy-authorization", "upgrade", "expect", "trailer"];
/// curl sends these in a URL as they were typed, and hyper takes them only encoded.
const NOT_IN_URI: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');
const MAX_ANSWER_HEADERS: usize = 1000;

/// A request whose head has been read and checked.
pub struct Plain {
    /// The head for hyper to read. Its URL names the host in the spelling that was decided.
    head: Vec<u8>,
    authority: HeaderValue,
}

/// Why a request got no answer. The client has been sent none, and so can still be told.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoAnswer {
    #[error("it closed the connection without an answer")]
    Closed,
    #[error("its answer is not HTTP")]
    NotHttp,
    #[error("its headers are too long")]
    TooLong,
    #[error("{}", upstream::refusal(407))]
    LoginRefused,
    #[error("{0}")]
    Broken(String),
}

impl From<hyper::Error> for NoAnswer {
    fn from(error: hyper::Error) -> Self {
        if error.is_parse_too_large() {
            Self::TooLong
        } else if error.is_parse() {
            Self::NotHttp
        } else if error.is_incomplete_message() || error.is_canceled() {
            Self::Closed
        } else {
            Self::Broken(crate::problem::causes(&error))
        }
    }
}

impl Plain {
    /// `request` is the parse of `head`. `None` if it is not fit to be relayed.
    pub fn of(request: &httparse::Request, head: &[u8]) -> Option<(Host, Self)> {
        let rest = request.path?.strip_prefix("http://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = Host::parse(authority, 80)?;
        // A body whose end is in doubt could hide a second request.
        let all = |name| head::values(request.headers, name).collect::<Vec<_>>();
        match (&all("content-length")[..], &all("transfer-encoding")[..]) {
            ([] | [_], []) => {}
            ([], [coding]) if coding.eq_ignore_ascii_case("chunked") => {}
            _ => return None,
        }
        let shown = host.to_string();
        let authority = shown.strip_suffix(":80").unwrap_or(&shown);
        let path = utf8_percent_encode(path.strip_prefix('/').unwrap_or(path), NOT_IN_URI);
        let url: Uri = format!("http://{authority}/{path}").parse().ok()?;
        let first_line = format!("{} {url} HTTP/1.{}\r\n", request.method?, request.version?);
        let headers = head.trim_ascii_start().splitn(2, |byte| *byte == b'\n').nth(1)?;
        let head = [first_line.as_bytes(), headers].concat();
        Some((host, Self { head, authority: authority.parse().ok()? }))
    }

    /// `server` leads to `proxy` if there is one, and else to `host`.
    pub async fn relay(
        self,
        mut client: Client,
        server: impl Stream,
        proxy: Option<Proxy>,
        host: &Host,
        routes: &Routes,
    ) -> io::Result<()> {
        // hyper stops reading at the request's end, so a second handle waits for the client's.
        let mut rest = TcpStream::from_std(client.get_ref().as_fd().try_clone_to_owned()?.into())?;
        let client_closes = async {
            tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.or_log();
        };
        if let Err(why) = self.exchange(&mut client, client_closes, server, proxy.as_ref()).await {
            let mut error = io::Error::other(why);
            if let Some(proxy) = proxy {
                error = proxy.blame(&error);
            }
            let why = Why::Failed(error.to_string());
            return refusal::refuse(client, &routes.gate.note(Grant::Host(host.clone()), why))
                .await;
        }
        client.shutdown().await?;
        // To close on an unread body would reset the connection, and lose the answer.
        tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
    }

    /// Passes the request and its answer. `client_closes` is first polled after the request's body.
    pub async fn exchange(
        &self,
        client: impl Stream,
        client_closes: impl Future<Output = ()>,
        server: impl Stream,
        proxy: Option<&Proxy>,
    ) -> Result<(), NoAnswer> {
        let body_passed = CancellationToken::new();
        let client_closed = CancellationToken::new();
        let (sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_ANSWER_HEADERS)
            .handshake(TokioIo::new(ServerSide::new(server, client_closed.clone())))
            .await?;
        let sender = Mutex::new(Some(sender));
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let sender = lock(&sender).take();
            let on_drop = body_passed.clone().drop_guard();
            // hyper drops the body, and with it this guard, when it has taken the last of it.
            let request = self.for_server(request, proxy).map(|body| {
                body.map_err(move |error| {
                    let _held = &on_drop;
                    error
                })
            });
            async move {
                let answer = sender.ok_or(NoAnswer::Closed)?.send_request(request).await?;
                for_client(answer, proxy)
            }
        });
        let (reading, writing) = tokio::io::split(client);
        let client = tokio::io::join(Cursor::new(&self.head).chain(reading), writing);
        let serving = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .preserve_header_case(true)
            .title_case_headers(true)
            .auto_date_header(false)
            .max_headers(head::MAX_HEADERS)
            .serve_connection(TokioIo::new(client), service);
        let watching = async {
            body_passed.cancelled().await;
            client_closes.await;
            client_closed.cancel();
        };
        let sending = async {
            // In this order, so that the connection is polled once more after the client has closed.
            // An error of the connection reaches `service` or the answer's body.
            let ((), ended) = tokio::join!(biased; watching, connection);
            ended.or_log();
            std::future::pending().await
        };
        let served: hyper::Result<()> = tokio::select! {
            served = serving => served,
            never = sending => never,
        };
        // After any other error the client has had hyper's refusal or a part of the answer, or is gone.
        let no_answer = served.err().and_then(|error| error.source()?.downcast_ref().cloned());
        no_answer.map_or(Ok(()), Err)
    }

    fn for_server<B>(&self, mut request: Request<B>, proxy: Option<&Proxy>) -> Request<B> {
        if let (None, Some(path)) = (proxy, request.uri().path_and_query()) {
            *request.uri_mut() = path.clone().into();
        }
        let headers = request.headers_mut();
        end_hop(headers);
        headers.insert(header::HOST, self.authority.clone());
        if let Some(login) = proxy.and_then(Proxy::login) {
            headers.insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        request
    }
}

fn for_client(mut answer: Response<Incoming>, proxy: Option<&Proxy>) -> Result<Answer, NoAnswer> {
    if proxy.is_some() && answer.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(NoAnswer::LoginRefused);
    }
    let headers = answer.headers_mut();
    end_hop(headers);
    // Chunks override a length, and hyper would not send an answer that has both.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let answer = answer.map(BodyExt::boxed_unsync);
    // A proxy's error page, or its answer to TRACE, can quote our request.
    let login = proxy.and_then(|proxy| proxy.login()?.to_str().ok()?.split_whitespace().last());
    let Some(login) = login else { return Ok(answer) };
    answer::starred(answer, Values::of([("login", login)]).into()).map_err(|_| NoAnswer::TooLong)
}

fn end_hop(headers: &mut HeaderMap) {
    for name in OF_THE_HOP {
        headers.remove(name);
    }
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
}
