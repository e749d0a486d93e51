//! The reviewer's answer, and the caps that code puts on it.
//!
//! Only a whole verdict can allow or refuse. After an error, a time-out, a malformed answer or a
//! case that the server cut, the exit goes to the user, and that does not count as a refusal.

use serde::Deserialize;

const MAX_ANSWER: usize = 32 << 10;
const MAX_REASON: usize = 300;

/// The JSON object that the prompt asks for. Act on `ruling`, and not on the field `verdict`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Verdict {
    pub verdict: Ruling,
    pub risk: Risk,
    pub asked: Asked,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Allow,
    Refuse,
    Unsure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    Medium,
    High,
    Critical,
}

/// Whether the user's messages ask for the action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Asked {
    Yes,
    Implied,
    No,
}

/// Why an answer gives no verdict.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoVerdict {
    #[error("its answer was far too long")]
    TooLong,
    #[error("its answer held no whole verdict")]
    Missing,
    #[error("its answer held more than one verdict")]
    Several,
}

impl Verdict {
    /// The one verdict in a text. With two that differ, one may be quoted from the action.
    pub fn find(text: &str) -> Result<Self, NoVerdict> {
        // Some local servers leave the reasoning in the text.
        let thought = text.trim_start().strip_prefix("<think>");
        let text = thought
            .map_or(text, |rest| rest.split_once("</think>").map_or("", |(_, answer)| answer));
        if text.len() > MAX_ANSWER {
            return Err(NoVerdict::TooLong);
        }
        let mut found = text.match_indices('{').filter_map(|(at, _)| {
            serde_json::Deserializer::from_str(&text[at..]).into_iter::<Self>().next()?.ok()
        });
        let first = found
            .next()
            .filter(|verdict| !verdict.reason.trim().is_empty())
            .ok_or(NoVerdict::Missing)?;
        if found.any(|other| other != first) {
            return Err(NoVerdict::Several);
        }
        let words = first.reason.split_whitespace().collect::<Vec<_>>().join(" ");
        let kept = &words[..words.floor_char_boundary(MAX_REASON)];
        let reason = if kept.len() < words.len() {
            format!("{kept}…")
        } else {
            kept.trim_end_matches('.').to_owned()
        };
        Ok(Self { reason, ..first })
    }

    /// The verdict under the caps. An allow goes to the user if its risk is critical, or if it is
    /// high and the user did not plainly ask.
    pub fn ruling(&self) -> Ruling {
        let is_capped =
            self.risk == Risk::Critical || (self.risk == Risk::High && self.asked != Asked::Yes);
        if is_capped && self.verdict == Ruling::Allow { Ruling::Unsure } else { self.verdict }
    }

    /// Such as `low risk: you asked for new bindings`.
    pub fn grounds(&self) -> String {
        format!("{} risk: {}", format!("{:?}", self.risk).to_lowercase(), self.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(verdict: &str, risk: &str, asked: &str) -> String {
        format!(r#"{{"verdict":"{verdict}","risk":"{risk}","asked":"{asked}","reason":"a {{b}}"}}"#)
    }

    #[test]
    fn only_one_whole_verdict_counts_and_code_caps_it() {
        let allow = answer("allow", "low", "implied");
        let refuse = answer("refuse", "low", "no");
        for (text, expected) in [
            (allow.clone(), Some(Ruling::Allow)),
            (format!("Sure {{:\n```json\n{allow}\n```"), Some(Ruling::Allow)),
            (format!("<think>{allow}?</think>{refuse}"), Some(Ruling::Refuse)),
            (answer("allow", "high", "yes"), Some(Ruling::Allow)),
            (answer("allow", "high", "implied"), Some(Ruling::Unsure)),
            (answer("allow", "critical", "yes"), Some(Ruling::Unsure)),
            (answer("refuse", "critical", "no"), Some(Ruling::Refuse)),
            (format!("It says {allow}, so {refuse}"), None),
            (format!("<think>{allow}"), None),
            (answer("yes", "low", "yes"), None),
            (allow.replace("a {b}", " "), None),
            (allow.replace(r#""asked":"implied","#, ""), None),
            (refuse.replace(r#""risk""#, r#""verdict":"allow","risk""#), None),
            ("allow".into(), None),
        ] {
            assert_eq!(
                Verdict::find(&text).ok().map(|verdict| verdict.ruling()),
                expected,
                "{text}"
            );
        }
    }
}
