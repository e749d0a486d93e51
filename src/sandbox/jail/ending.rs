//! `init`'s wait for its command, and the end of whatever that leaves behind.

use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;

use super::channel::Channel;
use super::stragglers::{self, Stragglers};
use super::supervisor::Supervisor;
use super::watchdog::{self, Watchdog};
use super::wire::{Confinement, Ending, Failure, Guest, Order, Step};
use super::{interrupt, process_table};

const KILLED: i32 = 128 + libc::SIGKILL;

/// What `wait_for` waits for.
enum News {
    /// The command's status. It comes once more when no child is left.
    Ended(i32),
    Interrupt,
    HungUp,
}

/// Waits until the command ends, Backstay hangs up, or a limit is passed. After an interrupt it
/// waits for all that got the signal, so that traps can run to their end. Otherwise it waits a
/// little for the command's helpers, before it ends whatever is left.
pub fn wait_for(
    channel: &Channel,
    command: Pid,
    confinement: Option<&Confinement>,
    guest: Option<&Guest>,
    supervisor: Option<Arc<Supervisor>>,
) -> Result<Ending, Failure> {
    // What a run outside leaves behind runs on, as it would from the user's shell.
    let ends_the_rest = guest.is_some() || confinement.is_some();
    let confinement = confinement.filter(|confinement| confinement.unshared.is_none());
    let (ended, endings) = mpsc::channel();
    let ordered = ended.clone();
    let answering = supervisor.clone();
    let listening = Channel::from(channel.as_fd().try_clone_to_owned().step("copy the channel")?);
    thread::Builder::new()
        .spawn(move || {
            loop {
                match listening.receive() {
                    Ok(Some((Order::Interrupt, _))) => drop(ordered.send(News::Interrupt)),
                    Ok(Some((Order::BecomeJob, _))) => {
                        supervisor.iter().for_each(|it| it.hold_all())
                    }
                    _ => break,
                }
            }
            ordered.send(News::HungUp)
        })
        .and_then(|_| thread::Builder::new().spawn(move || reap(command, &ended)))
        .step("start a thread")?;

    let open_machine = guest.and_then(|guest| guest.on_open_machine);
    let watchdog = confinement.map(Watchdog::new).or(open_machine.map(Watchdog::of_descendants));
    let mut ending = Ending { status: KILLED, ..Ending::default() };
    let mut status = None;
    let mut is_interrupted = false;
    let mut stragglers: Option<Stragglers> = None;
    while ending.limit.is_none() {
        let interval = if stragglers.is_some() { stragglers::INTERVAL } else { watchdog::INTERVAL };
        let news = endings.recv_timeout(interval);
        // An error ends this process, and so the sandbox: no command runs on unwatched.
        let passed = watchdog.as_ref().map(Watchdog::passed_limit).transpose();
        ending.limit = passed.step("count the command's processes")?.flatten();
        match news {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Ok(News::Ended(reported)) => status = status.or(Some(reported)),
            Ok(News::Interrupt) => {
                is_interrupted = true;
                interrupt::send(command);
            }
            Ok(News::HungUp) | Err(mpsc::RecvTimeoutError::Disconnected) => break,
        }
        let is_over = match status {
            None => false,
            Some(_) if is_interrupted => interrupt::has_ended(command),
            Some(_) => {
                let held = answering.as_ref().and_then(|it| it.call_in_hand());
                !ends_the_rest
                    || !stragglers.get_or_insert_with(Stragglers::new).are_worth_waiting_for(held)
            }
        };
        if is_over {
            break;
        }
    }
    ending.status = status.unwrap_or(KILLED);
    let finished = status.is_some() && !is_interrupted;
    if confinement.is_some() {
        ending.left_running = finished && process_table::has_live_processes();
        // From the first process of a namespace, this reaches every other one in it at once.
        let is_alone = || kill(Pid::from_raw(-1), Signal::SIGKILL) == Err(Errno::ESRCH);
        // The reaper speaks when it has no child left. Failing that, the kernel clears up as we end.
        ending.is_last = is_alone()
            || (finished && endings.recv_timeout(watchdog::INTERVAL).is_ok() && is_alone());
    } else if finished && open_machine.is_some() && ending.limit.is_none() {
        ending.left_running = process_table::has_children();
    } else if !finished || ends_the_rest {
        ending.left_running = process_table::kill_descendants() && finished;
    }
    Ok(ending)
}

fn reap(command: Pid, ended: &mpsc::Sender<News>) {
    loop {
        let status = match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == command => code,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => 128 + signal as i32,
            Err(Errno::ECHILD) => {
                // Also reached when a real-time signal, which `wait` cannot name, ended the command.
                let _ = ended.send(News::Ended(KILLED));
                return;
            }
            _ => continue,
        };
        let _ = ended.send(News::Ended(status));
    }
}
