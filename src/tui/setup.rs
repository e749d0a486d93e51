//! The first-run screen: store a key, name a server, sign in with ChatGPT, or take the tour.

use ratatui::Frame;
use ratatui::layout::{Margin, Position};

use super::composer::Field;
use super::input::Input;
use super::keys::{self, Action};
use super::layout::{Flow, Para, Rich, paint};
use super::panel::hints;
use super::screen::{Screen, Signals};
use super::theme::{PLAIN, theme};
use super::transcript::TranscriptItem;
use crate::problem::Problem;

/// What the user chose. The caller carries it out, and shows the screen again if that fails.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Choice {
    Key {
        provider: String,
        key: String,
    },
    Server {
        url: String,
        model: Option<String>,
    },
    /// Starts an installed server, given by its place in `run`'s list.
    Start(usize),
    ChatGpt,
    Tour,
    Quit,
}

const WAYS: [(&str, &str); 5] = [
    ("Store an API key", "for a hosted model"),
    ("Name a server", "Ollama, llama.cpp, vLLM or the like"),
    ("Continue with ChatGPT", "use your ChatGPT plan"),
    ("Take the tour", "a scripted model; needs no account"),
    ("Quit", ""),
];

/// `error` says why the last choice failed.
pub async fn run(
    providers: &[String],
    servers: &[String],
    error: Option<&str>,
) -> Result<Choice, Problem> {
    let mut signals = Signals::listen()?;
    let mut screen = Screen::enter()?;
    let mut setup = Setup::new(providers, error).offering(servers);
    loop {
        screen.draw(|frame| setup.draw(frame))?;
        let event = tokio::select! {
            event = screen.event() => event,
            _ = signals.next() => None,
        };
        let Some(event) = event else { return Ok(Choice::Quit) };
        match Input::read(event) {
            Some(Input::Action(Action::Suspend)) => screen = screen.suspend()?,
            Some(input) => {
                if let Some(choice) = setup.input(&input) {
                    return Ok(choice);
                }
            }
            None => {}
        }
    }
}

enum Step {
    Way,
    Provider,
    Key { provider: String },
    Url,
    Model { url: String },
}

pub(super) struct Setup<'a> {
    providers: &'a [String],
    /// The ways that come before the usual ones.
    starts: Vec<String>,
    error: Option<String>,
    step: Step,
    selected: usize,
    field: Field,
}

impl<'a> Setup<'a> {
    pub fn new(providers: &'a [String], error: Option<&str>) -> Self {
        let error = error.map(str::to_owned);
        Self {
            providers,
            starts: Vec::new(),
            error,
            step: Step::Way,
            selected: 0,
            field: Field::default(),
        }
    }

    fn offering(self, servers: &[String]) -> Self {
        Self { starts: servers.iter().map(|name| format!("Start {name}")).collect(), ..self }
    }

    fn options(&self) -> Vec<(&str, &str)> {
        match self.step {
            Step::Way => {
                let starts = self
                    .starts
                    .iter()
                    .map(|way| (way.as_str(), "it is installed, and serves no model now"));
                starts.chain(WAYS).collect()
            }
            Step::Provider => self.providers.iter().map(|name| (name.as_str(), "")).collect(),
            _ => Vec::new(),
        }
    }

    pub fn input(&mut self, input: &Input) -> Option<Choice> {
        let options = self.options().len();
        match input {
            Input::Action(Action::Cancel) => return Some(Choice::Quit),
            Input::Action(Action::DeleteOrQuit) if self.field.text().is_empty() => {
                return Some(Choice::Quit);
            }
            Input::Action(Action::Interrupt) => match &self.step {
                Step::Way => return Some(Choice::Quit),
                Step::Provider | Step::Url => self.go(Step::Way),
                Step::Key { .. } => self.go(Step::Provider),
                Step::Model { url } => {
                    let url = url.clone();
                    self.go(Step::Url);
                    self.field.set(&url);
                }
            },
            Input::Action(Action::Send) => return self.accept(),
            Input::Action(Action::Up) if options > 0 => {
                self.selected = (self.selected + options - 1) % options
            }
            Input::Action(Action::Down | Action::Complete) if options > 0 => {
                self.selected = (self.selected + 1) % options;
            }
            Input::Character(digit) if options > 0 => {
                self.selected =
                    (digit.to_digit(10)? as usize).checked_sub(1).filter(|&at| at < options)?;
                return self.accept();
            }
            _ if options > 0 => {}
            Input::Action(Action::Newline) => return self.accept(),
            Input::Paste(text) => drop(self.field.handle(&Input::Paste(text.trim().to_owned()))),
            other => drop(self.field.handle(other)),
        }
        None
    }

    fn go(&mut self, step: Step) {
        self.field =
            if matches!(step, Step::Key { .. }) { Field::masked() } else { Field::default() };
        self.step = step;
        self.selected = 0;
        self.error = None;
    }

    fn accept(&mut self) -> Option<Choice> {
        let text = self.field.text().trim().to_owned();
        let is_word = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
        match &self.step {
            Step::Way if self.selected < self.starts.len() => {
                return Some(Choice::Start(self.selected));
            }
            Step::Way => match self.selected - self.starts.len() {
                0 => self.go(Step::Provider),
                1 => self.go(Step::Url),
                2 => return Some(Choice::ChatGpt),
                3 => return Some(Choice::Tour),
                _ => return Some(Choice::Quit),
            },
            Step::Provider => {
                self.go(Step::Key { provider: self.providers.get(self.selected)?.clone() })
            }
            Step::Key { provider } if is_word => {
                return Some(Choice::Key { provider: provider.clone(), key: text });
            }
            Step::Key { .. } => self.error = Some("a key is one word, with no spaces".into()),
            Step::Url
                if is_word && (text.starts_with("http://") || text.starts_with("https://")) =>
            {
                self.go(Step::Model { url: text });
            }
            Step::Url => self.error = Some("an address starts with http:// or https://".into()),
            Step::Model { url } => {
                return Some(Choice::Server {
                    url: url.clone(),
                    model: Some(text).filter(|name| !name.is_empty()),
                });
            }
        }
        None
    }

    fn heading(&self) -> Vec<Para> {
        let (question, detail) = match &self.step {
            Step::Way => ("No model is set up yet. How would you like to start?".into(), ""),
            Step::Provider => ("Whose key is it?".into(), ""),
            Step::Key { provider } => (
                format!("Paste your {provider} key."),
                "It goes to the system keyring or, without one, to a file that only you can read.",
            ),
            Step::Url => (
                "What is the server's address?".into(),
                "With its /v1, such as http://localhost:11434/v1",
            ),
            Step::Model { .. } => {
                ("Which model?".into(), "Leave it empty to take one that the server lists.")
            }
        };
        let mut paras =
            vec![Para::default(), Para::indented(2, "Welcome to Backstay", theme().accent.bold())];
        if let Some(message) = self.error.clone() {
            paras.push(Para::default());
            paras.extend(TranscriptItem::Error { message, fix: None }.paras(true));
        }
        paras.extend([Para::default(), Para::indented(2, &question, PLAIN)]);
        paras.extend(Para::text(Rich::blank(2), detail, theme().dim));
        paras.push(Para::default());
        paras
    }

    pub fn draw(&self, frame: &mut Frame) {
        let area = frame.area().inner(Margin::new(1, 0));
        let columns = usize::from(area.width);
        let mut lines = Para::lines(&self.heading(), columns);
        let pointer = Rich::new("› ", theme().accent.bold());
        let options = self.options();
        let mut focus = lines.len();
        let mut caret = None;
        for (index, (name, detail)) in options.iter().enumerate() {
            let chosen = index == self.selected;
            let mark = if chosen { pointer.clone() } else { Rich::blank(2) };
            let name =
                Rich::new(&format!("{name:<23}"), if chosen { theme().strong } else { PLAIN });
            let gutter = mark.with(&format!("{} ", index + 1), theme().dim);
            focus = if chosen { lines.len() } else { focus };
            lines.extend(Para::lines(
                &[Para::new(gutter, name.with(detail, theme().dim), Flow::Prose)],
                columns,
            ));
        }
        if options.is_empty() {
            let shown = self.field.shown(columns.saturating_sub(2));
            focus += shown.caret.0;
            caret = Some(shown.caret.1);
            lines.extend(Para::lines(
                &Para::marked(pointer, shown.lines.into_iter(), Flow::Clipped),
                columns,
            ));
        }
        let [enter, esc] = [Action::Send, Action::Interrupt].map(keys::name);
        let steps = keys::up_and_down();
        let back = (&*esc, if matches!(self.step, Step::Way) { "quit" } else { "back" });
        let keys = [(&*steps, "choose"), (&enter, "go on"), back];
        lines.push(Rich::default());
        let keys = hints(&keys[usize::from(options.is_empty())..], columns.saturating_sub(2));
        lines.extend(keys.iter().map(|line| Rich::blank(2).then(line)));
        let top = (focus + 1).saturating_sub(area.height.into());
        paint(lines.iter().skip(top), area, frame.buffer_mut());
        if let Some(column) = caret.filter(|_| !area.is_empty()) {
            let x = (area.x + 2).saturating_add(column as u16).min(area.right());
            frame.set_cursor_position(Position::new(x, (focus - top) as u16));
        }
    }
}
