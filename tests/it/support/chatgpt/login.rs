//! A running `backstay login chatgpt` without a terminal, and the browser of its user.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};

use url::{Position, Url};

use crate::support::world::{Ran, World};

pub struct Login {
    /// The address that the user is told to open.
    pub url: String,
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

/// What a browser gets for one request.
pub struct Page {
    pub status: u16,
    /// Where it redirects to, or empty.
    pub location: String,
}

pub fn visit(url: &str) -> Page {
    let url = Url::parse(url).unwrap();
    assert_eq!(url.host_str(), Some("127.0.0.1"));
    let host = url.authority();
    let mut stream = TcpStream::connect(host).unwrap();
    let request = format!("GET {} HTTP/1.1\r\nHost: {host}\r\n\r\n", &url[Position::BeforePath..]);
    stream.write_all(request.as_bytes()).unwrap();
    let response = std::io::read_to_string(stream).unwrap();
    let location = response.lines().find_map(|line| line.strip_prefix("Location: "));
    Page { status: response[9..12].parse().unwrap(), location: location.unwrap_or_default().into() }
}

impl Login {
    /// Returns once the address is shown.
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut command = world.backstay(&["login", "chatgpt"]);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let mut login = Self { url: String::new(), child, stderr, said: String::new() };
        login.url = login.wait_for("/api/accounts/authorize?");
        login
    }

    /// Gives the next line of the standard error that has this text.
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let mut line = String::new();
            assert!(self.stderr.read_line(&mut line).unwrap() > 0, "no {text:?} in {}", self.said);
            self.said += &line;
            if line.contains(text) {
                return line.trim().to_owned();
            }
        }
    }

    /// Signs in at the service, and gives the address to which it sends the browser.
    pub fn authorize(&self) -> String {
        let page = visit(&self.url);
        assert_eq!(page.status, 302, "the service refused {}", self.url);
        page.location
    }

    /// With a browser on this machine, and no input.
    pub fn in_browser(mut self) -> Ran {
        drop(self.child.stdin.take());
        assert_eq!(visit(&self.authorize()).status, 200);
        self.finish()
    }

    pub fn paste(&mut self, text: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{text}").unwrap();
    }

    /// Ends the input, and waits for the program to end.
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        self.stderr.read_to_string(&mut self.said).unwrap();
        Ran { stderr: self.said, ..self.child.wait_with_output().unwrap().into() }
    }
}
