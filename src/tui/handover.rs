//! Leaves the full screen while a run outside asks for a password.

use std::time::Instant;

use super::app::App;
use super::input::Input;
use super::keys::{self, Action};
use super::screen::{Screen, Signals};
use crate::problem::Problem;
use crate::protocol::{Command, Event, Handle, Question};
use crate::text::inert;

/// Reads one line for the command. False if we were told to end meanwhile.
pub async fn run(
    question: Question,
    screen: &mut Screen,
    app: &mut App,
    core: &mut Handle,
    signals: &mut Signals,
) -> Result<bool, Problem> {
    let Some(prompt) = question.prompt else { return Ok(true) };
    let heading = format!(
        "This command has the terminal. What you type goes to it alone; {} refuses.",
        keys::name(Action::Interrupt)
    );
    screen.step_aside()?;
    screen.print(&inert(&format!("\n{heading}\n  {}\n\n{}", question.action, prompt.text)))?;
    let mut line = String::new();
    let allow = loop {
        tokio::select! {
            biased;
            _ = signals.next() => return Ok(false),
            event = screen.event() => {
                let Some(event) = event else { return Ok(false) };
                match Input::read(event) {
                    Some(Input::Action(Action::Send | Action::Newline)) => break true,
                    Some(Input::Action(Action::Interrupt | Action::Cancel)) => break false,
                    Some(Input::Action(Action::Backspace)) => {
                        let is_erased = line.pop().is_some() && prompt.echoes;
                        screen.print(if is_erased { "\x08 \x08" } else { "" })?;
                    }
                    Some(Input::Character(character)) => {
                        line.push(character);
                        if prompt.echoes {
                            screen.print(&inert(&character.to_string()))?;
                        }
                    }
                    _ => {}
                }
            }
            Some(event) = core.events.recv() => {
                let has_ended = matches!(event, Event::Result(_) | Event::TurnFinished { .. });
                app.event(event, Instant::now());
                // The rest of a password must not land in the draft, so the line is still read.
                if has_ended && line.is_empty() {
                    break false;
                }
            }
        }
    };
    let _ = core.commands.send(Command::Answer {
        question: question.id,
        allow,
        note: allow.then_some(line),
    });
    screen.print("\n")?;
    screen.come_back()?;
    app.typed(Instant::now());
    Ok(true)
}
