//! Notices a server that dropped part of the prompt to fit its context, and did not say so.
//!
//! Local servers do this silently. The signs are a count of input tokens that is lower than the
//! words sent, or that stops growing from one step to the next.

use super::types::{Message, Request};
use crate::protocol::Reply;

/// No context is smaller, so a lower count is a server that does not really count.
const SMALLEST_CONTEXT: u64 = 1000;
/// Growth that no change in a chat template's framing can hide.
const CLEAR_GROWTH: u64 = 50;

pub fn was_cut(request: &Request, reply: &Reply) -> bool {
    let read = reply.usage.input;
    let tools = request.tools.iter().map(|tool| words(&tool.description));
    let sent = words(request.system) + tools.chain(request.messages.iter().map(size)).sum::<u64>();
    // Within a turn a prompt only grows. Between turns, templates drop old reasoning.
    let stuck = match request.messages {
        [.., Message::Assistant(earlier), last @ Message::User { text, .. }] => {
            let comparable = text.is_empty() && earlier.origin == reply.origin;
            comparable && size(last) > CLEAR_GROWTH && read <= earlier.usage.input
        }
        _ => false,
    };
    read >= SMALLEST_CONTEXT && (read < sent - sent / 10 || stuck)
}

fn size(message: &Message) -> u64 {
    match message {
        Message::User { results, text } => {
            words(text) + results.iter().map(|result| words(&result.output)).sum::<u64>()
        }
        Message::Assistant(reply) => {
            reply.texts().chain(reply.calls().map(|call| call.arguments.as_str())).map(words).sum()
        }
    }
}

/// A floor for the count of tokens, whatever the tokeniser: hardly any token spans two words.
fn words(text: &str) -> u64 {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::types::ToolResult;
    use crate::protocol::Usage;

    fn counted(input: u64) -> Reply {
        Reply { usage: Usage { input, ..Usage::default() }, ..Reply::default() }
    }

    #[test]
    fn a_count_that_is_too_low_or_stops_growing_is_a_cut() {
        let cut = |output: &str, earlier, now| {
            let result = ToolResult { output: output.into(), ..ToolResult::default() };
            let messages = [
                Message::Assistant(counted(earlier)),
                Message::User { results: vec![result], text: String::new() },
            ];
            was_cut(
                &Request { system: "", tools: &[], messages: &messages, cache_key: "" },
                &counted(now),
            )
        };
        assert!(cut(&"word ".repeat(9000), 2000, 4096));
        assert!(cut(&"word ".repeat(100), 4096, 4096));
        assert!(!cut(&"word ".repeat(100), 4096, 4200));
        assert!(!cut(&" ".repeat(90_000), 2000, 2800));
        assert!(!cut(&"word ".repeat(9000), 0, 0));
    }
}
