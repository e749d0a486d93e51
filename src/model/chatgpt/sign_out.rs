//! Ends a sign-in, at OpenAI and on this machine. The registration stays for the next sign-in.

use std::time::Duration;

use super::service::Service;
use super::tokens;
use crate::config::Dirs;
use crate::config::chatgpt_store::{Index, Locked, Registration};
use crate::oauth::{self, Discovery, Http};
use crate::problem::Problem;

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const UNCONFIRMED: &str = "OpenAI has not confirmed that the sign-in is revoked";

pub struct SignedOut {
    pub account: String,
    /// Why the tokens may still work, although this machine no longer has them.
    pub unconfirmed: Option<Problem>,
}

/// `None` if nobody was signed in. It blocks its thread for the lock and the keyring.
pub async fn sign_out(dirs: &Dirs) -> Result<Option<SignedOut>, Problem> {
    let service = Service::from_env()?;
    if service.signed_in(&Index::read(dirs)?).is_none() {
        return Ok(None);
    }
    let mut store = Locked::take(dirs)?;
    let Some(registration) = service.signed_in(&store.index).cloned() else { return Ok(None) };
    end(&service, &mut store, &registration).await.map(Some)
}

pub(super) async fn end(
    service: &Service,
    store: &mut Locked,
    registration: &Registration,
) -> Result<SignedOut, Problem> {
    let id = &registration.id;
    let revoked = match tokens::load(store, id) {
        Ok(Some(tokens)) => revoke(service, &id.client_id, &tokens.refresh).await,
        Ok(None) => Err(Problem::failed(format!("{UNCONFIRMED}: the keyring no longer has it"))),
        Err(problem) => Err(problem),
    };
    store.clear(id)?;
    let unconfirmed =
        revoked.err().map(|problem| problem.fix("disconnect Backstay in ChatGPT's settings"));
    Ok(SignedOut { account: registration.label().to_owned(), unconfirmed })
}

async fn revoke(service: &Service, client_id: &str, token: &str) -> Result<(), Problem> {
    let http = Http::new(&service.issuer)?;
    let attempt = async || {
        let discovery = Discovery::fetch(&http, &service.issuer).await?;
        let endpoint = discovery.revocation_endpoint.ok_or_else(|| oauth::Error::Malformed {
            server: service.issuer_name().to_owned(),
            flaw: "no address for revoking tokens",
        })?;
        oauth::revoke(&http, &endpoint, client_id, token).await
    };
    let mut outcome = attempt().await;
    for pause in RETRY_PAUSES {
        if outcome.as_ref().is_err_and(oauth::Error::may_pass) {
            tokio::time::sleep(pause).await;
            outcome = attempt().await;
        }
    }
    outcome.map_err(|error| error.problem(UNCONFIRMED))
}
