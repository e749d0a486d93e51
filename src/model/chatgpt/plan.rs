//! A signed-in ChatGPT plan, as a request to the model needs it: an address and an access token.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::renewal::{Renewal, signed_out};
use super::service::{SIGN_IN_AGAIN, Service, USAGE_URL};
use super::tokens::{RENEWAL_MARGIN, will_serve};
use crate::config::Dirs;
use crate::config::chatgpt_store::{Index, Registration, RegistrationId, Tokens};
use crate::config::credentials::Key;
use crate::oauth::{self, Http};
use crate::problem::Problem;
use crate::sync::lock;

/// Clones share the token that is in memory.
#[derive(Clone)]
pub struct Plan {
    dirs: Dirs,
    service: Service,
    id: RegistrationId,
    account: String,
    cached: Arc<Mutex<Option<Tokens>>>,
}

impl Plan {
    /// `None` if nobody is signed in. It reads one small file, and uses no keyring or network.
    pub fn stored(dirs: &Dirs) -> Result<Option<Self>, Problem> {
        let service = Service::from_env()?;
        let index = Index::read(dirs)?;
        Ok(service.signed_in(&index).map(|registration| Self {
            dirs: dirs.clone(),
            service: service.clone(),
            id: registration.id.clone(),
            account: registration.label().to_owned(),
            cached: Arc::default(),
        }))
    }

    /// The account as the user knows it, usually an email address.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// The one address that may receive the access token. It ends in `/v1`.
    pub fn api_url(&self) -> &str {
        self.service.api_url()
    }

    /// A token for one request. After a 401, ask once more with the `rejected` token, and this
    /// gives another. The future can be dropped at any time.
    pub async fn access_token(&self, rejected: Option<&Key>) -> Result<Key, Problem> {
        // A sign-out in another terminal must stop this process's requests too.
        if !Index::read(&self.dirs)?.find(&self.id).is_some_and(Registration::is_signed_in) {
            return Err(signed_out());
        }
        let cached = lock(&self.cached).clone();
        let tokens = match cached.filter(|tokens| will_serve(tokens, rejected, RENEWAL_MARGIN)) {
            Some(tokens) => tokens,
            None => {
                let renewal = Renewal {
                    dirs: self.dirs.clone(),
                    service: self.service.clone(),
                    id: self.id.clone(),
                    rejected: rejected.cloned(),
                    cached: self.cached.clone(),
                };
                renewal.run().await?
            }
        };
        Key::new(&tokens.access, "ChatGPT's access token")
            .map_err(|problem| Problem::failed(problem.message).fix(SIGN_IN_AGAIN))
    }

    /// Asks the API whether it accepts the sign-in, which costs nothing of the plan.
    pub async fn check(&self) -> Result<(), Problem> {
        let is_rejection = |error: &_| matches!(error, oauth::Error::Refused { status: 401, .. });
        let http = Http::new(&self.service.api)?;
        let models = format!("{}/models", self.api_url());
        let token = self.access_token(None).await?;
        let mut outcome = http.try_token(&models, &token).await;
        if outcome.as_ref().is_err_and(is_rejection) {
            outcome = http.try_token(&models, &self.access_token(Some(&token)).await?).await;
        }
        outcome.map_err(|error| {
            let problem = error.problem(&format!("cannot use the plan of {}", self.account()));
            match error {
                oauth::Error::Refused { status: 401, .. } => problem.fix(SIGN_IN_AGAIN),
                oauth::Error::Refused { status: 403 | 429, .. } => {
                    problem.fix(format!("see what your plan allows Backstay at {USAGE_URL}"))
                }
                _ => problem,
            }
        })
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("api_url", &self.api_url()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tokens::received;
    use super::*;

    /// The stored access token differs from the one in memory, so the result tells which was used.
    /// Both are fresh, so neither the keyring nor a server is called.
    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn the_token_in_memory_serves_until_it_is_rejected_or_the_user_signs_out() {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        let tokens = |access: &str| received(access.into(), "made-up-refresh".into(), None);
        let store = |place: serde_json::Value| {
            let id = Service::from_env().unwrap().registration_id("oaiapp_1");
            let mut registration = serde_json::json!(id);
            registration["tokens"] = place;
            let index = serde_json::json!({"version": 1, "registrations": [registration]});
            std::fs::create_dir_all(&dirs.data).unwrap();
            std::fs::write(dirs.data.join("chatgpt.json"), index.to_string()).unwrap();
        };
        assert!(Plan::stored(&dirs).unwrap().is_none());
        store(serde_json::json!({"file": tokens("made-up-first")}));
        let plan = Plan::stored(&dirs).unwrap().unwrap();
        let clone = plan.clone();
        let first = tokio::spawn(async move { clone.access_token(None).await });
        let first = first.await.unwrap().unwrap();

        store(serde_json::json!({"file": tokens("made-up-second")}));
        assert_eq!(plan.access_token(None).await.unwrap().expose(), "made-up-first");
        assert_eq!(plan.access_token(Some(&first)).await.unwrap().expose(), "made-up-second");
        assert!(!format!("{plan:?}").contains("made-up"));
        assert_eq!(crate::secrets::scrub::output("made-up-second"), "[scrubbed: login token]");

        store(serde_json::Value::Null);
        assert_eq!(plan.access_token(None).await, Err(signed_out()));
    }
}
