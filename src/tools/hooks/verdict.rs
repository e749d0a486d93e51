//! What a hook's exit status and output mean. Whatever it says, it can only hold something back:
//! `allow` reads as no objection, and the exits of the call are decided as ever.

use serde_json::Value;

use super::event::Point;

const BLOCKS: i32 = 2;
/// The shell's statuses for a program that it could not start.
const NOT_STARTED: [i32; 2] = [126, 127];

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
            Some(0) if matches!(point, Point::Prompt | Point::ConversationStart) => {
                with(Ruling::GoOn, stdout)
            }
            // It may be a refusal that a stray line of output has spoilt.
            Some(0) if ["\"deny\"", "\"block\""].iter().any(|word| stdout.contains(word)) => {
                with(Ruling::Missing, "its output is not one JSON object")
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
            let mut fields = wanted.as_object().into_iter().flatten();
            fields.any(|(key, value)| event["tool_input"].get(key).is_some_and(|it| it != value))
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
}
