//! Why an attempt failed, whether another can help, and what the user can do.
//!
//! Providers have no common error format. `Refusal::judge` is the one place that reads their words;
//! everything after it acts on a `Remedy` or a `Cause`.

use std::time::Duration;

use serde_json::Value;

use crate::problem::{Cause, Problem, causes};
use crate::text::clipped;

/// A server that asks for a longer wait has in effect said no.
const MAX_WAIT: Duration = Duration::from_secs(300);
const MAX_QUOTED: usize = 500;

// No HTTP status tells a spent quota or an overflow from other errors, so the providers' words
// must.
const SPENT: [&str; 8] = [
    "insufficient_quota",
    "billing_",
    "credit balance",
    "insufficient balance",
    "spend limit",
    "usage limits",
    "perday",
    "per-day",
];
const OVERFLOW: [&str; 8] = [
    "context_length",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input token count",
    "request_too_large",
];
const STALE_REASONING: [&str; 4] =
    ["signature", "encrypted_content", "encrypted content", "required following item"];
const REASONING: [&str; 4] = ["thinking", "thought", "reasoning", "encrypted"];

/// Some servers refuse images with a status that means something else.
const NO_IMAGES: [&str; 4] = ["image input", "support image", "multimodal", "support vision"];

/// A failed attempt: what to tell the user, and what the client can try next.
#[derive(Debug)]
pub struct Failure {
    pub problem: Problem,
    pub remedy: Remedy,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Remedy {
    None,
    /// For a failure that seldom passes by itself, or where each attempt is slow to fail.
    RetryOnce,
    /// After the wait that the server named, if it did.
    Retry(Option<Duration>),
    /// The server no longer accepts the reasoning that was replayed.
    DropReasoning,
    /// The server disliked the request. Its words, in lower case, may name a field that can go.
    Amend(String),
}

impl Failure {
    pub fn lasting(problem: Problem) -> Self {
        Self { problem, remedy: Remedy::None }
    }

    /// The answer began and did not end.
    pub fn cut(cause: &str) -> Self {
        let problem = Problem::failed(format!("the model's answer broke off: {cause}"))
            .fix("check the connection and the server's log, then send the message again");
        Self { problem, remedy: Remedy::Retry(None) }
    }

    pub fn broken(error: reqwest::Error) -> Self {
        Self::cut(&causes(&error.without_url()))
    }

    pub fn stalled(url: &str, wait: Duration) -> Self {
        let problem = Problem::failed(format!("{url} sent no answer for {} s", wait.as_secs()))
            .fix("if the server is only slow, raise model.timeout_s");
        Self { problem, remedy: Remedy::RetryOnce }
    }

    pub fn unreached(url: &str, error: reqwest::Error) -> Self {
        let connecting = error.is_connect();
        let is_untrusted = is_bad_certificate(&error);
        let problem = Problem::caused(format_args!("cannot reach {url}"), &error.without_url());
        if is_untrusted {
            let fix = "if a private authority signed it, point SSL_CERT_FILE at that authority";
            return Self::lasting(problem.fix(fix));
        }
        let fix = "check that the server is running, its address, and HTTPS_PROXY and NO_PROXY";
        let remedy = if connecting { Remedy::RetryOnce } else { Remedy::Retry(None) };
        Self { problem: problem.fix(fix), remedy }
    }
}

fn is_bad_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    // An `io::Error` gives the source of what it wraps, and not that error itself.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_bad_certificate)
}

/// What a server said against a request.
pub struct Refusal<'a> {
    pub url: &'a str,
    /// `None` for an error in mid-stream.
    pub status: Option<u16>,
    pub text: &'a str,
    pub wait: Option<Duration>,
    pub key_source: Option<&'a str>,
}

impl Refusal<'_> {
    pub fn judge(&self) -> Failure {
        let json: Value = serde_json::from_str(self.text).unwrap_or_default();
        // Gemini wraps its error in a list.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").unwrap_or(outer);
        let words = self.text.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let status = self.status.map(u64::from).or(error["code"].as_u64()).unwrap_or_else(|| {
            if says(&["invalid_request", "invalid_prompt", "policy"]) { 400 } else { 500 }
        });
        let when = self.status.map_or("in mid-answer".to_owned(), |code| format!("HTTP {code}"));
        let problem = |what: &str, fix: &str| {
            Problem::failed(format!("{} {what} ({when}){}", self.url, self.quote(error))).fix(fix)
        };
        let lasting = |what, fix: &str| Failure::lasting(problem(what, fix));
        match status {
            300..400 => lasting("redirects, which is never followed", "name the new address"),
            407 => lasting("is behind a proxy login", "put user:password@ in the proxy variable"),
            _ if status == 402 || says(&SPENT) => {
                lasting("says that the quota is spent", "add credit, or use another --model")
            }
            _ if matches!(status, 401 | 403) || says(&["api key not valid", "valid api key"]) => {
                lasting("refused access", &self.key_fix())
            }
            _ if status == 413 || (status != 429 && says(&OVERFLOW)) => {
                let what = "says that the conversation is too long for the model's context";
                let fix = "start a new conversation, or give a local server a larger context";
                Failure::lasting(problem(what, fix).with_cause(Cause::ContextOverflow))
            }
            _ if says(&STALE_REASONING) && says(&REASONING) => Failure {
                problem: problem("rejected earlier reasoning", "start a new conversation"),
                remedy: Remedy::DropReasoning,
            },
            _ if says(&NO_IMAGES) => Failure {
                problem: problem("takes no images", "set model.images = false"),
                remedy: Remedy::Amend(words),
            },
            404 | 405 => lasting(
                "has no such model or path",
                "check the model's name, that the URL has its /v1, and model.api",
            ),
            408 | 409 | 425 | 429 | 500 | 502.. => {
                let what = if status == 429 { "is limiting the rate" } else { "is failing" };
                let wait = self.wait.or_else(|| retry_delay(error));
                if let Some(wait) = wait.filter(|&wait| wait > MAX_WAIT) {
                    let minutes = wait.as_secs().div_ceil(60);
                    return lasting(what, &format!("try again in {minutes} minutes"));
                }
                let problem = problem(what, "try again in a while");
                Failure { problem, remedy: Remedy::Retry(wait) }
            }
            _ => {
                let fix = if says(&["max_tokens", "max_output_tokens"]) {
                    "set model.max_output_tokens to what the model allows"
                } else {
                    "check that the model can call tools, and `backstay config get model`"
                };
                let problem = problem("rejected the request", fix);
                Failure { problem, remedy: Remedy::Amend(words) }
            }
        }
    }

    fn key_fix(&self) -> String {
        let login = format!("run `backstay login {}`", self.url);
        match self.key_source {
            // A variable such as `OPENAI_API_KEY` beats a stored key, so `login` would not help.
            Some(source) if source.ends_with("_KEY") => format!("check the key in {source}"),
            Some(source) => format!("check the key in {source}; to replace it, {login}"),
            None => format!("no key was sent: {login}, or set BACKSTAY_API_KEY"),
        }
    }

    /// The server's own explanation, on one bounded line.
    fn quote(&self, error: &Value) -> String {
        let said = [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str);
        // OpenRouter keeps the words of the provider behind it apart from its own.
        let inner = error["metadata"]["raw"].as_str().unwrap_or_default();
        let words = said.unwrap_or(self.text).split_whitespace().chain(inner.split_whitespace());
        let line = words.collect::<Vec<_>>().join(" ");
        if line.is_empty() { line } else { format!(": {}", clipped(&line, MAX_QUOTED)) }
    }
}

/// Gemini names its wait in the error, as in `"37s"`, and sends no `Retry-After`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|part| part["retryDelay"].as_str())?;
    // The delay is rounded down to whole seconds.
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse::<f64>().ok()? + 1.0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(status: Option<u16>, text: &str, wait: Option<Duration>) -> Failure {
        Refusal { url: "http://server.test/v1", status, text, wait, key_source: None }.judge()
    }

    #[test]
    fn each_refusal_gets_its_name_and_remedy() {
        let stop = &Remedy::None;
        let retry = &Remedy::Retry(None);
        let cases = [
            (Some(429), r#"{"error":{"code":"insufficient_quota","message":"x"}}"#, "spent", stop),
            (Some(400), r#"{"error":{"message":"Your credit balance is too low"}}"#, "spent", stop),
            (Some(429), r#"[{"error":{"message":"quota per minute"}}]"#, "): quota per", retry),
            (Some(529), r#"{"error":{"type":"overloaded_error"}}"#, "overloaded", retry),
            (Some(502), "<h1>Bad\n gateway</h1>", "Bad gateway", retry),
            (None, r#"{"error":{"type":"overloaded_error"}}"#, "mid-answer", retry),
            (None, r#"{"error":{"code":402,"message":"x"}}"#, "spent", stop),
            (None, r#"{"code":"context_length_exceeded"}"#, "too long", stop),
            (Some(500), r#"{"error":"exceeds the available context size"}"#, "too long", stop),
            (Some(401), "", "refused access (HTTP 401)", stop),
            (Some(307), "moved to elsewhere", "never followed", stop),
            (Some(400), "bad `signature` in `thinking`", "reasoning", &Remedy::DropReasoning),
            (Some(422), "No X", "rejected", &Remedy::Amend("no x".into())),
        ];
        for (status, text, message, remedy) in cases {
            let failure = judged(status, text, None);
            let right = failure.problem.message.contains(message) && failure.remedy == *remedy;
            assert!(right, "{text} gave {failure:?}");
        }
    }

    #[test]
    fn a_wait_can_come_in_the_error_itself() {
        let text = r#"[{"error":{"code":429,"details":[{"links":[]},{"retryDelay":"37s"}]}}]"#;
        let wait = Some(Duration::from_secs(38));
        assert_eq!(judged(Some(429), text, None).remedy, Remedy::Retry(wait));
    }

    #[test]
    fn waits_and_quotes_are_bounded() {
        let failure = judged(Some(429), &"é".repeat(9000), Some(Duration::from_secs(3600)));
        assert_eq!(failure.remedy, Remedy::None);
        assert_eq!(failure.problem.fix.unwrap(), "try again in 60 minutes");
        assert!(failure.problem.message.len() < 700);
    }
}
