//! A scripted model server on loopback that is as strict as the real providers.
//! A request that it rejects fails the test when the server is dropped.

mod binding;
mod front;
mod incoming;
mod providers;
mod step;
mod stream;
mod strict;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

pub use self::incoming::Incoming;
pub use self::step::Step;
use super::world::World;

/// The only key that the server accepts.
pub const KEY: &str = "made-up-key-5d1c9a7e";

pub const REMINDER: &str = "No test, build or linter has run";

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
    /// By its prompt, the script of each task that runs beside others.
    task_scripts: BTreeMap<String, VecDeque<Step>>,
    requests: Vec<Value>,
    rejections: Vec<String>,
    hang_ups: usize,
    patient: bool,
    /// Whether a reminder of unchecked code takes a step of the script. Otherwise it is waved off.
    heeds_reminders: bool,
    /// For requests without tools. When it runs out, the reviewer gives `usual_verdict`.
    verdicts: VecDeque<Step>,
    usual_verdict: Option<String>,
    reviews: Vec<Value>,
    received: Vec<Incoming>,
    beside: Option<Beside>,
    gate: Option<Gatekeeper>,
}

type Beside = Box<dyn FnMut(&Incoming) -> Option<(u16, Value)> + Send>;
type Gatekeeper = Box<dyn Fn(&Incoming) -> Result<Api, String> + Send>;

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

    pub fn heed_reminders(&self) {
        self.0.state().heeds_reminders = true;
    }

    /// Lets `answer` see each request first. What it answers, with a status, takes no step.
    pub fn beside(
        self,
        answer: impl FnMut(&Incoming) -> Option<(u16, Value)> + Send + 'static,
    ) -> Self {
        self.0.state().beside = Some(Box::new(answer));
        self
    }

    /// From now on `gate` checks a POST's route and credentials, and names its protocol.
    pub fn behind(self, gate: impl Fn(&Incoming) -> Result<Api, String> + Send + 'static) -> Self {
        self.0.state().gate = Some(Box::new(gate));
        self
    }

    /// Stands in for `https://HOST`, through a proxy that the world is given and that reaches nothing else.
    pub fn pose_as(&self, host: &str, world: &mut World) {
        front::start(host, self.0.address, world);
    }

    /// Every request so far, of any kind.
    pub fn received(&self) -> Vec<Incoming> {
        self.0.state().received.clone()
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

    /// Adds to the script of the task with this prompt. Its requests wait for their steps.
    pub fn push_for_task(&self, prompt: &str, steps: impl IntoIterator<Item = Step>) {
        self.0.state().task_scripts.entry(prompt.to_owned()).or_default().extend(steps);
    }

    /// The body of every request so far of the task with this prompt.
    pub fn requests_of_task(&self, prompt: &str) -> Vec<Value> {
        self.requests().into_iter().filter(|request| is_of_task(request, prompt)).collect()
    }

    /// Every tool result in that task's latest request.
    pub fn results_of_task(&self, prompt: &str) -> Vec<String> {
        let latest = self.requests_of_task(prompt).pop();
        latest.map(|request| strict::results(self.0.api, &request)).unwrap_or_default()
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

    /// The whole body of the last of `requests`, as text.
    pub fn last_request(&self) -> String {
        self.requests().pop().unwrap().to_string()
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

impl Shared {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut connection: TcpStream) -> io::Result<()> {
        connection.set_nodelay(true)?;
        let incoming = Incoming::read(&connection)?;
        let mut state = self.state();
        state.received.push(incoming.clone());
        if let Some((status, body)) = state.beside.as_mut().and_then(|answer| answer(&incoming)) {
            return respond(&mut connection, status, &[], &body.to_string());
        }
        let gated = state.gate.as_ref().map(|gate| gate(&incoming));
        drop(state);
        let target = incoming.target();
        // A client that takes this server for its proxy names the whole URL.
        let path = target.find("/v1/").map_or(target, |start| &target[start..]);
        let path = path.split('?').next().unwrap_or(path);
        if !incoming.is_post()
            && (gated.is_some() || target.starts_with("/api/") || path != "/v1/models")
        {
            return respond(&mut connection, 404, &[], "{}");
        }
        let api = match gated.unwrap_or_else(|| self.authorise(&incoming).map(|()| self.api)) {
            Ok(api) => api,
            Err(reason) => return self.reject(&mut connection, 401, reason),
        };
        if !incoming.is_post() {
            let list = json!({"data": [{"id": "text-embedding-tiny"}, {"id": "scripted"}]});
            return respond(&mut connection, 200, &[], &list.to_string());
        }
        if self.state().gate.is_none() && path != api.path() {
            return self.reject(&mut connection, 404, format!("no route for {}", incoming.line));
        }
        let Ok(body) = serde_json::from_slice::<Value>(&incoming.body) else {
            return self.reject(&mut connection, 400, "the body is not JSON".into());
        };
        let model = providers::model(&incoming, &body);
        let signer = format!("{}/{model}", self.address);
        let verdict = strict::check(api, &body, &signer)
            .and_then(|()| providers::check(api, &incoming, &body))
            .and_then(|()| binding::check(api, &body));
        let seal = binding::seal(api, &body);
        let hides_thinking = providers::hides_thinking(api, &model, &body);
        let is_review = body.get("tools").is_none();
        let is_waved_off = is_reminder(&body) && !self.state().heeds_reminders;
        let task =
            self.state().task_scripts.keys().find(|prompt| is_of_task(&body, prompt)).cloned();
        let task = task.filter(|_| !is_review);
        if task.is_some() {
            self.state().requests.push(body.clone());
        }
        let must_wait = |state: &State| match &task {
            Some(task) => state.task_scripts[task].is_empty(),
            None => !is_review && !is_waved_off && state.patient && state.script.is_empty(),
        };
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
        } else if let Some(task) = &task {
            let mut state = self.state();
            let step = state.task_scripts.get_mut(task).and_then(VecDeque::pop_front);
            (step.filter(|_| verdict.is_ok()), fastrand::usize(1000..1 << 30))
        } else if is_waved_off {
            (verdict.is_ok().then(|| Step::text("There is no check.")), self.state().requests.len())
        } else {
            let mut state = self.state();
            state.requests.push(body);
            (verdict.is_ok().then(|| state.script.pop_front()).flatten(), state.requests.len())
        };
        let Some(step) = step else {
            let reason = verdict.err().unwrap_or_else(|| "the script has no more steps".into());
            return self.reject(&mut connection, 400, format!("request {number}: {reason}"));
        };
        let mut answer = stream::Answer::new(api, signer, number, incoming.body.len());
        answer.seal = seal;
        answer.hides_thinking = hides_thinking;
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

/// The tools that a Chat Completions request offers.
pub fn tool_names(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap();
    tools.iter().map(|it| it["function"]["name"].as_str().unwrap()).collect()
}

fn is_of_task(request: &Value, prompt: &str) -> bool {
    let messages = request.get("messages").unwrap_or(&request["input"]).as_array();
    let first = messages.and_then(|all| all.iter().find(|message| message["role"] == "user"));
    first.is_some_and(|it| it.to_string().contains(&format!("\"{prompt}\\n\\n<backstay>Another")))
}

fn is_reminder(request: &Value) -> bool {
    let messages = request.get("messages").unwrap_or(&request["input"]).as_array();
    messages.and_then(|all| all.last()).is_some_and(|last| last.to_string().contains(REMINDER))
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
