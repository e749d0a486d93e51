//! The fixed places of a sandbox: Backstay's own folder in it, the temporary folders, the devices, and where the
//! system's programs are looked for.

use std::path::{Path, PathBuf};

use crate::problem::Problem;

/// Where a sandbox finds the few files that Backstay gives it.
pub const OWN_FOLDER: &str = "/run/backstay";

/// Where a container finds the files that are made for one command.
pub const GIVEN_FOLDER: &str = "/run/backstay/given";

pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// Whether the path lies in a folder of which the sandbox has a private one.
pub fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|folder| path.starts_with(folder) && path != Path::new(folder))
}

/// Where Backstay looks for bash, bubblewrap and the other programs that it needs itself.
pub const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"];

pub fn system_program(name: &str) -> Option<PathBuf> {
    SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
}

pub fn bash() -> Result<PathBuf, Problem> {
    system_program("bash").ok_or_else(|| {
        Problem::failed("bash is not installed").fix("install your distribution's bash package")
    })
}

pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub fn is_own_device(path: &Path) -> bool {
    DEVICES.iter().chain(LINKS.iter().map(|(at, _)| at)).any(|device| path.starts_with(device))
        || path.starts_with("/dev/pts")
}

/// Whether the sandbox has something of its own where the plan hides the host's.
pub fn shows_own(path: &Path) -> bool {
    is_own_device(path)
        || path
            .strip_prefix("/proc")
            .is_ok_and(|rest| !rest.to_string_lossy().starts_with(|c: char| c.is_ascii_digit()))
}
