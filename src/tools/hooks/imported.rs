//! Reads `hooks` as Claude Code and Codex write it, in their settings or in a skill's front matter:
//!
//! ```json
//! {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh"}]}]}
//! ```

use serde_json::Value;

use super::event::{Dialect, EventHook, Point};
use crate::config::Hook;
use crate::tools::peers::patterns::{BadPattern, Pattern};

/// The events of theirs that Backstay has no point for.
const OTHER_EVENTS: [&str; 8] = [
    "Notification",
    "SessionEnd",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "StopFailure",
    "Setup",
];

#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("Backstay has no such point")]
    OtherEvent,
    #[error("Backstay knows no event of that name")]
    UnknownEvent,
    #[error(
        "it must be a list like [{{\"matcher\": \"Bash\", \"hooks\": [{{\"type\": \"command\", \"command\": \"…\"}}]}}]"
    )]
    Shape,
    #[error("Backstay runs only hooks of type `command`, with bash")]
    Kind,
    #[error("`{0}` has the wrong type")]
    Field(&'static str),
    #[error(transparent)]
    Condition(#[from] BadPattern),
    #[error("{0}; {1}")]
    Flawed(String, &'static str),
}

/// Each hook, with a name for it. One that is wrong does not spoil the rest.
pub fn read(hooks: &Value, dialect: Dialect) -> Vec<(String, Result<EventHook, Unfit>)> {
    let Some(events) = hooks.as_object() else {
        return vec![("`hooks`".into(), Err(Unfit::Shape))];
    };
    let mut all = Vec::new();
    for (event, groups) in events {
        let Some(groups) = groups.as_array() else {
            all.push((event.clone(), Err(Unfit::Shape)));
            continue;
        };
        for group in groups {
            let Some(handlers) = group["hooks"].as_array() else {
                all.push((event.clone(), Err(Unfit::Shape)));
                continue;
            };
            for handler in handlers {
                let read = one(event, &group["matcher"], handler, dialect);
                let what = handler["command"].as_str().or(handler["type"].as_str());
                let name = match &read {
                    Ok(hook) => hook.to_string(),
                    Err(_) => format!("{event}: {}", what.unwrap_or("a hook")),
                };
                all.push((name, read));
            }
        }
    }
    all
}

fn one(
    event: &str,
    matcher: &Value,
    handler: &Value,
    dialect: Dialect,
) -> Result<EventHook, Unfit> {
    let unknown =
        if OTHER_EVENTS.contains(&event) { Unfit::OtherEvent } else { Unfit::UnknownEvent };
    let point = Point::ALL.into_iter().find(|point| point.event() == event).ok_or(unknown)?;
    let text = |value: &Value, name| match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        _ => Err(Unfit::Field(name)),
    };
    let is_other = |name: &'static str, ours| {
        Ok::<_, Unfit>(text(&handler[name], name)?.is_some_and(|it| it != ours))
    };
    if is_other("type", "command")? || is_other("shell", "bash")? {
        return Err(Unfit::Kind);
    }
    let mut command = text(&handler["command"], "command")?.ok_or(Unfit::Shape)?;
    if !handler["args"].is_null() {
        command = as_line(&command, &handler["args"]).ok_or(Unfit::Field("args"))?;
    }
    // In front matter a number is text.
    let seconds = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let timeout = Some(&handler["timeout"]).filter(|timeout| !timeout.is_null());
    let timeout = timeout.map(|it| seconds(it).ok_or(Unfit::Field("timeout"))).transpose()?;
    let hook = Hook {
        command,
        matcher: text(matcher, "matcher")?.filter(|it| !["", "*"].contains(&it.trim())),
        timeout_s: timeout.map(|seconds| seconds.ceil() as u32),
        ..Hook::default()
    };
    hook.check_for_events().map_err(|flaw| Unfit::Flawed(flaw.message, flaw.fix))?;
    let is_async = handler["async"] == true || handler["async"] == "true";
    Ok(EventHook {
        point,
        hook,
        dialect,
        condition: text(&handler["if"], "if")?.as_deref().map(Pattern::parse).transpose()?,
        can_block: !is_async && point != Point::ConversationStart,
    })
}

/// With `args`, the command is a program, and no word of it is for a shell but the project's folder.
fn as_line(program: &str, arguments: &Value) -> Option<String> {
    let arguments: Vec<&str> =
        arguments.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    let quoted = |word: &str| {
        let parts = word.split("${CLAUDE_PROJECT_DIR}").map(|part| shlex::try_quote(part).ok());
        Some(parts.collect::<Option<Vec<_>>>()?.join("\"$CLAUDE_PROJECT_DIR\""))
    };
    let words: Option<Vec<String>> = [program].into_iter().chain(arguments).map(quoted).collect();
    Some(words?.join(" "))
}
