//! The diagnostic log's front: errors that Backstay carries on after are not dropped, but logged.

use std::fmt::Debug;
use std::panic::Location;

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
