//! The ways in which a model can stop calling tools without having finished. Each fails its turn or task.

use crate::problem::Problem;
use crate::protocol::{Reply, Stop};
use crate::text::clipped;

pub const CUT_AT_LIMIT: &str = "the answer was cut at the model's output limit";
/// The most bytes of a provider's own words that a message quotes.
const MAX_REASON: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Refused,
    Empty,
    OutputLimit,
}

#[derive(Debug)]
pub struct Unfinished {
    kind: Kind,
    /// The provider's own words on why it stopped.
    reason: Option<String>,
}

impl Unfinished {
    /// `None` for a whole answer, for one whose calls keep the work going, and after an interrupt.
    pub fn of(reply: &Reply) -> Option<Self> {
        if reply.calls().next().is_some() {
            return None;
        }
        let kind = match reply.stop {
            Stop::Refusal => Kind::Refused,
            Stop::Length => Kind::OutputLimit,
            Stop::Finished if reply.texts().next().is_none() => Kind::Empty,
            Stop::Finished | Stop::Interrupted => return None,
        };
        let reason = reply.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        Some(Self { kind, reason: reason.map(|reason| clipped(reason, MAX_REASON)) })
    }

    pub fn message(&self) -> String {
        let what = match self.kind {
            Kind::Refused => "the provider declined to answer",
            Kind::Empty => "the model gave an empty answer",
            Kind::OutputLimit => CUT_AT_LIMIT,
        };
        match &self.reason {
            Some(reason) => format!("{what}: {reason}"),
            None => what.to_owned(),
        }
    }

    /// The fix is in the screen's terms if somebody is attached, and otherwise in those of `exec`.
    pub fn problem(&self, is_attached: bool) -> Problem {
        let fix = match (self.kind, is_attached) {
            (Kind::Refused, true) => {
                "put the request another way, or pick another model with /model"
            }
            (Kind::Refused, false) => {
                "put the request another way, or name another model with --model"
            }
            (Kind::Empty | Kind::OutputLimit, true) => "say `continue` to go on",
            (Kind::Empty, false) => "try again, or name another model with --model",
            (Kind::OutputLimit, false) => {
                "ask for less at once, lower --effort, or raise model.max_output_tokens"
            }
        };
        Problem::failed(self.message()).fix(fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_providers_reason_is_quoted_unless_it_is_blank() {
        let message = |reason: &str| {
            let reason = Some(reason.to_owned());
            let reply = Reply { stop: Stop::Refusal, reason, ..Reply::default() };
            Unfinished::of(&reply).unwrap().message()
        };
        assert_eq!(message("Not this.\n"), "the provider declined to answer: Not this.");
        assert_eq!(message(" "), "the provider declined to answer");
    }
}
