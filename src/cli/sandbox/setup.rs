//! `backstay sandbox setup`, and its offer at the first start of the full screen.
//!
//! One lack can hide the next: AppArmor shows only once bubblewrap is there. So it works in rounds of a
//! self-test, a question and the commands, until the test passes or each cause has had its repair.

use std::fs::File;
use std::io;

use nix::sys::termios::{FlushArg, tcflush};

use crate::cli::app::App;
use crate::cli::terminal::has_terminal;
use crate::cli::{input, print};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::problem::Problem;
use crate::sandbox::repair::Repair;
use crate::sandbox::{Sandbox, backend, selftest};
use crate::workspace::Workspace;

#[derive(PartialEq)]
enum Ending {
    Ready,
    Declined,
    Unmended,
}

pub fn run(app: &App) -> Result<u8, Problem> {
    let (workspace, _) = app.workspace()?;
    if !workspace.capabilities.confines {
        return Err(Problem::usage("this back end has no sandbox to set up")
            .fix("leave out --sandbox, BACKSTAY_SANDBOX or sandbox.backend"));
    }
    mend(&workspace).map(|ending| u8::from(ending != Ending::Ready))
}

/// Asks at most once on a machine. The conversation starts whatever comes of it.
pub fn offer(workspace: &Workspace) {
    let folder = workspace.dirs.xdg_state.join("backstay");
    let mark = folder.join("setup-offered");
    // A launch would delay the screen, so there is none without a reason for doubt.
    if !backend::choose(&workspace.settings).may_need_repair(workspace) || mark.exists() {
        return;
    }
    files::create_private_folder(&folder).and_then(|()| File::create(mark)).or_warn();
    let started = Sandbox::passing(workspace.clone()).and_then(|sandbox| sandbox.probe());
    if !started.is_err_and(|problem| Repair::of(&problem, workspace).is_some()) {
        return;
    }
    match mend(workspace) {
        Ok(Ending::Ready | Ending::Declined) => return,
        Ok(Ending::Unmended) => {}
        Err(problem) => drop(print::err(format!("error: {problem}"))),
    }
    // The full screen would cover the cause at once.
    input::choice("Press enter to go on without the sandbox.");
}

fn mend(workspace: &Workspace) -> Result<Ending, Problem> {
    let mut tried = Vec::new();
    loop {
        let report = selftest::run(workspace)?;
        if report.is_ready() {
            print::out("the sandbox is ready: its self-test passes");
            return Ok(Ending::Ready);
        }
        let mut repairs = Vec::new();
        for problem in report.failures() {
            let repair = Repair::of(problem, workspace).filter(|_| !tried.contains(&problem.cause));
            print::out(match &repair {
                Some(repair) => format!("{}\n\n{repair}\n", problem.message),
                None => problem.to_string(),
            });
            repairs.extend(repair);
        }
        if repairs.is_empty() {
            let command = if tried.is_empty() { "command" } else { "command left" };
            print::out(format!(
                "the sandbox is not ready, and setup has no {command} that mends it"
            ));
            return Ok(Ending::Unmended);
        }
        if !run_if_agreed(&repairs)? {
            return Ok(Ending::Declined);
        }
        tried.extend(report.failures().map(|problem| problem.cause));
        print::out("checking again");
    }
}

fn run_if_agreed(repairs: &[Repair]) -> Result<bool, Problem> {
    if !has_terminal() {
        print::out("nothing was run, since there is no terminal to ask on");
        return Ok(false);
    }
    let commands = || repairs.iter().flat_map(|repair| &repair.commands);
    // Half of a repair is worse than none.
    commands().try_for_each(|command| command.programs().map(drop))?;
    // What was typed before the commands were shown is no answer.
    tcflush(io::stdin(), FlushArg::TCIFLUSH).or_log();
    if input::agrees("Run these commands as root?") != Some(true) {
        print::out("nothing was run; `backstay sandbox setup` asks again");
        return Ok(false);
    }
    for command in commands() {
        print::out(format!("+ {}", command.line()));
        command.run()?;
    }
    Ok(true)
}
