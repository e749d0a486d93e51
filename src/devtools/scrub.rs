//! Measures how often scrubbing changes ordinary files, and how fast it is, for `make eval-scrub`.

use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use crate::cli::print;
use crate::secrets::scrub;

/// Reads the files that are named on the standard input, one on each line.
pub fn survey() {
    // Every conversation knows a key, so the search for known values belongs in the time.
    scrub::learn("model key", &blake3::hash(b"made up").to_hex());
    let mut files = 0;
    let mut changed = 0;
    let mut bytes = 0;
    let mut took = Duration::ZERO;
    for path in io::stdin().lock().lines().map_while(Result::ok) {
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        let started = Instant::now();
        let shown = scrub::output(&text);
        took += started.elapsed();
        files += 1;
        changed += usize::from(shown != text);
        bytes += text.len();
        let lines = text.lines().zip(shown.lines()).filter(|(was, is)| was != is && !is.is_empty());
        for (_, line) in lines {
            print::out(format!("{path}: {}", &line[..line.floor_char_boundary(200)]));
        }
    }
    let megabytes = bytes as f64 / 1e6;
    let rate = megabytes / took.as_secs_f64();
    print::out(format!("{changed} of {files} files changed; {megabytes:.1} MB at {rate:.0} MB/s"));
}
