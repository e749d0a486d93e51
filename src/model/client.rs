//! The real `Model`: asks a server for one answer, in a bounded number of attempts.
//!
//! Text is reported as it streams, but tool calls come only with the whole answer. So no call runs
//! from an answer that breaks off, and a retry repeats nothing. When a server rejects an optional
//! field, old reasoning, an image or a protocol that we only guessed, the client tries again without
//! it, and remembers that if it helped.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use super::attempt::Attempt;
use super::cut;
use super::endpoint::Endpoint;
use super::facts::Facts;
use super::failure::{Failure, Remedy};
use super::types::{Model, Progress, Request};
use super::wire::{self, Encoded, Optional, Outgoing, Refused, images};
use crate::config::{Api, ModelSettings};
use crate::problem::Problem;
use crate::protocol::Reply;
use crate::sync::lock;

const HOSTED_WAIT: Duration = Duration::from_secs(600);
/// On a CPU, reading a long prompt takes many minutes, and nothing is sent meanwhile.
const NEARBY_WAIT: Duration = Duration::from_secs(3600);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Makes no request yet.
pub fn connect(endpoint: Endpoint, settings: &ModelSettings) -> Arc<dyn Model> {
    let usual = if endpoint.is_nearby() { NEARBY_WAIT } else { HOSTED_WAIT };
    let facts = endpoint.facts();
    let mut refused = Refused::default();
    refused.images.all = facts.images == Some(false);
    Arc::new(Client {
        patience: settings.timeout_s.map_or(usual, Duration::from_secs),
        retries: settings.retries,
        effort: settings.reasoning_effort.clone(),
        learned: Mutex::new(Learned { api: endpoint.api(), refused }),
        warned: Mutex::default(),
        facts,
        endpoint,
    })
}

struct Client {
    endpoint: Endpoint,
    facts: Facts,
    patience: Duration,
    retries: u32,
    /// As the user named it.
    effort: Option<String>,
    learned: Mutex<Learned>,
    warned: Mutex<Vec<&'static str>>,
}

/// How this server wants to be asked.
#[derive(Clone)]
struct Learned {
    api: Api,
    refused: Refused,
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
            if self.endpoint.server.exposes_key() {
                let url = self.endpoint.base_url();
                self.warn_once(&progress, "plain", format!("the key goes to {url} unencrypted"));
            }
            // An amendment that did not help was not the cause, so only a success keeps them.
            let mut learned = lock(&self.learned).clone();
            let mut reply = self.persist(request, &mut learned, &progress).await?;
            wire::make_ids_unique(&mut reply, request.messages);
            self.warn_of_losses(request, &reply, &learned.refused, &progress);
            *lock(&self.learned) = learned;
            Ok(reply)
        })
    }
}

impl Client {
    async fn persist(
        &self,
        request: &Request<'_>,
        learned: &mut Learned,
        progress: &Sink,
    ) -> Result<Reply, Problem> {
        let server = &self.endpoint.server;
        let is_slow = || {
            let limit = self.patience.as_secs();
            let warning = format!("{} is slow to answer; waiting for up to {limit} s", server.url);
            self.warn_once(progress, "slow", warning);
        };
        let report = |update| drop(progress.send(update));
        let model = &self.endpoint.model;
        let once =
            Attempt { server, model, patience: self.patience, report: &report, is_slow: &is_slow };
        let mut attempt = 0;
        loop {
            let sent = self.encode(request, learned);
            let Failure { mut problem, remedy } = match once.run(&sent).await {
                Ok(reply) => {
                    return Ok(Reply {
                        origin: self.origin(sent.api),
                        bound_to: sent.digest,
                        ..reply
                    });
                }
                Err(failure) => failure,
            };
            let (of, wait) = match remedy {
                Remedy::Retry(wait) => (self.retries, wait.unwrap_or_else(|| backoff(attempt))),
                Remedy::RetryOnce => (self.retries.min(1), backoff(attempt)),
                // Each amendment can be made only once, so these retries need no limit.
                remedy if self.amend(&remedy, request, &sent, learned) => {
                    tracing::info!("amending the request: {}", problem.message);
                    report(Progress::Amending);
                    continue;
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
            report(Progress::Retrying { attempt, of, wait, cause: problem.message });
            sleep(wait).await;
        }
    }

    fn origin(&self, api: Api) -> String {
        format!("{} {} {}", api.name(), self.endpoint.base_url(), self.endpoint.model)
    }

    fn fitted_effort(&self) -> Option<&str> {
        self.facts.effort(self.effort.as_deref()?)
    }

    fn encode(&self, request: &Request, learned: &Learned) -> Encoded {
        let outgoing = Outgoing {
            request,
            model: &self.endpoint.model,
            origin: &self.origin(learned.api),
            facts: &self.facts,
            max_output: self.endpoint.chosen_max_output(),
            effort: self.fitted_effort(),
            dialect: self.endpoint.dialect(),
            cloud: self.endpoint.server.cloud,
            refused: &learned.refused,
        };
        wire::encode(learned.api, &outgoing)
    }

    /// Learns from a rejection, and tells whether the request is now another one.
    fn amend(
        &self,
        remedy: &Remedy,
        request: &Request,
        sent: &Encoded,
        learned: &mut Learned,
    ) -> bool {
        let refused = &mut learned.refused;
        // Only the first guess is given up, so two protocols cannot send a request back and forth.
        let may_switch = self.endpoint.fixed_api().is_none() && sent.api == self.endpoint.api();
        match (remedy, sent.api) {
            (Remedy::UseResponses, Api::Chat) if may_switch => learned.api = Api::Responses,
            (Remedy::OtherRoute, Api::Responses) if may_switch => learned.api = Api::Chat,
            (Remedy::DropReasoning, _) => {
                // If that alone changes the request, the rest of the reasoning may stay.
                refused.unbound_reasoning |= sent.api == Api::Anthropic;
                if self.encode(request, learned) == *sent {
                    learned.refused.add_replies_in(&sent.body, request.messages);
                }
            }
            (Remedy::StrictTurns, _) => refused.loose_turns = true,
            (Remedy::Amend(words), _) => match Optional::named(&sent.body, words) {
                Some(part) => refused.parts.push(part),
                // Servers have no common words for refusing an image.
                None => refused.images.rejected.extend(images::all(request.messages).cloned()),
            },
            _ => return false,
        }
        self.encode(request, learned) != *sent
    }

    /// Tells the user where the model did not get what they meant it to.
    fn warn_of_losses(&self, request: &Request, reply: &Reply, refused: &Refused, progress: &Sink) {
        let model = self.name();
        if images::all(request.messages).any(|image| refused.images.covers(image)) {
            let warning = format!(
                "an image was rejected, {model} takes none, or model.images is off; the model goes on without it"
            );
            self.warn_once(progress, "images", warning);
        }
        if let Some(wanted) = &self.effort {
            let is_refused = refused.parts.iter().any(|part| part.holds_effort());
            let used = self.fitted_effort().filter(|_| !is_refused).unwrap_or("its default");
            if !used.eq_ignore_ascii_case(wanted) {
                let warning = format!("{model} does not take the effort {wanted}, and uses {used}");
                self.warn_once(progress, "effort", warning);
            }
        }
        if !self.endpoint.is_hosted() && cut::was_cut(request, reply) {
            let warning = format!(
                "the server cut the prompt to {} tokens, so the model missed part of the \
                 conversation. Give it a larger context (Ollama: OLLAMA_CONTEXT_LENGTH; \
                 llama.cpp: --ctx-size), or start a new conversation",
                reply.usage.input
            );
            self.warn_once(progress, "cut", warning);
        }
    }

    fn warn_once(&self, progress: &Sink, topic: &'static str, warning: String) {
        let mut warned = lock(&self.warned);
        if !warned.contains(&topic) {
            warned.push(topic);
            progress.send(Progress::Warning(warning)).ok();
        }
    }
}

/// Doubles from about a second. The jitter keeps many clients from coming back in step.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.min(8)).min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
}
