//! Turns a skill's or command's text, and what was typed after its name, into what the model is told.
//!
//! Commands are full of dollars that are no placeholder. With the arguments `main 7`:
//!
//! | In the file | Becomes | Since |
//! |---|---|---|
//! | `$1`, `$2` | `main`, `7` | they count from 1 |
//! | `$0`, `$1`, `$ARGUMENTS[1]` | `main`, `7`, `7` | a file with `$0` or `$ARGUMENTS[N]` counts from 0 |
//! | `$100`, `$1.50`, `$2M` | the same | they are money |
//! | `$1` in a code block, or in a program for awk | the same | it is the code's own |
//! | `\$1` | `$1` | it is escaped |

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::document::Document;
use super::markdown::{self, Part};
use super::shell_line::{ShellLine, words_of};
use crate::protocol::MAX_PROMPT;
use crate::secrets::scrub;

fn compiled(expression: &str) -> Regex {
    Regex::new(expression).expect("a test uses it")
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"(?x) (?<escapes> \\*) \$ (?: ARGUMENTS \[ (?<index> \d+) \] | (?<all> ARGUMENTS)
        | \{ (?<variable> CLAUDE_[A-Z_]+) \} | (?<number> \d [0-9A-Za-z]* (?:[.,]\d+)?)
        | (?<name> [A-Za-z_][A-Za-z0-9_]*) )",
    )
});
/// The quoted program of a tool in whose language `$1` has a meaning of its own.
static PROGRAM: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"\b(?:[gmn]?awk|perl)\b[^'\n|;]*(?:'.'[^'\n|;]*)?'[^']*'"));
static INLINE_SHELL: LazyLock<Regex> = LazyLock::new(|| compiled(r"(?:^|\s)(!`([^`\n]+)`)"));

/// A skill or command, ready for the model.
#[derive(Debug, PartialEq)]
pub struct Filled {
    pub text: String,
    /// The commands whose output the text asks for.
    pub commands: Vec<String>,
    /// What follows each `@` in its prose.
    pub mentions: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("with its arguments, it is over {} MB", MAX_PROMPT >> 20)]
pub struct TooLong;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Prose,
    Code,
    /// A command that will run.
    Shell,
}

struct Filler<'a> {
    document: &'a Document,
    arguments: &'a str,
    words: Vec<String>,
    /// Such as `CLAUDE_SKILL_DIR`, with its value.
    variables: &'a [(&'a str, String)],
    /// The number that stands for the first word.
    first: usize,
    is_used: Vec<bool>,
    room: usize,
}

impl Document {
    pub fn fill(&self, arguments: &str, variables: &[(&str, String)]) -> Result<Filled, TooLong> {
        let body = scrub::output(&self.body);
        let pieces = pieces(&body);
        let words = words_of(arguments);
        let counts_from_zero = pieces.iter().any(|&(place, text)| {
            let is_zero =
                |found: &Captures| found.name("number").is_some_and(|it| it.as_str() == "0");
            placeholders(text, place).any(|found| {
                found["escapes"].len() != 1 && (found.name("index").is_some() || is_zero(&found))
            })
        });
        let mut filler = Filler {
            document: self,
            arguments,
            is_used: vec![false; words.len()],
            words,
            variables,
            first: usize::from(!counts_from_zero),
            room: MAX_PROMPT,
        };
        let mut filled = Filled { text: String::new(), commands: Vec::new(), mentions: Vec::new() };
        for (place, piece) in pieces {
            let piece = filler.fill(piece, place)?;
            match place {
                Place::Shell if self.runs_shell => {
                    filled.text += &format!("[the output of `{piece}`: see its call below]");
                    filled.commands.push(piece);
                }
                Place::Shell => {
                    filled.text += &format!("[`{piece}` was not run: settings forbid that]")
                }
                Place::Prose | Place::Code => filled.text += &piece,
            }
        }
        filled.mentions =
            markdown::prose_mentions(&filled.text).into_iter().map(str::to_owned).collect();
        if filler.is_used.contains(&false) {
            filled.text += &format!("\n\nARGUMENTS: {arguments}");
        }
        Ok(filled)
    }
}

/// The commands are found before anything is filled in, so that no argument can become one.
fn pieces(body: &str) -> Vec<(Place, &str)> {
    let mut pieces = Vec::new();
    for part in markdown::parts(body) {
        match part {
            Part::Fenced { info: "!", code, .. } => {
                pieces.extend([(Place::Shell, code.trim()), (Place::Prose, "\n")]);
            }
            Part::Fenced { whole, .. } => pieces.push((Place::Code, whole)),
            Part::Prose(prose) => {
                let mut done = 0;
                for found in INLINE_SHELL.captures_iter(prose) {
                    let (Some(whole), Some(command)) = (found.get(1), found.get(2)) else {
                        continue;
                    };
                    pieces.push((Place::Prose, &prose[done..whole.start()]));
                    pieces.push((Place::Shell, command.as_str()));
                    done = whole.end();
                }
                pieces.push((Place::Prose, &prose[done..]));
            }
        }
    }
    pieces
}

/// Leaves out each `$N` or `$name` that belongs to code.
fn placeholders(text: &str, place: Place) -> impl Iterator<Item = Captures<'_>> {
    let programs: Vec<Range<usize>> = PROGRAM.find_iter(text).map(|it| it.range()).collect();
    PLACEHOLDER.captures_iter(text).filter(move |found| {
        let start = found.get_match().start();
        let program = programs.get(programs.partition_point(|it| it.end <= start));
        let is_code = place == Place::Code || program.is_some_and(|it| it.start <= start);
        found.name("number").is_none_or(|number| number.len() == 1 && !is_code)
    })
}

impl Filler<'_> {
    fn fill(&mut self, text: &str, place: Place) -> Result<String, TooLong> {
        let mut filled = String::new();
        let mut line = ShellLine::default();
        let mut done = 0;
        for found in placeholders(text, place) {
            let whole = found.get_match();
            let escapes = found["escapes"].len();
            let is_escaped = escapes == 1 && found.name("variable").is_none();
            let was_used = is_escaped.then(|| self.is_used.clone());
            let value = self.value(&found);
            let assigned = line.assignments.len();
            let before = &text[done..whole.start() + if is_escaped { 0 } else { escapes }];
            let piece = match (value, was_used) {
                // A shell needs the backslash as much as we do.
                (Some(_), Some(was_used)) if place == Place::Shell => {
                    self.is_used = was_used;
                    continue;
                }
                (_, Some(was_used)) if self.is_placeholder(&found) => {
                    self.is_used = was_used;
                    whole.as_str()[1..].to_owned()
                }
                (Some(value), _) if place == Place::Shell => {
                    line.pass(before);
                    line.text_for(&value, found.name("all").map(|_| &self.words[..]))
                }
                (Some(value), _) => value,
                (None, _) => continue,
            };
            self.room = self
                .room
                .checked_sub(piece.len() + line.assignments.len() - assigned)
                .ok_or(TooLong)?;
            filled.extend([before, &piece]);
            done = whole.end();
        }
        Ok(line.assignments + &filled + &text[done..])
    }

    fn is_placeholder(&self, found: &Captures) -> bool {
        found.name("name").is_none_or(|name| self.place_of(name.as_str()).is_some())
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.document.argument_names.iter().position(|known| known == name)
    }

    /// `None` if the text is to stay as it is.
    fn value(&mut self, found: &Captures) -> Option<String> {
        let part = |name| found.name(name).map(|part| part.as_str());
        if part("all").is_some() {
            self.is_used.fill(true);
            return Some(self.arguments.to_owned());
        } else if let Some(name) = part("variable") {
            return self.variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        }
        let place = match (part("index"), part("number")) {
            (Some(index), _) => index.parse().ok()?,
            (_, Some(number)) => number.parse::<usize>().ok()?.checked_sub(self.first)?,
            _ => self.place_of(part("name")?)?,
        };
        let Some(word) = self.words.get(place) else { return part("name").map(|_| String::new()) };
        self.is_used[place] = true;
        Some(word.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str, arguments: &str) -> Filled {
        let variables = [("CLAUDE_SKILL_DIR", "/a b".to_owned())];
        Document::parse(text).unwrap().fill(arguments, &variables).unwrap()
    }

    #[test]
    fn only_placeholders_are_filled_in_and_only_once() {
        for (text, arguments, expected) in [
            ("$2, $1; $ARGUMENTS; $HOME $3", "'a $2' b", "b, a $2; 'a $2' b; $HOME $3"),
            ("$0 to $1.", "a b", "a to b."),
            (
                "$ARGUMENTS[1], $1 and $ARGUMENTS[0] $ARGUMENTS[2]",
                "a b",
                "b, b and a $ARGUMENTS[2]",
            ),
            ("$1: $100, $1.50, $1,000, $1M, $0.5", "a", "a: $100, $1.50, $1,000, $1M, $0.5"),
            ("$1\n```\necho $0 $1 $ARGUMENTS\n```", "a", "a\n```\necho $0 $1 a\n```"),
            (
                "`git show $1 | awk -F',' '{print $1, $0}'`",
                "a",
                "`git show a | awk -F',' '{print $1, $0}'`",
            ),
            (r"$1 \$1 \\$1 \$HOME \$0", "a", r"a $1 \\a \$HOME $0"),
            ("---\narguments: [from, to]\n---\n$from>$to $top", "a", "a> $top"),
            ("Fix $1 in $2", "#12 it's", "Fix #12 in it's"),
            ("Fix $1", "a b", "Fix a\n\nARGUMENTS: a b"),
            ("See ${CLAUDE_SKILL_DIR} ${CLAUDE_OTHER}", "", "See /a b ${CLAUDE_OTHER}"),
        ] {
            assert_eq!(fill(text, arguments).text, expected);
        }
    }

    #[test]
    fn an_argument_stays_text_in_a_command() {
        let given = "$(echo run); 'y";
        for (command, expected) in [
            (r#"$1 "x $1" '$1'"#, format!("[{given}][x {given}][{given}]")),
            ("$ARGUMENTS", format!("[{given}][f][!`z`]")),
            (r#""$(printf %s- $1)" $2"#, format!("[{given}-][f]")),
            ("a # don't\nprintf [%s] $1", format!("[a][{given}]")),
            ("a; cat <<END\nit's\nEND\nprintf [%s] $2", "[a]it's\n[f]".into()),
            ("${CLAUDE_SKILL_DIR}/c", "[/a b/c]".into()),
        ] {
            let text = format!("K=!`b`\n```!\nprintf '[%s]' {command}\n```\n@$2");
            let filled = fill(&text, &format!("\"{given}\" f !`z`"));
            let [line] = &filled.commands[..] else { panic!("{filled:?}") };
            let ran = std::process::Command::new("bash").args(["-fc", line]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{line}");
            assert_eq!(filled.mentions, ["f"]);
        }
    }

    #[test]
    fn arguments_cannot_swell_it_past_a_prompt() {
        let document = Document::parse(&"$ARGUMENTS".repeat(1000)).unwrap();
        assert!(document.fill(&"a".repeat(MAX_PROMPT / 500), &[]).is_err());
    }
}
