//! The parts of a request that it can do without, for a server that refuses one by name.

use serde_json::Value;

use super::json::list;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Optional {
    /// The keys that lead to it. In a list, it is in each item.
    path: &'static [&'static str],
    /// The words by which a server refuses it.
    signs: &'static [&'static str],
}

const fn optional(path: &'static [&'static str], signs: &'static [&'static str]) -> Optional {
    Optional { path, signs }
}

/// Where the signs of two overlap, the smaller part comes first.
const ALL: [Optional; 14] = [
    optional(&["messages", "content", "cache_control"], &["cache_control"]),
    optional(&["stream_options"], &["stream_options"]),
    optional(&["prompt_cache_key"], &["prompt_cache_key"]),
    optional(&["include"], &["\"include\"", "'include'", "encrypted"]),
    optional(&["max_tokens"], &["max_completion_tokens"]),
    optional(&["tools", "eager_input_streaming"], &["eager_input_streaming"]),
    optional(&["reasoning", "summary"], &["reasoning.summary", "reasoning summaries"]),
    optional(&["reasoning", "effort"], &["effort"]),
    optional(&["reasoning"], &["'reasoning'", "\"reasoning\""]),
    optional(&["reasoning_effort"], &["effort", "reasoning value", "support thinking"]),
    optional(&["output_config"], &["output_config", "effort"]),
    optional(&["thinking", "display"], &["display"]),
    optional(&["thinking"], &["adaptive", "thinking.type", "thinking:"]),
    optional(
        &["extra_body"],
        &["extra_body", "thinking_config", "thinking level", "thinking_level"],
    ),
];

impl Optional {
    /// The part of `body` that a rejection names.
    pub fn named(body: &Value, words: &str) -> Option<Self> {
        let is_named = |part: &Self| part.signs.iter().any(|sign| words.contains(sign));
        ALL.into_iter().filter(is_named).find(|part| has(body, part.path))
    }

    /// Whether the model thinks otherwise than the user asked, once this is gone.
    pub fn holds_effort(self) -> bool {
        self.signs.iter().any(|sign| ["effort", "thinking_level"].contains(sign))
    }

    pub fn remove(self, body: &mut Value) {
        // OpenAI's newer models know the limit only by its newer name, and most servers by its older.
        if self.path == ["max_tokens"] && body["max_tokens"].is_u64() {
            body["max_completion_tokens"] = body["max_tokens"].clone();
        }
        remove(body, self.path);
    }
}

fn has(value: &Value, path: &[&str]) -> bool {
    let Some((key, rest)) = path.split_first() else { return true };
    value.get(key).is_some_and(|inner| has(inner, rest))
        || list(value).iter().any(|it| has(it, path))
}

fn remove(value: &mut Value, path: &[&str]) {
    match (value, path) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| remove(item, path)),
        (Value::Object(fields), [last]) => drop(fields.shift_remove(*last)),
        (Value::Object(fields), [key, rest @ ..]) => {
            fields.get_mut(*key).into_iter().for_each(|inner| remove(inner, rest));
        }
        _ => {}
    }
}
