//! Lends the user's SSH keys: those in their agent, and their key files. To a command the two look
//! like one agent, which lists keys and signs, and does nothing else.
//!
//! It logs in only to a host that the call has reached, which `sessions` tells from the data to be
//! signed. Any other signature is a question of its own. A commit's signature, as jj makes it
//! through the agent, follows the question about git's signing key. Start with `Relay::serve`.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod host_key;
pub mod keys;
mod sessions;
pub mod wire;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::OnceCell;

pub use host_key::HostKey;
use keys::{LentKeys, SshServer};
use sessions::{Sessions, Signature};
use wire::{ssh_string, take_ssh_string};

use super::gate::Why;
use super::routes::Routes;
use super::serving::{runtime, serve_each};
use crate::diagnostics::OrLog;
use crate::policy::exit::Grant;
use crate::protocol::Login;

// From OpenSSH's `authfd.h`.
const FAILURE: u8 = 5;
const SUCCESS: u8 = 6;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const EXTENSION: u8 = 27;
const MAX_MESSAGE: u32 = 256 << 10;

struct Relay {
    users_agent: Option<PathBuf>,
    /// Loaded at the first request that is allowed.
    key_files: OnceCell<LentKeys>,
    routes: Arc<Routes>,
}

/// A key in an agent's list.
struct Identity {
    public: Vec<u8>,
    comment: Vec<u8>,
}

pub fn listen(
    listener: std::os::unix::net::UnixListener,
    users_agent: Option<PathBuf>,
    routes: Arc<Routes>,
) -> io::Result<()> {
    let _within = runtime()?.enter();
    listener.set_nonblocking(true)?;
    let listener = Arc::new(UnixListener::from_std(listener)?);
    let closing = routes.closing.clone();
    let relay = Arc::new(Relay { users_agent, key_files: OnceCell::new(), routes });
    serve_each(closing, move || {
        let listener = listener.clone();
        let relay = relay.clone();
        async move { Ok(relay.serve(listener.accept().await?.0)) }
    });
    Ok(())
}

impl Relay {
    async fn serve(self: Arc<Self>, mut client: UnixStream) -> io::Result<()> {
        let mut sessions = Sessions::default();
        loop {
            let request = receive(&mut client).await?;
            let answer = match request.first() {
                Some(&EXTENSION) => sessions.bind(&request).map(|()| vec![SUCCESS]),
                Some(&REQUEST_IDENTITIES) if self.lends(Login::SshAgent, &mut client).await => {
                    Some(self.list(&sessions).await)
                }
                Some(&SIGN_REQUEST) if self.may_sign(&request, &sessions, &mut client).await => {
                    self.sign(&request, &sessions).await
                }
                _ => None,
            };
            send(&mut client, &answer.unwrap_or(vec![FAILURE])).await?;
        }
    }

    async fn lends(&self, login: Login, client: &mut UnixStream) -> bool {
        // A client sends nothing more before it has its answer.
        let gone = async { drop(client.read_u8().await) };
        self.routes.gate.lend(login, gone).await.is_ok()
    }

    async fn may_sign(&self, request: &[u8], sessions: &Sessions, client: &mut UnixStream) -> bool {
        let mut rest = &request[1..];
        let Some(data) = take_ssh_string(&mut rest).and_then(|_key| take_ssh_string(&mut rest))
        else {
            return false;
        };
        if !self.lends(Login::SshAgent, client).await {
            return false;
        }
        let further = match sessions.signature_of(data) {
            Signature::Git => Login::Signing,
            Signature::Unknown => Login::SshElsewhere(None),
            Signature::Login(key) => {
                let fingerprint = key.fingerprint();
                let lender = self.routes.lender.clone();
                let reached = self.routes.gate.hosts_reached();
                match tokio::task::spawn_blocking(move || lender.ssh_server(&key, &reached)).await {
                    Ok(SshServer::Allowed) => return true,
                    Ok(SshServer::Other { name: Some(name) }) => {
                        Login::SshElsewhere(Some(format!("{name} ({fingerprint})")))
                    }
                    _ => Login::SshElsewhere(Some(fingerprint)),
                }
            }
        };
        self.lends(further, client).await
    }

    async fn key_files(&self) -> &LentKeys {
        let lender = self.routes.lender.clone();
        let stop = self.routes.closing.clone();
        let load = async || {
            tokio::task::spawn_blocking(move || lender.ssh_keys(&stop))
                .await
                .or_warn()
                .unwrap_or_default()
        };
        self.key_files.get_or_init(load).await
    }

    async fn list(&self, sessions: &Sessions) -> Vec<u8> {
        let key_files = self.key_files().await;
        let mut identities = Vec::new();
        let mut causes = Vec::new();
        for agent in self.users_agent.iter().chain(&key_files.socket) {
            match identities_in(agent, sessions).await {
                Ok(listed) => identities.extend(listed),
                Err(error) => causes.push(format!("the SSH agent does not answer: {error}")),
            }
        }
        if identities.is_empty() {
            causes.extend(key_files.unusable.iter().map(|key| key.cause.clone()));
            causes.into_iter().for_each(|cause| self.fail(cause));
        }
        let unusable = key_files.unusable.iter().filter_map(|key| key.public.clone());
        identities.extend(unusable.map(|public| Identity { public, comment: Vec::new() }));
        let mut seen = std::collections::HashSet::new();
        identities.retain(|identity| seen.insert(identity.public.clone()));

        let mut answer = vec![IDENTITIES_ANSWER];
        answer.extend((identities.len() as u32).to_be_bytes());
        for identity in identities {
            answer.extend([ssh_string(&identity.public), ssh_string(&identity.comment)].concat());
        }
        answer
    }

    /// The first agent that lists the key has the last word, so a signature that the user declines
    /// in their own agent is not then made from the key's file.
    async fn sign(&self, request: &[u8], sessions: &Sessions) -> Option<Vec<u8>> {
        let wanted = take_ssh_string(&mut &request[1..])?;
        let key_files = self.key_files().await;
        for agent in self.users_agent.iter().chain(&key_files.socket) {
            let listed = identities_in(agent, sessions).await.or_warn().unwrap_or_default();
            if listed.iter().any(|identity| identity.public == wanted) {
                let failed = |error| self.fail(format!("the SSH agent does not answer: {error}"));
                return ask(agent, sessions, request).await.map_err(failed).ok();
            }
        }
        let key = key_files.unusable.iter().find(|key| key.public.as_deref() == Some(wanted))?;
        self.fail(key.cause.clone());
        None
    }

    fn fail(&self, cause: String) {
        self.routes.gate.note(Grant::Login(Login::SshAgent), Why::Failed(cause));
    }
}

async fn identities_in(agent: &Path, sessions: &Sessions) -> io::Result<Vec<Identity>> {
    let answer = ask(agent, sessions, &[REQUEST_IDENTITIES]).await?;
    // The count of keys comes first, in four bytes.
    let [IDENTITIES_ANSWER, _, _, _, _, ref listed @ ..] = answer[..] else {
        return Ok(Vec::new());
    };
    let mut rest = listed;
    let next = || {
        let public = take_ssh_string(&mut rest)?.to_vec();
        Some(Identity { public, comment: take_ssh_string(&mut rest)?.to_vec() })
    };
    Ok(std::iter::from_fn(next).collect())
}

async fn ask(agent: &Path, sessions: &Sessions, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut agent = UnixStream::connect(agent).await?;
    for bind in &sessions.binds {
        // An agent that does not know the extension refuses it, and goes on.
        send(&mut agent, bind).await?;
        receive(&mut agent).await?;
    }
    send(&mut agent, request).await?;
    receive(&mut agent).await
}

async fn receive(from: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await?;
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length as usize];
    from.read_exact(&mut message).await.map(|_| message)
}

async fn send(to: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    to.write_all(&ssh_string(message)).await
}
