//! Joins the app to the terminal and the core. It sleeps until something happens, and any number of
//! changes within a frame's time make one frame.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tokio::time::{sleep_until, timeout};

use super::app::{App, Effect};
use super::editor::Editor;
use super::input::Input;
use super::layout::highlight;
use super::screen::{Screen, Signals};
use super::transcript::Entry;
use super::{Options, handover};
use crate::agent::protocol::{Handle, Switch};
use crate::problem::Problem;

/// The least time between frames, and the same when a key waits for its echo.
const FRAME: Duration = Duration::from_millis(16);
const ECHO: Duration = Duration::from_millis(2);
/// Keys closer together than this were not typed.
const BURST: Duration = Duration::from_millis(8);

/// Shows a conversation until the user leaves, then waits for the core to end. Gives the one to open next.
pub async fn run(mut handle: Handle, options: Options) -> Result<Option<Switch>, Problem> {
    let mut signals = Signals::listen()?;
    let ended = converse(App::new(options), &mut handle, &mut signals).await;
    let Handle { commands, mut events } = handle;
    drop(commands);
    while events.recv().await.is_some() {}
    ended
}

async fn converse(
    mut app: App,
    core: &mut Handle,
    signals: &mut Signals,
) -> Result<Option<Switch>, Problem> {
    let mut screen = Screen::enter()?;
    let mut drawn: Option<Instant> = None;
    let mut due = Some(Instant::now());
    loop {
        while let Some(effect) = app.effects.pop_front() {
            match effect {
                // A core that has ended closes its events, which is noticed below.
                Effect::Send(command) => drop(core.commands.send(command)),
                Effect::Copy(text) => screen.copy(&text)?,
                Effect::Redraw => screen.forget()?,
                Effect::Suspend => screen = screen.suspend()?,
                Effect::Quit => return Ok(None),
                Effect::Switch(switch) => return Ok(Some(switch)),
                Effect::Edit => {
                    drop(screen);
                    if !edit(&mut app, core, signals).await {
                        return Ok(None);
                    }
                    screen = Screen::enter()?;
                }
            }
        }
        if let Some(question) = app.take_handover(Instant::now()) {
            if !handover::run(question, &mut screen, &mut app, core, signals).await? {
                return Ok(None);
            }
            due = Some(Instant::now());
        }
        let now = Instant::now();
        if due.is_some_and(|due| due <= now) {
            screen.draw(|frame| app.draw(frame, now))?;
            (drawn, due) = (Some(Instant::now()), app.next_change(now));
        }
        let mut gap = FRAME;
        tokio::select! {
            biased;
            _ = signals.next() => return Ok(None),
            event = screen.event() => {
                let Some(event) = event else { return Ok(None) };
                let mut inputs = Vec::from_iter(Input::read(event));
                if app.is_asking() && let Ok(Some(event)) = timeout(BURST, screen.event()).await {
                    inputs.extend(Input::read(event));
                }
                app.inputs(&inputs, Instant::now());
                gap = ECHO;
            }
            event = core.events.recv() => match event {
                Some(event) => app.event(event, Instant::now()),
                None => return Err(Problem::failed("the conversation ended unexpectedly")),
            },
            () = highlight::progress() => app.transcript.forget_layout(),
            () = sleep_until(due.unwrap_or(now).into()), if due.is_some() => {}
        }
        let next_frame = drawn.map_or(now, |drawn| drawn + gap);
        due = Some(due.map_or(next_frame, |due| due.min(next_frame)));
    }
}

/// Runs the editor while the turn goes on. False if we were told to end meanwhile.
async fn edit(app: &mut App, core: &mut Handle, signals: &mut Signals) -> bool {
    let mut carry_on = true;
    let edited = match Editor::open(app.composer.field.text()) {
        Err(problem) => Err(problem),
        Ok(mut editor) => loop {
            tokio::select! {
                biased;
                // Ctrl-C in the editor reaches us too, and is not meant for us.
                signal = signals.next() => if signal != Signal::SIGINT {
                    carry_on = false;
                    editor.terminate();
                },
                edited = editor.finished() => break edited,
                Some(event) = core.events.recv() => app.event(event, Instant::now()),
            }
        },
    };
    match edited {
        Ok(text) => app.composer.field.set(&text),
        Err(Problem { message, fix, .. }) => app.transcript.push(Entry::Error { message, fix }),
    }
    // A question that came meanwhile has not been seen yet.
    app.typed(Instant::now());
    carry_on
}
