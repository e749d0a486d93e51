//! Why a request to an authorization server failed. No variant holds a body or a description of
//! the server's, since either could quote a token.

use crate::problem::{Problem, causes};

const MAX_CODE_BYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {server}: {cause}")]
    Unreached { server: String, cause: String },
    #[error(
        "{server} answered with status {status}{}",
        code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default()
    )]
    Refused { server: String, status: u16, code: Option<String> },
    #[error("{server} sent {flaw}")]
    Malformed { server: String, flaw: &'static str },
}

impl Error {
    pub(super) fn unreached(server: String, error: reqwest::Error) -> Self {
        Self::Unreached { server, cause: causes(&error.without_url()) }
    }

    /// The server's name for its refusal, such as `invalid_grant`. A server in trouble gives none
    /// that can be relied on.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } if !self.may_pass() => code.as_deref(),
            _ => None,
        }
    }

    /// Whether the same request could succeed later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreached { .. } | Self::Refused { status: 408 | 429 | 500.., .. })
    }

    /// `what` says what could not be done, as in `cannot sign in`.
    pub fn problem(&self, what: &str) -> Problem {
        let fix = match self {
            Self::Unreached { .. } => {
                "check your connection and HTTPS_PROXY; if a proxy has its own certificate, \
                 point SSL_CERT_FILE at it"
            }
            _ if self.may_pass() => "try again in a few minutes",
            _ => "check that no proxy or portal answers in the server's place, or update Backstay",
        };
        Problem::failed(format!("{what}: {self}")).fix(fix)
    }
}

/// The text, if it has the form of an error's code and so is safe to show.
pub(super) fn as_code(text: &str) -> Option<String> {
    let is_word = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    (is_word && (1..=MAX_CODE_BYTES).contains(&text.len())).then(|| text.to_owned())
}
