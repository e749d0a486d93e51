//! The messages to and from one server. `lsp-server` frames them. A thread reads them all as they come
//! and keeps what matters in `Heard`, and another writes, so no server can block its client.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response, ResponseError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::sync::lock;
use crate::text::clipped;

const MAX_MESSAGE: usize = 16 << 20;
/// What a server may send between two of our questions, where a message counts as at least `MESSAGE_COST`.
const MAX_UNASKED: usize = 64 << 20;
const MESSAGE_COST: usize = 256;
const MAX_HEADER: u64 = 1024;
const MAX_IN_FILE: usize = 500;
const PATIENCE: Duration = Duration::from_secs(120);
const TICK: Duration = Duration::from_millis(25);

/// Why a server is no longer used.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Gone {
    #[error("it ended")]
    Closed,
    #[error("it sent far too much")]
    Flood,
    #[error("it sent what is no message of the protocol")]
    Malformed,
    #[error("it gave no answer in {} s", PATIENCE.as_secs())]
    Silent,
    #[error("it refused to start: {0}")]
    Refused(String),
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Position {
    pub line: usize,
    /// In UTF-16 units.
    pub character: usize,
}

#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Diagnostic {
    pub range: Range,
    pub message: String,
}

impl Diagnostic {
    /// Those of a list that are errors. One with no severity counts as one.
    pub fn errors_in(list: &Value) -> Vec<Self> {
        let errors = list
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["severity"].as_u64().unwrap_or(1) == 1);
        errors.filter_map(|it| Self::deserialize(it).ok()).take(MAX_IN_FILE).collect()
    }
}

/// What a server last published of one file.
pub struct Published {
    pub version: Option<i64>,
    pub errors: Vec<Diagnostic>,
    /// `Heard::news` when it came.
    pub at: u64,
}

pub struct Heard {
    answers: HashMap<RequestId, Result<Value, ResponseError>>,
    /// By the file's path, as the server sees it.
    pub published: BTreeMap<std::path::PathBuf, Published>,
    /// The tokens of the work that it has begun and not ended.
    working: HashSet<String>,
    /// rust-analyzer says whether it has loaded the project.
    pub is_loading: bool,
    /// Why its `cargo check` cannot start, as when `Cargo.lock` would have to be written.
    pub check_failure: Option<String>,
    /// Whether it answers `textDocument/diagnostic`.
    pub can_pull: bool,
    /// Counts what it has published, begun and ended.
    pub news: u64,
    last_news: Instant,
    unasked: usize,
    pub gone: Option<Gone>,
}

impl Heard {
    /// Whether it has no work under way, and has had nothing new to say for this long.
    pub fn is_at_rest(&self, quiet: Duration) -> bool {
        self.working.is_empty() && !self.is_loading && self.last_news.elapsed() >= quiet
    }
}

pub struct Wire {
    heard: Mutex<Heard>,
    changed: Condvar,
    outgoing: Mutex<Option<mpsc::Sender<Message>>>,
    /// Cancelled when the server is given up, which ends its process.
    pub stop: CancellationToken,
}

impl Wire {
    /// `settings` answers the server's questions about its configuration.
    pub fn open(
        output: PipeReader,
        mut input: PipeWriter,
        settings: Value,
    ) -> io::Result<Arc<Self>> {
        let (outgoing, queue) = mpsc::channel::<Message>();
        let heard = Heard {
            answers: HashMap::new(),
            published: BTreeMap::new(),
            working: HashSet::new(),
            is_loading: false,
            check_failure: None,
            can_pull: false,
            news: 0,
            last_news: Instant::now(),
            unasked: 0,
            gone: None,
        };
        let wire = Arc::new(Self {
            heard: Mutex::new(heard),
            changed: Condvar::new(),
            outgoing: Mutex::new(Some(outgoing)),
            stop: CancellationToken::new(),
        });
        let thread = || std::thread::Builder::new().name("lsp wire".into());
        thread().spawn(move || queue.iter().try_for_each(|message| message.write(&mut input)))?;
        let reading = wire.clone();
        thread().spawn(move || reading.give_up(reading.read_all(output, &settings)))?;
        Ok(wire)
    }

    pub fn heard(&self) -> MutexGuard<'_, Heard> {
        lock(&self.heard)
    }

    /// The first reason stands.
    pub fn give_up(&self, why: Gone) {
        // A server that has closed its output is about to end, and to say why.
        if !matches!(why, Gone::Closed) {
            self.stop.cancel();
        }
        self.heard().gone.get_or_insert(why);
        lock(&self.outgoing).take();
        self.changed.notify_all();
    }

    /// Counts bytes that nobody has asked for.
    pub fn count(&self, bytes: usize) {
        let mut heard = self.heard();
        heard.unasked += bytes;
        if heard.unasked > MAX_UNASKED {
            drop(heard);
            self.give_up(Gone::Flood);
        }
    }

    fn send(&self, message: Message) {
        // The reader hears of a server that has gone.
        lock(&self.outgoing).iter().for_each(|outgoing| drop(outgoing.send(message.clone())));
    }

    pub fn notify(&self, method: &str, parameters: Value) {
        self.heard().unasked = 0;
        self.send(Message::Notification(Notification {
            method: method.to_owned(),
            params: parameters,
        }));
    }

    /// The inner error is the server's own refusal of this request.
    pub fn ask(&self, method: &str, parameters: Value) -> Result<Result<Value, String>, Gone> {
        let is_passing = |code| {
            [ErrorCode::ContentModified, ErrorCode::ServerCancelled]
                .map(|it| it as i32)
                .contains(&code)
        };
        let started = Instant::now();
        loop {
            let id = RequestId::from(fastrand::i32(1..));
            self.heard().unasked = 0;
            self.send(Message::Request(Request {
                id: id.clone(),
                method: method.to_owned(),
                params: parameters.clone(),
            }));
            self.wait_until(PATIENCE.saturating_sub(started.elapsed()), |heard| {
                heard.answers.contains_key(&id)
            })?;
            let answer =
                std::mem::take(&mut self.heard().answers).remove(&id).ok_or(Gone::Silent)?;
            match answer {
                Err(error) if is_passing(error.code) => std::thread::sleep(4 * TICK),
                answer => return Ok(answer.map_err(|error| clipped(&error.message, 300))),
            }
        }
    }

    /// False if the time ran out first.
    pub fn wait_until(
        &self,
        patience: Duration,
        done: impl Fn(&Heard) -> bool,
    ) -> Result<bool, Gone> {
        let started = Instant::now();
        let mut heard = self.heard();
        loop {
            heard.gone.clone().map_or(Ok(()), Err)?;
            let is_done = done(&heard);
            if is_done || started.elapsed() >= patience {
                return Ok(is_done);
            }
            heard =
                self.changed.wait_timeout(heard, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn read_all(&self, output: PipeReader, settings: &Value) -> Gone {
        let mut frames = Frames { bytes: BufReader::new(output), length: 0 };
        while self.heard().gone.is_none() {
            match Message::read(&mut frames) {
                Ok(Some(Message::Response(response))) => {
                    drop(self.heard().answers.insert(response.id, response.response_result))
                }
                Ok(Some(Message::Request(request))) => self.answer(request, settings),
                Ok(Some(Message::Notification(notification))) => self.hear(notification),
                Err(_) if frames.length > MAX_MESSAGE => return Gone::Flood,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return Gone::Malformed,
                Ok(None) | Err(_) => break,
            }
            self.count(frames.length.max(MESSAGE_COST));
            self.changed.notify_all();
        }
        Gone::Closed
    }

    /// Nothing that a server asks for is done. So it cannot edit a file, or ask the user.
    fn answer(&self, Request { id, method, params }: Request, settings: &Value) {
        let items = |key: &str| params[key].as_array().cloned().unwrap_or_default().into_iter();
        let response = match method.as_str() {
            "workspace/configuration" => {
                let section = |item: Value| {
                    let path = item["section"].as_str().unwrap_or_default().split('.');
                    path.filter(|it| !it.is_empty()).fold(settings, |it, name| &it[name]).clone()
                };
                Response::new_ok(id, Value::from_iter(items("items").map(section)))
            }
            "client/registerCapability" => {
                self.heard().can_pull |=
                    items("registrations").any(|it| it["method"] == "textDocument/diagnostic");
                Response::new_ok(id, ())
            }
            "workspace/applyEdit" => Response::new_ok(id, json!({"applied": false})),
            _ => Response::new_ok(id, ()),
        };
        self.send(Message::Response(response));
    }

    fn hear(&self, Notification { method, params }: Notification) {
        let mut heard = self.heard();
        match (method.as_str(), params["value"]["kind"].as_str()) {
            ("textDocument/publishDiagnostics", _) => {
                let Some(path) = path_of(&params["uri"]) else { return };
                let errors = Diagnostic::errors_in(&params["diagnostics"]);
                let published =
                    Published { version: params["version"].as_i64(), errors, at: heard.news + 1 };
                heard.published.insert(path, published);
            }
            ("$/progress", Some("begin")) => _ = heard.working.insert(params["token"].to_string()),
            ("$/progress", Some("end")) => _ = heard.working.remove(&params["token"].to_string()),
            ("experimental/serverStatus", _) => {
                heard.is_loading = params["quiescent"] == false;
                let message = params["message"].as_str().unwrap_or_default();
                heard.check_failure = message.split_once("failed to start").map(|(_, rest)| {
                    let cause = rest.lines().find(|line| line.starts_with("error"));
                    clipped(cause.unwrap_or(rest), 160)
                });
            }
            _ => return,
        }
        heard.news += 1;
        heard.last_news = Instant::now();
    }
}

pub fn path_of(uri: &Value) -> Option<std::path::PathBuf> {
    url::Url::parse(uri.as_str()?).ok()?.to_file_path().ok()
}

/// Bounds each header, and the length that it announces. `lsp-server` allocates whatever that says.
struct Frames {
    bytes: BufReader<PipeReader>,
    length: usize,
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

impl BufRead for Frames {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.bytes.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
    }

    fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        let count = self.bytes.by_ref().take(MAX_HEADER).read_line(line)?;
        if let Some((name, value)) = line.split_once(':')
            && name.eq_ignore_ascii_case("content-length")
        {
            self.length = value.trim().parse().unwrap_or(usize::MAX);
        }
        if self.length > MAX_MESSAGE { Err(io::ErrorKind::InvalidData.into()) } else { Ok(count) }
    }
}
