//! An HTTP proxy for one connection: `CONNECT`, or one plain request.

use std::io;
use std::sync::PoisonError;

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Routes, dial, splice};
use crate::policy::host::Host;

const MAX_HEAD: usize = 64 << 10;
const MAX_BLOCKED: usize = 8;

pub fn authorization(password: &str) -> String {
    format!(
        "Basic {}",
        base64::engine::general_purpose::STANDARD.encode(format!("backstay:{password}"))
    )
}

struct Request {
    host: Host,
    authorized: bool,
    /// What the server gets first. `None` for a tunnel.
    head: Option<Vec<u8>>,
}

pub async fn serve(mut client: TcpStream, routes: &Routes) -> io::Result<()> {
    let mut received = Vec::new();
    let (request, length) = loop {
        if received.len() > MAX_HEAD || client.read_buf(&mut received).await? == 0 {
            return Ok(());
        }
        match parse(&received, &routes.authorization) {
            Ok(Some(parsed)) => break parsed,
            Ok(None) => {}
            Err(()) => {
                return refuse(client, "400 Bad Request", "this is not a request for a proxy")
                    .await;
            }
        }
    };
    let host = request.host;
    if !request.authorized {
        let status =
            "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"backstay\"";
        return refuse(client, status, "use the login in HTTPS_PROXY").await;
    }
    if !routes.allowed.contains(&host) {
        let message = format!("blocked by the sandbox: {host} is not allowed for this call");
        {
            let mut blocked = routes.blocked.lock().unwrap_or_else(PoisonError::into_inner);
            if blocked.len() < MAX_BLOCKED {
                blocked.insert(host);
            }
        }
        return refuse(client, "403 Forbidden", &message).await;
    }
    let mut server = match dial(&host).await {
        Ok(server) => server,
        Err(error) => {
            return refuse(client, "502 Bad Gateway", &format!("cannot reach {host}: {error}"))
                .await;
        }
    };
    match request.head {
        Some(head) => server.write_all(&head).await?,
        None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
    }
    server.write_all(&received[length..]).await?;
    splice(&mut client, &mut server).await
}

/// The request and the length of its head, once all of the head has come.
fn parse(received: &[u8], authorization: &str) -> Result<Option<(Request, usize)>, ()> {
    let mut headers = [httparse::EMPTY_HEADER; 200];
    let mut parsed = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = parsed.parse(received).map_err(drop)? else {
        return Ok(None);
    };
    let (method, target) = parsed.method.zip(parsed.path).ok_or(())?;
    let authorized = parsed.headers.iter().any(|header| {
        header.name.eq_ignore_ascii_case("proxy-authorization")
            && header.value == authorization.as_bytes()
    });
    if method == "CONNECT" {
        return Ok(Some((
            Request { host: Host::parse(target, 443).ok_or(())?, authorized, head: None },
            length,
        )));
    }
    let rest = target.strip_prefix("http://").ok_or(())?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let slash = if path.starts_with('/') { "" } else { "/" };
    // The connection closes after one answer, since the client's next request may be for another host.
    let mut head = format!(
        "{method} {slash}{path} HTTP/1.{}\r\nHost: {authority}\r\nConnection: close\r\n",
        parsed.version.unwrap_or(1)
    )
    .into_bytes();
    for header in parsed.headers.iter() {
        if !["host", "connection", "proxy-connection", "proxy-authorization"]
            .contains(&header.name.to_ascii_lowercase().as_str())
        {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    Ok(Some((
        Request { host: Host::parse(authority, 80).ok_or(())?, authorized, head: Some(head) },
        length,
    )))
}

async fn refuse(mut client: TcpStream, status: &str, message: &str) -> io::Result<()> {
    let length = message.len() + 1;
    let answer = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{message}\n"
    );
    client.write_all(answer.as_bytes()).await?;
    client.shutdown().await
}
