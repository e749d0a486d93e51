//! Why an attempt failed, whether another can help, and what the user can do. `refusal` makes one of
//! these from a server's own words.

use std::time::Duration;

use crate::problem::{Cause, Problem, causes};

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
    /// The server turned the key down, so only another can help.
    NewKey,
    /// The model takes this request only on Responses.
    UseResponses,
    /// The server may lack the protocol's route, and have an older one.
    OtherRoute,
    /// The server no longer accepts the reasoning that was replayed.
    DropReasoning,
    /// The model takes only short ids, and no user's message right after a tool's result.
    StrictTurns,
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

    /// `what` is a sentence that says how the request was found too large.
    pub fn overflow(what: Problem, fix: &str) -> Self {
        Self::lasting(what.fix(fix).with_cause(Cause::ContextOverflow))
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
        // The outer errors only say that a request was being sent.
        let error = error.without_url();
        let innermost =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
        let problem =
            Problem::caused(format_args!("cannot reach {url}"), innermost.unwrap_or(&error));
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
