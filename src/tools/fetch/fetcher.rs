//! Downloads a page through the proxy, and cuts its text into parts that the model can take.

use std::sync::Mutex;
use std::time::Duration;

use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use url::Url;

use super::text;
use crate::config::NetworkMode;
use crate::net::{self, Web};
use crate::policy::exit::Exit;
use crate::problem::causes;
use crate::protocol::{CallStatus, Host};
use crate::sandbox;
use crate::secrets::scrub;
use crate::sync::lock;
use crate::text::counted;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome, Reach};
use crate::tools::pictures;

const MAX_URL: usize = 4000;
const MAX_BODY: usize = 5 << 20;
const MAX_PAGE: usize = 32_000;
const MAX_REDIRECTS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(100);
const ACCEPTED: &str = "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5";

/// The last text that was fetched, so that its later pages need no request.
#[derive(Default)]
pub struct Fetcher(Mutex<Option<(Url, String)>>);

struct Download {
    url: Url,
    status: reqwest::StatusCode,
    content_type: String,
    body: Vec<u8>,
}

/// Why an address may not be asked for.
#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error("the URL is over {MAX_URL} bytes")]
    TooLong,
    #[error("not a URL: {0}; write it like https://example.com/page")]
    Malformed(#[from] url::ParseError),
    #[error("only http:// and https:// URLs work; read_file reads a file")]
    Scheme,
    #[error("the URL holds a user name or password; leave them out")]
    Login,
    #[error("the URL names no host that can be reached")]
    NoHost,
}

/// An address that may be asked for, and its host.
pub fn address(written: &str) -> Result<(Url, Host), BadUrl> {
    if written.len() > MAX_URL {
        return Err(BadUrl::TooLong);
    }
    let url = Url::parse(written)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(BadUrl::Scheme);
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(BadUrl::Login);
    }
    let host = Host::of_url(&url).ok_or(BadUrl::NoHost)?;
    Ok((url, host))
}

impl Fetcher {
    fn kept(&self, request: &Fetch) -> Option<String> {
        let last = lock(&self.0);
        let kept = last.as_ref().filter(|(url, _)| *url == request.url && request.offset > 0);
        kept.map(|(_, text)| text.clone())
    }

    pub(super) fn exit(&self, request: &Fetch, context: &Context) -> Option<Exit> {
        let network = &context.workspace.settings.network;
        let is_offline = network.mode == NetworkMode::None;
        let is_open = !is_offline
            && !context.is_rehearsal
            && context.workspace.policy.is_none()
            && context.workspace.open_hosts().contains(&request.host);
        (!is_open && self.kept(request).is_none())
            .then(|| Exit::to_reach(request.host.clone(), is_offline))
    }

    pub(super) fn run(&self, request: &Fetch, context: &Context) -> Result<Outcome, Failure> {
        if let Some(text) = self.kept(request) {
            return page(&text, request.offset);
        } else if context.is_rehearsal {
            return Err(Failure::Refused("refused: a rehearsal has no network".into()));
        }
        let granted = context.granted.iter().map(|exit| exit.grant.clone()).collect();
        let web = sandbox::web(&context.workspace, granted, Some(context.exit_requests.clone()))?;
        let fetching = context.stop.run_until_cancelled(async {
            tokio::select! {
                download = download(&web, request.url.clone()) => download,
                () = run_out(&web) => Err(format!("no whole answer in {} s", PATIENCE.as_secs()).into()),
            }
        });
        let runtime = net::serving::runtime().map_err(Failure::error)?;
        let outcome = match runtime.block_on(fetching) {
            Some(download) => download
                .and_then(|it| self.read(it, request, context))
                .unwrap_or_else(Outcome::from),
            None => Outcome::with_status(CallStatus::Interrupted, "interrupted by the user"),
        };
        let hosts = web.gate().traffic().reached.iter().map(Host::to_string).collect();
        Ok(Outcome { reach: Reach { hosts, ..Reach::default() }, ..outcome })
    }

    fn read(
        &self,
        download: Download,
        request: &Fetch,
        context: &Context,
    ) -> Result<Outcome, Failure> {
        let Download { url, status, content_type, mut body } = download;
        if let Some(picture) = pictures::outcome(&body).filter(|_| status.is_success()) {
            return picture;
        }
        let is_cut = body.len() > MAX_BODY;
        body.truncate(MAX_BODY);
        // Scrubbed whole, so that no page ends in half a secret.
        let text =
            scrub::output(&text::of(&body, &content_type, &context.stop).map_err(Failure::error)?)
                .into_owned();
        let mut outcome = page(&text, if status.is_success() { request.offset } else { 0 })?;
        if url != request.url {
            outcome.output.insert_str(0, &format!("[redirected to {url}]\n"));
        }
        outcome
            .remarks
            .extend(is_cut.then(|| format!("only its first {} MB were read", MAX_BODY >> 20)));
        if !status.is_success() {
            outcome.remarks.push(format!("the server answered {status}"));
            (outcome.status, outcome.summary) = (CallStatus::Failed, status.to_string());
        }
        *lock(&self.0) = status.is_success().then(|| (request.url.clone(), text));
        Ok(outcome)
    }
}

/// The time that a decision takes does not count.
async fn run_out(web: &Web) {
    let mut used = Duration::ZERO;
    while used < PATIENCE {
        tokio::time::sleep(TICK).await;
        used += if web.gate().is_waiting() { Duration::ZERO } else { TICK };
    }
}

async fn download(web: &Web, mut url: Url) -> Result<Download, Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let sent = web.client.get(url.clone()).header(ACCEPT, ACCEPTED).send().await;
        // Then any answer is the proxy's own.
        if let Some(trouble) = web.gate().troubles_since(0).pop() {
            let failure = if trouble.brief().is_some() { Failure::Refused } else { Failure::Error };
            return Err(failure(trouble.to_string()));
        }
        let failed = |error: reqwest::Error| format!("cannot fetch it: {}", causes(&error));
        let mut response = sent.map_err(failed)?;
        let status = response.status();
        let target = header(&response, LOCATION);
        if status.is_redirection() && !target.is_empty() {
            let next = url.join(&target).map_err(BadUrl::from);
            let next = next.and_then(|next| address(next.as_str()));
            url = next.map_err(|why| format!("its redirect is not followed: {why}"))?.0;
            continue;
        }
        let content_type = header(&response, CONTENT_TYPE);
        let mut body = Vec::new();
        while body.len() <= MAX_BODY
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            body.extend_from_slice(&chunk);
        }
        return Ok(Download { url, status, content_type, body });
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
}

fn header(response: &Response, name: reqwest::header::HeaderName) -> String {
    let value = response.headers().get(name);
    value.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).unwrap_or_default()
}

fn page(text: &str, offset: usize) -> Result<Outcome, Failure> {
    if text.trim().is_empty() {
        return Ok(Outcome::ok("[the page has no text; scripts are not run]", "empty"));
    } else if offset >= text.len() {
        return Err(format!("offset {offset} is past the end, which is at {}", text.len()).into());
    }
    let start = text.floor_char_boundary(offset);
    let mut end = text.floor_char_boundary(start + MAX_PAGE);
    if end < text.len() {
        let line_end = text[start..end].rfind('\n').filter(|at| *at > MAX_PAGE / 2);
        end = line_end.map_or(end, |at| start + at + 1);
    }
    let mut outcome =
        Outcome::ok(&text[start..end], counted(text[start..end].lines().count(), "line"));
    let more = format!("the page goes on to {}; read on with offset {end}", text.len());
    outcome.remarks.extend((end < text.len()).then_some(more));
    Ok(outcome)
}

pub struct Fetch {
    pub written: String,
    pub url: url::Url,
    pub host: Host,
    pub offset: usize,
}
