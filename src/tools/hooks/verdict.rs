//! What a hook's exit status and output mean. Whatever it says, it can only hold something back:
//! `allow` reads as no objection, and the exits of the call are decided as ever.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::event::Point;
use crate::config::is_mcp_tool;

const BLOCKS: i32 = 2;
/// The shell's statuses for a program that it could not start.
const NOT_STARTED: [i32; 2] = [126, 127];
/// A refusal in JSON that a stray line of output has spoilt.
static SPOILT_REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(\w*[dD]ecision|behavior)"\s*:\s*"(deny|block)"|"continue"\s*:\s*false"#)
        .expect("a test uses it")
});

/// From the mildest to the strictest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    #[default]
    GoOn,
    /// It ran, and ended with an error of its own. The peers go on then, and so do we.
    Error,
    /// It did not run to its end, so nobody knows what it would have said.
    Missing,
    Ask,
    Block,
    /// It ends the whole turn.
    Stop,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    pub ruling: Ruling,
    /// With `GoOn`, context for the model. Otherwise the reason.
    pub words: String,
    pub for_user: Option<String>,
}

/// How a hook's command has ended.
pub struct Ending<'a> {
    /// `None` if it was cut off.
    pub status: Option<i32>,
    pub stdout: &'a str,
    pub stderr: &'a str,
}

impl Verdict {
    /// `event` is what the hook was given.
    pub fn of(ending: &Ending, point: Point, event: &Value) -> Self {
        let stdout = ending.stdout.trim();
        let stderr = ending.stderr.trim();
        let json = serde_json::from_str::<Value>(stdout).ok().filter(Value::is_object);
        let said = json.as_ref().map(|json| Self::of_json(json, event)).unwrap_or_default();
        let with = |ruling, words: &str| Self { ruling, words: words.to_owned(), ..said.clone() };
        match ending.status {
            _ if said.ruling >= Ruling::Block && !said.words.is_empty() => said,
            Some(BLOCKS) => with(
                said.ruling.max(Ruling::Block),
                if stderr.is_empty() { stdout } else { stderr },
            ),
            _ if said.ruling != Ruling::GoOn => said,
            Some(0) if json.is_some() => said,
            Some(0) if point != Point::ConversationStart && SPOILT_REFUSAL.is_match(stdout) => {
                with(Ruling::Missing, "its output is not one JSON object")
            }
            Some(0) if matches!(point, Point::Prompt | Point::ConversationStart) => {
                with(Ruling::GoOn, stdout)
            }
            Some(0) => said,
            Some(status) if !NOT_STARTED.contains(&status) => with(Ruling::Error, stderr),
            _ => with(Ruling::Missing, stderr),
        }
    }

    fn of_json(json: &Value, event: &Value) -> Self {
        let own = &json["hookSpecificOutput"];
        let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
        // A rewrite may be what makes a call safe, so the call as it stands does not run.
        let changes_input = |wanted: &&Value| {
            let given = &event["tool_input"];
            // A built-in tool lacks some of the peers' fields, so the model could not add one.
            let mut fields = wanted.as_object().into_iter().flatten();
            match event["tool_name"].as_str().is_some_and(is_mcp_tool) {
                true => *wanted != given,
                false => fields.any(|(key, value)| given.get(key).is_some_and(|it| it != value)),
            }
        };
        let (ruling, reason) = match own["permissionDecision"].as_str() {
            _ if json["continue"] == false => (Ruling::Stop, text(&json["stopReason"])),
            Some("deny") => (Ruling::Block, text(&own["permissionDecisionReason"])),
            _ if json["decision"] == "block" || json["decision"] == "deny" => {
                (Ruling::Block, text(&json["reason"]))
            }
            _ if own["decision"]["behavior"] == "deny" => {
                (Ruling::Block, text(&own["decision"]["message"]))
            }
            _ if let Some(wanted) = own.get("updatedInput").filter(changes_input) => {
                (Ruling::Block, format!("make the call with this input instead: {wanted}"))
            }
            Some("ask" | "defer") => (Ruling::Ask, text(&own["permissionDecisionReason"])),
            _ => (Ruling::GoOn, String::new()),
        };
        let words = format!("{reason}\n{}", text(&own["additionalContext"])).trim().to_owned();
        let for_user = Some(text(&json["systemMessage"])).filter(|message| !message.is_empty());
        Self { ruling, words, for_user }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Ruling::*;
    use super::*;

    #[test]
    fn each_published_way_to_answer_has_its_ruling() {
        let own = |fields: Value| json!({"hookSpecificOutput": fields}).to_string();
        let decision =
            |word| own(json!({"permissionDecision": word, "permissionDecisionReason": "why"}));
        for (status, stdout, ruling, words) in [
            (Some(0), "a log line".to_owned(), GoOn, ""),
            (Some(0), decision("allow"), GoOn, ""),
            (Some(0), decision("ask"), Ask, "why"),
            (Some(0), decision("deny"), Block, "why"),
            (Some(1), decision("deny"), Block, "why"),
            (Some(2), decision("allow"), Block, "errors"),
            (
                Some(0),
                format!("hello\n{}", decision("deny")),
                Missing,
                "its output is not one JSON object",
            ),
            (Some(0), json!({"decision": "block", "reason": "why"}).to_string(), Block, "why"),
            (
                Some(0),
                own(json!({"decision": {"behavior": "deny", "message": "why"}})),
                Block,
                "why",
            ),
            (Some(0), own(json!({"decision": {"behavior": "allow"}})), GoOn, ""),
            (Some(0), own(json!({"additionalContext": "more"})), GoOn, "more"),
            (Some(0), own(json!({"updatedInput": {"command": "a", "description": "b"}})), GoOn, ""),
            (
                Some(0),
                own(json!({"updatedInput": {"command": "b"}})),
                Block,
                r#"make the call with this input instead: {"command":"b"}"#,
            ),
            (Some(0), json!({"continue": false, "stopReason": "why"}).to_string(), Stop, "why"),
            (Some(1), String::new(), Error, "errors"),
            (Some(127), String::new(), Missing, "errors"),
            (None, String::new(), Missing, "errors"),
        ] {
            let ending = Ending { status, stdout: &stdout, stderr: "errors\n" };
            let verdict =
                Verdict::of(&ending, Point::BeforeCall, &json!({"tool_input": {"command": "a"}}));
            assert_eq!((verdict.ruling, &*verdict.words), (ruling, words), "{status:?} {stdout}");
        }
    }

    #[test]
    fn a_field_that_is_added_to_a_servers_call_is_a_rewrite() {
        let stdout = r#"{"hookSpecificOutput": {"updatedInput": {"id": 1, "dry_run": true}}}"#;
        let ending = Ending { status: Some(0), stdout, stderr: "" };
        for (given, ruling) in
            [(json!({"id": 1}), Block), (json!({"dry_run": true, "id": 1}), GoOn)]
        {
            let event = json!({"tool_name": "mcp__a__b", "tool_input": given});
            assert_eq!(Verdict::of(&ending, Point::BeforeCall, &event).ruling, ruling);
        }
    }

    #[test]
    fn a_spoilt_refusal_of_a_prompt_is_no_context() {
        for (stdout, ruling) in
            [("checking\n{\"decision\": \"block\"}", Missing), ("use \"block\" here", GoOn)]
        {
            let ending = Ending { status: Some(0), stdout, stderr: "" };
            assert_eq!(Verdict::of(&ending, Point::Prompt, &json!({})).ruling, ruling);
        }
    }
}
