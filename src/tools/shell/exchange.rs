//! The streams of a hook that gets an event: the event is its input, and its standard output is kept
//! apart from its errors, which take the usual way of a command's output.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::diagnostics::OrLog;
use crate::sync::lock;
use crate::tools::outcome::Failure;

const MAX_ANSWER: usize = 1 << 20;
/// A hook with no sandbox can leave a process behind that holds its output open.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Exchange {
    input: Arc<str>,
    output: Mutex<Option<mpsc::Receiver<Vec<u8>>>>,
}

impl Exchange {
    pub fn new(input: String) -> Self {
        Self { input: input.into(), output: Mutex::default() }
    }

    /// Takes the place of the first two of a command's streams.
    pub(super) fn connect(&self, streams: &mut [OwnedFd; 3]) -> Result<(), Failure> {
        let mut connect = || -> io::Result<()> {
            let (their_input, mut feed) = io::pipe()?;
            let (mut answer, their_output) = io::pipe()?;
            streams[0] = their_input.into();
            streams[1] = their_output.into();
            let input = self.input.clone();
            // A hook need not read its input.
            std::thread::Builder::new().spawn(move || feed.write_all(input.as_bytes()).or_log())?;
            let (sender, chunks) = mpsc::channel();
            std::thread::Builder::new().spawn(move || {
                let mut buffer = [0; 8192];
                let mut total = 0;
                while let Ok(count @ 1..) = answer.read(&mut buffer) {
                    total += count;
                    if total <= MAX_ANSWER {
                        sender.send(buffer[..count].to_vec()).ok();
                    }
                }
            })?;
            *lock(&self.output) = Some(chunks);
            Ok(())
        };
        connect().map_err(|error| format!("cannot make a pipe for the hook: {error}").into())
    }

    /// For when the command has ended. It is not scrubbed yet.
    pub fn answer(&self) -> String {
        let Some(chunks) = lock(&self.output).take() else { return String::new() };
        let deadline = std::time::Instant::now() + LAST_WORDS;
        let next = || {
            chunks.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now())).ok()
        };
        String::from_utf8_lossy(&std::iter::from_fn(next).flatten().collect::<Vec<_>>())
            .into_owned()
    }
}
