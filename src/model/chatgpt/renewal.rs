//! Gets a fresh access token without ever losing the refresh token.
//!
//! A refresh spends the refresh token, and a second use of a spent one ends the whole sign-in. So:
//!
//! - The tokens are read after the lock is taken. Whoever held it before may have refreshed them.
//! - The work has a thread and a runtime of its own, and goes on if the caller stops waiting.
//! - `finish_renewals` keeps the process alive from the request until its answer is stored.
//! - If the answer can be stored nowhere, the thread keeps the lock and tries again. Meanwhile the
//!   caller uses the new access token, and no other process can send the spent refresh token.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::service::{PLAN_SCOPE, REGISTER_AGAIN, SIGN_IN_AGAIN, Service};
use super::tokens::{self, RENEWAL_MARGIN, will_serve};
use crate::config::Dirs;
use crate::config::chatgpt_store::{Locked, RegistrationId, Tokens};
use crate::config::credentials::Key;
use crate::diagnostics::OrLog;
use crate::oauth::{self, Granted, Http};
use crate::problem::Problem;
use crate::sync::lock;

const CANNOT_RENEW: &str = "cannot renew the ChatGPT sign-in";
/// The codes by which OpenAI says that a refresh token will never work again.
const ENDED: [&str; 6] = [
    "invalid_grant",
    "invalid_refresh_token",
    "token_expired",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
];
const STORE_PAUSE: Duration = Duration::from_secs(1);
/// A little longer than a request can take.
const EXIT_WAIT: Duration = Duration::from_secs(35);

static UNDER_WAY: Mutex<UnderWay> = Mutex::new(UnderWay { count: 0, is_closed: false });
static STORED: Condvar = Condvar::new();

struct UnderWay {
    /// How many refresh tokens this process has sent whose successors are not stored yet.
    count: usize,
    /// The process is about to end, so no more may be sent.
    is_closed: bool,
}

pub struct Renewal {
    pub dirs: Dirs,
    pub service: Service,
    pub id: RegistrationId,
    pub rejected: Option<Key>,
    /// The plan's copy in memory. It is set under the store's lock, so it never goes back in time.
    pub cached: Arc<Mutex<Option<Tokens>>>,
}

/// A renewal's tokens, with the lock that it still holds.
struct Renewed {
    tokens: Tokens,
    store: Locked,
    /// Present if the store does not have the tokens yet.
    unstored: Option<Unstored>,
}

impl Renewal {
    pub async fn run(self) -> Result<Tokens, Problem> {
        let (sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new().name("renewal".to_owned());
        thread
            .spawn(move || self.work(sender))
            .map_err(|error| Problem::caused(CANNOT_RENEW, &error))?;
        receiver.await.map_err(|error| Problem::caused(CANNOT_RENEW, &error))?
    }

    /// Sending fails if the caller has stopped waiting, which changes nothing here.
    fn work(self, caller: oneshot::Sender<Result<Tokens, Problem>>) {
        let Renewed { tokens, mut store, mut unstored } = match self.renew() {
            Ok(renewed) => renewed,
            Err(problem) => return drop(caller.send(Err(problem))),
        };
        *lock(&self.cached) = Some(tokens.clone());
        unstored.take_if(|_| store.keep(&self.id, &tokens).or_warn().is_some());
        caller.send(Ok(tokens.clone())).ok();
        while unstored.is_some() {
            std::thread::sleep(STORE_PAUSE);
            unstored.take_if(|_| store.keep(&self.id, &tokens).or_log().is_some());
        }
    }

    fn renew(&self) -> Result<Renewed, Problem> {
        let mut store = Locked::take(&self.dirs)?;
        let old = tokens::load(&store, &self.id)?.ok_or_else(signed_out)?;
        if will_serve(&old, self.rejected.as_ref(), RENEWAL_MARGIN) {
            return Ok(Renewed { tokens: old, store, unstored: None });
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Problem::caused(CANNOT_RENEW, &error))?;
        let http = Http::new(&self.service.issuer)?;
        let client = self.service.client(&self.id.client_id);
        let unstored = Unstored::new().ok_or_else(|| Problem::failed("Backstay is ending"))?;
        let answer = runtime.block_on(client.refresh(&http, &old.refresh));
        // A lookup of the server's name may still hang, and a plain drop would wait for it.
        runtime.shutdown_background();
        match answer {
            Ok(granted) => {
                let tokens = self.successors(&mut store, granted, old)?;
                Ok(Renewed { tokens, store, unstored: Some(unstored) })
            }
            Err(error) if error.code().is_some_and(|code| ENDED.contains(&code)) => {
                store.clear(&self.id).or_warn();
                Err(Problem::failed(format!(
                    "the ChatGPT sign-in has expired or was disconnected: {error}"
                ))
                .fix(SIGN_IN_AGAIN))
            }
            // The margin is there so that a short outage stops nothing.
            Err(error) if will_serve(&old, self.rejected.as_ref(), Duration::ZERO) => {
                tracing::warn!("{CANNOT_RENEW}: {error}");
                Ok(Renewed { tokens: old, store, unstored: None })
            }
            Err(error) => Err(unrenewed(&error)),
        }
    }

    /// What the answer leaves out stays as it was.
    fn successors(
        &self,
        store: &mut Locked,
        granted: Granted,
        old: Tokens,
    ) -> Result<Tokens, Problem> {
        if granted.scopes.is_some_and(|scopes| !scopes.iter().any(|scope| scope == PLAN_SCOPE)) {
            store.index.entry(&self.id).needs_consent = true;
            store.clear(&self.id).or_warn();
            return Err(Problem::failed("Backstay is no longer allowed to use your ChatGPT plan")
                .fix(SIGN_IN_AGAIN));
        }
        let refresh = granted.refresh_token.unwrap_or(old.refresh);
        Ok(match granted.access_token {
            Some(access) => tokens::received(access, refresh, granted.lifetime),
            None => Tokens { refresh, ..old },
        })
    }
}

pub fn signed_out() -> Problem {
    Problem::failed("this ChatGPT account is no longer signed in").fix(SIGN_IN_AGAIN)
}

fn unrenewed(error: &oauth::Error) -> Problem {
    let problem = error.problem(CANNOT_RENEW);
    match error.code() {
        Some("invalid_client") => problem.fix(REGISTER_AGAIN),
        Some(_) => problem.fix(SIGN_IN_AGAIN),
        None => problem,
    }
}

/// Counts in `UNDER_WAY` for as long as it lives.
struct Unstored;

impl Unstored {
    fn new() -> Option<Self> {
        let mut under_way = lock(&UNDER_WAY);
        if under_way.is_closed {
            return None;
        }
        under_way.count += 1;
        Some(Self)
    }
}

impl Drop for Unstored {
    fn drop(&mut self) {
        lock(&UNDER_WAY).count -= 1;
        STORED.notify_all();
    }
}

/// For the end of the process. If a refresh is under way, this calls `announce` and waits for it.
pub fn finish_renewals(announce: impl FnOnce()) -> Result<(), Problem> {
    lock(&UNDER_WAY).is_closed = true;
    if lock(&UNDER_WAY).count == 0 {
        return Ok(());
    }
    announce();
    match STORED.wait_timeout_while(lock(&UNDER_WAY), EXIT_WAIT, |under_way| under_way.count > 0) {
        Ok((_, wait)) if !wait.timed_out() => Ok(()),
        _ => Err(Problem::failed("the renewed ChatGPT sign-in could not be stored")
            .fix(format!("check that the disk is not full, and {SIGN_IN_AGAIN}"))),
    }
}
