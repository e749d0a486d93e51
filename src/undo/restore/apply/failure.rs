//! Why a step of a restore was not taken. The other steps go on, and the outcome names these.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use crate::problem::{MAKE_ROOM, Problem, is_out_of_room};

/// Why a step was not taken.
pub enum Failure {
    /// The user has changed what is there since the plan was made, and their change stays.
    Overtaken,
    /// Another try may succeed.
    Failed(Problem),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_in_the_way = matches!(
            error.raw_os_error(),
            Some(libc::EEXIST | libc::EISDIR | libc::ENOTDIR | libc::ENOTEMPTY | libc::ELOOP)
        );
        let fix = is_out_of_room(&error).then(|| MAKE_ROOM.to_owned());
        match is_in_the_way {
            true => Self::Overtaken,
            false => Self::Failed(Problem { fix, ..Problem::failed(error.to_string()) }),
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

/// The paths whose steps were not taken.
pub type Failures = BTreeMap<PathBuf, Failure>;
