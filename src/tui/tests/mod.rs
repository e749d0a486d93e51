//! Feeds keys and events to the real app, on a test terminal and with a made-up clock.

mod calls;
mod composer;
mod dialog;
mod markdown;
mod scrolling;
mod setup;
mod turns;

use std::time::{Duration, Instant};

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyModifiers};
use proptest::prelude::*;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, Cell, CellWidth};

use super::Options;
use super::app::{App, Effect};
use super::input::{Button, Input};
use crate::protocol::{
    Block, Call, CallResult, CallStatus, Command, Confirm, Event, ExitKind, ExitRecord, FileDiff,
    Hunk, Judge, Level, Mode, Outcome, Reply, Status,
};

pub struct Rig {
    app: App,
    terminal: Terminal<TestBackend>,
    now: Instant,
}

impl Rig {
    /// After the first status, with no turn.
    fn new(width: u16, height: u16) -> Self {
        let mut rig = Self::starting(width, height, Options::default());
        rig.event(Event::Status(status()));
        rig
    }

    fn starting(width: u16, height: u16, options: Options) -> Self {
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        Self { app: App::new(options), terminal, now: Instant::now() }
    }

    fn in_turn(width: u16, height: u16) -> Self {
        let mut rig = Self::new(width, height);
        rig.event(started("go"));
        rig
    }

    fn event(&mut self, event: Event) -> &mut Self {
        self.app.event(event, self.now);
        self
    }

    fn pause(&mut self, milliseconds: u64) -> &mut Self {
        self.now += Duration::from_millis(milliseconds);
        self
    }

    fn input(&mut self, input: Input) -> &mut Self {
        self.screen();
        self.app.inputs(&[input], self.now);
        self
    }

    /// Names of keys with spaces between, such as `ctrl-a enter`.
    fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            self.input(key(name));
        }
        self
    }

    fn write(&mut self, text: &str) -> &mut Self {
        for character in text.chars() {
            self.input(Input::Character(character)).pause(100);
        }
        self
    }

    fn paste(&mut self, text: &str) -> &mut Self {
        self.input(Input::read(TerminalEvent::Paste(text.into())).unwrap())
    }

    fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.terminal.backend_mut().resize(width, height);
        self.screen();
        self
    }

    fn buffer(&mut self) -> Buffer {
        self.terminal.draw(|frame| self.app.draw(frame, self.now)).unwrap().buffer.clone()
    }

    fn screen(&mut self) -> String {
        text_of(&self.buffer())
    }

    #[track_caller]
    fn shows(&mut self, part: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(part), "expected {part:?} in:\n{screen}");
        self
    }

    #[track_caller]
    fn lacks(&mut self, part: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(part), "did not expect {part:?} in:\n{screen}");
        self
    }

    /// The cell where `part` starts.
    #[track_caller]
    fn cell(&mut self, part: &str) -> Cell {
        let screen = self.shows(part).screen();
        let (y, (line, at)) = screen
            .lines()
            .enumerate()
            .find_map(|(y, line)| Some((y, (line, line.find(part)?))))
            .unwrap();
        self.buffer()[(line[..at].chars().count() as u16, y as u16)].clone()
    }

    fn cursor(&mut self) -> (u16, u16) {
        self.screen();
        self.terminal.get_cursor_position().unwrap().into()
    }

    fn draft(&self) -> &str {
        self.app.composer.field.text()
    }

    fn effects(&mut self) -> Vec<Effect> {
        self.app.effects.drain(..).collect()
    }
}

fn text_of(buffer: &Buffer) -> String {
    let line = |y| {
        let mut line = String::new();
        let mut x = 0;
        while x < buffer.area.width {
            line.push_str(buffer[(x, y)].symbol());
            x += buffer[(x, y)].cell_width().max(1);
        }
        line.trim_end().to_owned()
    };
    (0..buffer.area.height).map(line).collect::<Vec<_>>().join("\n")
}

fn key(name: &str) -> Input {
    let (modifiers, base) = match name.split_once('-') {
        Some(("ctrl", base)) => (KeyModifiers::CONTROL, base),
        Some(("alt", base)) => (KeyModifiers::ALT, base),
        Some(("shift", base)) => (KeyModifiers::SHIFT, base),
        _ => (KeyModifiers::NONE, name),
    };
    let code = match base {
        "tab" if modifiers == KeyModifiers::SHIFT => KeyCode::BackTab,
        "tab" => KeyCode::Tab,
        "enter" => KeyCode::Enter,
        "esc" => KeyCode::Esc,
        "backspace" => KeyCode::Backspace,
        "delete" => KeyCode::Delete,
        "up" => KeyCode::Up,
        "down" => KeyCode::Down,
        "left" => KeyCode::Left,
        "right" => KeyCode::Right,
        "home" => KeyCode::Home,
        "end" => KeyCode::End,
        "pgup" => KeyCode::PageUp,
        "pgdn" => KeyCode::PageDown,
        letter => KeyCode::Char(letter.parse().unwrap()),
    };
    Input::read(TerminalEvent::Key(KeyEvent::new(code, modifiers))).unwrap()
}

fn status() -> Status {
    Status {
        sandbox: "bwrap".into(),
        contained: true,
        network: "no network".into(),
        project: "~/p/app".into(),
        branch: Some("main".into()),
        model: "some-model".into(),
        ..Status::default()
    }
}

fn started(prompt: &str) -> Event {
    Event::TurnStarted { turn: 1, prompt: prompt.into() }
}

fn finished(outcome: Outcome) -> Event {
    Event::TurnFinished { outcome, changed: Vec::new(), tally: Default::default() }
}

fn reply(text: &str) -> Event {
    let blocks = vec![Block::Text { text: text.into(), provider: Default::default() }];
    Event::Reply { reply: Reply { blocks, ..Reply::default() } }
}

fn call(id: &str, tool: &str, title: &str) -> Event {
    Event::Call(Call {
        task: None,
        task_number: None,
        id: id.into(),
        tool: tool.into(),
        arguments: Default::default(),
        title: title.into(),
    })
}

fn result(id: &str, output: &str) -> CallResult {
    CallResult {
        hit: None,
        images: Vec::new(),
        blocked: Vec::new(),
        id: id.into(),
        status: CallStatus::Ok,
        output: output.into(),
        summary: String::new(),
        exit_code: Some(0),
        duration_ms: 1400,
        seen: Default::default(),
        job: None,
        diagnostics: Vec::new(),
        diffs: Vec::new(),
    }
}

fn change(old: &str, new: &str) -> FileDiff {
    let hunks = vec![Hunk { old_start: 9, new_start: 9, old: old.into(), new: new.into() }];
    FileDiff {
        path: "src/lib.rs".into(),
        added: 1,
        removed: 1,
        hunks,
        omitted: 0,
        note: String::new(),
    }
}

fn asked(dialog: Confirm) -> Event {
    Event::Question(crate::protocol::Question { id: 7, ask: crate::protocol::Ask::Confirm(dialog) })
}

fn question(action: &str) -> Confirm {
    Confirm {
        review: None,
        title: "Allow a write outside the project?".into(),
        action: action.into(),
        facts: vec![("opens".into(), "~/notes/report.md, this call only".into())],
        claim: None,
        warning: None,
        diffs: Vec::new(),
        choices: Vec::new(),
        yes: "allow".into(),
        no: "deny".into(),
        takes_note: true,
        input: None,
        options: Vec::new(),
    }
}

fn prompted(text: &str) -> Effect {
    Effect::Send(Command::Prompt(text.into()))
}

/// `line 1` to `line N`.
fn numbered(lines: usize) -> String {
    (1..=lines).map(|number| format!("line {number}\n")).collect()
}

/// Wide, joined, combining and hostile characters, among words and Markdown.
pub fn awkward_text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "a",
        "word",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\t",
        "\r",
        "日本語",
        "ｶﾞ",
        "👩‍💻",
        "🇳🇴",
        "❤️",
        "e\u{301}",
        "\u{301}",
        "\u{200d}",
        "\u{202e}",
        "\x1b[31m",
        "\x1b]0;",
        "\u{9b}",
        "لا",
        "- ",
        "1. ",
        "> ",
        "```",
        "**",
        "|",
        "|-|\n",
        "[x](y)",
        "<b>",
        "&#27;",
        "# ",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_anywhere_is_inert_at_any_size(text in awkward_text(), width in 0..50u16, height in 0..30u16) {
        let mut rig = Rig::new(width, height);
        rig.event(Event::Status(Status { project: text.clone(), model: text.clone(), ..status() }));
        rig.event(started(&text)).event(Event::Activity(text.clone())).event(reply(&text));
        rig.event(call("a", "shell", &text)).event(Event::Output { call: "a".into(), text: text.clone() });
        rig.event(call("b", "edit_file", &text));
        rig.event(Event::Result(CallResult { diffs: vec![change("a word\n", &text)], ..result("b", "") }));
        rig.event(Event::Error { message: text.clone(), fix: Some(text.clone()) });
        rig.paste(&text).press("left backspace up ctrl-w pgup pgup ctrl-o pgdn");
        let mut screens = rig.press("ctrl-s a up up down").screen();
        screens += &rig.press("ctrl-t up enter down c").screen();
        for (button, x, y) in [(Button::Pressed, 5, 3), (Button::Dragged, width / 2, height / 2), (Button::Released, 0, 0)] {
            screens += &rig.input(Input::Mouse(button, (x, y).into())).screen();
        }
        rig.event(asked(Confirm { title: text.clone(), claim: Some(text.clone()), ..question(&text) }));
        screens += &rig.pause(1000).press("pgdn tab").paste(&text).screen();
        prop_assert_eq!(&crate::text::inert(&screens), &screens);
    }
}
