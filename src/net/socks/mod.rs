//! SOCKS5 (RFC 1928) with a password (RFC 1929): its messages, and the client that speaks to the user's own proxy.

pub mod server;

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::streams::{Server, Stream};
use crate::protocol::Host;

pub const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const UNREACHABLE: u8 = 4;
const UNSUPPORTED: u8 = 7;

pub async fn connect(
    server: &mut Server,
    host: &Host,
    login: Option<(&str, &str)>,
) -> io::Result<()> {
    let counted = |text: &str| match u8::try_from(text.len()) {
        Ok(length) => Ok([&[length], text.as_bytes()].concat()),
        Err(_) => Err(io::Error::other("its login is too long")),
    };
    let offer: &[u8] =
        if login.is_some() { &[VERSION, 2, NO_LOGIN, PASSWORD] } else { &[VERSION, 1, NO_LOGIN] };
    server.write_all(offer).await?;
    let accepted = match (bytes(server).await?, login) {
        ([VERSION, NO_LOGIN], _) => true,
        ([VERSION, PASSWORD], Some((user, password))) => {
            server.write_all(&[vec![1], counted(user)?, counted(password)?].concat()).await?;
            matches!(bytes(server).await?, [_, SUCCEEDED])
        }
        _ => false,
    };
    if !accepted {
        return Err(io::Error::other(
            "it refused the login; put a valid user:password@ in its URL",
        ));
    }
    let address = match host.address() {
        Some(IpAddr::V4(address)) => [&[IPV4], &address.octets()[..]].concat(),
        Some(IpAddr::V6(address)) => [&[IPV6], &address.octets()[..]].concat(),
        None => [vec![NAME], counted(&host.name)?].concat(),
    };
    server
        .write_all(&[&[VERSION, CONNECT, 0], &address[..], &host.port.to_be_bytes()].concat())
        .await?;
    match message(server).await?.0 {
        SUCCEEDED => Ok(()),
        NOT_ALLOWED => Err(io::Error::other("its rules do not allow the host")),
        code => Err(io::Error::other(format!("it could not connect (SOCKS code {code})"))),
    }
}

/// A request or a reply: its code, and its host if that is a valid one.
async fn message(stream: &mut impl Stream) -> io::Result<(u8, Option<Host>)> {
    let [_, code, _, kind] = bytes(stream).await?;
    let name = match kind {
        IPV4 => IpAddr::from(bytes::<4>(stream).await?).to_string(),
        IPV6 => IpAddr::from(bytes::<16>(stream).await?).to_string(),
        NAME => String::from_utf8_lossy(&field(stream).await?).into_owned(),
        _ => return Err(io::Error::other("it does not speak SOCKS5")),
    };
    Ok((code, Host::new(&name, stream.read_u16().await?)))
}

async fn bytes<const N: usize>(stream: &mut impl Stream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn field(stream: &mut impl Stream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}
