//! Reads what a server said against a request.
//!
//! Providers have no common error format, and no HTTP status tells a spent quota or an overflow from
//! other errors. `Refusal::judge` turns their words into a `Remedy` or a `Cause`. Only
//! `wire::Optional` reads them again, for the name of a field that the request can do without.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::chatgpt::USAGE_URL;
use super::failure::{Failure, Remedy};
use crate::problem::Problem;
use crate::text::clipped;

/// A server that asks for a longer wait has in effect said no.
const MAX_WAIT: Duration = Duration::from_secs(300);
const MAX_QUOTED: usize = 500;

const PLAN_SPENT: &[&str] = &["subscription_sharing_usage_limit_exceeded"];
const PLAN_BARRED: &[&str] = &["subscription_sharing_user_not_eligible"];
const SPENT: &[&str] = &[
    "insufficient_quota",
    "billing_",
    "credit balance",
    "credit_balance",
    "any credits",
    "available credits",
    "insufficient balance",
    "spend limit",
    "spend_limit",
    "spending limit",
    "usage limits",
    "usage_limit",
];
const DAILY: &[&str] = &["perday", "per-day", "per day"];
const BAD_KEY: &[&str] = &["api key not valid", "valid api key", "incorrect api key"];
/// One request is larger than the account's limit for a minute, so no wait can help.
const OVER_THE_RATE: &[&str] = &["request too large for"];
const OVERFLOW: &[&str] = &[
    "context_length",
    "context length",
    "context window",
    "context_window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "reduce the length of the messages",
    "input token count",
    "request_too_large",
];
const FILTERED: &[&str] = &["content_filter", "invalid_prompt", "bio_policy", "policy_violation"];
const NEEDS_RESPONSES: &[&str] = &["v1/responses", "responses api"];
const NO_RESPONSES: &[&str] = &[
    "supported by responses",
    "supported by the responses",
    "support the responses",
    "support responses",
    "support the '/v1/responses'",
    "operation is unsupported",
];
/// Groq's name for a call that the model wrote badly. Another attempt usually succeeds.
const BAD_CALL: &[&str] = &["tool_use_failed"];
const STALE_REASONING: &[&str] =
    &["signature", "encrypted_content", "encrypted content", "required following item"];
const REASONING: &[&str] = &["thinking", "thought", "reasoning", "encrypted"];
/// Some servers refuse images with a status that means something else.
const NO_IMAGES: &[&str] = &["image input", "support image", "multimodal", "support vision"];
/// How Mistral's servers refuse what its models' templates cannot hold.
const LOOSE_TURNS: &[&str] = &["after role 'tool'", "with a length of 9"];

/// What a server said against a request.
pub struct Refusal<'a> {
    pub url: &'a str,
    /// `None` for an error in mid-stream.
    pub status: Option<u16>,
    pub text: &'a str,
    /// From the headers.
    pub wait: Option<Duration>,
    pub key_fix: &'a str,
    /// An error about a request on Responses may name that protocol for any reason.
    pub was_responses: bool,
}

impl Refusal<'_> {
    pub fn judge(&self) -> Failure {
        let (error, words) = self.read();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let status = self.status.map_or_else(|| implied_status(&error, &words), u64::from);
        let when = self.status.map_or("in mid-answer".to_owned(), |code| format!("HTTP {code}"));
        let said = |what: &str| {
            Problem::failed(format!("{} {what} ({when}){}", self.url, self.quote(&error)))
        };
        let failure = |what, fix: &str, remedy| Failure { problem: said(what).fix(fix), remedy };
        let lasting = |what, fix: &str| failure(what, fix, Remedy::None);
        let wait = self.wait.or_else(|| wait_in(&words));
        match status {
            300..400 => lasting("redirects, which is never followed", "name the new address"),
            407 => lasting("is behind a proxy login", "put user:password@ in the proxy variable"),
            _ if says(PLAN_SPENT) => lasting(
                "says that your ChatGPT plan's usage limit is reached",
                &format!("manage usage at {USAGE_URL}, or go on with a key: --provider openai"),
            ),
            _ if says(PLAN_BARRED) => lasting(
                "says that this account cannot use its ChatGPT plan here",
                "sign in with an eligible plan, or use a key: `backstay login openai`",
            ),
            _ if says(OVER_THE_RATE) => Failure::overflow(
                said("says that one request is over your limit of tokens a minute"),
                "raise the account's rate limit, or use another --model",
            ),
            _ if status == 402 || says(SPENT) => {
                lasting("says that the quota is spent", "add credit, or use another --model")
            }
            _ if says(DAILY) => lasting(
                "says that today's quota is spent",
                "try again tomorrow, raise the account's limit, or use another --model",
            ),
            _ if status == 401 || says(BAD_KEY) => {
                failure("refused access", self.key_fix, Remedy::NewKey)
            }
            403 => {
                let fix =
                    format!("{}; or see whether the account may use this model", self.key_fix);
                failure("refused access", &fix, Remedy::NewKey)
            }
            _ if status == 413 || (status != 429 && says(OVERFLOW)) => Failure::overflow(
                said("says that the conversation is too long for the model's context"),
                "start a new conversation, or give a local server a larger context",
            ),
            _ if says(FILTERED) => lasting(
                "declined the request",
                "reword it, or leave out what set off the provider's filter with /rewind",
            ),
            400..500 if self.was_responses && says(NO_RESPONSES) => failure(
                "does not serve this model on Responses",
                "set model.api = \"chat\"",
                Remedy::OtherRoute,
            ),
            400..500 if status != 429 && says(NEEDS_RESPONSES) && !self.was_responses => failure(
                "takes this request only on Responses",
                "set model.api = \"responses\"",
                Remedy::UseResponses,
            ),
            _ if says(BAD_CALL) => failure(
                "says that the model wrote a malformed call",
                "try again",
                Remedy::Retry(None),
            ),
            _ if says(STALE_REASONING) && says(REASONING) => failure(
                "rejected earlier reasoning",
                "start a new conversation",
                Remedy::DropReasoning,
            ),
            _ if says(NO_IMAGES) => {
                failure("takes no images", "set model.images = false", Remedy::Amend(words))
            }
            _ if says(&["deploymentnotfound"]) => lasting(
                "has no such deployment",
                "give --model the name of your deployment, which need not be the model's",
            ),
            404 | 405 | 501 => failure(
                "has no such model or path",
                "check the model's name, that the URL has its /v1, and model.api",
                Remedy::OtherRoute,
            ),
            408 | 409 | 425 | 429 | 500.. => {
                let what = if status == 429 { "is limiting the rate" } else { "is failing" };
                match wait.filter(|&wait| wait > MAX_WAIT) {
                    Some(long) => lasting(
                        what,
                        &format!("try again in {} minutes", long.as_secs().div_ceil(60)),
                    ),
                    None => failure(what, "try again in a while", Remedy::Retry(wait)),
                }
            }
            _ => {
                let fix = if says(&["max_tokens", "max_output_tokens"]) {
                    "set model.max_output_tokens to what the model allows"
                } else if says(&["on-demand throughput", "model identifier"]) {
                    "give --model an inference profile, whose name starts with global., us. or eu."
                } else {
                    "check that the model can call tools, and `backstay config get model`"
                };
                let remedy =
                    if says(LOOSE_TURNS) { Remedy::StrictTurns } else { Remedy::Amend(words) };
                failure("rejected the request", fix, remedy)
            }
        }
    }

    /// The error's object, and all of the server's own words in lower case.
    fn read(&self) -> (Value, String) {
        let Ok(mut json) = serde_json::from_str::<Value>(self.text) else {
            return (Value::Null, self.text.to_lowercase());
        };
        // Google wraps its error in a list.
        let mut outer = json.get_mut(0).map(Value::take).unwrap_or(json);
        if let Some(error) = outer.get_mut("error").and_then(Value::as_object_mut) {
            // These are the model's words, which could hold any phrase.
            error.shift_remove("failed_generation");
        }
        let words = outer.to_string().to_lowercase();
        (outer.get_mut("error").map(Value::take).unwrap_or(outer), words)
    }

    /// The server's own explanation, on one bounded line.
    fn quote(&self, error: &Value) -> String {
        let fields = [&error["message"], &error["Message"], &error["detail"], error];
        let said = fields.into_iter().find_map(Value::as_str);
        // OpenRouter keeps the words of the provider behind it apart from its own.
        let inner = error["metadata"]["raw"].as_str().unwrap_or_default();
        // Of a web page, only the title says anything.
        let title =
            self.text.split_once("<title>").and_then(|(_, rest)| rest.split("</title>").next());
        let words =
            said.or(title).unwrap_or(self.text).split_whitespace().chain(inner.split_whitespace());
        let line = words.collect::<Vec<_>>().join(" ");
        if line.is_empty() { line } else { format!(": {}", clipped(&line, MAX_QUOTED)) }
    }
}

/// The status that an error in mid-stream stands for.
fn implied_status(error: &Value, words: &str) -> u64 {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let code = &error["code"];
    let given = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    given.filter(|status| (400..600).contains(status)).unwrap_or_else(|| {
        if says(&["rate_limit", "too_many_requests"]) {
            429
        } else if says(&["invalid_", "policy", "image_", "_mismatch", "unsupported_"]) {
            400
        } else {
            500
        }
    })
}

/// A wait that the error's text names, as in `try again in 1m4.4s`, `retry after 60 seconds` or
/// Google's `"retrydelay":"37s"`.
fn wait_in(words: &str) -> Option<Duration> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?:(?:try again|retry) (?:in|after) |retrydelay":")((?:[0-9][0-9.]* ?[a-z]+)+)"#,
        )
        .expect("a test uses it")
    });
    let mut seconds = 0.0;
    let mut rest = PHRASE.captures(words)?.get(1)?.as_str();
    while let Some(number_end) = rest.find(|c: char| c.is_ascii_alphabetic()) {
        let (number, after) = rest.split_at(number_end);
        let unit_end = after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len());
        let unit = match after[..unit_end].trim_end_matches('s') {
            "m" if after.starts_with("ms") => 0.001,
            "millisecond" => 0.001,
            "" | "sec" | "second" => 1.0,
            "m" | "min" | "minute" => 60.0,
            "h" | "hour" => 3600.0,
            _ => return None,
        };
        seconds += number.trim().parse::<f64>().ok()? * unit;
        rest = &after[unit_end..];
    }
    // Some servers round the wait down.
    Duration::try_from_secs_f64(seconds + 0.5).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::Cause;

    fn judged(status: Option<u16>, text: &str, wait: Option<Duration>) -> Failure {
        let url = "http://server.test/v1";
        Refusal { url, status, text, wait, key_fix: "mend it", was_responses: false }.judge()
    }

    #[test]
    fn each_refusal_gets_its_name_and_remedy() {
        let stop = &Remedy::None;
        let retry = &Remedy::Retry(None);
        let slip = r#"{"error":{"code":"tool_use_failed","failed_generation":"a context window"}}"#;
        let cases = [
            (Some(429), r#"{"error":{"code":"insufficient_quota","message":"x"}}"#, "spent", stop),
            (Some(400), r#"{"error":{"message":"Your credit balance is too low"}}"#, "spent", stop),
            (Some(403), r#"{"error":"It has reached its monthly spending limit."}"#, "spent", stop),
            (Some(429), "Too many tokens per day, please wait", "today's quota", stop),
            (None, r#"{"code":"subscription_sharing_usage_limit_exceeded"}"#, "ChatGPT plan", stop),
            (Some(429), r#"[{"error":{"message":"quota per minute"}}]"#, "): quota per", retry),
            (Some(529), r#"{"error":{"type":"overloaded_error"}}"#, "overloaded", retry),
            (Some(502), "<html><title>Down</title><style>a{}</style>", "502): Down", retry),
            (Some(502), "<h1>Bad\n gateway</h1>", "Bad gateway", retry),
            (None, r#"{"error":{"type":"overloaded_error"}}"#, "mid-answer", retry),
            (None, r#"{"error":{"code":"too_many_requests"}}"#, "limiting the rate", retry),
            (None, r#"{"error":{"code":402,"message":"x"}}"#, "spent", stop),
            (Some(400), slip, "malformed call", retry),
            (Some(401), "", "refused access (HTTP 401)", &Remedy::NewKey),
            (Some(400), r#"{"error":"Incorrect API key provided"}"#, "access", &Remedy::NewKey),
            (Some(403), r#"{"Message":"Token has expired"}"#, "): Token has", &Remedy::NewKey),
            (Some(400), r#"{"error":{"code":"content_filter"}}"#, "declined", stop),
            (Some(404), r#"{"error":{"code":"DeploymentNotFound"}}"#, "no such deployment", stop),
            (
                Some(400),
                "To use function tools, use /v1/responses",
                "Responses",
                &Remedy::UseResponses,
            ),
            (Some(307), "moved to elsewhere", "never followed", stop),
            (Some(400), "bad `signature` in `thinking`", "reasoning", &Remedy::DropReasoning),
            (Some(422), "No X", "rejected", &Remedy::Amend("no x".into())),
        ];
        for (status, text, message, remedy) in cases {
            let failure = judged(status, text, None);
            let right = failure.problem.message.contains(message) && failure.remedy == *remedy;
            assert!(
                right && !failure.problem.is(Cause::ContextOverflow),
                "{text} gave {failure:?}"
            );
        }
    }

    #[test]
    fn each_way_to_say_too_long_is_an_overflow() {
        for (status, text) in [
            (None, r#"{"code":"context_length_exceeded"}"#),
            (Some(500), r#"{"error":"exceeds the available context size"}"#),
            (Some(400), r#"{"message":"Input is too long for requested model."}"#),
            (Some(400), r#"{"error":"This model's maximum prompt length is 131072"}"#),
            (
                Some(429),
                "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538.",
            ),
            (None, r#"{"code":"rate_limit_exceeded","message":"Request too large for m"}"#),
        ] {
            assert!(judged(status, text, None).problem.is(Cause::ContextOverflow), "{text}");
        }
    }

    #[test]
    fn a_wait_can_come_in_the_error_itself() {
        for (text, milliseconds) in [
            (r#"[{"error":{"code":429,"details":[{"links":[]},{"retryDelay": "37s"}]}}]"#, 37_500),
            ("Limit 30000. Please try again in 44.4s. Visit us", 44_900),
            ("Please try again in 250ms.", 750),
            ("Please try again in 2m3.5s", 124_000),
            ("Please retry after 60 seconds.", 60_500),
            ("Try again in 2 minutes", 120_500),
        ] {
            let Remedy::Retry(Some(wait)) = judged(None, text, None).remedy else {
                panic!("{text}")
            };
            assert_eq!((wait.as_secs_f64() * 1000.0).round() as u64, milliseconds, "{text}");
        }
        assert_eq!(judged(Some(429), "try again in 3 steps", None).remedy, Remedy::Retry(None));
    }

    #[test]
    fn waits_and_quotes_are_bounded() {
        let failure = judged(Some(429), &"é".repeat(9000), Some(Duration::from_secs(3600)));
        assert_eq!(failure.remedy, Remedy::None);
        assert_eq!(failure.problem.fix.unwrap(), "try again in 60 minutes");
        assert!(failure.problem.message.len() < 700);
    }
}
