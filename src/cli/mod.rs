//! The command line: a file for each subcommand.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
