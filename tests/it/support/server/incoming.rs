//! One HTTP request, as it arrived.

use std::io::{self, BufRead, BufReader, Read};

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Incoming {
    /// Such as `POST /v1/messages HTTP/1.1`.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Incoming {
    pub fn read(connection: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(connection);
        let mut lines = Vec::new();
        loop {
            let mut line = String::new();
            if reader.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if line.trim().is_empty() {
                break;
            }
            lines.push(line.trim().to_owned());
        }
        let headers = lines
            .iter()
            .skip(1)
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect();
        let line = lines.into_iter().next().unwrap_or_default();
        let mut incoming = Self { line, headers, body: Vec::new() };
        let length = incoming.header("content-length").map_or(0, |value| value.parse().unwrap());
        incoming.body.resize(length, 0);
        reader.read_exact(&mut incoming.body)?;
        Ok(incoming)
    }

    /// The path and the query.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap_or("")
    }

    pub fn is_post(&self) -> bool {
        self.line.starts_with("POST ")
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}
