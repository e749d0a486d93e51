//! One request to a bound host, and its answer: puts the value in place of each stand-in in the
//! headers, and stars the value out of what comes back.
//!
//! Nothing is sent if `Host` names another site. The request asks for no compression, so that the
//! answer can be searched. A redirect is the client's to follow, so one to another host carries
//! only the stand-in.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Mutex;

use super::binding::{Binding, Kind};
use crate::net::answer::{self, Answer};
use crate::net::gate::Trouble;
use crate::protocol::Host;
use crate::secrets::scrub::Values;

/// Headers that are for the proxy, or that ask for what could not be scrubbed. A server that is not
/// asked to upgrade goes on in HTTP/1.1.
const DROPPED: [&str; 6] =
    ["proxy-authorization", "proxy-connection", "expect", "te", "upgrade", "http2-settings"];

const LFS_ANSWER: &[u8] = b"application/vnd.git-lfs+json";
const MAX_LFS_ANSWER: usize = 16 << 20;

pub struct Exchange {
    host: Host,
    default_port: u16,
    bindings: Vec<Binding>,
    values: Arc<Values>,
    /// The connection to the host, or why its TLS failed.
    sender: Result<Mutex<SendRequest<Incoming>>, Arc<io::Error>>,
}

/// Why a request got no answer. Each sentence follows `a connection to HOST is allowed, and failed: `.
#[derive(Debug, thiserror::Error)]
pub enum ExchangeError {
    #[error("nothing was sent, since its TLS failed: {0}")]
    Tls(Arc<io::Error>),
    #[error("a secret or a lent token is bound to it, so a request's Host header must name it")]
    OtherHost,
    #[error(
        "a secret or a lent token is bound to it, so this call cannot use CONNECT or TRACE there"
    )]
    Unscrubbable,
    #[error("a secret or a lent token is bound to it, so this call cannot use WebSockets there")]
    Upgrade,
    #[error("its secret holds a line break or control character, which no header can")]
    UnfitSecret,
    #[error(
        "it compressed its answer though asked not to, so the answer could not be checked for the secret"
    )]
    Compressed,
    #[error(transparent)]
    Http(hyper::Error),
    #[error(transparent)]
    TooManyHeaders(header::MaxSizeReached),
    /// The body of an LFS answer broke off, or is too large to hold.
    #[error(transparent)]
    LfsAnswer(Box<dyn std::error::Error + Send + Sync>),
}

impl Exchange {
    pub fn new(
        host: Host,
        default_port: u16,
        bindings: Vec<Binding>,
        sender: Result<Mutex<SendRequest<Incoming>>, Arc<io::Error>>,
    ) -> Self {
        let values = Values::of(bindings.iter().map(|binding| ("", binding.value.as_str()))).into();
        Self { host, default_port, bindings, values, sender }
    }

    pub async fn pass(&self, mut request: Request<Incoming>) -> Result<Answer, ExchangeError> {
        let mut sender =
            self.sender.as_ref().map_err(|error| ExchangeError::Tls(error.clone()))?.lock().await;
        self.check(&request)?;
        if let Some(path) = request.uri().path_and_query().cloned() {
            *request.uri_mut() = path.into();
        }
        let headers = request.headers_mut();
        DROPPED.iter().for_each(|name| drop(headers.remove(*name)));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let given = headers.get(header::AUTHORIZATION).cloned();
        for (name, value) in headers.iter_mut() {
            *value = self.swap(name, value)?;
        }
        let logins = given.zip(headers.get(header::AUTHORIZATION).cloned());
        let sent = async {
            sender.ready().await?;
            sender.send_request(request).await
        };
        let answer = sent.await.map_err(ExchangeError::Http)?.map(BodyExt::boxed_unsync);
        let kind = answer.headers().get(header::CONTENT_TYPE);
        match logins.filter(|_| kind.is_some_and(|it| it.as_bytes().starts_with(LFS_ANSWER))) {
            Some((given, sent)) => self.scrub(swap_back(answer, &sent, &given).await?),
            None => self.scrub(answer),
        }
    }

    fn check(&self, request: &Request<Incoming>) -> Result<(), ExchangeError> {
        // One server may serve many sites, and would hand the value to whichever the request names.
        let is_ours =
            |name: &str| Host::parse(name, self.default_port).as_ref() == Some(&self.host);
        let named: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
        if !matches!(named[..], [only] if only.to_str().is_ok_and(is_ours))
            || request.uri().authority().is_some_and(|name| !is_ours(name.as_str()))
        {
            return Err(ExchangeError::OtherHost);
        }
        if request.headers().get(header::UPGRADE).is_some_and(|to| to != "h2c") {
            return Err(ExchangeError::Upgrade);
        }
        if [Method::CONNECT, Method::TRACE].contains(request.method()) {
            return Err(ExchangeError::Unscrubbable);
        }
        Ok(())
    }

    fn swap(&self, name: &HeaderName, header: &HeaderValue) -> Result<HeaderValue, ExchangeError> {
        let Ok(text) = str::from_utf8(header.as_bytes()) else { return Ok(header.clone()) };
        let swap = |text: &str| {
            let each = |text: String, it: &Binding| text.replace(&it.stand_in, &it.value);
            // A lent token goes only into `Authorization`, since a host may store or show any other
            // header.
            let fits =
                |it: &&Binding| matches!(it.kind, Kind::Secret) || name == header::AUTHORIZATION;
            self.bindings.iter().filter(fits).fold(text.to_owned(), each)
        };
        let login = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let login =
            login.and_then(|(_, code)| String::from_utf8(STANDARD.decode(code.trim()).ok()?).ok());
        let swapped = match login {
            Some(login) if swap(&login) != login => {
                format!("Basic {}", STANDARD.encode(swap(&login)))
            }
            _ => swap(text),
        };
        HeaderValue::from_bytes(swapped.as_bytes()).map_err(|_| ExchangeError::UnfitSecret)
    }

    fn scrub(&self, answer: Answer) -> Result<Answer, ExchangeError> {
        let is_only = |name, plain: &str| {
            let mut codings = answer.headers().get_all(name).iter();
            codings.all(|it| it.is_empty() || it.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
        };
        if !is_only(header::CONTENT_ENCODING, "identity")
            || !is_only(header::TRANSFER_ENCODING, "chunked")
        {
            return Err(ExchangeError::Compressed);
        }
        answer::starred(answer, self.values.clone()).map_err(ExchangeError::TooManyHeaders)
    }
}

/// An LFS server may tell its client to repeat the login that it got, and stars in its place would not log in.
async fn swap_back(
    answer: Answer,
    sent: &HeaderValue,
    given: &HeaderValue,
) -> Result<Answer, ExchangeError> {
    let (Ok(sent), Ok(given)) = (sent.to_str(), given.to_str()) else { return Ok(answer) };
    let (mut head, body) = answer.into_parts();
    let body =
        Limited::new(body, MAX_LFS_ANSWER).collect().await.map_err(ExchangeError::LfsAnswer)?;
    let body = String::from_utf8_lossy(&body.to_bytes()).replace(sent, given);
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, Full::from(body).map_err(|never| match never {}).boxed_unsync()))
}

pub fn refusal(trouble: &Trouble, cause: &ExchangeError) -> Answer {
    let body = Full::from(format!("{trouble}\n")).map_err(|never| match never {});
    let mut answer = Response::new(body.boxed_unsync());
    *answer.status_mut() = match cause {
        // On this status Codex goes on without WebSockets at once. On any other it tries again for seconds.
        ExchangeError::Upgrade => StatusCode::UPGRADE_REQUIRED,
        _ => StatusCode::BAD_GATEWAY,
    };
    answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    answer
}
