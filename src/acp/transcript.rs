//! Turns the conversation's events into session updates, live and when a stored one is replayed.

use agent_client_protocol::v1::schema::{ContentChunk, SessionUpdate};

use super::calls::Calls;
use super::conversations::Place;
use super::markdown::{plain, quoted, verbatim};
use crate::problem::Problem;
use crate::protocol::{Block, EndLine, Ending, Event, Level, Reader, Reply, ToolCall};

const BROKE_OFF: &str = "that answer broke off, and is dropped";

pub struct Transcript {
    pub calls: Calls,
    /// For the client, in order. The session says when they go.
    pub updates: Vec<SessionUpdate>,
    /// Stored events come first. The client has the user's words of later turns already.
    is_replay: bool,
    /// The id that the chunks of the current message share.
    message: String,
    /// Whether the last update was a chunk of a message.
    is_in_text: bool,
    has_streamed_text: bool,
    has_streamed_thought: bool,
}

impl Transcript {
    pub fn new(place: Place) -> Self {
        Self {
            calls: Calls::new(place),
            updates: Vec::new(),
            is_replay: true,
            message: String::new(),
            is_in_text: false,
            has_streamed_text: false,
            has_streamed_thought: false,
        }
    }

    pub fn end_replay(&mut self) {
        self.is_replay = false;
        self.updates.extend(self.calls.abandon());
        self.end_prompt();
    }

    /// The user's next message will stand between the last text and the next.
    pub fn end_prompt(&mut self) {
        self.is_in_text = false;
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::TurnStarted { prompt: text, .. } | Event::Steered { text } if self.is_replay => {
                self.updates.extend(self.calls.abandon());
                self.message = ToolCall::fresh_id();
                self.push([SessionUpdate::UserMessageChunk(self.chunk(&text))]);
            }
            Event::TextDelta(text) => self.write(&text),
            Event::ReasoningDelta(text) => self.think(&text),
            Event::Reply { reply } => self.end_reply(&reply),
            // The protocol cannot take a chunk back.
            Event::Discard => {
                let was_shown = self.has_streamed_text;
                self.end_reply(&Reply::default());
                if was_shown {
                    self.remark(BROKE_OFF);
                }
            }
            Event::Call(call) => {
                let announcement = self.calls.begin(call);
                self.push(announcement);
            }
            Event::Output { call, text } => {
                self.calls.add_output(&call, &text);
                self.updates.extend(self.calls.go_on(&call));
            }
            Event::Exit(exit) if self.calls.has(&exit.call) => {
                let call = exit.call.clone();
                self.calls.add_exit(exit);
                self.updates.extend(self.calls.go_on(&call));
            }
            Event::Exit(exit) => self.remark(&exit.summary),
            Event::Result(result) => self.updates.extend(self.calls.end(&result)),
            Event::Notice { level: Level::Info, text } | Event::Undone { summary: text, .. } => {
                self.remark(&text)
            }
            Event::Notice { text, .. } => self.remark(&format!("warning: {text}")),
            Event::Error { message, fix } => {
                self.error(&Problem { fix, ..Problem::failed(message) })
            }
            Event::Job(listing) => self.say(&verbatim(&listing)),
            Event::Review(review) => {
                self.remark(&[&[review.title], &review.repositories[..]].concat().join("\n"))
            }
            Event::ReviewOpened { diff, .. } => self.push([self.calls.show_diff(diff)]),
            Event::TurnFinished { outcome, changed, mut tally } => {
                self.end_reply(&Reply::default());
                if self.is_replay {
                    // A stored turn's jobs have ended, and its ports with them.
                    tally.serving.clear();
                    tally.listening.clear();
                }
                let ending = Ending { outcome, changed: &changed, tally: &tally };
                let lines = ending.lines(Reader::FullScreen);
                self.remark(&lines.iter().map(EndLine::text).collect::<Vec<_>>().join("\n"));
            }
            _ => {}
        }
    }

    pub fn push(&mut self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            self.is_in_text = matches!(update, SessionUpdate::AgentMessageChunk(_));
            self.updates.push(update);
        }
    }

    pub fn error(&mut self, problem: &Problem) {
        self.remark(&format!("error: {problem}"));
    }

    /// A line of Backstay's own.
    pub fn remark(&mut self, text: &str) {
        if !text.is_empty() {
            self.say(&quoted(text));
        }
    }

    /// A message of Backstay's own, in Markdown.
    pub fn say(&mut self, markdown: &str) {
        self.begin_message(markdown);
        if self.has_streamed_text {
            self.push([SessionUpdate::AgentMessageChunk(self.chunk("\n\n"))]);
        }
    }

    /// Most clients join all chunks in a row whatever their ids, so a message brings its own gap.
    fn begin_message(&mut self, text: &str) {
        let gap = if self.is_in_text { "\n\n" } else { "" };
        self.message = ToolCall::fresh_id();
        self.push([SessionUpdate::AgentMessageChunk(self.chunk(&format!("{gap}{text}")))]);
    }

    fn write(&mut self, text: &str) {
        match std::mem::replace(&mut self.has_streamed_text, true) {
            true => self.push([SessionUpdate::AgentMessageChunk(self.chunk(text))]),
            false => self.begin_message(text),
        }
    }

    fn think(&mut self, text: &str) {
        if !std::mem::replace(&mut self.has_streamed_thought, true) {
            self.message = ToolCall::fresh_id();
        }
        self.push([SessionUpdate::AgentThoughtChunk(self.chunk(text))]);
    }

    /// Shows what of the reply was not streamed, which is all of a stored one and of a `/review`'s.
    fn end_reply(&mut self, reply: &Reply) {
        let lacks_text = !self.has_streamed_text;
        let lacks_thought = !self.has_streamed_thought;
        for block in &reply.blocks {
            match block {
                Block::Text { text, .. } if lacks_text && !text.trim().is_empty() => {
                    self.begin_message(text)
                }
                Block::Reasoning { text, .. } if lacks_thought && !text.trim().is_empty() => {
                    self.think(text)
                }
                _ => {}
            }
        }
        self.has_streamed_text = false;
        self.has_streamed_thought = false;
    }

    fn chunk(&self, text: &str) -> ContentChunk {
        ContentChunk::new(plain(text).into()).message_id(self.message.as_str())
    }
}
