//! The state of the screen. It does no I/O and reads no clock: inputs and events come in with the
//! time, and effects go out.

mod draw;
mod slash;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Options;
use super::composer::Composer;
use super::dialog::{AFTER_TYPING, Dialog};
use super::help::{self, Help};
use super::input::{Handled, Input};
use super::keys::{self, Action};
use super::picker::Picker;
use super::transcript::{Transcript, View};
use crate::agent::protocol::{Command, Event, Mode, Outcome, Question, Status, Switch};

const SPINNER_STEP: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Command),
    Copy(String),
    Edit,
    Suspend,
    Redraw,
    Quit,
    Switch(Switch),
}

struct Turn {
    started: Instant,
    activity: String,
    stopping: bool,
}

struct Waiting {
    text: String,
    /// It is for the running turn, and not for the next.
    steers: bool,
}

#[derive(Default)]
pub struct App {
    pub transcript: Transcript,
    pub composer: Composer,
    pub effects: VecDeque<Effect>,
    /// A remark for the status row, until the next input.
    pub remark: Option<String>,
    view: View,
    dialog: Option<Dialog>,
    /// A command that waits for the terminal.
    handover: Option<Question>,
    help: Option<Help>,
    /// With the id of its question.
    picker: Option<(u64, Picker)>,
    /// `None` until the stored events have been replayed.
    status: Option<Status>,
    turn: Option<Turn>,
    /// Messages that the core has and the model has not.
    queued: VecDeque<Waiting>,
    last_typed: Option<Instant>,
    about_to_quit: bool,
    columns: u16,
}

impl App {
    pub fn new(options: Options) -> Self {
        let mut app = Self::default();
        app.composer.field.set(&options.draft.unwrap_or_default());
        if let Some(prompt) = options.prompt {
            app.composer.add_earlier(vec![prompt.clone()]);
            app.prompt(prompt);
        }
        app.effects.extend(options.first.map(Effect::Send));
        app
    }

    pub fn event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Status(mut status) => {
                if self.status.is_none() {
                    self.abandon_turn();
                }
                self.composer.add_earlier(std::mem::take(&mut status.earlier_prompts));
                self.status = Some(status);
            }
            Event::Activity(activity) => {
                if let Some(turn) = &mut self.turn {
                    turn.activity = activity;
                }
            }
            Event::Question(question) if question.prompt.is_some() => {
                self.handover = Some(question)
            }
            Event::Question(question) if !question.options.is_empty() => {
                self.help = None;
                self.picker = Some((question.id, Picker::new(question.title, question.options)));
            }
            Event::Busy(activity) => {
                self.turn =
                    activity.map(|activity| Turn { started: now, activity, stopping: false });
                self.picker = None;
            }
            Event::Switch(switch) => self.effects.push_back(Effect::Switch(switch)),
            Event::Steered { .. } => {
                let heard = self.queued.iter().position(|waiting| waiting.steers);
                heard.filter(|_| self.status.is_some()).map(|at| self.queued.remove(at));
                self.transcript.apply(event);
            }
            Event::Result(_) => {
                self.handover = None;
                self.transcript.apply(event);
            }
            Event::Question(question) => {
                self.help = None;
                self.dialog = Some(Dialog::new(question, now, self.last_typed));
            }
            Event::TurnStarted { .. } => {
                self.abandon_turn();
                if self.status.is_some() {
                    // What came too late to steer its turn starts the next.
                    self.queued.remove(self.queued.iter().position(|it| it.steers).unwrap_or(0));
                    self.queued.iter_mut().for_each(|waiting| waiting.steers = false);
                }
                self.turn =
                    Some(Turn { started: now, activity: "thinking".into(), stopping: false });
                self.transcript.apply(event);
            }
            Event::TurnFinished { .. } => {
                (self.turn, self.dialog) = (None, None);
                self.transcript.apply(event);
            }
            other => self.transcript.apply(other),
        }
    }

    /// Closes a stored turn that a kill left open.
    fn abandon_turn(&mut self) {
        if self.turn.take().is_some() {
            self.transcript.finish_turn(Outcome::Interrupted);
        }
    }

    /// Only after a pause in typing, so that no draft is taken for a password.
    pub fn take_handover(&mut self, now: Instant) -> Option<Question> {
        self.handover.take_if(|_| self.last_typed.is_none_or(|typed| now > typed + AFTER_TYPING))
    }

    pub fn is_asking(&self) -> bool {
        self.dialog.is_some()
    }

    /// When the screen will change with no input or event. `None` while idle.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        match (&self.dialog, &self.turn) {
            (Some(dialog), _) => dialog.deaf_until(now),
            (None, turn) => {
                turn.as_ref().filter(|_| self.picker.is_none()).map(|_| now + SPINNER_STEP)
            }
        }
    }

    /// Inputs that arrived together.
    pub fn inputs(&mut self, inputs: &[Input], now: Instant) {
        // A terminal without bracketed paste sends a paste as a burst of keys.
        if let [Input::Character(_), Input::Character(_), ..] = inputs {
            self.typed(now);
        }
        for input in inputs {
            self.input(input, now);
        }
    }

    /// Offers the input to each layer, from the top.
    fn input(&mut self, input: &Input, now: Instant) {
        self.remark = None;
        let about_to_quit = std::mem::take(&mut self.about_to_quit);
        self.dialog_layer(input, now)
            .or(|| self.picker_layer(input))
            .or(|| self.help_layer(input))
            .or(|| self.composer_layer(input, now))
            .or(|| self.view.handle(input, &mut self.transcript))
            .or(|| self.base_layer(input, about_to_quit));
    }

    fn dialog_layer(&mut self, input: &Input, now: Instant) -> Handled {
        let Some(dialog) = &mut self.dialog else { return Handled::Passed };
        let handled = dialog.handle(input, now);
        if let Some(answer) = dialog.answer() {
            self.dialog = None;
            self.send(answer);
        }
        handled
    }

    fn picker_layer(&mut self, input: &Input) -> Handled {
        let Some((question, picker)) = &mut self.picker else { return Handled::Passed };
        let (handled, question) = (picker.handle(input), *question);
        if let Some(outcome) = picker.outcome {
            self.picker = None;
            self.send(match outcome {
                Some(option) => Command::Pick { question, option },
                None => Command::Answer { question, allow: false, note: None },
            });
        }
        handled
    }

    fn help_layer(&mut self, input: &Input) -> Handled {
        let handled = self.help.as_mut().map_or(Handled::Passed, |help| help.handle(input));
        self.help.take_if(|help| help.closed);
        handled
    }

    fn composer_layer(&mut self, input: &Input, now: Instant) -> Handled {
        let handled = self.composer.handle(input);
        if handled == Handled::Consumed {
            self.typed(now);
        }
        handled
    }

    pub fn typed(&mut self, now: Instant) {
        self.last_typed = Some(now);
        if let Some(dialog) = &mut self.dialog {
            dialog.wait_for_pause(now);
        }
    }

    fn base_layer(&mut self, input: &Input, about_to_quit: bool) -> Handled {
        let busy = self.turn.is_some() || (!self.queued.is_empty() && self.dialog.is_none());
        match input.action() {
            Some(Action::Send) => self.submit(self.turn.is_some()),
            Some(Action::Complete) if self.turn.is_some() => self.submit(false),
            Some(Action::Interrupt | Action::Cancel) if busy && !about_to_quit => {
                // A second Ctrl-C leaves even if the turn will not stop.
                self.about_to_quit = input.action() == Some(Action::Cancel)
                    && self.turn.as_ref().is_some_and(|turn| turn.stopping);
                self.interrupt();
            }
            Some(Action::Interrupt) => self.view.follow(),
            Some(Action::Cancel) if !about_to_quit => {
                self.about_to_quit = true;
                self.remark = Some(format!("{} again to leave", keys::name(Action::Cancel)));
            }
            Some(Action::Cancel | Action::DeleteOrQuit) => self.effects.push_back(Effect::Quit),
            Some(Action::NextMode) => self.set_mode(match self.mode() {
                Mode::Auto => Mode::Cautious,
                Mode::Cautious => Mode::Plan,
                Mode::Plan => Mode::Auto,
            }),
            Some(Action::Editor) => self.effects.push_back(Effect::Edit),
            Some(Action::Suspend) => self.effects.push_back(Effect::Suspend),
            Some(Action::Redraw) => self.effects.push_back(Effect::Redraw),
            _ => return Handled::Passed,
        }
        Handled::Consumed
    }

    fn submit(&mut self, steers: bool) {
        self.view.follow();
        let text = self.composer.field.text().trim_end().to_owned();
        if text.is_empty() {
            return;
        }
        if !slash::is_command(&text) && steers {
            self.queued.push_back(Waiting { text: text.clone(), steers });
            self.send(Command::Steer(text));
        } else if !slash::is_command(&text) {
            self.prompt(text);
        } else if let Err(complaint) = self.run_command(&text) {
            self.remark = Some(complaint);
            return;
        }
        self.composer.commit();
    }

    fn prompt(&mut self, text: String) {
        self.queued.push_back(Waiting { text: text.clone(), steers: false });
        self.send(Command::Prompt(text));
    }

    /// The core drops waiting prompts, so they go back into the draft.
    fn interrupt(&mut self) {
        self.send(Command::Interrupt);
        self.dialog = None;
        if let Some(turn) = &mut self.turn {
            turn.stopping = true;
        }
        if !self.queued.is_empty() {
            let mut parts: Vec<_> = self.queued.drain(..).map(|it| it.text).collect();
            parts.push(self.composer.field.text().to_owned());
            self.composer.field.set(parts.join("\n").trim_end());
        }
    }

    fn mode(&self) -> Mode {
        self.status.as_ref().map(|status| status.mode).unwrap_or_default()
    }

    fn set_mode(&mut self, mode: Mode) {
        // Shown before the core confirms it, so that quick presses go on round the cycle.
        if let Some(status) = &mut self.status {
            status.mode = mode;
        }
        self.remark = Some(format!("{}: {}", mode.name(), help::describe(mode)));
        self.send(Command::SetMode(mode));
    }

    fn send(&mut self, command: Command) {
        self.effects.push_back(Effect::Send(command));
    }
}
