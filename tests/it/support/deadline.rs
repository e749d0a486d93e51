//! Gives every wait in a test a deadline, whatever it waits for: a process, a pipe, a socket or a thread.
//! Each `World` has one. It only turns a hang into a failure, and measures no speed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::world::descendants;

pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Deadline {
    signs_of_life: Sender<()>,
    has_passed: Arc<AtomicBool>,
}

impl Deadline {
    /// After `patience` with no sign of life, it kills the processes that this test started with that home,
    /// which ends most waits. If the test hangs on even so, it ends the whole run and names the test.
    pub fn new(home: PathBuf, patience: Duration) -> Self {
        let (signs_of_life, heard) = mpsc::channel();
        let has_passed = Arc::new(AtomicBool::new(false));
        let passed = has_passed.clone();
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        std::thread::spawn(move || {
            let falls_silent = |patience| loop {
                if let Err(error) = heard.recv_timeout(patience) {
                    break error == RecvTimeoutError::Timeout;
                }
            };
            if falls_silent(patience) {
                passed.store(true, Ordering::SeqCst);
                kill_processes_of(&home);
                if falls_silent(PATIENCE) {
                    // The harness holds back what `eprintln!` writes until the test has ended.
                    let said = format!("{test} hangs, with none of its processes left\n");
                    nix::unistd::write(std::io::stderr(), said.as_bytes()).ok();
                    std::process::exit(1);
                }
            }
        });
        Self { signs_of_life, has_passed }
    }

    pub fn extend(&self) {
        self.signs_of_life.send(()).ok();
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        assert!(
            !self.has_passed.load(Ordering::SeqCst) || std::thread::panicking(),
            "a wait passed its deadline"
        );
    }
}

fn kill_processes_of(home: &Path) {
    let variable = format!("HOME={}", home.display());
    for pid in descendants(std::process::id()) {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if environment.split(|byte| *byte == 0).any(|it| it == variable.as_bytes()) {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).ok();
        }
    }
}

#[test]
#[should_panic(expected = "a wait passed its deadline")]
fn a_wait_for_a_process_that_never_ends_fails() {
    let world = super::world::World::unregistered();
    let mut child = world.program("sleep").arg("infinity").spawn().unwrap();
    let _deadline = Deadline::new(world.home.clone(), Duration::from_millis(50));
    child.wait().unwrap();
}
