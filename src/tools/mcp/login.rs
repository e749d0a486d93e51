//! OAuth for a server at an address. rmcp does the protocol. `Attempt` is one `backstay mcp login`, and
//! `Login` what it leaves, which a connection uses and keeps fresh. No server process or command gets a token.

use std::sync::{Arc, Mutex};

use rmcp::service::ClientInitializeError;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource,
    CredentialRefreshGuard, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::grants::Filler;
use crate::config::mcp::logins;
use crate::config::{Dirs, McpServer};
use crate::oauth::{Answer, Callback, is_loopback};
use crate::problem::{Problem, causes};
use crate::protocol::Host;
use crate::secrets::scrub;
use crate::sync::lock;
use crate::text::clipped;
use crate::tools::fetch::fetcher;
use crate::workspace::Workspace;

const MAX_QUOTED: usize = 500;

/// A stored format. It has no `Debug`, since it holds the tokens.
#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    /// As it was at the log-in, so that a server cannot later have its refresh token sent elsewhere.
    metadata: AuthorizationMetadata,
    /// What the tokens are for (RFC 8707).
    resource: String,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

#[derive(Clone)]
pub struct Login {
    dirs: Dirs,
    url: String,
    stored: Arc<Mutex<Stored>>,
}

impl Stored {
    fn have_scrubbed(&self) {
        let tokens = serde_json::json!(self.credentials.token_response);
        let tokens =
            ["access_token", "refresh_token"].into_iter().filter_map(|key| tokens[key].as_str());
        tokens.chain(self.client_secret.as_deref()).for_each(|it| scrub::learn("MCP login", it));
    }
}

impl Login {
    pub(super) fn stored(dirs: &Dirs, url: &Url) -> Result<Option<Self>, Problem> {
        let stored = logins::load(dirs, url.as_str())?.inspect(Stored::have_scrubbed);
        Ok(stored.map(|it| Self {
            dirs: dirs.clone(),
            url: url.to_string(),
            stored: Arc::new(Mutex::new(it)),
        }))
    }

    pub(super) fn token_host(&self) -> Option<Host> {
        fetcher::address(&lock(&self.stored).metadata.token_endpoint).ok().map(|(_, host)| host)
    }

    pub(super) async fn manager(
        &self,
        http: &reqwest::Client,
    ) -> Result<AuthorizationManager, AuthError> {
        let stored = lock(&self.stored).clone();
        let mut manager = AuthorizationManager::new(stored.resource.as_str()).await?;
        manager.with_client(http.clone())?;
        manager.set_metadata(stored.metadata);
        manager.set_credential_store(self.clone());
        // A refresh sends no redirect address, so any will do.
        let mut client = OAuthClientConfig::new(stored.credentials.client_id, stored.resource);
        client.client_secret = stored.client_secret;
        manager.configure_client(client)?;
        Ok(manager)
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: fn(&Self) -> Result<T, Problem>,
    ) -> Result<T, AuthError> {
        let login = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&login)).await;
        let done =
            done.map_err(|error| Problem::caused("cannot keep the log-in", &error)).flatten();
        done.map_err(|problem| AuthError::CredentialStoreError(problem.to_string()))
    }
}

#[async_trait::async_trait]
impl CredentialStore for Login {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(Some(lock(&self.stored).credentials.clone()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        lock(&self.stored).credentials = credentials;
        lock(&self.stored).have_scrubbed();
        self.on_disk(|login| {
            logins::keep(&login.dirs, &login.url, &lock(&login.stored).clone()).map(drop)
        })
        .await
    }

    /// Only `backstay mcp logout` takes a log-in off the disk.
    async fn clear(&self) -> Result<(), AuthError> {
        lock(&self.stored).credentials.token_response = None;
        Ok(())
    }

    /// Another process may have refreshed the tokens, or logged out, in the meantime.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let alone = self.on_disk(|login| {
            let alone = logins::lock_refresh(&login.dirs)
                .map_err(|error| Problem::caused("cannot lock the log-in", &error))?;
            let endpoint = lock(&login.stored).metadata.token_endpoint.clone();
            match logins::load(&login.dirs, &login.url)?.inspect(Stored::have_scrubbed) {
                // After a log-in elsewhere, its refresh token is not for our endpoint.
                Some(newest) if newest.metadata.token_endpoint == endpoint => {
                    lock(&login.stored).credentials = newest.credentials
                }
                _ => lock(&login.stored).credentials.token_response = None,
            }
            Ok(alone)
        });
        Ok(Some(CredentialRefreshGuard::new(alone.await?)))
    }
}

/// Whether a greeting has failed for want of a new log-in. Some servers answer 401 with no challenge.
pub(super) fn has_lapsed(error: &ClientInitializeError) -> bool {
    let said = causes(error);
    ["refresh token was rejected", "HTTP 401"].iter().any(|sign| said.contains(sign))
}

/// The address under which a server's log-in is kept.
pub fn address(server: &McpServer, workspace: &Workspace) -> Result<Url, Problem> {
    let written = server.url.as_deref().ok_or_else(|| {
        Problem::usage("it is a program, and only a server with a `url` has a log-in")
            .fix("give it a token in its `env`")
    })?;
    let filled =
        Filler::new(workspace).fill(written).map_err(|why| Problem::usage(why.to_string()))?;
    fetcher::address(&filled).map(|(url, _)| url).map_err(|why| Problem::usage(why.to_string()))
}

pub struct Attempt {
    /// What the user opens.
    pub page: Url,
    pub callback: Callback,
    url: Url,
    manager: AuthorizationManager,
    granted: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
}

impl Attempt {
    pub async fn start(server: &McpServer, workspace: &Workspace) -> Result<Self, Problem> {
        let url = address(server, workspace)?;
        require_tls(url.as_str())?;
        let settings = server.oauth.clone().unwrap_or_default();
        crate::net::install_crypto();
        let mut manager = AuthorizationManager::new(url.as_str()).await.map_err(failed)?;
        let found = manager.resolve_metadata().await.map_err(failed)?;
        let metadata = found.metadata;
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        endpoints
            .into_iter()
            .chain(&metadata.registration_endpoint)
            .try_for_each(|it| require_tls(it))?;
        let granted = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(granted.clone());
        let mut callback = Callback::bind(settings.callback_port, "/callback").await?;
        let scopes = match settings.scopes {
            chosen if !chosen.is_empty() => chosen,
            _ => manager.select_initial_scopes(&[]).await,
        };
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let mut filler = Filler::new(workspace);
        let mut fill = |name, text: &str| {
            filler.fill_named(name, text).map_err(|why| Problem::usage(why.to_string()))
        };
        let client = match &settings.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(fill("id", id)?, callback.url().as_str());
                client.client_secret = settings.client_secret.as_deref().map(|it| fill("CLIENT_SECRET", it)).transpose()?;
                manager.configure_client(client.clone()).map_err(failed)?;
                client
            }
            None => manager.register_client("Backstay", callback.url().as_str(), &scopes).await.map_err(|error| {
                match found.source {
                    AuthorizationMetadataSource::LegacyEndpointFallback => Problem::failed("this server offers no OAuth log-in")
                        .fix("`backstay mcp check` shows whether it needs one; a token goes in its `headers`"),
                    _ => failed(error).fix("register a client with its provider, and set the server's oauth.client_id and oauth.callback_port"),
                }
            })?,
        };
        let page = manager.get_authorization_url(&scopes).await.map_err(failed)?;
        let page = Url::parse(&page).map_err(|error| failed(error.into()))?;
        callback.expect(&parameter(&page, "state"));
        Ok(Self {
            page,
            callback,
            url,
            manager,
            granted,
            metadata,
            client_secret: client.client_secret,
        })
    }

    /// Gives a sentence that says where the log-in went.
    pub async fn finish(self, answer: &Answer, dirs: &Dirs) -> Result<String, Problem> {
        if let Some(code) = answer.refusal() {
            return Err(Problem::failed(format!("the log-in was refused: {code}")));
        }
        let code = answer.parameter("code").unwrap_or_default();
        let issuer = answer.parameter("iss");
        let state = parameter(&self.page, "state");
        self.manager
            .exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref())
            .await
            .map_err(failed)?;
        let credentials = self
            .granted
            .load()
            .await
            .map_err(failed)?
            .ok_or_else(|| failed(AuthError::AuthorizationRequired))?;
        let resource = parameter(&self.page, "resource");
        let stored = Stored {
            metadata: self.metadata,
            resource,
            client_secret: self.client_secret,
            credentials,
        };
        logins::keep(dirs, self.url.as_str(), &stored)
    }
}

fn parameter(url: &Url, name: &str) -> String {
    url.query_pairs()
        .filter(|(key, _)| key == name)
        .last()
        .map(|(_, value)| value.into_owned())
        .unwrap_or_default()
}

fn require_tls(address: &str) -> Result<(), Problem> {
    match Url::parse(address) {
        Ok(url)
            if url.scheme() == "https"
                || (url.scheme() == "http"
                    && (is_loopback(&url) || url.host_str() == Some("localhost"))) =>
        {
            Ok(())
        }
        _ => Err(Problem::failed(format!(
            "{} is no https address, so a token could be read on its way",
            clipped(address, MAX_QUOTED)
        ))
        .fix("use the server's https address")),
    }
}

fn failed(error: AuthError) -> Problem {
    Problem::failed(format!(
        "cannot log in: {}",
        clipped(&scrub::output(&causes(&error)), MAX_QUOTED)
    ))
}
