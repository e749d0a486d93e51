//! What the slash commands do. `keys::table` lists them; most only send the `Command` that
//! `protocol::slash` reads from them.

use super::complaint::Complaint;
use super::{App, Effect};
use crate::protocol::slash::{self, split};
use crate::protocol::{Command, Mode};
use crate::tui::help::Help;
use crate::tui::keys::{self, Action};
use crate::tui::layout::markdown;
use crate::tui::transcript::TranscriptItem;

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
                | Action::Effort
                | Action::Worktree,
                _,
            ) if self.turn.is_some() || !self.queued.is_empty() => {
                return Err(Complaint::TurnIsRunning(command.word()));
            }
            (Action::Allow, "") => {
                self.remark =
                    self.turn.as_ref().map(|_| "you will be asked when this step ends".into());
                self.send(Command::Override);
            }
            (Action::New, "") => self.leave(Effect::Send(Command::New)),
            (Action::Resume, "") => self.leave(Effect::Send(Command::Resume)),
            (Action::Fork, "") => self.leave(Effect::Send(Command::Fork)),
            (Action::Worktree, name) if !name.contains(char::is_whitespace) => {
                self.leave(Effect::Send(Command::Worktree(name.to_owned())))
            }
            (Action::Mode, "") => {
                self.transcript.push(TranscriptItem::Guide(self.mode().listing()))
            }
            (Action::Mode, name) => self.set_mode(Mode::named(name).ok_or_else(usage)?),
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
            _ => {
                let shared = slash::find(command.word()).and_then(|slash| (slash.read)(rest));
                self.send(shared.ok_or_else(usage)?);
            }
        }
        Ok(())
    }

    fn copy_last(&mut self, what: &'static str, text: Option<String>) -> Result<(), Complaint> {
        self.copy(what, text.ok_or(Complaint::NothingToCopy(what))?);
        Ok(())
    }
}
