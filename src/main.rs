#[cfg(target_os = "linux")]
use backstay as program;

#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod program;

fn main() -> std::process::ExitCode {
    program::main()
}
