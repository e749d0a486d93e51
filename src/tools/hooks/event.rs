//! When a hook runs, and the JSON that it reads. The names are those on which Claude Code and Codex agree.

use std::fmt;

use serde_json::{Value, json};

use crate::config::{Hook, Matcher};
use crate::protocol::{Call, CallResult, CallStatus, Mode};
use crate::tools::peers::calls::PeerCall;
use crate::tools::peers::patterns::Pattern;
use crate::tools::toolbox::Toolbox;
use crate::workspace::Workspace;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Point {
    ConversationStart,
    Prompt,
    BeforeCall,
    Question,
    AfterCall,
    /// Only Claude Code's files name this one. Ours have it as part of `AfterCall`.
    AfterFailedCall,
    /// Only the peers' files name this one. Our own `turn_end` gets files, and no event.
    TurnEnd,
}

impl Point {
    pub const ALL: [Self; 7] = [
        Self::ConversationStart,
        Self::Prompt,
        Self::BeforeCall,
        Self::Question,
        Self::AfterCall,
        Self::AfterFailedCall,
        Self::TurnEnd,
    ];

    /// Its name in our config, and among the peers.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::ConversationStart => ("conversation_start", "SessionStart"),
            Self::Prompt => ("prompt", "UserPromptSubmit"),
            Self::BeforeCall => ("before_call", "PreToolUse"),
            Self::Question => ("question", "PermissionRequest"),
            Self::AfterCall => ("after_call", "PostToolUse"),
            Self::AfterFailedCall => ("after_call", "PostToolUseFailure"),
            Self::TurnEnd => ("turn_end", "Stop"),
        }
    }

    pub fn event(self) -> &'static str {
        self.names().1
    }
}

/// For whom a hook was written, where they differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Backstay,
    Claude,
    Codex,
}

#[derive(Debug, Clone, PartialEq)]
pub struct EventHook {
    pub point: Point,
    pub hook: Hook,
    pub dialect: Dialect,
    /// Claude Code's `if`.
    pub condition: Option<Pattern>,
    /// False where its own assistant would not heed a block.
    pub can_block: bool,
}

impl fmt::Display for EventHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ours, theirs) = self.point.names();
        f.write_str(if self.dialect == Dialect::Backstay { ours } else { theirs })?;
        self.hook.matcher.iter().try_for_each(|matcher| write!(f, " {matcher}"))?;
        write!(f, ": {}", self.hook.command)
    }
}

/// What has happened.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// With `startup`, `resume` or `compact`.
    ConversationStart(&'static str),
    Prompt(&'a str),
    BeforeCall(&'a Call),
    /// With each exit, in words.
    Question(&'a Call, &'a [String]),
    AfterCall(&'a Call, &'a CallResult),
    TurnEnd {
        answer: &'a str,
        was_sent_back: bool,
    },
}

/// What every event says.
pub struct Surroundings<'a> {
    pub workspace: &'a Workspace,
    pub toolbox: &'a Toolbox,
    pub conversation: &'a str,
    pub turn: u32,
    pub model: String,
    pub mode: Mode,
}

impl EventHook {
    /// The events that this hook is to get: none if it is not for this occasion, and several for a patch.
    pub fn events(&self, occasion: Occasion, around: &Surroundings) -> Vec<Value> {
        let Ok(matcher) = Matcher::new(self.hook.matcher.as_deref()) else { return Vec::new() };
        let of_call = |call, more: Value| self.of_call(call, &matcher, &more, around);
        let own = match (self.point, occasion) {
            (Point::ConversationStart, Occasion::ConversationStart(source))
                if matcher.matches(source) =>
            {
                vec![json!({"source": source})]
            }
            (Point::Prompt, Occasion::Prompt(prompt)) => vec![json!({"prompt": prompt})],
            (Point::BeforeCall, Occasion::BeforeCall(call)) => of_call(call, json!({})),
            (Point::Question, Occasion::Question(call, exits)) => {
                of_call(call, json!({"exits": exits}))
            }
            (Point::AfterCall, Occasion::AfterCall(call, result))
                if result.status == CallStatus::Ok || self.dialect != Dialect::Claude =>
            {
                of_call(call, json!({"tool_response": response(result)}))
            }
            (Point::AfterFailedCall, Occasion::AfterCall(call, result))
                if result.status != CallStatus::Ok =>
            {
                of_call(call, json!({"error": result.shown_output(), "is_interrupt": false}))
            }
            (Point::TurnEnd, Occasion::TurnEnd { answer, was_sent_back }) => {
                vec![json!({"stop_hook_active": was_sent_back, "last_assistant_message": answer})]
            }
            _ => Vec::new(),
        };
        let folder = &around.workspace.folder;
        let common = json!({
            "session_id": around.conversation,
            "turn_id": around.turn.to_string(),
            // The conversation is in a database that no command can read.
            "transcript_path": null,
            "cwd": self.place(folder, around.workspace),
            "model": around.model,
            "permission_mode": match around.mode {
                Mode::Auto => "acceptEdits",
                Mode::Cautious => "default",
                Mode::Plan => "plan",
            },
            "hook_event_name": self.point.event(),
        });
        own.iter().map(|own| merged(&common, own)).collect()
    }

    fn of_call(
        &self,
        call: &Call,
        matcher: &Matcher,
        more: &Value,
        around: &Surroundings,
    ) -> Vec<Value> {
        let workspace = around.workspace;
        let names_patches = self.hook.matcher.as_ref().is_some_and(|it| it.contains("apply_patch"));
        let is_patch =
            self.dialect == Dialect::Codex || (names_patches && call.tool == "apply_patch");
        let calls = match PeerCall::as_patch(call).filter(|_| is_patch) {
            Some(whole) => vec![whole],
            None => PeerCall::all_of(call, around.toolbox, workspace),
        };
        let is_meant = |peer: &PeerCall| {
            matches(matcher, peer)
                && self.condition.as_ref().is_none_or(|it| it.occurs_in(peer, workspace))
        };
        let event = |mut peer: PeerCall| {
            if let Some(path) = peer.path.as_ref().filter(|_| peer.input["file_path"].is_string()) {
                peer.input["file_path"] = self.place(path, workspace).into();
            }
            merged(
                &json!({"tool_name": peer.name(), "tool_input": peer.input, "tool_use_id": call.id}),
                more,
            )
        };
        calls.into_iter().filter(is_meant).map(event).collect()
    }

    /// In a container the project has another path.
    fn place(&self, path: &std::path::Path, workspace: &Workspace) -> String {
        let place = if self.hook.outside { path.to_owned() } else { workspace.inside(path) };
        place.to_string_lossy().into_owned()
    }
}

/// An expression such as `^(?!Read)` is about the peers' names, and our own name would always pass it.
fn matches(matcher: &Matcher, call: &PeerCall) -> bool {
    let is_exclusion = matches!(matcher, Matcher::Expression(it) if it.as_str().contains("(?!"));
    let count = if is_exclusion { 1 } else { call.names.len() };
    call.names.iter().take(count).any(|name| matcher.matches(name))
}

/// A command's two outputs are one stream here.
fn response(result: &CallResult) -> Value {
    json!({
        "success": result.status == CallStatus::Ok,
        "stdout": result.output_without_notes(),
        "stderr": "",
        "exit_code": result.exit_code,
        "interrupted": false,
    })
}

fn merged(first: &Value, second: &Value) -> Value {
    let fields = [first, second].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, value)| (key.clone(), value.clone())).collect()
}
