//! A signal does not fail a call that the journal holds.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::world::{Ran, World, binary, eventually};

/// Backstay is stopped, so the first held call waits for it, as it would for a large file to be
/// kept or for the user's answer. The calls behind that one are then signalled.
#[test]
fn calls_that_wait_behind_another_are_not_interrupted() {
    let world = World::new();
    world.write("signalled.py", include_str!("signalled.py"));
    world.write("progress", "");
    let mut command = world.backstay(&["sandbox", "run", "--", "python3", "signalled.py"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let backstay = Pid::from_raw(child.id() as i32);
    eventually("it is ready", || world.read("progress").contains("ready"));
    kill(backstay, Signal::SIGSTOP).unwrap();
    world.write("go", "");
    eventually("it has signalled", || world.read("progress").contains("signalled"));
    kill(backstay, Signal::SIGCONT).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).ok(), "[0, 0, 0, 0]\n");
}

/// The scheduler lets the receiver go first only within one session.
#[test]
fn a_command_shares_a_session_with_its_supervisor_and_with_nothing_else() {
    let world = World::new();
    let check = "import os; print(os.getsid(0) == os.getppid(), os.getpgid(0) == os.getpid())";
    for backend in ["bwrap", "landlock"] {
        // Where the tests have a terminal, the command would get one too, and with it a session.
        let run = format!("'{}' --sandbox {backend} sandbox run", binary().display());
        let ran = world.outside(&format!("setsid -w {run} -- python3 -c '{check}'"));
        assert_eq!(ran.ok(), "True True\n", "{backend}");
    }
}
