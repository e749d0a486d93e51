//! The state of the screen. It does no I/O and reads no clock: inputs and events come in with the
//! time, and effects go out.
//!
//! So tests drive the real app with no terminal. Start with `App::offer`, which passes an input
//! down the layers. `events` takes in the core's events, `draw` makes a frame, and each other file
//! adds the methods of one feature.

mod complaint;
mod draw;
mod events;
mod leaving;
mod own_command;
mod pending;
mod picking;
mod reading;
mod reviewing;
mod slash;
mod task_rows;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Options;
use super::composer::Composer;
use super::dialog::{AFTER_TYPING, Dialog};
use super::help::Help;
use super::input::{Handled, Input};
use super::keys::{self, Action};
use super::picker::Picker;
use super::review::ReviewScreen;
use super::transcript::{Transcript, View};
use crate::protocol::slash::{is_command_word, split};
use crate::protocol::{Command, MAX_PROMPT, Mode, Status, Switch, TerminalPrompt};

const SPINNER_STEP: Duration = Duration::from_millis(100);

/// Something that the app wants done, and that `event_loop` does for it.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Command),
    Copy(String),
    Edit,
    Suspend,
    Redraw,
    Quit,
    Switch(Switch),
    Notify(String),
    ListThemes,
    ChooseTheme(String),
    /// Runs a line in the user's own shell.
    RunOwn {
        line: String,
        has_terminal: bool,
    },
    StopOwn,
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

/// The question before jobs are left, and what a yes does. Its dialog is made when the time is known.
struct Leaving {
    dialog: Option<Dialog>,
    effect: Effect,
}

#[derive(Default)]
pub struct App {
    pub transcript: Transcript,
    pub composer: Composer,
    pub effects: VecDeque<Effect>,
    /// A remark for the status row, until the next input.
    pub remark: Option<String>,
    view: View,
    review: Option<ReviewScreen>,
    dialog: Option<Dialog>,
    leaving: Option<Leaving>,
    /// A command that waits for the terminal.
    handover: Option<(u64, TerminalPrompt)>,
    help: Option<Help>,
    picker: Option<(pending::Purpose, Picker)>,
    search: Option<pending::Search>,
    own_command: Option<pending::OwnCommand>,
    /// The entry of the last `!command`, until its output is shared.
    shareable: Option<usize>,
    /// What the core was last asked to find.
    file_query: Option<String>,
    is_out_of_focus: bool,
    /// `None` until the stored events have been replayed.
    status: Option<Status>,
    turn: Option<Turn>,
    task_rows: task_rows::TaskRows,
    /// Messages that the core has and the model has not.
    queued: VecDeque<Waiting>,
    last_typed: Option<Instant>,
    about_to_quit: bool,
    columns: u16,
}

impl App {
    pub fn new(options: Options) -> Self {
        let mut app = Self::default();
        app.composer.set_message(&options.draft.unwrap_or_default());
        if let Some(prompt) = options.prompt {
            app.composer.add_earlier(vec![prompt.clone()]);
            app.prompt(prompt);
        }
        app.effects.extend(options.first.map(Effect::Send));
        app
    }

    /// Takes a command's request for the terminal, but only after a pause in typing, so that no
    /// draft is taken for a password.
    pub fn take_handover(&mut self, now: Instant) -> Option<(u64, TerminalPrompt)> {
        self.handover.take_if(|_| self.last_typed.is_none_or(|typed| now > typed + AFTER_TYPING))
    }

    pub fn is_asking(&self) -> bool {
        self.dialog.is_some()
    }

    /// When the screen will change with no input or event. `None` while idle.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        match (
            self.leaving.as_ref().and_then(|it| it.dialog.as_ref()).or(self.dialog.as_ref()),
            &self.turn,
        ) {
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

    fn input(&mut self, input: &Input, now: Instant) {
        match *input {
            Input::Focus(has_focus) => self.is_out_of_focus = !has_focus,
            Input::Mouse(button, at) => {
                let selected = self.view.point(button, at, &mut self.transcript);
                if let Some(text) = selected.filter(|text| !text.trim().is_empty()) {
                    self.copy("selection", text);
                }
            }
            Input::Wheel(_) => self.offer(input, now),
            _ => {
                self.is_out_of_focus = false;
                self.view.marks.selection = None;
                self.offer(input, now);
            }
        }
    }

    /// Offers the input to each layer, from the top.
    fn offer(&mut self, input: &Input, now: Instant) {
        self.remark = None;
        let about_to_quit = std::mem::take(&mut self.about_to_quit);
        // A question can close a review, a search or a picker at any moment, and the next key that
        // was meant for them must not answer it.
        let is_reviewing = self.review.is_some() && self.dialog.is_none();
        if is_reviewing || self.is_reading() || (self.picker.is_some() && !self.core_is_picking()) {
            self.typed(now);
        }
        if matches!(input, Input::Paste(text) if text.len() > MAX_PROMPT) {
            self.remark = Some(too_large("paste"));
            return;
        }
        self.leaving_layer(input, now)
            .or(|| self.review_layer(input))
            .or(|| self.dialog_layer(input, now))
            .or(|| self.picker_layer(input))
            .or(|| self.help_layer(input))
            .or(|| self.reading_layer(input))
            .or(|| self.composer_layer(input, now))
            .or(|| self.view.handle(input, &mut self.transcript))
            .or(|| self.base_layer(input, about_to_quit));
        self.open_leaving(now);
        let query = self.composer.menu.file_query();
        if query != self.file_query.as_deref() {
            self.file_query = query.map(str::to_owned);
            self.send(Command::FindFiles(self.file_query.clone()));
        }
    }

    fn dialog_layer(&mut self, input: &Input, now: Instant) -> Handled {
        let Some(dialog) = &mut self.dialog else { return Handled::Passed };
        let has_draft = !self.composer.field.text().is_empty() || self.composer.is_shell();
        if dialog.is_offer() && has_draft && input.action() != Some(Action::Interrupt) {
            return Handled::Passed;
        }
        let handled = dialog.handle(input, now);
        if let Some(answer) = dialog.answer() {
            self.dialog = None;
            self.send(answer);
        } else if let Some(review) = dialog.wanted_review() {
            self.show_review(review);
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
            Some(Action::Complete) if self.turn.is_some() && !self.composer.is_shell() => {
                self.submit(false)
            }
            Some(Action::Interrupt | Action::Cancel) if self.own_command.is_some() => {
                self.stop_own_command()
            }
            Some(Action::Interrupt | Action::Cancel) if busy && !about_to_quit => {
                // A second Ctrl-C leaves even if the turn will not stop.
                self.about_to_quit = input.action() == Some(Action::Cancel)
                    && self.turn.as_ref().is_some_and(|turn| turn.stopping);
                self.interrupt();
            }
            Some(Action::Interrupt) => self.view.follow(),
            Some(Action::Cancel) if !about_to_quit => {
                self.about_to_quit = true;
                let jobs = self
                    .running_jobs()
                    .map(|jobs| format!(", and stop {jobs}"))
                    .unwrap_or_default();
                self.remark = Some(format!("{} again to leave{jobs}", keys::name(Action::Cancel)));
            }
            Some(Action::Cancel) => self.effects.push_back(Effect::Quit),
            Some(Action::DeleteOrQuit) => self.leave(Effect::Quit),
            Some(Action::NextMode) => self.set_mode(match self.mode() {
                Mode::Auto => Mode::Cautious,
                Mode::Cautious => Mode::Plan,
                Mode::Plan => Mode::Auto,
            }),
            Some(Action::Editor) => self.effects.push_back(Effect::Edit),
            Some(Action::Suspend) => self.effects.push_back(Effect::Suspend),
            Some(Action::Redraw) => self.effects.push_back(Effect::Redraw),
            Some(action) => self.remark = self.run_by_key(action).err().map(|it| it.to_string()),
            None => return Handled::Passed,
        }
        Handled::Consumed
    }

    fn submit(&mut self, steers: bool) {
        self.view.follow();
        let text = self.composer.field.text().trim_end().to_owned();
        if text.is_empty() {
            return;
        }
        if text.len() > MAX_PROMPT {
            self.remark = Some(too_large("draft"));
            return;
        }
        if self.composer.is_shell() {
            self.remark = self.run_own_command(&text).err().map(|it| it.to_string());
            if self.remark.is_some() {
                return;
            }
        } else if !self.is_command(&text) && steers {
            self.queued.push_back(Waiting { text: text.clone(), steers });
            self.send(Command::Steer(text));
        } else if !self.is_command(&text) {
            self.prompt(text);
        } else if let Err(complaint) = self.run_command(&text) {
            self.remark = Some(complaint.to_string());
            return;
        }
        self.composer.commit();
    }

    /// A prompt may begin with a path, such as `/etc/hosts is wrong`.
    fn is_command(&self, text: &str) -> bool {
        let word = split(text).0;
        is_command_word(word) || self.is_written_command(word)
    }

    fn is_written_command(&self, word: &str) -> bool {
        self.status.as_ref().unwrap_or(&Status::default()).has_command(word)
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
            self.composer.set_message(parts.join("\n").trim_end());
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
        self.remark = Some(format!("{}: {}", mode.name(), mode.description()));
        self.send(Command::SetMode(mode));
    }

    fn send(&mut self, command: Command) {
        self.effects.push_back(Effect::Send(command));
    }
}

fn too_large(what: &str) -> String {
    format!("the {what} is over {} MB · put it in a file, and name that", MAX_PROMPT >> 20)
}
