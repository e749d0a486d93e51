//! The user's own shell command, from the draft to its block in the transcript.

use super::complaint::Complaint;
use super::pending::OwnCommand;
use super::{App, Effect};
use crate::protocol::{CallResult, CallStatus, Command, Level};
use crate::text::counted;
use crate::tui::keys::{self, Action};
use crate::tui::layout::output::settled;
use crate::tui::own_shell::News;
use crate::tui::transcript::{CallBlock, TranscriptItem};

impl App {
    /// Starts the draft as the user's own command. A second `!` lends it the terminal.
    pub(super) fn run_own_command(&mut self, draft: &str) -> Result<(), Complaint> {
        if self.own_command.is_some() {
            return Err(Complaint::OwnCommandIsRunning);
        }
        let line = draft.strip_prefix('!').unwrap_or(draft).trim();
        if line.is_empty() {
            return Err(Complaint::Usage("!COMMAND, or !!COMMAND for one that needs the terminal"));
        }
        let block = self.transcript.push_own(CallBlock::own(line));
        self.own_command = Some(OwnCommand { block, was_stopped: false });
        let line = line.to_owned();
        let has_terminal = draft.starts_with('!');
        self.shareable = (!has_terminal).then_some(block);
        self.effects.push_back(Effect::RunOwn { line, has_terminal });
        Ok(())
    }

    pub(super) fn stop_own_command(&mut self) {
        if let Some(command) = &mut self.own_command {
            command.was_stopped = true;
            self.effects.push_back(Effect::StopOwn);
        }
    }

    /// Gives the model the last command's output, once.
    pub(super) fn share_own_output(&mut self) -> Result<(), Complaint> {
        if self.own_command.is_some() {
            return Err(Complaint::OwnCommandIsRunning);
        }
        let Some(TranscriptItem::Call(call)) =
            self.shareable.take().and_then(|it| self.transcript.entry(it))
        else {
            return Err(Complaint::NothingToShare);
        };
        let dropped = call.live.dropped_lines;
        let start =
            (dropped > 0).then(|| format!("[{} left out]\n", counted(dropped, "earlier line")));
        let lines = call.live.text.lines().map(|line| settled(line) + "\n");
        let end = call
            .result
            .iter()
            .filter(|it| !it.summary.is_empty())
            .map(|it| format!("[{}]", it.summary));
        let output = start.into_iter().chain(lines).chain(end).collect();
        self.send(Command::Share { command: call.title.clone(), output });
        let when = if self.turn.is_some() { "at its next step" } else { "with your next message" };
        self.transcript.push(TranscriptItem::Notice(
            Level::Info,
            format!("the model gets that output {when}, less its secrets"),
        ));
        Ok(())
    }

    pub fn own_news(&mut self, news: News) {
        let Some(OwnCommand { block, was_stopped }) = self.own_command else { return };
        let (code, took) = match news {
            News::Output(text) => {
                return self.transcript.change_block(block, |call| call.live.push(&text));
            }
            News::Ended { status, took } => (status, took),
        };
        self.own_command = None;
        let (status, summary) = match code {
            0 => (CallStatus::Ok, String::new()),
            _ if was_stopped => (CallStatus::Interrupted, String::new()),
            _ => (CallStatus::Failed, format!("exit {code}")),
        };
        // Long output pushes the block's first line, which says so too, out of view.
        let failure = (status == CallStatus::Failed)
            .then(|| format!("your command failed with status {code}"));
        let offer = self
            .shareable
            .map(|_| format!("{} shares the output with the model", keys::name(Action::Share)));
        self.remark =
            failure.into_iter().chain(offer).reduce(|first, second| format!("{first} · {second}"));
        let duration_ms = took.as_millis() as u64;
        self.transcript.change_block(block, |call| {
            call.result = Some(CallResult { status, summary, duration_ms, ..call.cut_short() })
        });
    }
}
