//! What the rest of Backstay writes to the diagnostic log with: the errors that it carries on after, and the
//! timings of each call. `cli::log_file` turns the log on; until then all of this does nothing.

use std::fmt::Debug;
use std::panic::Location;
use std::time::{Duration, Instant};

/// Turns a `Result` whose error nobody is told of into an `Option`. The log names the place in the source.
pub trait OrLog<T> {
    /// For an error that is usual or harmless, such as a clean-up of what is already gone.
    fn or_log(self) -> Option<T>;

    /// For an error after which something works less well than it should.
    fn or_warn(self) -> Option<T>;
}

impl<T, E: Debug> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self) -> Option<T> {
        let at = Location::caller();
        self.map_err(|error| tracing::debug!("{at}: {error:?}")).ok()
    }

    #[track_caller]
    fn or_warn(self) -> Option<T> {
        let at = Location::caller();
        self.map_err(|error| tracing::warn!("{at}: {error:?}")).ok()
    }
}

/// Times the steps of a call. Each lap becomes a field of the current span, which must declare it.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn lap(&mut self, field: &'static str) {
        let lap = std::mem::replace(&mut self.0, Instant::now()).elapsed();
        tracing::Span::current().record(field, (lap.as_secs_f64() * 1e4).round() / 10.0);
    }

    /// Since the last lap.
    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}

/// The span of one call. It is logged when it closes, with the milliseconds of each step that it came to.
pub fn call_span(id: &str, tool: &str) -> tracing::Span {
    use tracing::field::Empty;
    tracing::info_span!(
        "call",
        id,
        tool,
        assess_ms = Empty,
        decide_ms = Empty,
        snapshot_ms = Empty,
        run_ms = Empty,
        guard_ms = Empty,
        undo_ms = Empty,
        filter_ms = Empty,
        status = Empty
    )
}
