//! A stand-in for OpenAI's "Sign in with ChatGPT" service on loopback, and a user who signs in to it.
//!
//! `rules` follows developers.openai.com/siwc/token-sharing-open-source. A request that breaks a
//! rule of those pages is refused, and fails the test when the `ChatGpt` is dropped.

mod id_tokens;
mod login;
mod rules;
mod wire;

use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub use id_tokens::Forgery;
pub use login::{Login, visit};
use rules::TOKEN_PATH;
pub use rules::{Consent, State};
use wire::Request;

use super::world::World;

pub struct ChatGpt {
    pub issuer: String,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

impl ChatGpt {
    /// Starts the service and points the world at it. `api` is the URL of a model server, with its
    /// `/v1`. Without one, this service is the API too, and only lists models.
    pub fn start(world: &mut World, api: Option<&str>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let api = api.map_or_else(|| format!("{issuer}/v1"), str::to_owned);
        world.set_env("BACKSTAY_CHATGPT_URLS", format!("{issuer},{api}"));
        let state = Mutex::new(State::new(&issuer, &api));
        let shared = Arc::new(Shared { state, released: Condvar::new() });
        let served = shared.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let served = served.clone();
                std::thread::spawn(move || {
                    if let Some(request) = Request::read(&mut stream) {
                        served.answer(&request).write(&mut stream);
                    }
                });
            }
        });
        Self { issuer, shared }
    }

    /// What has happened, and the switches for what happens next.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state()
    }

    /// Runs `backstay login chatgpt` to its end, and gives what it said.
    pub fn sign_in(&self, world: &World) -> String {
        Login::start(world, &[]).in_browser().ok()
    }

    /// Tells whether an access token is valid at the time of the call. A model server can keep it.
    pub fn validator(&self) -> impl Fn(&str) -> bool + Send + Sync + use<> {
        let shared = self.shared.clone();
        move |token| shared.state().is_valid(token)
    }

    /// Ends every access token early, so that the client learns of it only from a 401.
    pub fn expire_access_tokens(&self) {
        self.state().expire_access_tokens();
    }

    /// While held, the token endpoint does its work but sends no answer.
    pub fn hold_tokens(&self, is_held: bool) {
        self.state().is_held = is_held;
        self.shared.released.notify_all();
    }
}

impl Drop for ChatGpt {
    fn drop(&mut self) {
        self.hold_tokens(false);
        if !std::thread::panicking() {
            assert_eq!(self.state().violations, [""; 0]);
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, request: &Request) -> wire::Response {
        let mut state = self.state();
        let response = state.answer(request);
        drop(self.released.wait_while(state, |state| state.is_held && request.path == TOKEN_PATH));
        response
    }
}
