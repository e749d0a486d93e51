//! Joins the app to the terminal and the core. It sleeps until something happens, and any number of
//! changes within a frame's time make one frame.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tokio::time::sleep_until;

use super::app::{App, Effect};
use super::editor::Editor;
use super::layout::highlight;
use super::own_shell::{News, OwnShell};
use super::preferences::Preferences;
use super::screen::{Screen, Signals};
use super::theme::has_colours;
use super::transcript::TranscriptItem;
use super::{Options, bursts, handover, notify};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Handle, Switch};
use crate::text::inert;

/// The least time between frames, and between two that echo keys.
const FRAME: Duration = Duration::from_millis(16);
const ECHO: Duration = Duration::from_millis(2);

/// Shows a conversation until the user leaves, then waits for the core to end. Gives the one
/// to open next, and the screen to show it on.
pub async fn run(
    mut handle: Handle,
    mut options: Options,
    preferences: &mut Preferences,
) -> Result<Option<(Switch, Screen)>, Problem> {
    let mut signals = Signals::listen()?;
    let folder = options.folder.clone();
    let kept = options.screen.take();
    let app = App::new(options);
    let ended = converse(app, kept, &folder, preferences, &mut handle, &mut signals).await;
    let Handle { commands, mut events } = handle;
    drop(commands);
    while events.recv().await.is_some() {}
    ended
}

async fn converse(
    mut app: App,
    kept: Option<Screen>,
    folder: &Path,
    preferences: &mut Preferences,
    core: &mut Handle,
    signals: &mut Signals,
) -> Result<Option<(Switch, Screen)>, Problem> {
    let mut screen = match kept {
        Some(mut screen) => screen.forget().map(|()| screen)?,
        None => Screen::enter()?,
    };
    let mut shell: Option<OwnShell> = None;
    let mut drawn: Option<Instant> = None;
    let mut due = Some(Instant::now());
    // Whether the next frame shows a key, and whether the last one did.
    let mut has_key = false;
    let mut has_echoed = false;
    loop {
        while let Some(effect) = app.effects.pop_front() {
            match effect {
                // A core that has ended closes its events, which is noticed below.
                Effect::Send(command) => drop(core.commands.send(command)),
                Effect::Copy(text) => screen.copy(&text)?,
                Effect::Redraw => screen.forget()?,
                Effect::Suspend => screen = screen.suspend()?,
                Effect::Quit => return Ok(None),
                Effect::Switch(switch) => return Ok(Some((switch, screen))),
                Effect::Notify(text) => {
                    screen.print(&notify::sequence(preferences.notify, &text))?
                }
                Effect::ListThemes => list_themes(&mut app, preferences),
                Effect::ChooseTheme(name) => choose_theme(&mut app, preferences, &name),
                Effect::StopOwn => shell.iter_mut().for_each(OwnShell::stop),
                Effect::RunOwn { line, has_terminal: false } => {
                    shell = started(OwnShell::captured(&line, folder), &mut app)
                }
                Effect::RunOwn { line, has_terminal: true } => {
                    drop(screen);
                    writeln!(io::stdout(), "\n! {}", inert(&line)).or_log();
                    if let Some(mut shell) = started(OwnShell::on_terminal(&line, folder), &mut app)
                    {
                        match meanwhile(shell.news(), &mut app, core, signals).await {
                            Some(news) => app.own_news(news),
                            None => return Ok(None),
                        }
                    }
                    screen = Screen::enter()?;
                }
                Effect::Edit => {
                    drop(screen);
                    if !edit(&mut app, core, signals).await {
                        return Ok(None);
                    }
                    screen = Screen::enter()?;
                }
            }
        }
        if let Some((question, prompt)) = app.take_handover(Instant::now()) {
            if !handover::run(question, prompt, &mut screen, &mut app, core, signals).await? {
                return Ok(None);
            }
            due = Some(Instant::now());
        }
        let now = Instant::now();
        if due.is_some_and(|due| due <= now) {
            screen.draw(|frame| app.draw(frame, now))?;
            drawn = Some(Instant::now());
            due = app.next_change(now);
            has_echoed = std::mem::take(&mut has_key);
        }
        let mut gap = FRAME;
        tokio::select! {
            biased;
            _ = signals.next() => return Ok(None),
            event = screen.event() => {
                let Some(event) = event else { return Ok(None) };
                let inputs = bursts::gather(event, &mut screen, app.is_asking()).await;
                app.inputs(&inputs, Instant::now());
                gap = if has_echoed { ECHO } else { Duration::ZERO };
                has_key = true;
            }
            // A flood of output must not keep the core waiting.
            Some(news) = async { Some(shell.as_mut()?.news().await) }, if core.events.is_empty() => {
                shell.take_if(|_| matches!(news, News::Ended { .. }));
                app.own_news(news);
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

fn complain(app: &mut App, Problem { message, fix, .. }: Problem) {
    app.transcript.push(TranscriptItem::Error { message, fix });
}

fn started(shell: Result<OwnShell, Problem>, app: &mut App) -> Option<OwnShell> {
    let failed = |problem| {
        app.own_news(News::Ended { status: 127, took: Duration::ZERO });
        complain(app, problem);
    };
    shell.map_err(failed).ok()
}

fn list_themes(app: &mut App, Preferences { themes, theme, .. }: &Preferences) {
    let loaded = themes.names().into_iter().map(|name| (name.clone(), themes.load(&name)));
    app.offer_themes(loaded.collect(), theme);
}

fn choose_theme(app: &mut App, preferences: &mut Preferences, name: &str) {
    let aside = if has_colours() { "" } else { "; NO_COLOR hides it" };
    match preferences.choose_theme(name) {
        Ok(()) => app.remark = Some(format!("the theme {name} is saved in your config{aside}")),
        Err(problem) => complain(app, problem),
    }
    app.transcript.forget_layout();
}

/// False if we were told to end meanwhile.
async fn edit(app: &mut App, core: &mut Handle, signals: &mut Signals) -> bool {
    let edited = match Editor::open(app.composer.field.text()) {
        Err(problem) => Err(problem),
        Ok(mut editor) => match meanwhile(editor.finished(), app, core, signals).await {
            Some(edited) => edited,
            None => {
                editor.terminate();
                // It gives the terminal back before we do.
                editor.finished().await.or_log();
                return false;
            }
        },
    };
    match edited {
        Ok(text) if app.composer.is_shell() => app.composer.field.set(&text),
        Ok(text) => app.composer.set_message(&text),
        Err(problem) => complain(app, problem),
    }
    true
}

/// Lets the turn go on while another program has the terminal. `None` if we were told to end.
async fn meanwhile<T>(
    program: impl Future<Output = T>,
    app: &mut App,
    core: &mut Handle,
    signals: &mut Signals,
) -> Option<T> {
    let mut program = std::pin::pin!(program);
    let outcome = loop {
        tokio::select! {
            biased;
            // Ctrl-C in the program reaches us too, and is not meant for us.
            signal = signals.next() => if signal != Signal::SIGINT {
                return None;
            },
            outcome = &mut program => break outcome,
            Some(event) = core.events.recv() => app.event(event, Instant::now()),
        }
    };
    // A question that came meanwhile has not been seen yet.
    app.typed(Instant::now());
    Some(outcome)
}
