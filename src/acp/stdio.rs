//! The protocol's lines on stdin and stdout.
//!
//! Both move to descriptors that no child inherits. What then reads stdin finds it empty, and what prints
//! goes to stderr, so nothing else can take a message or damage one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use agent_client_protocol::{Agent, ConnectTo, ErrorCode, Lines};
use futures_util::{sink, stream};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use super::errors;
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::sync::lock;

/// Of one message. Its images are part of it.
const MAX_LINE: u64 = 32 << 20;

type Output = Arc<Mutex<File>>;

pub fn take_over() -> io::Result<impl ConnectTo<Agent> + 'static> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = Output::new(Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into()));
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    nix::unistd::dup2_stdout(io::stderr())?;

    let (lines, mut arrived) = mpsc::channel(1);
    let for_errors = output.clone();
    std::thread::Builder::new()
        .name("acp input".into())
        .spawn(move || read(BufReader::new(input), &lines, &for_errors).or_warn())?;
    let incoming = stream::poll_fn(move |context| arrived.poll_recv(context).map(|it| it.map(Ok)));
    let outgoing = sink::unfold(output, |output, line: String| async move {
        tokio::task::spawn_blocking(move || write(&output, line).map(|()| output)).await?
    });
    Ok(Lines::new(outgoing, incoming))
}

fn write(output: &Output, line: String) -> io::Result<()> {
    lock(output).write_all((line + "\n").as_bytes())
}

/// Passes on the lines that hold JSON, and answers the others itself. The crate would end the connection
/// at a byte that is not UTF-8, and has no limit on a line.
fn read(mut input: impl BufRead, lines: &mpsc::Sender<String>, output: &Output) -> io::Result<()> {
    loop {
        let mut bytes = Vec::new();
        if input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        let line = if bytes.len() as u64 > MAX_LINE && !bytes.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(Problem::usage(format!("the message is over {} MB", MAX_LINE >> 20))
                .fix("send a large file as a resource_link"))
        } else if bytes.trim_ascii().is_empty() {
            continue;
        } else {
            json_text(bytes)
        };
        match line {
            Ok(line) => lines.blocking_send(line).map_err(io::Error::other)?,
            Err(problem) => {
                let error = errors::with_code(ErrorCode::PARSE_ERROR, &problem);
                write(output, json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string())?;
            }
        }
    }
}

fn json_text(bytes: Vec<u8>) -> Result<String, Problem> {
    let unreadable = |error: &dyn std::error::Error| {
        Problem::caused("the message cannot be read", error)
            .fix("send one JSON-RPC object on each line, in UTF-8")
    };
    let text = String::from_utf8(bytes).map_err(|error| unreadable(&error))?;
    serde_json::from_str::<IgnoredAny>(&text).map_err(|error| unreadable(&error))?;
    Ok(text)
}
