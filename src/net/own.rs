//! What Backstay's own code in a sandbox says to the proxy: a mark, the password, and a line of JSON.
//!
//! The speakers are the helpers that stand in for git's, ssh's and `gh`'s own, and the supervisor.
//! `Purpose` lists what they can ask for.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use super::bound::binding::Caller;
use super::gate::{Trouble, Why};
use super::install_pass::Stage;
use super::lending::{Lent, Loan};
use super::route::Manner;
use super::routes::Routes;
use super::streams::{Client, hung_up};
use crate::policy::exit::Grant;
use crate::protocol::{Host, Login};
use crate::sync::lock;

/// Proxies listen here, apart from the servers that commands start.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// Leads each command to its own proxy, for programs that cannot give a password.
pub const DOOR: SocketAddrV4 = SocketAddrV4::new(ADDRESS, 808);
/// Holds `password:port`.
pub const VARIABLE: &str = "BACKSTAY_PROXY";
/// With this user name, git and `gh` tell the proxy that they trust its CA, and may send a lent token's stand-in.
pub const BORROWER: &str = "borrower";
/// When a command starts, each variable with this value gets the proxy's URL with `BORROWER` as its
/// user.
pub const BORROWERS_PROXY: &str = "backstay:borrowers-proxy";
/// The first byte of such a connection. Neither HTTP nor SOCKS starts with it.
pub(super) const MARK: u8 = 1;
const MAX_LINE: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// A request follows that needs no password of its own.
    Proxy,
    /// The connection is for this host, and expects no word from us.
    Forward(String),
    /// The connection is for this host, and first gets a `WireAnswer`.
    Tunnel(String),
    Borrow(Loan),
    /// The supervisor's news of an install, with the key of its pass.
    Install {
        key: String,
        stage: Stage,
    },
}

/// The line of JSON with which the proxy answers. The helper in the sandbox only prints a failure,
/// so it crosses as its finished sentence.
pub type WireAnswer = Result<Lent, String>;

pub fn proxy_url(user: &str, password: &str, port: u16) -> String {
    format!("http://{user}:{password}@{ADDRESS}:{port}")
}

impl Purpose {
    pub fn opening(&self, password: &str) -> Vec<u8> {
        let line = serde_json::to_vec(self).unwrap_or_default();
        [&[MARK], password.as_bytes(), &line, b"\n"].concat()
    }
}

pub(super) async fn purpose(client: &mut Client, routes: &Routes) -> io::Result<Purpose> {
    let mut start = vec![0; 1 + routes.password.len()];
    client.read_exact(&mut start).await?;
    if !routes.is_password(&start[1..]) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut line = Vec::new();
    client.take(MAX_LINE).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

pub(super) async fn serve(
    mut client: Client,
    routes: Arc<Routes>,
    purpose: Purpose,
) -> io::Result<()> {
    let read = |host: &str| Host::parse(host, 0).ok_or(io::ErrorKind::InvalidInput);
    let (answer, server) = match purpose {
        Purpose::Proxy => return Ok(()),
        Purpose::Forward(host) => {
            let host = read(&host)?;
            return match routes.reach(&host, Manner::Forward, client.get_ref()).await {
                // Git and `gh` pass the proxy by for a loopback host, and so cannot say who they are.
                Ok((server, _)) => routes.join(client, server, &host, Caller::Borrower).await,
                Err(_) => Ok(()),
            };
        }
        Purpose::Tunnel(host) => {
            let host = read(&host)?;
            match routes.reach(&host, Manner::Tunnel, client.get_ref()).await {
                Ok((server, _)) => (Ok(Lent::default()), Some((server, host))),
                Err(trouble) => (Err(trouble), None),
            }
        }
        Purpose::Install { key, stage } => {
            routes.gate.install_pass().inspect(|pass| pass.advance(&key, stage));
            (Ok(Lent::default()), None)
        }
        Purpose::Borrow(loan) => {
            let login = loan.login().ok_or(io::ErrorKind::InvalidInput)?;
            (borrow(&client, &routes, login, loan).await, None)
        }
    };
    let answer: WireAnswer = answer.map_err(|trouble| trouble.to_string());
    client.write_all(&[serde_json::to_vec(&answer)?, vec![b'\n']].concat()).await?;
    match server {
        Some((server, host)) => routes.join(client, server, &host, Caller::Other).await,
        None => Ok(()),
    }
}

async fn borrow(
    client: &Client,
    routes: &Routes,
    login: Login,
    loan: Loan,
) -> Result<Lent, Trouble> {
    routes.gate.lend(login.clone(), hung_up(client.get_ref())).await?;
    let lender = routes.lender.clone();
    let stop = routes.closing.clone();
    let lent = tokio::task::spawn_blocking(move || lender.lend(&loan, &stop)).await;
    lent.unwrap_or_else(|error| Err(error.into()))
        .and_then(|lent| Ok(with_stand_ins(lent, &login, routes)?))
        .map_err(|cause| routes.gate.note(Grant::Login(login), Why::Failed(cause.to_string())))
}

fn with_stand_ins(mut lent: Lent, login: &Login, routes: &Routes) -> io::Result<Lent> {
    const SHORTEST_TOKEN: usize = 20;
    const LONGEST_FILLER: usize = 5;
    let mut tokens = lock(&routes.tokens);
    // Some hosts take the token as the user's name, with a filler or nothing for a password.
    let is_filler = ["", "x-oauth-basic"].contains(&lent.token.as_str());
    let is_name_a_token =
        is_filler || (lent.token.len() <= LONGEST_FILLER && lent.text.len() >= SHORTEST_TOKEN);
    if matches!(login, Login::Git(_)) && is_name_a_token && !lent.text.is_empty() {
        lent.text = tokens.stand_in_for(&lent.text, &lent.audience)?;
    }
    if !is_filler {
        lent.token = tokens.stand_in_for(&lent.token, &lent.audience)?;
    }
    Ok(lent)
}
