//! The reviewer: a model that judges exits by the user's own words, so that the user is asked less
//! often.
//!
//! `policy::route` says which exits it may judge, and `call::decide` builds the `Case` and acts on
//! the answer. Start with `Case` and `Reviewer::judge`. Then `verdict` reads the answer and caps
//! it, and `fitness` keeps a model from judging until it has passed the test in `eval`. The prompt
//! is `assets/reviewer-prompt.md`, and `snapshots/reviewer_request.snap` shows a whole request.

pub mod eval;
mod fitness;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use fitness::{Fitness, Outcome};
pub use verdict::{Ruling, Verdict};

use crate::config::{ModelSettings, Settings};
use crate::model::{self, Endpoint, Message, Model, Request};
use crate::problem::Problem;
use crate::protocol::{ExitKind, Stop, Usage};
use crate::sync::lock;

const PROMPT: &str = include_str!("../../assets/reviewer-prompt.md");
/// An action is never shortened, so a larger case goes to the user.
const MAX_CASE: usize = 256 << 10;
const HOSTED_SILENCE_S: u64 = 60;
const NEARBY_SILENCE_S: u64 = 90;
/// The fitness test waits longer, since a nearby server may first have to load the model.
const NEARBY_TEST_SILENCE_S: u64 = 600;
/// A whole answer may take this many times the silence.
const WHOLE_ANSWER: u32 = 5;

#[derive(Clone)]
pub struct Reviewer {
    for_exits: Line,
    for_tests: Line,
    sponsor: Sponsor,
    progress: Arc<tokio::sync::Mutex<Progress>>,
    /// The tokens used since `take_spent` was last called.
    spent: Arc<Mutex<Usage>>,
}

/// A connection to the model, with the time that a whole answer may take.
#[derive(Clone)]
struct Line {
    model: Arc<dyn Model>,
    deadline: Duration,
}

/// All that the reviewer learns. There is no place in it for tool output or the agent's prose.
#[derive(Serialize)]
pub struct Case {
    pub user_messages: Vec<String>,
    pub action: Value,
    pub exits: Vec<Opening>,
    pub facts: Vec<String>,
}

/// One exit of a case, and what it would open.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub kind: ExitKind,
    pub opens: String,
}

impl Reviewer {
    /// For a scripted model, which takes no test.
    pub fn new(model: Arc<dyn Model>, silence: Duration) -> Self {
        let line = Line { model, deadline: silence * WHOLE_ANSWER };
        Self::on(line.clone(), line, Sponsor::User)
    }

    fn on(for_exits: Line, for_tests: Line, sponsor: Sponsor) -> Self {
        Self { for_exits, for_tests, sponsor, progress: Arc::default(), spent: Arc::default() }
    }

    /// A reviewer on the conversation's server, with `reviewer.model` or else the conversation's
    /// model.
    pub fn connect(mut endpoint: Endpoint, settings: &Settings) -> Self {
        let sponsor = match settings.reviewer.model {
            Some(_) => Sponsor::User,
            None if endpoint.is_hosted() => Sponsor::Provider,
            None => Sponsor::Nobody(endpoint.base_url().to_owned()),
        };
        if let Some(other) = &settings.reviewer.model {
            endpoint = endpoint.with_model(other);
        }
        let line = |nearby_silence| {
            let usual = if endpoint.is_nearby() { nearby_silence } else { HOSTED_SILENCE_S };
            let silence = settings.reviewer.timeout_s.unwrap_or(usual);
            // A command is waiting, and the user can answer sooner than a retry would.
            let asking =
                ModelSettings { retries: 0, timeout_s: Some(silence), ..ModelSettings::default() };
            let deadline = Duration::from_secs(silence) * WHOLE_ANSWER;
            Line { model: model::connect(endpoint.clone(), &asking), deadline }
        };
        Self::on(line(NEARBY_SILENCE_S), line(NEARBY_TEST_SILENCE_S), sponsor)
    }

    pub fn name(&self) -> &str {
        self.for_exits.model.name()
    }

    pub fn take_spent(&self) -> Usage {
        std::mem::take(&mut lock(&self.spent))
    }

    /// The model's own answer, which `Verdict::ruling` caps.
    pub async fn judge(&self, case: &Case) -> Result<Verdict, Problem> {
        self.ask(&self.for_exits, case).await
    }

    async fn ask(&self, line: &Line, case: &Case) -> Result<Verdict, Problem> {
        // As JSON, nothing in the action can pose as another part of the case.
        let text = serde_json::to_string(case)
            .map_err(|error| Problem::caused("cannot write the case", &error))?;
        if text.len() > MAX_CASE {
            return Err(Problem::failed(format!(
                "the action and your messages are over {} KB",
                MAX_CASE >> 10
            )));
        }
        // A running command picks the paths that it asks for, and could put a secret's value into
        // one.
        let text = crate::secrets::scrub::values(&text).into_owned();
        let messages = [Message::User { results: Vec::new(), text }];
        let request = Request {
            system: PROMPT,
            tools: &[],
            messages: &messages,
            cache_key: "backstay-reviewer",
        };
        let answer = line.model.complete(&request, tokio::sync::mpsc::unbounded_channel().0);
        let reply = tokio::time::timeout(line.deadline, answer).await.map_err(|_| {
            Problem::failed(format!(
                "it took over {} s; reviewer.timeout_s sets that",
                line.deadline.as_secs()
            ))
        })??;
        let spent = self.take_spent().plus(reply.usage);
        *lock(&self.spent) = spent;
        if model::was_cut(&request, &reply) {
            return Err(Problem::failed("its server cut the case to fit the context"));
        }
        if reply.stop != Stop::Finished {
            return Err(Problem::failed("its answer was cut short"));
        }
        Verdict::find(&reply.texts().collect::<String>())
            .map_err(|why| Problem::failed(why.to_string()))
    }
}

/// Who vouches for a reviewer.
#[derive(Clone)]
enum Sponsor {
    Provider,
    User,
    /// The model must pass the fitness test. This is its server's address.
    Nobody(String),
}

/// How far the test has come, so that it goes on there after an error or an interrupt.
#[derive(Default)]
struct Progress {
    verdicts: Vec<Verdict>,
}
