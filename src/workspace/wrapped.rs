//! What another assistant gets under `backstay wrap`, beyond what any command does. `cli::wrap` works it out.

use std::path::PathBuf;

use crate::protocol::Host;

/// The paths exist, and but for the floors are free of links.
#[derive(Default)]
pub struct Wrapped {
    /// The real folders that it can write, and that undo does not cover.
    pub state: Vec<PathBuf>,
    pub floors: Vec<PathBuf>,
    /// Each real path, and the file or folder of Backstay's that the program finds there.
    pub private: Vec<(PathBuf, PathBuf)>,
    /// The links on the way to any of these.
    pub links: Vec<PathBuf>,
    pub keys: Vec<BoundKey>,
}

/// A key in one of the user's variables. The program gets a stand-in, which the proxy swaps for these hosts.
pub struct BoundKey {
    pub variable: String,
    pub value: String,
    pub hosts: Vec<Host>,
}
