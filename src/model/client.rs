//! The real `Model`: asks a server for one answer, within deadlines and a bounded number of
//! attempts.
//!
//! Text is reported as it streams, but tool calls come only with the whole answer. So no call runs
//! from an answer that breaks off, and a retry repeats nothing. When a server rejects an optional
//! field, old reasoning or an image, the client remembers that and tries again without it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout_at};

use super::endpoint::Endpoint;
use super::failure::{Failure, Remedy};
use super::http::Server;
use super::types::{Model, Progress, Request};
use super::wire::images::{self, Unseen};
use super::wire::{self, Fault, Outgoing, Reader};
use super::{cut, providers};
use crate::config::{ModelSettings, Settings};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::Reply;

const HOSTED_WAIT: Duration = Duration::from_secs(600);
/// On a CPU, reading a long prompt takes many minutes, and nothing is sent meanwhile.
const NEARBY_WAIT: Duration = Duration::from_secs(3600);
/// Silence for this long is worth a word to the user.
const LONG_SILENCE: Duration = Duration::from_secs(90);
/// How long to wait for the token counts that follow a finished answer.
const TRAILER_WAIT: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Makes no request yet.
pub fn connect(endpoint: Endpoint, settings: &Settings) -> Arc<dyn Model> {
    let usual = if endpoint.is_nearby() { NEARBY_WAIT } else { HOSTED_WAIT };
    let unseen = Unseen { all: !settings.model.images, ..Unseen::default() };
    Arc::new(Client {
        server: endpoint.server(),
        origin: format!("{} {} {}", endpoint.api.name(), endpoint.base_url, endpoint.model),
        patience: settings.model.timeout_s.map_or(usual, Duration::from_secs),
        settings: settings.model.clone(),
        endpoint,
        learned: Mutex::new(Learned { unseen, ..Learned::default() }),
    })
}

struct Client {
    endpoint: Endpoint,
    server: Server,
    origin: String,
    patience: Duration,
    settings: ModelSettings,
    learned: Mutex<Learned>,
}

/// What this server has rejected so far, and what the user has been warned of.
#[derive(Default)]
struct Learned {
    refused_fields: Vec<&'static str>,
    /// A conversation, and how many of its messages hold reasoning that the server rejects.
    stale: (String, usize),
    unseen: Unseen,
    warned: Vec<&'static str>,
}

type Sink = UnboundedSender<Progress>;

impl Model for Client {
    fn name(&self) -> &str {
        &self.endpoint.model
    }

    fn complete<'a>(
        &'a self,
        request: &'a Request<'a>,
        progress: Sink,
    ) -> BoxFuture<'a, Result<Reply, Problem>> {
        Box::pin(async move {
            let url = &self.server.url;
            if self.server.exposes_key() {
                self.warn_once(&progress, "plain", format!("the key goes to {url} unencrypted"));
            }
            let rejected = self.learned().unseen.rejected.clone();
            let reply = self.persist(request, &progress).await;
            if reply.is_err() {
                // Doing without the images did not help, so they were not the cause.
                self.learned().unseen.rejected = rejected;
            }
            let mut reply = reply?;
            if images::all(request.messages).any(|image| self.learned().unseen.covers(image)) {
                let warning =
                    "an image was rejected, or model.images is off; the model goes on without it";
                self.warn_once(&progress, "images", warning.to_owned());
            }
            reply.origin.clone_from(&self.origin);
            wire::make_ids_unique(&mut reply, request.messages);
            if providers::at(url).is_none() && cut::was_cut(request, &reply) {
                let warning = format!(
                    "the server cut the prompt to {} tokens, so the model missed part of the \
                     conversation. Give it a larger context (Ollama: OLLAMA_CONTEXT_LENGTH; \
                     llama.cpp: --ctx-size), or start a new conversation",
                    reply.usage.input
                );
                self.warn_once(&progress, "cut", warning);
            }
            Ok(reply)
        })
    }
}

impl Client {
    async fn persist(&self, request: &Request<'_>, progress: &Sink) -> Result<Reply, Problem> {
        let mut attempt = 0;
        loop {
            let body = self.body(request);
            let Failure { mut problem, remedy } = match self.attempt(&body, progress).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let retries = self.settings.retries;
            let (of, wait) = match remedy {
                Remedy::Retry(wait) => (retries, wait.unwrap_or_else(|| backoff(attempt))),
                Remedy::RetryOnce => (retries.min(1), backoff(attempt)),
                // Each amendment can be made only once, so these retries need no limit.
                remedy if self.amend(&remedy, request, &body) => {
                    (retries.max(attempt + 1), Duration::ZERO)
                }
                _ => return Err(problem),
            };
            attempt += 1;
            if attempt > of {
                if attempt > 1 {
                    problem.message += &format!(" (gave up after {attempt} attempts)");
                }
                return Err(problem);
            }
            progress.send(Progress::Retrying { attempt, of, wait, cause: problem.message }).ok();
            sleep(wait).await;
        }
    }

    fn body(&self, request: &Request) -> Value {
        let learned = self.learned();
        let (conversation, stale) = &learned.stale;
        let outgoing = Outgoing {
            request,
            model: &self.endpoint.model,
            origin: &self.origin,
            stale: if conversation == request.cache_key { *stale } else { 0 },
            max_output: self.settings.max_output_tokens,
            context_window: self.endpoint.context_window,
            effort: self.settings.reasoning_effort.as_deref(),
            quirk: providers::at(&self.server.url).and_then(|provider| provider.quirk),
            unseen: &learned.unseen,
        };
        let mut body = wire::encode(self.endpoint.api, &outgoing);
        for field in &learned.refused_fields {
            wire::do_without(&mut body, field);
        }
        body
    }

    /// Learns from a rejection, and tells whether the request is now another one.
    fn amend(&self, remedy: &Remedy, request: &Request, body: &Value) -> bool {
        match remedy {
            Remedy::DropReasoning => {
                self.learned().stale = (request.cache_key.to_owned(), request.messages.len());
            }
            Remedy::Amend(words) => match wire::refused_field(body, words) {
                Some(field) => self.learned().refused_fields.push(field),
                // Servers have no common words for refusing an image.
                None => {
                    self.learned().unseen.rejected.extend(images::all(request.messages).cloned())
                }
            },
            _ => return false,
        }
        self.body(request) != *body
    }

    async fn attempt(&self, body: &Value, progress: &Sink) -> Result<Reply, Failure> {
        let mut heard = Instant::now();
        let sending = self.server.send(wire::path(self.endpoint.api), Some(body));
        let mut response = self.within(heard, progress, sending).await??;
        let mut reader = Reader::new(self.endpoint.api);
        let mut report = |update| drop(progress.send(update));
        while !reader.has_ended() {
            let chunk = if reader.is_whole() {
                let trailer = timeout_at(heard + TRAILER_WAIT, response.chunk()).await;
                trailer
                    .or_log()
                    .and_then(|chunk| chunk.map_err(reqwest::Error::without_url).or_log())
                    .flatten()
            } else {
                self.within(heard, progress, response.chunk()).await?.map_err(Failure::broken)?
            };
            let Some(chunk) = chunk else { break };
            if reader.feed(&chunk, &mut report).map_err(|fault| self.explain(fault))? {
                heard = Instant::now();
            }
        }
        reader.finish(&mut report).map_err(|fault| self.explain(fault))
    }

    /// Waits until the server has been silent for too long since `heard`.
    async fn within<T>(
        &self,
        heard: Instant,
        progress: &Sink,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let url = &self.server.url;
        let limit = self.patience.as_secs();
        let mut work = std::pin::pin!(work);
        if self.patience > LONG_SILENCE {
            if let Ok(done) = timeout_at(heard + LONG_SILENCE, &mut work).await {
                return Ok(done);
            }
            let warning = format!("{url} is slow to answer; waiting for up to {limit} s");
            self.warn_once(progress, "slow", warning);
        }
        let stalled = |_| Failure::stalled(url, self.patience);
        timeout_at(heard + self.patience, work).await.map_err(stalled)
    }

    fn explain(&self, fault: Fault) -> Failure {
        let url = &self.server.url;
        match fault {
            Fault::Cut(cause) => Failure::cut(cause),
            Fault::Reported(error) => self.server.refusal(None, &error.to_string(), None),
            Fault::TooLarge => Failure::lasting(
                Problem::failed(format!("{url} sent an answer too large to be a real one"))
                    .fix("set model.max_output_tokens, so that a model stuck in a loop stops"),
            ),
            Fault::Foreign => Failure::lasting(
                Problem::failed(format!("{url} sent no {} event stream", self.endpoint.api.name()))
                    .fix("check that the URL has its /v1, and that model.api is the server's"),
            ),
        }
    }

    fn warn_once(&self, progress: &Sink, topic: &'static str, warning: String) {
        let warned = &mut self.learned().warned;
        if !warned.contains(&topic) {
            warned.push(topic);
            progress.send(Progress::Warning(warning)).ok();
        }
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        crate::sync::lock(&self.learned)
    }
}

/// Doubles from about a second. The jitter keeps many clients from coming back in step.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.min(8)).min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
}
