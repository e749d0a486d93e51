//! How full the model's window is, and when the conversation must be compacted.
//!
//! The server's count of the last request is exact. What has come since is estimated from its bytes.

use super::prompt;
use crate::agent::session::Session;
use crate::model::{Facts, ImageLoad, Message};
use crate::protocol::ToolSpec;

/// Fewer than is usual, so that an estimate errs on the safe side.
pub const BYTES_PER_TOKEN: usize = 3;
/// English prose, such as our own instructions, is this dense. A figure that is shown is estimated by it too.
pub const PROSE_BYTES_PER_TOKEN: usize = 4;
/// About what providers count for a screenshot.
pub const IMAGE_BYTES: usize = 1600 * BYTES_PER_TOKEN;
/// Of the room that the system prompt and the tools leave.
const FULL_PERCENT: usize = 80;

/// In tokens.
#[derive(Clone, Copy)]
pub struct Window {
    pub whole: usize,
    /// What the system prompt and the tools take of it.
    fixed: usize,
}

impl Window {
    /// `None` if the model's is unknown.
    pub fn of(session: &Session) -> Option<Self> {
        let whole = session.models.borrow().facts.window? as usize;
        let bytes = fixed_bytes(session);
        // A window that our instructions overfill still needs some room to work in.
        Some(Self { whole, fixed: (bytes / PROSE_BYTES_PER_TOKEN).min(whole - whole / 4) })
    }

    /// The bytes that the messages can have.
    pub fn room(self) -> usize {
        (self.whole - self.fixed).saturating_mul(BYTES_PER_TOKEN)
    }

    /// A request of more tokens is compacted first.
    pub fn limit(self) -> usize {
        self.fixed + (self.whole - self.fixed) / 100 * FULL_PERCENT
    }
}

pub fn tool_size(tool: &ToolSpec) -> usize {
    tool.name.len() + tool.description.len() + tool.parameters.to_string().len()
}

/// In bytes, with an image counted as its tokens.
pub fn size(message: &Message) -> usize {
    match message {
        Message::User { text, .. } => text.len() + droppable(message),
        Message::Assistant(_) => droppable(message),
    }
}

/// The part that a compaction does not bring back.
pub fn droppable(message: &Message) -> usize {
    match message {
        Message::User { results, .. } => {
            results.iter().map(|it| it.output.len() + it.images.len() * IMAGE_BYTES).sum()
        }
        Message::Assistant(reply) => {
            reply.texts().chain(reply.calls().map(|call| &*call.arguments)).map(str::len).sum()
        }
    }
}

/// The tokens of the conversation as it stands: the server's count, or after a compaction an estimate.
pub fn used(session: &Session) -> u64 {
    let history = session.log.history.borrow();
    let counted = history.usage.total();
    if counted > 0 || history.spent.is_empty() {
        return counted;
    }
    let bytes = fixed_bytes(session) + history.thread.messages.iter().map(size).sum::<usize>();
    (bytes / PROSE_BYTES_PER_TOKEN) as u64
}

fn fixed_bytes(session: &Session) -> usize {
    let tools = session.declared_tools();
    prompt::system(&tools, &session.workspace()).len() + tools.iter().map(tool_size).sum::<usize>()
}

/// Whether the next request would nearly fill the window or hold too many images, and a compaction
/// would help.
pub fn is_full(session: &Session) -> bool {
    let history = session.log.history.borrow();
    let facts = &session.models.borrow().facts;
    let messages = &history.thread.messages;
    let last = &messages[messages.len().saturating_sub(1)..];
    if !images_fit(messages, facts) && images_fit(last, facts) {
        return true;
    }
    let Some(window) = Window::of(session) else { return false };
    let is_counted =
        |message: &Message| matches!(message, Message::Assistant(it) if it.usage == history.usage);
    let (counted, since) = match history.usage.total() as usize {
        0 => (window.fixed, &messages[..]),
        counted => (counted, messages.rsplit(is_counted).next().unwrap_or_default()),
    };
    let used = counted.saturating_add(since.iter().map(size).sum::<usize>() / BYTES_PER_TOKEN);
    used > window.limit() && tail(messages, window.room() / 8, facts) + 1 < messages.len()
}

fn images_fit(messages: &[Message], facts: &Facts) -> bool {
    let mut load = ImageLoad::default();
    messages.iter().for_each(|message| load.add(message));
    load.fits(1, facts)
}

/// How many of the last messages fit into `room`, starting with an answer. Beyond the last step, they
/// leave half of the room for images free.
pub fn tail(messages: &[Message], room: usize, facts: &Facts) -> usize {
    let mut used = 0;
    let mut load = ImageLoad::default();
    let mut kept = 0;
    for (count, message) in (1..).zip(messages.iter().rev()) {
        used += size(message);
        load.add(message);
        if used > room || (kept > 0 && !load.fits(2, facts)) {
            break;
        } else if matches!(message, Message::Assistant(_)) {
            kept = count;
        }
    }
    kept
}
