//! One attempt at an answer: sends the request, and reads the stream within its deadlines.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::failure::Failure;
use super::http::{Call, Server};
use super::types::Progress;
use super::wire::{self, Encoded, Fault, Heard, Reader};
use crate::config::Api;
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Reply, Usage};

/// Silence for this long is worth a word to the user.
const LONG_SILENCE: Duration = Duration::from_secs(90);
/// How long to wait for the token counts that follow a finished answer.
const TRAILER_WAIT: Duration = Duration::from_secs(10);
/// A server that only pings gets this many times the patience.
const PING_PATIENCE_FACTOR: u32 = 10;

pub struct Attempt<'a> {
    pub server: &'a Server,
    pub model: &'a str,
    /// How long the server may be silent.
    pub patience: Duration,
    pub report: &'a (dyn Fn(Progress) + Sync),
    /// Called after a long silence.
    pub is_slow: &'a (dyn Fn() + Sync),
}

impl Attempt<'_> {
    pub async fn run(&self, request: &Encoded) -> Result<Reply, Failure> {
        let api = request.api;
        let call = Call {
            body: Some(&request.body),
            model: self.model,
            ..Call::get(api, wire::path(api))
        };
        // A key's command has a deadline of its own.
        self.server.credential.key(None).await.map_err(Failure::lasting)?;
        let response = self.within(Instant::now(), self.server.send(call)).await??;
        let mut reader = Reader::new(api);
        let read = self.read(response, &mut reader, api).await;
        let on_plan = self.server.credential.is_plan();
        let paid =
            |usage| if usage == Usage::default() { usage } else { Usage { on_plan, ..usage } };
        let usage = paid(reader.usage());
        let finish =
            |()| reader.finish(&mut |it| (self.report)(it)).map_err(|it| self.explain(it, api));
        let reply = read.and_then(finish);
        if reply.is_err() && usage != Usage::default() {
            (self.report)(Progress::Wasted(usage));
        }
        reply.map(|reply| Reply { usage: paid(reply.usage), ..reply })
    }

    async fn read(
        &self,
        mut response: reqwest::Response,
        reader: &mut Reader,
        api: Api,
    ) -> Result<(), Failure> {
        let mut heard = Instant::now();
        let mut progressed = heard;
        while !reader.has_ended() {
            let chunk = if reader.is_whole() {
                let trailer = timeout_at(progressed + TRAILER_WAIT, response.chunk()).await;
                trailer
                    .or_log()
                    .and_then(|chunk| chunk.map_err(reqwest::Error::without_url).or_log())
                    .flatten()
            } else {
                self.within(heard, response.chunk()).await?.map_err(Failure::broken)?
            };
            let Some(chunk) = chunk else { break };
            let fed = reader.feed(&chunk, &mut |update| (self.report)(update));
            match fed.map_err(|fault| self.explain(fault, api))? {
                Heard::Progress => {
                    heard = Instant::now();
                    progressed = heard;
                }
                Heard::Ping if progressed.elapsed() < self.patience * PING_PATIENCE_FACTOR => {
                    heard = Instant::now()
                }
                Heard::Ping | Heard::Nothing => {}
            }
        }
        Ok(())
    }

    /// Waits until the server has been silent for too long since `heard`.
    async fn within<T>(&self, heard: Instant, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        if self.patience > LONG_SILENCE {
            if let Ok(done) = timeout_at(heard + LONG_SILENCE, &mut work).await {
                return Ok(done);
            }
            (self.is_slow)();
        }
        let stalled = |_| Failure::stalled(&self.server.url, self.patience);
        timeout_at(heard + self.patience, work).await.map_err(stalled)
    }

    fn explain(&self, fault: Fault, api: Api) -> Failure {
        let url = &self.server.url;
        match fault {
            Fault::Cut(cause) => Failure::cut(cause),
            Fault::Reported(error) => self.server.refusal(api, None, &error.to_string(), None),
            Fault::WindowFull => Failure::overflow(
                Problem::failed("the model's context was full before its answer ended"),
                "start a new conversation, or send less in one message",
            ),
            Fault::TooLarge => Failure::lasting(
                Problem::failed(format!("{url} sent an answer too large to be a real one"))
                    .fix("set model.max_output_tokens, so that a model stuck in a loop stops"),
            ),
            Fault::Foreign => Failure::lasting(
                Problem::failed(format!("{url} sent no {} event stream", api.name()))
                    .fix("check that the URL has its /v1, and that model.api is the server's"),
            ),
        }
    }
}
