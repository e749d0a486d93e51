//! What the server does with one request.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::stream::Answer;

#[derive(Default)]
pub struct Step {
    thinking: Option<String>,
    text: Option<Receiver<String>>,
    /// A tool, and its arguments as the model writes them.
    calls: Vec<(String, String)>,
    call_id: Option<String>,
    prompt_tokens: Option<u64>,
    /// For how long it only pings, once the answer has begun.
    pinging: Duration,
    headers: Vec<(String, String)>,
    ending: Ending,
}

#[derive(Default)]
enum Ending {
    #[default]
    Whole,
    Hang,
    KeepAlives,
    /// Closes the connection with everything sent but the events that end the answer.
    Cut,
    OutputLimit,
    WindowFull,
    Refusal(String),
    Error(String, String),
    Status(u16, String),
}

/// Feeds a gated step. Dropping it lets the answer end.
pub struct Gate(Sender<String>);

impl Gate {
    pub fn release(&self, piece: &str) {
        self.0.send(piece.to_owned()).ok();
    }

    pub fn finish(self) {}
}

impl Step {
    /// Streamed in several deltas.
    pub fn text(text: &str) -> Self {
        let (step, gate) = Self::gated();
        let characters: Vec<char> = text.chars().collect();
        for piece in characters.chunks(characters.len().div_ceil(3).clamp(1, 40)) {
            gate.release(&String::from_iter(piece));
        }
        step
    }

    /// Text that is streamed as the test releases it.
    pub fn gated() -> (Self, Gate) {
        let (sender, receiver) = mpsc::channel();
        (Self { text: Some(receiver), ..Self::default() }, Gate(sender))
    }

    /// A reviewer's answer.
    pub fn verdict(verdict: &str, risk: &str, asked: &str) -> Self {
        Self::text(&json!({"verdict": verdict, "risk": risk, "asked": asked, "reason": "so it is scripted"}).to_string())
    }

    pub fn text_then_hang(text: &str) -> Self {
        Self { ending: Ending::Hang, ..Self::text(text) }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn shell(command: &str) -> Self {
        Self::call("shell", json!({"command": command}))
    }

    pub fn calls(calls: Vec<(&str, Value)>) -> Self {
        calls.into_iter().fold(Self::default(), |step, (tool, value)| step.and_call(tool, value))
    }

    /// A call whose arguments need not be JSON.
    pub fn raw_call(tool: &str, arguments: &str) -> Self {
        Self { calls: vec![(tool.into(), arguments.into())], ..Self::default() }
    }

    /// An HTTP error in the providers' shape.
    pub fn status(status: u16, kind: &str, message: &str) -> Self {
        let body = json!({"error": {"type": kind, "code": kind, "message": message}});
        Self { ending: Ending::Status(status, body.to_string()), ..Self::default() }
    }

    /// Comments for ever, and no event.
    pub fn keep_alives() -> Self {
        Self { ending: Ending::KeepAlives, ..Self::default() }
    }

    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// Reasoning before the rest, signed where the protocol signs it.
    pub fn thinking(self, text: &str) -> Self {
        Self { thinking: Some(text.into()), ..self }
    }

    /// Gives every call this id, as some local servers do.
    pub fn call_id(self, id: &str) -> Self {
        Self { call_id: Some(id.into()), ..self }
    }

    pub fn prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    /// A header for `status`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn then_cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    pub fn then_output_limit(self) -> Self {
        Self { ending: Ending::OutputLimit, ..self }
    }

    pub fn then_window_full(self) -> Self {
        Self { ending: Ending::WindowFull, ..self }
    }

    pub fn after_pings(self, pinging: Duration) -> Self {
        Self { pinging, ..self }
    }

    pub fn then_refusal(self, explanation: &str) -> Self {
        Self { ending: Ending::Refusal(explanation.into()), ..self }
    }

    pub fn then_error(self, kind: &str, message: &str) -> Self {
        Self { ending: Ending::Error(kind.into(), message.into()), ..self }
    }

    /// Tells whether the connection must now stay open until the client closes it.
    pub(super) fn play(self, mut answer: Answer, out: &mut TcpStream) -> io::Result<bool> {
        if let Ending::Status(status, body) = &self.ending {
            return super::respond(out, *status, &self.headers, body).map(|()| false);
        }
        let mut send = |text: String| out.write_all(text.as_bytes());
        send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n".into())?;
        send("connection: close\r\n\r\n".into())?;
        if matches!(self.ending, Ending::KeepAlives) {
            loop {
                send(": keep-alive\n\n".into())?;
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        answer.prompt_tokens = self.prompt_tokens.unwrap_or(answer.prompt_tokens);
        send(answer.start())?;
        let started = Instant::now();
        while started.elapsed() < self.pinging {
            send(answer.ping())?;
            std::thread::sleep(Duration::from_millis(50));
        }
        if let Some(thinking) = &self.thinking {
            send(answer.thinking(thinking))?;
        }
        for piece in self.text.into_iter().flatten() {
            send(answer.text(&piece))?;
        }
        if matches!(self.ending, Ending::Hang) {
            return Ok(true);
        }
        send(answer.end_text())?;
        for (tool, arguments) in &self.calls {
            send(answer.call(self.call_id.as_deref(), tool, arguments))?;
        }
        match &self.ending {
            Ending::Error(kind, message) => send(answer.error(kind, message))?,
            Ending::Refusal(explanation) => send(answer.refuse(explanation))?,
            Ending::WindowFull => send(answer.overflow())?,
            Ending::Cut => {}
            ending => send(answer.finish(matches!(ending, Ending::OutputLimit)))?,
        }
        Ok(false)
    }
}
