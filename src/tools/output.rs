//! A command's output, in bounded memory: a head and a tail for the model, a file for all of it,
//! and a steady trickle for the screen.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::fs::files;

const HEAD: usize = 8_000;
/// Larger than the head, since a build says last what went wrong.
pub const TAIL: usize = 16_000;
const MAX_SAVED: u64 = 64 << 20;
const LIVE_EVERY: Duration = Duration::from_millis(40);

/// The last `TAIL` bytes of a stream.
#[derive(Default)]
pub struct Tail {
    bytes: VecDeque<u8>,
    pub dropped: u64,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        let kept = &bytes[bytes.len().saturating_sub(TAIL)..];
        let excess = (self.bytes.len() + kept.len()).saturating_sub(TAIL);
        self.bytes.drain(..excess);
        self.bytes.extend(kept);
        self.dropped += (excess + bytes.len() - kept.len()) as u64;
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes.iter().copied().collect()
    }

    /// With a note on what was dropped.
    pub fn text(&self) -> String {
        let gap =
            (self.dropped > 0).then(|| format!("[{} earlier bytes left out]\n", self.dropped));
        gap.unwrap_or_default() + &String::from_utf8_lossy(&self.bytes())
    }
}

pub struct Capture<'a> {
    head: Vec<u8>,
    tail: Tail,
    scratch: Option<PathBuf>,
    saved: Option<(String, File, u64)>,
    live: &'a dyn Fn(String),
    unsent: Tail,
    sent_at: Option<Instant>,
}

impl<'a> Capture<'a> {
    pub fn new(scratch: &Path, live: &'a dyn Fn(String)) -> Self {
        Self {
            head: Vec::new(),
            tail: Tail::default(),
            scratch: Some(scratch.to_owned()),
            saved: None,
            live,
            unsent: Tail::default(),
            sent_at: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.head.len() + self.tail.bytes.len() + bytes.len() > HEAD + TAIL
            && let Some(scratch) = self.scratch.take()
        {
            self.saved = create_in_scratch(&scratch, "output", "log")
                .ok()
                .map(|(name, file)| (name, file, 0));
            self.save(&[self.head.clone(), self.tail.bytes()].concat());
        }
        self.save(bytes);
        let (head, rest) = bytes.split_at((HEAD - self.head.len()).min(bytes.len()));
        self.head.extend(head);
        self.tail.push(rest);

        self.unsent.push(bytes);
        if !self.unsent.is_empty() && self.sent_at.is_none_or(|sent| sent.elapsed() >= LIVE_EVERY) {
            let unsent = std::mem::take(&mut self.unsent).bytes();
            // A character that the pipe cut in two waits for its other half.
            let partial = unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            let (whole, rest) = unsent.split_at(unsent.len() - partial);
            self.unsent.push(rest);
            if !whole.is_empty() {
                (self.live)(String::from_utf8_lossy(whole).into_owned());
            }
            self.sent_at = Some(Instant::now());
        }
    }

    fn save(&mut self, bytes: &[u8]) {
        if let Some((_, file, size)) = self.saved.as_mut().filter(|(_, _, size)| *size < MAX_SAVED)
        {
            *size += bytes.len() as u64;
            if file.write_all(bytes).is_err() {
                self.saved = None;
            }
        }
    }

    pub fn text(self) -> String {
        let tail = self.tail.bytes();
        if self.tail.dropped == 0 {
            return String::from_utf8_lossy(&[self.head, tail].concat()).into_owned();
        }
        // Cut at line ends, where one is near.
        let head_end = self
            .head
            .iter()
            .rposition(|byte| *byte == b'\n')
            .filter(|at| *at > HEAD / 2)
            .unwrap_or(HEAD);
        let tail_start = tail
            .iter()
            .position(|byte| *byte == b'\n')
            .filter(|at| *at < TAIL / 2)
            .map_or(0, |at| at + 1);
        let left_out = self.tail.dropped + (HEAD - head_end + tail_start) as u64;
        let rest = match &self.saved {
            Some((name, _, size)) if *size < MAX_SAVED => {
                format!("all of the output is in $SCRATCH/{name}")
            }
            Some((name, ..)) => {
                format!("the first {} MB of the output are in $SCRATCH/{name}", MAX_SAVED >> 20)
            }
            None => "they could not be saved".to_owned(),
        };
        let head = String::from_utf8_lossy(&self.head[..head_end]);
        let tail = String::from_utf8_lossy(&tail[tail_start..]);
        format!("{head}\n[{left_out} bytes left out; {rest}]\n{tail}")
    }
}

/// Commands can write the scratch folder, so only a new file will do, and never a link.
pub fn create_in_scratch(
    scratch: &Path,
    stem: &str,
    extension: &str,
) -> io::Result<(String, File)> {
    let folder = files::Handle::at(scratch)?;
    let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
    let mut number = 1;
    loop {
        let name = format!("{stem}-{number}.{extension}");
        match openat(&folder, name.as_str(), flags, Mode::from_bits_retain(0o600)) {
            Err(nix::errno::Errno::EEXIST) => number += 1,
            opened => return Ok((name, opened?.into())),
        }
    }
}
