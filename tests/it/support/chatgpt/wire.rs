//! As much HTTP as the sign-in service needs: one request and one response on each connection.

use std::collections::HashMap;
use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use url::form_urlencoded;

use crate::support::server::Incoming;

pub type Fields = HashMap<String, String>;

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// By their names in lower case.
    pub headers: Fields,
    pub body: String,
}

pub struct Response {
    status: u16,
    header: String,
    body: String,
}

impl Request {
    pub fn read(stream: &mut TcpStream) -> Option<Self> {
        let incoming = Incoming::read(stream).ok()?;
        let (path, query) = incoming.target().split_once('?').unwrap_or((incoming.target(), ""));
        Some(Self {
            method: incoming.line.split(' ').next()?.to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            headers: incoming.headers.iter().cloned().collect(),
            body: String::from_utf8(incoming.body.clone()).ok()?,
        })
    }
}

/// `None` if a name is repeated, which OAuth forbids.
pub fn fields(encoded: &str) -> Option<Fields> {
    let pairs = form_urlencoded::parse(encoded.as_bytes());
    let fields: Fields = pairs.into_owned().collect();
    (fields.len() == pairs.count()).then_some(fields)
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, header: "Content-Type: application/json".into(), body: body.to_string() }
    }

    pub fn error(status: u16, code: &str) -> Self {
        Self::json(status, json!({"error": code}))
    }

    pub fn empty() -> Self {
        Self { status: 200, header: "Cache-Control: no-store".into(), body: String::new() }
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self { status, header: format!("Location: {to}"), body: String::new() }
    }

    pub fn write(&self, stream: &mut TcpStream) {
        let Self { status, header, body } = self;
        let length = body.len();
        let head = format!("{header}\r\nContent-Length: {length}\r\nConnection: close");
        stream.write_all(format!("HTTP/1.1 {status} -\r\n{head}\r\n\r\n{body}").as_bytes()).ok();
    }
}
