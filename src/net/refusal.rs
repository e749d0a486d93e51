//! The HTTP answers that the proxy makes itself, where a request goes no further.

use std::io;

use tokio::io::AsyncWriteExt;

use super::gate::{Trouble, Why};
use super::streams::Client;

pub async fn refuse(client: Client, trouble: &Trouble) -> io::Result<()> {
    match trouble.why {
        Why::Failed(_) => answer(client, 502, "Bad Gateway", &trouble.to_string()).await,
        _ => answer(client, 403, "Forbidden", &trouble.to_string()).await,
    }
}

pub async fn answer(mut client: Client, status: u16, name: &str, message: &str) -> io::Result<()> {
    // Of a tunnel's refusal, most clients show no more than the first line.
    let printable = |c: char| if c.is_ascii_graphic() { c } else { ' ' };
    let line: String = message.chars().map(printable).take(400).collect();
    let challenge =
        if status == 407 { "Proxy-Authenticate: Basic realm=\"backstay\"\r\n" } else { "" };
    let length = message.len() + 1;
    let answer = format!(
        "HTTP/1.1 {status} {name} ({line})\r\n{challenge}Content-Type: text/plain; charset=utf-8\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{message}\n"
    );
    client.write_all(answer.as_bytes()).await?;
    client.shutdown().await?;
    // To close on an unread body would reset the connection, and lose the answer.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
