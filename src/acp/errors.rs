//! Problems as JSON-RPC errors. Editors show only the message, so that holds the fix too.

use agent_client_protocol::{Error, ErrorCode};

use crate::problem::Problem;
use crate::text::{clipped, inert};

/// A message may quote what the client has sent, which can be of any size.
const MAX_MESSAGE: usize = 8 << 10;

/// Why a conversation did not open. A client acts on the difference.
pub enum OpenError {
    NoModel(Problem),
    NotFound,
    Other(Problem),
}

impl From<Problem> for OpenError {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::NoModel(problem) => with_code(ErrorCode::AUTH_REQUIRED, &problem),
            OpenError::NotFound => unknown_session(),
            OpenError::Other(problem) => failed(&problem),
        }
    }
}

pub fn with_code(code: ErrorCode, problem: &Problem) -> Error {
    Error::new(code, inert(&clipped(&problem.to_string(), MAX_MESSAGE)))
}

pub fn failed(problem: &Problem) -> Error {
    with_code(ErrorCode::INTERNAL_ERROR, problem)
}

pub fn invalid(message: impl Into<String>, fix: impl Into<String>) -> Error {
    with_code(ErrorCode::INVALID_PARAMS, &Problem::usage(message).fix(fix))
}

pub fn unknown_session() -> Error {
    let problem = Problem::usage("session not found")
        .fix("start one with session/new, or open a stored one with session/load");
    with_code(ErrorCode::RESOURCE_NOT_FOUND, &problem)
}
