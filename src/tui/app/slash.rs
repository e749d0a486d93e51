//! What the slash commands do. `keys::table` lists them; most only send a `Command` to the core.

use super::complaint::Complaint;
use super::reviewing::extent;
use super::{App, Effect, split};
use crate::protocol::{Command, JobAction, Mode, PortAction};
use crate::tui::help::{self, Help};
use crate::tui::keys::{self, Action};
use crate::tui::layout::markdown;
use crate::tui::transcript::TranscriptItem;

const MODES: [Mode; 3] = [Mode::Auto, Mode::Cautious, Mode::Plan];

impl App {
    /// For the keys that open something, and for a command that the user has given a key.
    pub(super) fn run_by_key(&mut self, action: Action) -> Result<(), Complaint> {
        match action {
            Action::History | Action::Browse | Action::Search if self.is_asking() => {
                Err(Complaint::QuestionIsOpen)
            }
            Action::Background if !self.transcript.has_running_command() => {
                Err(Complaint::NoCommandIsRunning)
            }
            Action::Background | Action::PasteImage => {
                self.send(if action == Action::Background {
                    Command::Background
                } else {
                    Command::PasteImage
                });
                Ok(())
            }
            Action::Share => self.share_own_output(),
            Action::History => self.offer_history(),
            Action::Browse => self.start_browsing(),
            Action::Search => self.run_command("/find"),
            _ => keys::commands("/")
                .find(|command| command.action == action)
                .map_or(Ok(()), |command| self.run_command(command.word())),
        }
    }

    pub(super) fn run_command(&mut self, text: &str) -> Result<(), Complaint> {
        let (word, rest) = split(text);
        let exact = keys::commands(word).find(|command| command.word() == word);
        if exact.is_none() && self.is_written_command(word) {
            self.prompt(text.to_owned());
            return Ok(());
        }
        let Some(command) = exact.or_else(|| keys::commands(word).next()) else {
            return Err(Complaint::UnknownCommand(word.to_owned()));
        };
        let usage = || Complaint::Usage(command.triggers[0]);
        match (command.action, rest) {
            (Action::Help, _) => self.help = Some(Help::new(self.columns)),
            (Action::Find | Action::Theme, _) if self.is_asking() => {
                return Err(Complaint::QuestionIsOpen);
            }
            (Action::Find, text) => self.start_search(text),
            (Action::Theme, "") => self.effects.push_back(Effect::ListThemes),
            (Action::Theme, name) => self.effects.push_back(Effect::ChooseTheme(name.to_owned())),
            (Action::Quit, "") => self.leave(Effect::Quit),
            (Action::Rehearse, "") => return Err(usage()),
            (Action::Rewind | Action::Redo | Action::Trust | Action::Permissions, "")
            | (Action::New | Action::Resume | Action::Fork | Action::Context, "")
            | (
                Action::Rehearse
                | Action::Diff
                | Action::Undo
                | Action::Compact
                | Action::Export
                | Action::Model
                | Action::Effort,
                _,
            ) if self.turn.is_some() || !self.queued.is_empty() => {
                return Err(Complaint::TurnIsRunning(command.word()));
            }
            (Action::Allow, "") => {
                self.remark =
                    self.turn.as_ref().map(|_| "you will be asked when this step ends".into());
                self.send(Command::Override);
            }
            (Action::Rehearse, prompt) => self.send(Command::Rehearse(prompt.to_owned())),
            (Action::Status, "") => self.send(Command::Status),
            (Action::Cost, "") => self.send(Command::Cost),
            (Action::Context, "") => self.send(Command::Context),
            (Action::Mcp, "") => self.send(Command::Mcp),
            (Action::Diff, _) => self.send(Command::Diff(extent(rest).ok_or_else(usage)?)),
            (Action::New, "") => self.leave(Effect::Send(Command::New)),
            (Action::Resume, "") => self.leave(Effect::Send(Command::Resume)),
            (Action::Fork, "") => self.leave(Effect::Send(Command::Fork)),
            (Action::Compact, focus) => self.send(Command::Compact(focus.to_owned())),
            (Action::Export, file) => self.send(Command::Export(file.to_owned())),
            (Action::Model, name) => self.send(Command::Model(name.to_owned())),
            (Action::Effort, level) => self.send(Command::Effort(level.to_owned())),
            (Action::Trust, "") => self.send(Command::Trust),
            (Action::Permissions, "") => self.send(Command::Permissions),
            (Action::Undo, _) => self.send(Command::Undo(extent(rest).ok_or_else(usage)?)),
            (Action::Rewind, "") => self.send(Command::Rewind),
            (Action::Redo, "") => self.send(Command::Redo),
            (Action::Mode, "") => self.list_modes(),
            (Action::Mode, name) => {
                self.set_mode(
                    MODES.into_iter().find(|mode| mode.name() == name).ok_or_else(usage)?,
                );
            }
            (Action::Jobs, _) => self.send(Command::Job(job_action(rest).ok_or_else(usage)?)),
            (Action::Ports, _) => self.send(Command::Ports(port_action(rest).ok_or_else(usage)?)),
            (Action::Copy, "" | "answer") => {
                let answer = self.transcript.answers().find(|answer| !answer.trim().is_empty());
                self.copy_last("answer", answer.map(str::to_owned))?;
            }
            (Action::Copy, "code") => {
                let code = self.transcript.answers().find_map(|it| markdown::code_blocks(it).pop());
                self.copy_last("code block", code)?;
            }
            (Action::Copy, "command") => {
                self.copy_last("command", self.transcript.last_command().map(str::to_owned))?;
            }
            _ => return Err(usage()),
        }
        Ok(())
    }

    fn list_modes(&mut self) {
        let lines = MODES.map(|mode| {
            let current = if mode == self.mode() { " (now)" } else { "" };
            format!("- **{}**{current}: {}", mode.name(), help::describe(mode))
        });
        self.transcript.push(TranscriptItem::Guide(lines.join("\n")));
    }

    fn copy_last(&mut self, what: &'static str, text: Option<String>) -> Result<(), Complaint> {
        self.copy(what, text.ok_or(Complaint::NothingToCopy(what))?);
        Ok(())
    }
}

fn job_action(arguments: &str) -> Option<JobAction> {
    let (verb, rest) = split(arguments);
    let (id, text) = split(rest);
    match (verb, id.parse(), text) {
        ("" | "list", _, _) if rest.is_empty() => Some(JobAction::List),
        ("output", Ok(id), "") => Some(JobAction::Output { id }),
        ("stop", Ok(id), "") => Some(JobAction::Stop { id }),
        ("input", Ok(id), text) => Some(JobAction::Input { id, text: format!("{text}\n") }),
        _ => None,
    }
}

fn port_action(arguments: &str) -> Option<PortAction> {
    match split(arguments.trim_end()) {
        ("" | "list", "") => Some(PortAction::List),
        ("publish", port) | (port, "") => port.parse().ok().map(PortAction::Publish),
        ("unpublish", port) => port.parse().ok().map(PortAction::Unpublish),
        _ => None,
    }
}
