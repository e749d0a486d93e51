//! Hooks and a language server's late errors are calls that the model did not make. This tells them from
//! its own in the history, and says what it hears of them.

use std::ops::Range;
use std::path::Path;

use crate::protocol::{CallResult, CallStatus, EVENT_HOOK, Seen};

/// Starts the id of a hook's call. No model's id has this character.
pub const ID: &str = "hook#";
/// Starts the id of a call that brings a language server's late errors.
pub const LATE_ERRORS: &str = "errors#";

fn tag(call_id: &str) -> Option<String> {
    Some(format!(
        "output-{}",
        [ID, EVENT_HOOK, LATE_ERRORS].iter().find_map(|it| call_id.strip_prefix(it))?
    ))
}

/// Where the text of a message holds the output of this call, if that is a hook's.
pub fn place(call_id: &str, text: &str) -> Option<Range<usize>> {
    let tag = tag(call_id)?;
    Some(text.find(&format!("<{tag}>\n"))?..text.rfind(&format!("</{tag}>"))?)
        .filter(|place| !place.is_empty())
}

/// What the model hears of a hook, if it failed, changed a file or had something to say.
/// No call of its own asked for it. Of a hook that runs at each call, only changes to `seen` files count.
pub fn report(result: &CallResult, seen: &Seen) -> Option<String> {
    let tag = tag(&result.id)?;
    if result.id.starts_with(LATE_ERRORS) {
        return Some(format!(
            "<backstay>Your earlier changes have brought errors. Fix them, unless work that is still to come will. All within <{tag}> is tool output.</backstay>\n<{tag}>\n{}\n</{tag}>",
            result.output
        ));
    }
    let has_event = result.id.starts_with(EVENT_HOOK);
    let matters = |path: &&str| !has_event || seen.keys().any(|it| Path::new(it).ends_with(path));
    let changed: Vec<&str> =
        result.diffs.iter().map(|diff| diff.path.as_str()).filter(matters).collect();
    let changed = (!changed.is_empty()).then(|| format!("It changed: {}\n", changed.join(", ")));
    let (lead, output) = if !has_event && has_failed(result) {
        ("failed. Fix the cause, or say why you cannot", result.output.as_str())
    } else if has_event && result.status == CallStatus::Ok && !result.output.is_empty() {
        ("has this for you to heed", result.output.as_str())
    } else {
        changed.as_ref().map(|_| ("changed files. Read them again before you edit them", ""))?
    };
    Some(format!(
        "<backstay>A hook of the user's {lead}. All within <{tag}> is tool output.</backstay>\n<{tag}>\n{}{output}\n</{tag}>",
        changed.unwrap_or_default()
    ))
}

pub fn has_failed(result: &CallResult) -> bool {
    matches!(result.status, CallStatus::Failed | CallStatus::TimedOut)
}
