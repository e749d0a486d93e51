//! The program on a system other than Linux. It needs nothing but the standard library.

use std::io::{self, Write};
use std::process::ExitCode;

const FIX: &str = "run Backstay in a Linux container with Docker, or in a Linux virtual machine; \
    docs/guide.md says how";

pub fn main() -> ExitCode {
    let has = |flag: &str| std::env::args_os().any(|word| word == flag);
    let why = "the kernel sandbox is unavailable, since this system is not Linux";
    let _ = match (has("--dry-run"), has("--json")) {
        (true, true) => writeln!(
            io::stdout(),
            r#"{{"sandbox":{{"backend":null,"ready":false,"error":{{"message":"{why}","fix":"{FIX}"}}}}}}"#
        ),
        (true, false) => writeln!(io::stdout(), "sandbox  {why}\n  fix: {FIX}"),
        (false, _) => writeln!(io::stderr(), "error: {why}\n  fix: {FIX}"),
    };
    ExitCode::FAILURE
}
