//! Ranks the project's files and folders, and the MCP servers' resources, by what follows an `@`. Nothing is listed before the first query, and
//! memory is bounded: the names that do not fit are matched as the walk passes them.
//!
//! The ranking runs on a thread of its own, so that keys never wait for the list.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::protocol::{Event, FoundFiles};
use crate::sync::lock;
use crate::tools::Toolbox;

const MOST_BYTES: usize = 8 << 20;
const MOST_FOUND: usize = 50;
const REPORT_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct FileFinder {
    names: RefCell<Arc<Mutex<Names>>>,
    searching: RefCell<Option<DropGuard>>,
}

/// The start of the walk.
#[derive(Default)]
struct Names {
    lines: String,
    is_whole: bool,
}

impl FileFinder {
    /// Ends the search before it. `None` also drops the names, so that the next `@` sees new files.
    pub fn find(
        &self,
        query: Option<String>,
        resources: Vec<String>,
        toolbox: Arc<Toolbox>,
        events: Sender<Event>,
    ) {
        let stop = CancellationToken::new();
        self.searching.replace(Some(stop.clone().drop_guard()));
        let Some(query) = query else { return drop(self.names.take()) };
        let names = self.names.borrow().clone();
        tokio::task::spawn_blocking(move || {
            let mut names = lock(&names);
            let walk =
                |visit: &mut dyn FnMut(&str)| toolbox.each_file_name(&stop, with_folders(visit));
            let report = |found| drop(events.blocking_send(Event::Files(found)));
            let mut ranking = Ranking::new(query);
            resources.iter().for_each(|resource| ranking.add(resource));
            names.search(ranking, MOST_BYTES, &stop, walk, report);
        });
    }
}

/// Passes on each file, after those of its folders that the file before it was not in. They end in `/`.
fn with_folders(visit: &mut dyn FnMut(&str)) -> impl FnMut(&str) {
    let mut before = String::new();
    move |path| {
        let folders = path.match_indices('/').map(|(at, _)| &path[..=at]);
        folders.filter(|folder| !before.starts_with(folder)).for_each(&mut *visit);
        visit(path);
        path.clone_into(&mut before);
    }
}

impl Names {
    fn search(
        &mut self,
        mut ranking: Ranking,
        most_bytes: usize,
        stop: &CancellationToken,
        walk: impl FnOnce(&mut dyn FnMut(&str)) -> bool,
        report: impl Fn(FoundFiles),
    ) {
        let known = self.lines.lines().take_while(|_| !stop.is_cancelled());
        let mut skip = known.map(|name| ranking.add(name)).count();
        if !self.is_whole && !stop.is_cancelled() {
            report(ranking.found(false));
            let mut fits = true;
            let mut reported = Instant::now();
            let has_ended = walk(&mut |name| {
                // No mention could spell it.
                if name.contains(|c: char| c == '"' || c.is_control()) {
                    return;
                }
                if skip > 0 {
                    return skip -= 1;
                }
                fits &= self.lines.len() + name.len() < most_bytes;
                if fits {
                    self.lines.extend([name, "\n"]);
                }
                ranking.add(name);
                if reported.elapsed() > REPORT_EVERY {
                    report(ranking.found(false));
                    reported = Instant::now();
                }
            });
            self.is_whole = has_ended && fits;
        }
        if !stop.is_cancelled() {
            report(ranking.found(true));
        }
    }
}

struct Ranking {
    query: String,
    pattern: Pattern,
    matcher: Matcher,
    buffer: Vec<char>,
    /// In order: the higher score, then the shorter path.
    best: Vec<((Reverse<u32>, usize), String)>,
}

impl Ranking {
    fn new(query: String) -> Self {
        let text = query.trim_start_matches("./");
        let pattern =
            Pattern::new(text, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
        let matcher = Matcher::new(Config::DEFAULT.match_paths());
        Self { query, pattern, matcher, buffer: Vec::new(), best: Vec::new() }
    }

    fn add(&mut self, path: &str) {
        let mut score =
            |text| self.pattern.score(Utf32Str::new(text, &mut self.buffer), &mut self.matcher);
        let Some(whole) = score(path) else { return };
        // A match within the file's own name counts twice.
        let own = path.trim_end_matches('/').rsplit('/').next().and_then(score).unwrap_or(0);
        let rank = (Reverse(whole + own), path.len());
        let place = self.best.partition_point(|known| known.0 <= rank);
        if place < MOST_FOUND && self.best.iter().all(|known| known.1 != path) {
            self.best.insert(place, (rank, path.to_owned()));
            self.best.truncate(MOST_FOUND);
        }
    }

    fn found(&self, is_final: bool) -> FoundFiles {
        let paths = self.best.iter().map(|known| known.1.clone()).collect();
        FoundFiles { query: self.query.clone(), paths, is_final }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_past_the_cap_is_found_and_not_kept() {
        let mut names = Names::default();
        for wanted in ["d/9999.rs", "d/5.rs", "d/77.rs"] {
            let walk = |visit: &mut dyn FnMut(&str)| {
                (0..10_000).for_each(|number| visit(&format!("d/{number}.rs")));
                true
            };
            let last = RefCell::new(FoundFiles::default());
            let ranking = Ranking::new(wanted.into());
            let stop = CancellationToken::new();
            names.search(ranking, 500, &stop, walk, |found| drop(last.replace(found)));
            let last = last.take();
            assert!(last.is_final && last.paths.len() <= MOST_FOUND);
            assert_eq!(last.paths[0], wanted);
            assert!(names.lines.len() <= 500 && !names.is_whole);
        }
    }
}
