//! Takes the authorization server's answer, which is the address that it sends the browser to.
//!
//! That address is on 127.0.0.1. A browser on this machine requests it from our listener. A browser
//! elsewhere fails to load it, and the user pastes it. Any program or web page can reach the
//! listener, so only a request with this attempt's `state` counts, and no other ends the wait.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::error::as_code;
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::secrets::scrub;

const REQUEST_WAIT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Browsers send the cookies of every port on 127.0.0.1, so a head can be large.
const MAX_HEAD_BYTES: u64 = 256 * 1024;
const MAX_CONNECTIONS: usize = 64;

pub struct Callback {
    listener: TcpListener,
    url: Url,
    /// Hashes compare in constant time.
    state: Option<blake3::Hash>,
}

/// An answer to this very attempt. It has no `Debug`, since it holds the code.
pub struct Answer(Url);

/// Why an address is not the answer. The address is never repeated, since it can hold a code.
#[derive(Debug, PartialEq, thiserror::Error)]
enum WrongAddress {
    #[error("that is not the address at which the sign-in ends")]
    Elsewhere,
    #[error("that address belongs to another sign-in, or is cut short")]
    OtherAttempt,
    #[error("that address holds no code, so it may be cut short")]
    NoCode,
}

impl Callback {
    /// A client that is registered with a `port` has `localhost` in its address too. No answer counts
    /// before `expect`.
    pub async fn bind(port: Option<u16>, path: &str) -> Result<Self, Problem> {
        let bound = async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await?;
            let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
            let url = format!("http://{host}:{}{path}", listener.local_addr()?.port());
            Ok::<_, io::Error>(Self {
                listener,
                url: Url::parse(&url).map_err(io::Error::other)?,
                state: None,
            })
        };
        bound.await.map_err(|error| {
            let fix = if port.is_some() {
                "free that port"
            } else {
                "check that the loopback interface is up"
            };
            Problem::caused("cannot listen on 127.0.0.1 for the browser's answer", &error).fix(fix)
        })
    }

    pub fn expect(&mut self, state: &str) {
        self.state = Some(blake3::hash(state.as_bytes()));
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Waits for the browser. Connections are served side by side, since a browser opens spare
    /// ones on which it sends nothing.
    pub async fn visited(&self) -> Answer {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MAX_CONNECTIONS => {
                    match accepted.or_log() {
                        Some((stream, _)) => visits.push(self.serve(stream)),
                        None => tokio::time::sleep(ACCEPT_PAUSE).await,
                    }
                }
                Some(visit) = visits.next() => {
                    if let Some(answer) = visit {
                        return answer;
                    }
                }
            }
        }
    }

    /// Reads an address that the user has pasted.
    pub fn pasted(&self, text: &str) -> Result<Answer, Problem> {
        let text = text.trim().trim_matches(['"', '\'']);
        // Some address bars leave the scheme out.
        let scheme =
            if text.starts_with("127.") || text.starts_with("localhost") { "http://" } else { "" };
        let url = Url::parse(&format!("{scheme}{text}")).map_err(|_| WrongAddress::Elsewhere);
        url.and_then(|url| self.check(url)).map_err(|wrong| {
            Problem::usage(wrong.to_string()).fix(format!(
                "sign in at the address above, then paste all of the address that starts with {}",
                self.url
            ))
        })
    }

    fn check(&self, url: Url) -> Result<Answer, WrongAddress> {
        if url.host() != self.url.host() || url.path() != self.url.path() {
            return Err(WrongAddress::Elsewhere);
        }
        let answer = Answer(url);
        let state = answer.parameter("state").map(|state| blake3::hash(state.as_bytes()));
        if state.is_none() || state != self.state {
            return Err(WrongAddress::OtherAttempt);
        }
        match answer.parameter("code") {
            Some(code) => scrub::learn("login code", &code),
            None if answer.refusal().is_none() => return Err(WrongAddress::NoCode),
            None => {}
        }
        Ok(answer)
    }

    async fn serve(&self, mut stream: TcpStream) -> Option<Answer> {
        let target = tokio::time::timeout(REQUEST_WAIT, read_target(&mut stream)).await.ok()?;
        let url = target.and_then(|target| self.url.join(&target).ok());
        let checked = url.ok_or(WrongAddress::Elsewhere).and_then(|url| self.check(url));
        let (status, text) = match checked {
            Ok(_) => ("200 OK", "You can close this tab, and go back to Backstay."),
            Err(WrongAddress::Elsewhere) => ("404 Not Found", "There is nothing here."),
            Err(_) => ("400 Bad Request", "This is not the sign-in that Backstay is waiting for."),
        };
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
            text.len()
        );
        stream.write_all(response.as_bytes()).await.or_log();
        checked.ok()
    }
}

impl Answer {
    /// `None` also if the parameter is empty or repeated.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut named = self.0.query_pairs().filter(|(key, _)| key == name);
        let (_, value) = named.next()?;
        (!value.is_empty() && named.next().is_none()).then(|| value.into_owned())
    }

    /// The server's code for why it gave no access, such as `access_denied`.
    pub fn refusal(&self) -> Option<String> {
        self.parameter("error").map(|error| as_code(&error).unwrap_or_else(|| "unknown".to_owned()))
    }
}

/// The path and query of a `GET` request.
async fn read_target(stream: &mut TcpStream) -> Option<String> {
    let mut stream = stream.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while stream.read_buf(&mut head).await.or_log()? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).or_log()?.is_complete() {
            return request.path.filter(|_| request.method == Some("GET")).map(str::to_owned);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn a_pasted_address_must_answer_this_attempt() {
        use WrongAddress::*;
        let mut callback = Callback::bind(None, "/back").await.unwrap();
        callback.expect("ours");
        for (text, wrong) in [
            ("http://127.0.0.1:1/back?code=c&state=ours", None),
            (" '127.0.0.1:1/back?code=c&state=ours'\r", None),
            ("http://127.0.0.1:1/back?error=access_denied&state=ours", None),
            ("c", Some(Elsewhere)),
            ("https://issuer.test/back?code=c&state=ours", Some(Elsewhere)),
            ("http://127.0.0.1:1/other?code=c&state=ours", Some(Elsewhere)),
            ("http://127.0.0.1:1/back?code=c", Some(OtherAttempt)),
            ("http://127.0.0.1:1/back?error=access_denied&state=our", Some(OtherAttempt)),
            ("http://127.0.0.1:1/back?code=c&state=ours&state=theirs", Some(OtherAttempt)),
            ("http://127.0.0.1:1/back?state=ours&code=", Some(NoCode)),
        ] {
            let said = callback.pasted(text).err().map(|problem| problem.message);
            assert_eq!(said, wrong.map(|wrong| wrong.to_string()), "{text}");
        }
    }
}
