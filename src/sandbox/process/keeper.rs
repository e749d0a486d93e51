//! Keeps a command's streams open once Backstay has stopped serving it, in the `disposable` profile.
//!
//! A server whose output nobody reads gets SIGPIPE, one whose terminal closes gets SIGHUP, and some end
//! with their input. So our ends of those go to a keeper: Backstay's binary, run again in a session of
//! its own and with none of Backstay's streams. It discards the output, and ends when the command has.
//!
//! For a command with a time limit, the keeper also holds the launcher's channel. It ends at that
//! limit, and the launcher takes the closed channel for the order to kill.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};

use crate::diagnostics::OrLog;
use crate::sandbox::jail::{self, channel::Channel};

/// A keeper's only argument. Its input is the channel on which it gets a `Charge`.
pub const ARGUMENT: &str = "__keep";
const PIPE_CAPACITY: usize = 64 << 10;

/// It comes with the descriptors to hold.
#[derive(Serialize, Deserialize)]
struct Charge {
    /// Whether the first descriptor is the command's output.
    has_output: bool,
    limit: Option<Duration>,
}

/// Starts a keeper for a command's `output`, and for the descriptors that must only stay open.
pub fn start(
    output: Option<PipeReader>,
    held: Vec<OwnedFd>,
    limit: Option<Duration>,
) -> io::Result<()> {
    let (ours, theirs) = Channel::pair()?;
    let charge = Charge { has_output: output.is_some(), limit };
    let all = output.iter().map(AsFd::as_fd).chain(held.iter().map(AsFd::as_fd));
    ours.send(&charge, &all.collect::<Vec<_>>())?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("backstay").arg(ARGUMENT).env_clear().current_dir("/");
    command.stdin(theirs.as_fd().try_clone_to_owned()?).stdout(Stdio::null()).stderr(Stdio::null());
    jail::detach(&mut command, None);
    let mut keeper = command.spawn()?;
    // One that ends before Backstay does would stay as a zombie.
    std::thread::Builder::new().spawn(move || keeper.wait()).or_log();
    Ok(())
}

pub fn main() -> ExitCode {
    let channel = io::stdin().as_fd().try_clone_to_owned().map(Channel::from);
    let Ok(Some((charge, mut held))) = channel.and_then(|it| it.receive::<Charge>()) else {
        eprintln!("error: {ARGUMENT} is for Backstay's own use");
        return ExitCode::from(2);
    };
    let deadline = charge.limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut output = (charge.has_output && !held.is_empty()).then(|| held.remove(0));
    let mut buffer = vec![0; PIPE_CAPACITY];
    while output.is_some() || !held.is_empty() {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            break;
        }
        let mut stirred = wait(output.as_ref(), &held, left).into_iter();
        held.retain(|_| stirred.next() != Some(true));
        if stirred.next() == Some(true) {
            output.take_if(|output| {
                !matches!(
                    nix::unistd::read(&*output, &mut buffer),
                    Ok(1..) | Err(Errno::EAGAIN | Errno::EINTR)
                )
            });
        }
    }
    ExitCode::SUCCESS
}

/// For each of `held`, whether its other end has closed; and last, whether `output` can be read.
fn wait(output: Option<&OwnedFd>, held: &[OwnedFd], patience: Option<Duration>) -> Vec<bool> {
    // A hang-up is reported without being asked for.
    let mut watched: Vec<PollFd> = (held.iter())
        .map(|descriptor| PollFd::new(descriptor.as_fd(), PollFlags::empty()))
        .chain(output.map(|output| PollFd::new(output.as_fd(), PollFlags::POLLIN)))
        .collect();
    let timeout = patience
        .map_or(PollTimeout::NONE, |time| PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX));
    let is_polled = poll(&mut watched, timeout).is_ok();
    watched.iter().map(|descriptor| is_polled && descriptor.any() == Some(true)).collect()
}
