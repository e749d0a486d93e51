//! Reads what is piped into `exec`, and decides how long to wait for it.
//!
//! Many callers leave their own stdin open and never write to it, so silence cannot be waited out. A thread
//! reads for as long as the process lives, and the turn starts at the input's end or after a silence.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{SFlag, fstat};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;

use super::print;
use crate::agent::{Piece, Piped};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::tools::files::encoding::{BINARY_SAMPLE, is_binary};

const MAX_INPUT: usize = 16 << 20;
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// A build or a test run that has begun to write can be quiet for a long while.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// `None` if stdin is a terminal or a device such as `/dev/null`. No handler is set for signals yet, so one
/// ends the wait with the process.
pub async fn gather() -> Result<Option<Piped>, Problem> {
    if !is_piped() {
        return Ok(None);
    }
    let (sender, mut pieces) = mpsc::unbounded_channel();
    let reader = move || {
        if let Err(problem) = read(&sender) {
            sender.send(Err(problem)).or_log();
        }
    };
    std::thread::Builder::new()
        .name("stdin".into())
        .spawn(reader)
        .map_err(|error| Problem::caused("cannot start a thread", &error))?;

    let mut text = String::new();
    let mut patience = FIRST_WAIT;
    let mut unannounced_since = Some(Instant::now());
    loop {
        // A long pause is waited out in short steps, so that the user soon hears what is waited for.
        match timeout(FIRST_WAIT, pieces.recv()).await {
            Ok(None) => break,
            Ok(Some(piece)) => {
                text += &piece?;
                patience = LONGEST_PAUSE;
            }
            Err(_) if patience > FIRST_WAIT => patience -= FIRST_WAIT,
            Err(_) => {
                print::err(silence_warning(!text.is_empty()));
                break;
            }
        }
        if unannounced_since.take_if(|since| since.elapsed() >= FIRST_WAIT).is_some() {
            print::err("waiting for the piped input to end");
        }
    }
    Ok(Some(Piped::new(text, pieces)))
}

fn silence_warning(has_begun: bool) -> String {
    let (silence, given) =
        if has_begun { (LONGEST_PAUSE, "with what has come") } else { (FIRST_WAIT, "without it") };
    format!(
        "warning: stdin is open but was silent for {} s, so the turn starts {given}; more is attached only if it comes before the model's last step\n  \
         fix: add </dev/null if there is no input, or save a slow command's output and add <FILE",
        silence.as_secs()
    )
}

fn is_piped() -> bool {
    fstat(io::stdin()).or_log().is_some_and(|status| {
        let kind = SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT;
        [SFlag::S_IFIFO, SFlag::S_IFSOCK, SFlag::S_IFREG].contains(&kind)
    })
}

/// Sends stdin's text as it comes, until its end or until nobody takes it.
fn read(sender: &UnboundedSender<Piece>) -> Result<(), Problem> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut buffer = vec![0; 64 << 10];
    let mut total = 0;
    loop {
        let count = read_some(&mut buffer).map_err(|error| {
            Problem::caused("cannot read the piped input", &error)
                .fix("add </dev/null if there is no input")
        })?;
        if total + count > MAX_INPUT {
            return Err(Problem::usage(format!("the piped input is over {} MB", MAX_INPUT >> 20))
                .fix("pipe in less, as with tail or grep, or name a file in the prompt"));
        }
        let is_end = count == 0;
        let room = decoder.max_utf8_buffer_length(count).expect("the buffer is small");
        let mut text = String::with_capacity(room);
        let _ = decoder.decode_to_string(&buffer[..count], &mut text, is_end);
        if total < BINARY_SAMPLE && is_binary(text.as_bytes()) {
            return Err(Problem::usage("the piped input is not text: it holds a NUL byte").fix(
                "convert it to UTF-8 text first, or attach an image with @FILE in the prompt",
            ));
        }
        total += count;
        text.shrink_to_fit();
        if sender.send(Ok(text)).is_err() || is_end {
            return Ok(());
        }
    }
}

/// Waits for bytes also where the caller has left stdin non-blocking, as Node does.
fn read_some(buffer: &mut [u8]) -> io::Result<usize> {
    let mut stdin = io::stdin();
    loop {
        match stdin.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                // After an error here, the next read tells whether anything is wrong.
                poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)
                    .or_log();
            }
            read => return read,
        }
    }
}
