//! A scripted model server on loopback that is as strict as the real providers.
//! A request that it rejects fails the test when the server is dropped.

mod step;
mod stream;
mod strict;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

pub use self::step::Step;
use super::world::World;

/// The only key that the server accepts.
pub const KEY: &str = "made-up-key-5d1c9a7e";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
        }
    }
}

pub struct ModelServer(Arc<Shared>);

struct Shared {
    api: Api,
    address: SocketAddr,
    stopped: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    key: Option<String>,
    script: VecDeque<Step>,
    requests: Vec<Value>,
    rejections: Vec<String>,
    hang_ups: usize,
    patient: bool,
    /// For requests without tools. When it runs out, the reviewer gives `usual_verdict`.
    verdicts: VecDeque<Step>,
    usual_verdict: Option<String>,
    reviews: Vec<Value>,
}

impl ModelServer {
    pub fn start(api: Api, script: Vec<Step>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), api, script)
    }

    pub fn on(listener: TcpListener, api: Api, script: Vec<Step>) -> Self {
        let state = State { key: Some(KEY.into()), script: script.into(), ..State::default() };
        let shared = Arc::new(Shared {
            api,
            address: listener.local_addr().unwrap(),
            stopped: AtomicBool::new(false),
            state: Mutex::new(state),
        });
        let server = Self(shared.clone());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                if shared.stopped.load(Ordering::SeqCst) {
                    break;
                }
                let shared = shared.clone();
                // A client that goes away in mid-answer is what many tests are about.
                thread::spawn(move || shared.serve(connection).ok());
            }
        });
        server
    }

    /// From now on a request that carries any key is rejected.
    pub fn keyless(self) -> Self {
        self.0.state().key = None;
        self
    }

    /// From now on a request waits for its step to be pushed.
    pub fn patient(self) -> Self {
        self.0.state().patient = true;
        self
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.0.address)
    }

    pub fn attach(&self, world: &mut World) {
        world.set_env("BACKSTAY_BASE_URL", self.url());
        world.set_env("BACKSTAY_API", self.0.api.name());
        world.set_env("BACKSTAY_MODEL", "scripted");
        world.set_env("BACKSTAY_API_KEY", KEY);
        // A reviewer that the user names takes no test.
        if !world.env.iter().any(|(name, _)| name == "BACKSTAY_REVIEWER_MODEL") {
            world.set_env("BACKSTAY_REVIEWER_MODEL", "scripted");
        }
    }

    pub fn push(&self, step: Step) {
        self.0.state().script.push_back(step);
    }

    /// The reviewer's answer from now on: `allow`, `refuse` or, as at first, `unsure`.
    pub fn reviewer_says(&self, verdict: &str) {
        self.0.state().usual_verdict = Some(verdict.to_owned());
    }

    /// The reviewer's next answer.
    pub fn push_verdict(&self, step: Step) {
        self.0.state().verdicts.push_back(step);
    }

    /// The body of every request to the reviewer so far.
    pub fn reviews(&self) -> Vec<Value> {
        self.0.state().reviews.clone()
    }

    /// Drops the steps that are left.
    pub fn replace(&self, script: Vec<Step>) {
        self.0.state().script = script.into();
    }

    /// The body of every completion request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.0.state().requests.clone()
    }

    /// Every tool result in the latest request, in order.
    pub fn results(&self) -> Vec<String> {
        let latest = self.requests().pop().expect("the server got no request");
        strict::results(self.0.api, &latest)
    }

    /// How many hanging answers the client has closed.
    pub fn hang_ups(&self) -> usize {
        self.0.state().hang_ups
    }

    /// For a test that expects a rejection: these no longer fail it.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut self.0.state().rejections)
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        self.0.stopped.store(true, Ordering::SeqCst);
        TcpStream::connect(self.0.address).ok();
        let rejections = self.take_rejections();
        if !rejections.is_empty() {
            eprintln!("the {} server rejected: {rejections:#?}", self.0.api.name());
            assert!(thread::panicking(), "the model server rejected a request");
        }
    }
}

struct Incoming {
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Incoming {
    fn read(connection: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(connection);
        let mut lines = Vec::new();
        loop {
            let mut line = String::new();
            if reader.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if line.trim().is_empty() {
                break;
            }
            lines.push(line.trim().to_owned());
        }
        let headers = lines
            .iter()
            .skip(1)
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect();
        let line = lines.into_iter().next().unwrap_or_default();
        let mut incoming = Self { line, headers, body: Vec::new() };
        let length = incoming.header("content-length").map_or(0, |value| value.parse().unwrap());
        incoming.body.resize(length, 0);
        reader.read_exact(&mut incoming.body)?;
        Ok(incoming)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

impl Shared {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut connection: TcpStream) -> io::Result<()> {
        connection.set_nodelay(true)?;
        let incoming = Incoming::read(&connection)?;
        let mut words = incoming.line.split(' ');
        let method = words.next().unwrap_or("");
        let target = words.next().unwrap_or("");
        // A client that takes this server for its proxy names the whole URL.
        let path = target.find("/v1/").map_or(target, |start| &target[start..]);
        if let Err(reason) = self.authorise(&incoming) {
            return self.reject(&mut connection, 401, reason);
        }
        if method == "GET" {
            return match path.split('?').next() {
                Some("/v1/models") => {
                    let list = json!({"data": [{"id": "text-embedding-tiny"}, {"id": "scripted"}]});
                    respond(&mut connection, 200, &[], &list.to_string())
                }
                _ => respond(&mut connection, 404, &[], "{}"),
            };
        }
        if method != "POST" || path != self.api.path() {
            return self.reject(&mut connection, 404, format!("no route for {}", incoming.line));
        }
        let Ok(body) = serde_json::from_slice::<Value>(&incoming.body) else {
            return self.reject(&mut connection, 400, "the body is not JSON".into());
        };
        let signer = format!("{}/{}", self.address, body["model"].as_str().unwrap_or(""));
        let verdict = strict::check(self.api, &body, &signer);
        let is_review = body.get("tools").is_none();
        let must_wait = |state: &State| !is_review && state.patient && state.script.is_empty();
        while verdict.is_ok() && must_wait(&self.state()) {
            if self.stopped.load(Ordering::SeqCst) {
                return Ok(());
            }
            thread::sleep(std::time::Duration::from_millis(2));
        }
        let (step, number) = if is_review {
            let mut state = self.state();
            state.reviews.push(body);
            let usual =
                Step::verdict(state.usual_verdict.as_deref().unwrap_or("unsure"), "low", "implied");
            (
                verdict.is_ok().then(|| state.verdicts.pop_front().unwrap_or(usual)),
                state.reviews.len(),
            )
        } else {
            let mut state = self.state();
            state.requests.push(body);
            (verdict.is_ok().then(|| state.script.pop_front()).flatten(), state.requests.len())
        };
        let Some(step) = step else {
            let reason = verdict.err().unwrap_or_else(|| "the script has no more steps".into());
            return self.reject(&mut connection, 400, format!("request {number}: {reason}"));
        };
        let answer = stream::Answer::new(self.api, signer, number, incoming.body.len());
        if step.play(answer, &mut connection)? {
            io::copy(&mut connection, &mut io::sink()).ok();
            self.state().hang_ups += 1;
        }
        Ok(())
    }

    fn authorise(&self, incoming: &Incoming) -> Result<(), String> {
        let key = self.state().key.clone();
        let expected = match self.api {
            Api::Anthropic if incoming.header("anthropic-version").is_none() => {
                return Err("anthropic-version is required".into());
            }
            Api::Anthropic => (None, key),
            _ => (key.map(|key| format!("Bearer {key}")), None),
        };
        let sent = (incoming.header("authorization"), incoming.header("x-api-key"));
        if sent == (expected.0.as_deref(), expected.1.as_deref()) {
            Ok(())
        } else {
            Err(format!("wrong credentials: (authorization, x-api-key) = {sent:?}"))
        }
    }

    fn reject(&self, connection: &mut TcpStream, status: u16, reason: String) -> io::Result<()> {
        let body = json!({"error": {"type": "invalid_request_error", "message": reason}});
        self.state().rejections.push(reason);
        respond(connection, status, &[], &body.to_string())
    }
}

fn respond(
    connection: &mut TcpStream,
    status: u16,
    headers: &[(String, String)],
    body: &str,
) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n");
    for (name, value) in headers {
        head += &format!("{name}: {value}\r\n");
    }
    let length = body.len();
    head += &format!("content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}");
    connection.write_all(head.as_bytes())
}
