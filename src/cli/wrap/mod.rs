//! `backstay wrap`: another assistant, unmodified, in the sandbox and with undo.
//!
//! | File | Job |
//! |---|---|
//! | `preparing` | works out what the program gets from its entry in the table, by `state`, `placeholders`, `scripts`, `mixed_file`, `endpoints` and `trust` |
//! | `program`, `client` | run it as one long call, whose exits are decided as any call's are |
//! | `console` | joins its terminal to the user's, by `keys`, `prompts`, `output` and `screen` |
//! | `turns`, `menu` | begin a turn at each prompt, and offer undo at Backstay's own key |

mod client;
mod console;
mod endpoints;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod keys;
mod menu;
mod mixed_file;
mod output;
mod placeholders;
mod preparing;
mod program;
mod prompts;
mod screen;
mod scripts;
mod state;
mod trust;
mod turns;

use std::cell::RefCell;
use std::ffi::OsString;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use client::WrapClient;
use console::{Gesture, Lines};
use mixed_file::MixedCopy;
use preparing::Prepared;
use program::{Program, Touches};
use turns::Turns;

use super::app::App;
use super::live_turns::Listener;
use super::runtime::termination;
use super::sandbox::program::{exit_status, own_streams, tell_of_blocks, tell_of_cut};
use super::sandbox::relay::{Relay, is_in_front};
use super::{print, terminal, worktree};
use crate::call::{Client, Pending, Runner, Unattended, quarantine};
use crate::fs::ctime::coarse_now;
use crate::net::Why;
use crate::planner::View;
use crate::problem::Problem;
use crate::protocol::{EndLine, Ending, Level, Outcome, Reader};
use crate::sandbox::{Finished, Invocation, Sandbox};
use crate::store::{Store, WRAPPED};
use crate::sync::lock;
use crate::tools::Tool;
use crate::workspace::Folder;
use crate::workspace::inheritance::Heir;

/// After a change, the guard runs once the program has left the files alone for this long.
const QUIET: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Take the program for this one of the table, as when npx starts it
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// claude, codex, opencode, gemini or one of wrap.programs, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub async fn run(app: &App, args: Args) -> Result<u8, Problem> {
    let folder = Folder::passing(&app.dirs.data)?;
    let Prepared {
        assistant,
        workspace,
        scope,
        arguments,
        unneeded_hosts,
        mut mixed,
        placeholders,
    } = preparing::prepare(app, args.name.as_deref(), &args.command, &folder)?;
    let in_use = workspace.heir.as_ref().and_then(Heir::mark_in_use);
    let signalled = termination()?;
    let runner =
        Runner::passing(Sandbox::start(workspace.clone(), folder, Store::open(&app.dirs.data)?)?);
    let streams = own_streams(false)?;
    let relay = Relay::for_streams(&streams);
    let is_attached =
        relay.as_ref().is_some_and(|it| it.is_interactive() && is_in_front(&it.users));
    let (dialogs, dialog_queue) = mpsc::channel();
    let (gestures, gesture_queue) = unbounded_channel();
    let mut conditions = Unattended::new(workspace.clone(), true).conditions;
    conditions.is_attached = is_attached;
    let client = WrapClient {
        app,
        conditions: RefCell::new(conditions),
        store: Store::open(&app.dirs.data)?,
        conversation: format!("{WRAPPED}{}-{:08x}", assistant.name, fastrand::u32(..)),
        dialogs: is_attached.then_some(dialogs),
        notices: RefCell::default(),
        has_begun: Default::default(),
        failure: RefCell::default(),
    };
    let invocation = Invocation {
        terminal: relay.as_ref().map(|relay| relay.order),
        ..Invocation::new(arguments, workspace.folder.clone(), streams)
    };
    let program = Arc::new(Program {
        name: assistant.name.clone(),
        scope: scope.clone(),
        variables: assistant.env.clone(),
        unneeded_hosts,
        start: Mutex::new(Some((
            invocation,
            is_attached.then_some(Lines { gestures, dialogs: dialog_queue }),
        ))),
        relay,
        recorder: runner.recorder.clone(),
        turn: Arc::default(),
        touches: Arc::new(Touches {
            journal: runner.tools.undo.journal.clone(),
            has_any: AtomicBool::new(false),
        }),
        finished: Mutex::default(),
    });
    let listener = Listener::start(&workspace, &client.conversation)
        .map_err(|error| Problem::caused("cannot listen in the data folder", &error))?;
    runner.tools.sandbox.open()?;
    let at_shell = Unattended::with_notices(workspace.clone(), |text| print::notes([text]));
    quarantine::recover(&runner, &at_shell).await?;
    if is_attached {
        terminal::preferences(&app.dirs, &workspace.settings)?;
        let key = console::MENU_KEY_NAME;
        print::notes([format!(
            "{} runs in the sandbox; {key} shows and undoes its last turn",
            assistant.name
        )]);
    }

    let line = Vec::from_iter(args.command.iter().map(|word| word.to_string_lossy())).join(" ");
    let mut turns = Turns {
        runner: &runner,
        client: &client,
        scope,
        count: program.turn.clone(),
        unstored: None,
        operation: 0,
    };
    turns.announce(prompts::title(&line), !is_attached).await;
    let started = coarse_now();
    let stop = client.conditions().stop;
    runner.tools.undo.waits.attend(stop.clone(), |_| {});
    let pending = Pending::new("", program.name(), Default::default(), Ok(program.clone()));
    let ended = CancellationToken::new();
    let running = async {
        let _ended = ended.clone().drop_guard();
        let mut call = pin!(runner.run(&pending, &client));
        tokio::select! {
            called = &mut call => (called, None),
            signal = signalled => {
                stop.cancel();
                (call.await, Some(signal))
            }
        }
    };
    let following =
        follow(&mut turns, &program.touches, gesture_queue, listener, &mut mixed, &ended);
    let ((called, signal), ()) = tokio::join!(running, following);

    runner.tools.has_wrapped.store(false, Ordering::SeqCst);
    let finished = lock(&program.finished).take();
    let status = finished.as_ref().map_or(1, |(finished, _)| exit_status(finished, signal));
    let outcome = if signal.is_some() { Outcome::Interrupted } else { Outcome::Done };
    let (changed, tally) = turns.finish(outcome).await;
    runner.with_tools(|tools| (tools.undo.jobs_ended(), tools.undo.collect())).await?;
    runner.pass_on_notices(&client).await;
    write_back(&mut mixed, &client).await;
    for link in workspace.wrapped.iter().flat_map(|it| state::remove_new_links(it, started)) {
        let text = format!(
            "removed {}, a new link that leads out of the program's state",
            app.dirs.show(&link)
        );
        client.notice(Level::Warning, text).await;
    }
    print::notes(client.notices.take());
    if let Some((finished, view)) = finished {
        tell_of_troubles(&line, finished, &view);
    }
    called.and_then(|ended| ended.problem).map_or(Ok(()), Err)?;
    print::notes(
        Ending { outcome, changed: &changed, tally: &tally }
            .lines(Reader::Shell)
            .iter()
            .map(EndLine::text),
    );
    drop((in_use, placeholders));
    if let Some(checkout) = worktree::Checkout::around(&workspace).filter(|_| signal.is_none()) {
        worktree::offer_ending(&checkout, app).await?;
    }
    Ok(status)
}

fn tell_of_troubles(line: &str, mut finished: Finished, view: &View) {
    if finished.status == 0 {
        // It has done without what failed, such as a WebSocket.
        finished.traffic.troubles.retain(|it| !matches!(it.why, Why::Failed(_)));
    }
    tell_of_blocks(line, view, &finished);
    tell_of_cut(view, &finished);
}

/// Begins and ends turns until the program has `ended`.
async fn follow(
    turns: &mut Turns<'_>,
    touches: &Touches,
    mut gestures: UnboundedReceiver<Gesture>,
    listener: Listener,
    mixed: &mut Option<MixedCopy>,
    ended: &CancellationToken,
) {
    let mut is_unguarded = false;
    loop {
        let has_started = turns.runner.tools.has_jobs();
        tokio::select! {
            biased;
            () = ended.cancelled() => return,
            Some(Gesture { prompt, done }) = gestures.recv() => {
                match prompt {
                    Some(title) => turns.next(title, true).await,
                    None => menu::open(turns, &listener).await,
                }
                drop(done);
                write_back(mixed, turns.client).await;
            }
            Ok(asked) = listener.next(), if has_started => turns.serve(asked).await,
            () = tokio::time::sleep(QUIET) => {
                let is_busy = touches.has_any.swap(false, Ordering::Relaxed);
                if std::mem::replace(&mut is_unguarded, is_busy) && !is_busy {
                    turns.catch_up().await;
                }
            }
        }
    }
}

async fn write_back(mixed: &mut Option<MixedCopy>, client: &WrapClient<'_>) {
    let Some(mixed) = mixed else { return };
    let file = client.app.dirs.show(&mixed.real);
    let text = match mixed.write_back() {
        Ok(dropped) if dropped.is_empty() => return,
        Ok(dropped) => format!(
            "did not keep the change to {} in {file}, since it would run later; make it without `wrap`",
            Vec::from_iter(dropped).join(", ")
        ),
        Err(error) => format!("cannot save the program's state in {file}: {error}"),
    };
    client.notice(Level::Warning, text).await;
}
