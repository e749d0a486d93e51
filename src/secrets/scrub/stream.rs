//! Scrubs a stream, wherever it is cut. A `Scrubber` holds back any end of the text that later
//! bytes could turn into a secret. With the known value `hunter2024`:
//!
//! ```text
//! pass("ok\npw: hun")    gives "ok\n", and holds the open line
//! pass("ter2024\n")      gives "pw: [scrubbed: NAME]\n"
//! ```
//!
//!
//! A program's prompt ends in no newline, so after a pause the held line is let through, unless it
//! ends with more than a few bytes of a value. `Paced` times those pauses for a command, and
//! `Scrubbing` wraps a reader.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::span::merged;
use super::values::Values;
use super::{Cover, covered, find_all, known, shapes};

/// How much is held back of a line with no end in sight.
const LINE_WINDOW: usize = 4 << 10;
const MAX_HELD: usize = 256 << 10;
/// In a pause, this much of a value's start is let through, since any prompt may end like that.
const HARMLESS_START: usize = 3;
/// A line that ends like the start of a value is likelier to be just a line.
const HARMLESS_LINE_END: usize = 15;

pub struct Scrubber {
    /// The values to seek. `None` stands for those that the process knows at each moment.
    values: Option<Arc<Values>>,
    cover: Cover,
    held: Vec<u8>,
    /// This much of `held` was let through in a pause, and is kept to recognise what follows.
    shown: usize,
}

impl Scrubber {
    pub const PAUSE: Duration = Duration::from_millis(100);

    /// Marks known values, and strings that look like credentials.
    pub fn of_output() -> Self {
        Self { values: None, cover: Cover::Mark, held: Vec::new(), shown: 0 }
    }

    #[cfg(test)]
    pub(super) fn marking(values: Arc<Values>) -> Self {
        Self { values: Some(values), ..Self::of_output() }
    }

    /// Stars out these values and nothing else, so lengths stay as they are.
    pub fn starring(values: Arc<Values>) -> Self {
        Self { values: Some(values), cover: Cover::Stars, ..Self::of_output() }
    }

    fn is_holding(&self) -> bool {
        self.held.len() > self.shown
    }

    /// Gives all that no later bytes can turn into a secret.
    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        self.release(false)
    }

    /// For when nothing has come for a while, and somebody may be waiting for a prompt.
    pub fn pause(&mut self) -> Vec<u8> {
        self.release(true)
    }

    /// Gives all that is left, and starts anew.
    pub fn finish(&mut self, last: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(last);
        let spans = self.spans(&self.values());
        let rest = covered(&self.held, self.shown..self.held.len(), &spans, self.cover);
        self.held = Vec::new();
        self.shown = 0;
        rest
    }

    fn values(&self) -> Arc<Values> {
        self.values.clone().unwrap_or_else(known)
    }

    fn spans(&self, values: &Values) -> Vec<super::span::Span> {
        match self.cover {
            Cover::Mark => find_all(values, &self.held),
            Cover::Stars => merged(values.find(&self.held)),
        }
    }

    fn release(&mut self, is_paused: bool) -> Vec<u8> {
        let values = self.values();
        let end = self.held.len();
        let spans = self.spans(&values);
        let opening = values.opening(&self.held);
        let harmless = if self.held.ends_with(b"\n") { HARMLESS_LINE_END } else { HARMLESS_START };
        let value = opening.filter(|opening| !is_paused || opening.length > harmless);
        let key = (self.cover == Cover::Mark).then(|| shapes::opening(&self.held)).flatten();
        let mut cut = value.map_or(end, |opening| opening.at).min(key.unwrap_or(end));
        // A credential is known by what stands before it in its line.
        let step_back = |at: usize| {
            if is_paused || self.cover == Cover::Stars {
                return at;
            }
            let from = at.saturating_sub(LINE_WINDOW);
            memchr::memrchr2(b'\n', b'\r', &self.held[from..at])
                .map_or(from, |found| from + found + 1)
        };
        cut = step_back(cut);
        for span in spans.iter().rev() {
            if span.range.start < cut && cut < span.range.end {
                cut = step_back(span.range.start);
            }
        }
        let cut = if end - cut > MAX_HELD { end } else { cut.max(self.shown) };
        let released = covered(&self.held, self.shown..cut, &spans, self.cover);
        let straddling = spans.iter().find(|span| span.range.start < cut && cut < span.range.end);
        let starts = [opening.map(|opening| opening.at), straddling.map(|span| span.range.start)];
        let done = starts.into_iter().flatten().fold(cut, usize::min);
        self.held.drain(..done);
        self.shown = cut - done;
        released
    }
}

/// Scrubs a command's output as it comes. What it wrote at once is given out at once, unless that is much.
pub struct Paced {
    scrubber: Scrubber,
    ready: Vec<u8>,
    /// When the last bytes came, unless the pause after them has been seen.
    heard: Option<Instant>,
    waiting_since: Option<Instant>,
}

impl Default for Paced {
    fn default() -> Self {
        Self {
            scrubber: Scrubber::of_output(),
            ready: Vec::new(),
            heard: None,
            waiting_since: None,
        }
    }
}

impl Paced {
    /// Gives what is ready. Call it often, with no bytes while there are none, so that it notices a
    /// pause.
    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !bytes.is_empty() {
            self.heard = Some(Instant::now());
            self.ready.extend(self.scrubber.pass(bytes));
        } else if self.heard.take_if(|heard| heard.elapsed() >= Scrubber::PAUSE).is_some() {
            self.ready.extend(self.scrubber.pause());
        }
        if self.heard.is_some()
            && self.scrubber.is_holding()
            && self.ready.len() < LINE_WINDOW
            && self.waiting_since.get_or_insert_with(Instant::now).elapsed() < 2 * Scrubber::PAUSE
        {
            return Vec::new();
        }
        self.waiting_since = None;
        std::mem::take(&mut self.ready)
    }

    pub fn finish(mut self) -> Vec<u8> {
        [self.ready, self.scrubber.finish(&[])].concat()
    }
}

/// Reads a file as the model may see it, so that no later cut leaves half a secret.
pub struct Scrubbing<R> {
    /// `None` once it has ended.
    source: Option<R>,
    scrubber: Scrubber,
    ready: Cursor<Vec<u8>>,
}

impl<R> Scrubbing<R> {
    pub fn new(source: R) -> Self {
        Self { source: Some(source), scrubber: Scrubber::of_output(), ready: Cursor::default() }
    }
}

impl<R: Read> Read for Scrubbing<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        const CHUNK: usize = 64 << 10;
        loop {
            let count = self.ready.read(into)?;
            let Some(source) = self.source.as_mut().filter(|_| count == 0 && !into.is_empty())
            else {
                return Ok(count);
            };
            let mut chunk = Vec::new();
            self.ready = Cursor::new(match source.take(CHUNK as u64).read_to_end(&mut chunk)? {
                CHUNK => self.scrubber.pass(&chunk),
                _ => {
                    self.source = None;
                    self.scrubber.finish(&chunk)
                }
            });
        }
    }
}
